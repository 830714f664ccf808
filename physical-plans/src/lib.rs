//! Nearside's scan, its key filters and their wire form.
//!
//! The engine, the workers and the storage node run the same scan. For each row group it
//! runs a [`Fragment`] from the chunk cache, from the store, or at a node
//! behind [`NearData`].
//!
//! This crate is a part of `nearside`, which is the supported interface.

mod as_of;
mod batches;
mod bounds;
mod built_ins;
mod conform;
mod expression;
mod fetch;
mod field_mapping;
mod file_filter;
mod filter;
mod flat;
mod fragment;
mod fused_aggregates;
mod key_filter;
mod leaves;
mod local_time;
mod memoize;
mod names;
mod object;
mod operator_codec;
mod our_operators;
mod parquet_file;
mod parsed;
mod prune;
mod reduction;
mod scan;
mod scanned_type;
mod struct_field;
mod task_count;
mod top_k;
mod wasm_function;
mod wire;

pub use as_of::AsOf;
pub use bounds::Bounds;
pub use built_ins::{built_ins, declare_built_ins};
pub use conform::{conform, conform_in};
pub use expression::{CANONICAL_FLOATS, can_fail, keeps_key_values};
pub use file_filter::{FileFilter, ScanFilter};
pub use flat::{FlatOptions, FlatWriter, flat_data_files};
pub use fragment::Fragment;
pub use fused_aggregates::needs_partitioning;
pub use key_filter::{KeyCollector, KeyOutlet, KeySlot, KeySource};
pub use leaves::{with_leaf_types, with_leaves};
pub use local_time::{local_to_utc, offset_at_instant, offset_at_local};
pub use names::{ColumnMapping, FieldMapping, folded_name, same_name};
pub use object::{FLAT_EXTENSION, Store, immutable_object};
pub use operator_codec::OperatorCodec;
pub use our_operators::{PlanPart, with_our_operators};
pub use parquet_file::{DataFile, days_to_rebase, month_intervals, spark_interval};
pub use reduction::{NodeResults, Reduction};
pub use scan::{
    ColumnProfile, Constants, Deletes, FileCaching, FileStatistics, Footers, LakeTable, LogEntry,
    NearData, NodePlace, OpenSnapshot, ParsedScan, PartitionValues, PlannedScan, Push, Responder,
    RowGroup, ScanContext, ScanEstimate, ScanHost, ScanOptions, ScanSource, ShippedScan, Snapshot,
    SnapshotFile, Spread, TableColumns, TableFile, TableFiles, is_on_partitions, unescape_folder,
};
pub use scanned_type::scanned_type;
pub use struct_field::StructField;
pub use task_count::TaskCount;
pub use top_k::TopK;
pub use wasm_function::{WasmFunction, program_error};
pub use wire::{EncodedFragment, NodeRequest};
