//! Reading Delta tables, whose logs are built here.

mod checkpoints;
mod columns;
mod deletes;
mod log;
mod pruning;
mod refusals;
mod scan;
mod spellings;
mod top_k;
mod versions;
