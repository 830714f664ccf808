//! `INSERT` into Delta tables, and `CREATE TABLE ... USING DELTA`.

mod commits;
mod features;
mod table;
mod values;
