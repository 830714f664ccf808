//! Checks query results against the official TPC-H answers.

mod answers;
mod tolerance;

pub use answers::{WrongAnswer, check_answer};
