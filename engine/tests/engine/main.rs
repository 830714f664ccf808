//! The library as an embedder uses it: SQL in, and rows and reads out.

mod cache;
mod cached_results;
mod cluster;
mod cluster_stages;
mod columns;
mod commit_protocols;
mod create_table;
mod damage;
#[cfg(feature = "delta")]
mod delta;
mod delta_writes;
mod embedding;
mod error_messages;
mod error_wording;
mod fast_paths;
mod flat;
mod formats;
mod frames;
mod freshness;
mod generated_filters;
mod generated_joins;
#[cfg(feature = "iceberg")]
mod iceberg;
#[cfg(feature = "iceberg")]
mod iceberg_catalog;
mod interrupted_writes;
mod known_mistakes;
mod lake;
mod large_tables;
mod limits;
mod lookups;
mod memory;
mod near_data;
mod node;
mod node_failures;
mod orc;
mod other_writers;
mod parquet_spec;
mod parsed_cache;
mod paths;
mod plans;
mod programs;
mod pruning;
mod query;
mod rules;
mod statements;
mod tables;
mod text;
#[cfg(feature = "delta")]
mod time_travel;
mod unit_tests;
mod write_modes;
mod writing;
mod written_values;
