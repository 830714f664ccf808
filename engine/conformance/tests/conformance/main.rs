//! Nearside against the `.slt` files and PostgreSQL.

mod files;
mod generated;
mod limits;
