//! Checks Nearside against `.slt` files and PostgreSQL.
