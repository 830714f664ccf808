//! The library as an embedder uses it: SQL in, and rows and reads out.

mod cache;
mod cached_results;
mod cluster;
mod damage;
mod embedding;
mod flat;
mod formats;
mod freshness;
mod generated_filters;
mod generated_joins;
mod known_mistakes;
mod lake;
mod large_tables;
mod limits;
mod memory;
mod near_data;
mod node;
mod node_failures;
mod other_writers;
mod paths;
mod programs;
mod pruning;
mod query;
mod rules;
mod tables;
mod writing;
