//! A fragment and its key filters as bytes.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Schema};
use bytes::Bytes;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, cast};
use datafusion::physical_plan::metrics::Count;
use datafusion::prelude::SessionConfig;
use datafusion_proto::bytes::Serializeable;
use datafusion_proto::protobuf;
use prost::Message;
use xxhash_rust::xxh3::xxh3_128;

use super::fragment::{BUILT_IN_FUNCTIONS, Fragment, is_portable};
use crate::chunk::FORMAT_VERSION;
use crate::filter::AppliedKeys;
use crate::key_filter::KeyFilter;

#[derive(Clone, PartialEq, Message)]
struct FragmentMessage {
    #[prost(uint32, tag = "1")]
    format_version: u32,
    #[prost(message, optional, tag = "2")]
    schema: Option<protobuf::Schema>,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    filters: Vec<Bytes>,
    #[prost(uint32, repeated, tag = "4")]
    projection: Vec<u32>,
    #[prost(message, repeated, tag = "5")]
    key_filters: Vec<KeyFilterMessage>,
    #[prost(string, optional, tag = "6")]
    time_zone: Option<String>,
    #[prost(bool, tag = "7")]
    ansi_mode: bool,
}

#[derive(Clone, PartialEq, Message)]
struct KeyFilterMessage {
    #[prost(uint32, tag = "1")]
    column: u32,
    #[prost(bytes = "bytes", tag = "2")]
    filter: Bytes,
}

static FUNCTIONS: LazyLock<TaskContext> = LazyLock::new(|| {
    TaskContext::new(
        None,
        String::new(),
        SessionConfig::new(),
        BUILT_IN_FUNCTIONS.clone(),
        HashMap::new(),
        HashMap::new(),
        HashMap::new(),
        Arc::default(),
    )
});

/// What a storage node is asked to run on row groups.
#[derive(Debug, Clone)]
pub struct EncodedFragment {
    bytes: Bytes,
    digest: u128,
}

impl EncodedFragment {
    /// From bytes that were received.
    pub fn new(bytes: Bytes) -> Self {
        Self {
            digest: xxh3_128(&bytes),
            bytes,
        }
    }

    /// The bytes to send.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Names the fragment, so that a large one is sent once.
    pub fn digest(&self) -> u128 {
        self.digest
    }

    pub(super) fn encode(fragment: &Fragment, keys: &[AppliedKeys]) -> Result<Self> {
        let execution = &fragment.options.execution;
        let key_filters = keys.iter().map(|keys| KeyFilterMessage {
            column: keys.column as u32,
            filter: keys.filter.to_bytes(),
        });
        let message = FragmentMessage {
            format_version: FORMAT_VERSION,
            schema: Some(fragment.schema.as_ref().try_into()?),
            filters: fragment
                .filters
                .iter()
                .map(filter_bytes)
                .collect::<Result<_>>()?,
            projection: fragment
                .projection
                .iter()
                .map(|&column| column as u32)
                .collect(),
            key_filters: key_filters.collect(),
            time_zone: execution.time_zone.clone(),
            ansi_mode: execution.enable_ansi_mode,
        };
        Ok(Self::new(message.encode_to_vec().into()))
    }

    pub(super) fn decode(&self) -> Result<(Fragment, Vec<AppliedKeys>)> {
        let message = FragmentMessage::decode(self.bytes.clone())
            .map_err(|error| exec_datafusion_err!("the fragment is malformed: {error}"))?;
        if message.format_version != FORMAT_VERSION {
            return exec_err!(
                "the engine uses column format {} and the storage node {FORMAT_VERSION}",
                message.format_version
            );
        }
        let schema = Schema::try_from(&message.schema.unwrap_or_default())?;
        let filters = message
            .filters
            .iter()
            .map(|filter| Expr::from_bytes_with_ctx(filter, &FUNCTIONS));
        let filters: Vec<Expr> = filters.collect::<Result<_>>()?;
        if !filters.iter().all(is_portable) {
            return exec_err!("the fragment has a filter that a storage node does not run");
        }
        let mut options = ConfigOptions::new();
        options.execution.time_zone = message.time_zone;
        options.execution.enable_ansi_mode = message.ansi_mode;
        let projection: Vec<usize> = message
            .projection
            .iter()
            .map(|&column| column as usize)
            .collect();
        let fragment = Fragment::new(&schema, filters, &projection, Arc::new(options))?;

        let keys = message.key_filters.iter().map(|keys| {
            let column = keys.column as usize;
            if column >= fragment.schema.fields().len() {
                return exec_err!(
                    "the fragment has a key filter on a column that it does not read"
                );
            }
            let filter = Arc::new(KeyFilter::from_bytes(&keys.filter)?);
            Ok(AppliedKeys {
                column,
                filter,
                removed: Count::new(),
            })
        });
        let keys = keys.collect::<Result<_>>()?;
        Ok((fragment, keys))
    }
}

/// Fails unless the bytes give the same filter back, so that a node never runs another.
fn filter_bytes(filter: &Expr) -> Result<Bytes> {
    // `datafusion-proto` has no half-precision literal, but single precision holds each one.
    let sendable = filter.clone().transform_up(|expr| {
        let Expr::Literal(half @ ScalarValue::Float16(_), _) = &expr else {
            return Ok(Transformed::no(expr));
        };
        let single = Expr::Literal(half.cast_to(&DataType::Float32)?, None);
        Ok(Transformed::yes(cast(single, DataType::Float16)))
    });
    let sendable = sendable?.data;
    let bytes = sendable.to_bytes()?;
    if Expr::from_bytes_with_ctx(&bytes, &FUNCTIONS)? != sendable {
        return exec_err!("the filter {filter} does not survive serialization");
    }
    Ok(bytes)
}
