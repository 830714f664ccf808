//! Nearside's scan, its compact column encoding and its operators.
//!
//! The engine, the workers and the storage node run the same scan. For each row group it
//! runs a [`Fragment`] from the chunk cache, from the store, or at a node
//! behind [`NearData`].
//!
//! This crate is a part of `nearside`, which is the supported interface.

mod barrier;
mod built_ins;
mod chunk;
mod compact_strings;
mod expression;
mod fast_path;
mod filter;
mod flat;
mod key_filter;
mod leaf;
mod memo;
mod parquet_file;
mod pass_through;
mod prune;
mod reduction;
mod scan;
mod shared;
mod task_count;
mod wasm_function;
mod wire;

pub use barrier::Barrier;
pub use built_ins::{built_ins, declare_built_ins};
pub use chunk::{ChunkBatch, Trust};
pub use compact_strings::CompactStrings;
pub use expression::{can_fail, keeps_key_values};
pub use fast_path::FastPathExec;
pub use flat::{FLAT_EXTENSION, FlatOptions, FlatWriter};
pub use key_filter::{KeyCollector, KeyOutlet, KeySlot, KeySource, is_key_type};
pub use memo::Memo;
pub use parquet_file::{DataFile, Store};
pub use pass_through::{PassThrough, Stage};
pub use reduction::{NodeResults, Reduction};
pub use scan::{
    ColumnProfile, Fragment, NearData, NodePlace, ParquetTable, PartitionValues, PlannedScan, Push,
    Responder, RowGroup, ScanContext, ScanEstimate, ScanHost, ScanOptions, ScanSource, ShippedScan,
    Snapshot, Spread, TableFile, TableFiles,
};
pub use shared::{SharedExec, SharedTable};
pub use task_count::TaskCount;
pub use wasm_function::{WasmFunction, program_error};
pub use wire::{EncodedFragment, OperatorCodec, Question};
