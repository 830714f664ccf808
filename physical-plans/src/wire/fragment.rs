//! A fragment, its key filters and its reduction as bytes.

use std::sync::Arc;

use arrow::datatypes::Schema;
use bytes::Bytes;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::physical_plan::metrics::Count;
use datafusion_proto::protobuf;
use nearside_columns::FORMAT_VERSION;
use nearside_sandbox::Module;
use prost::Message;
use xxhash_rust::xxh3::xxh3_128;

use super::expression;
use super::functions::modules_of;
use super::mapping::{FieldMessage, StructFieldMessage};
use super::reduction::ReductionMessage;
use crate::filter::AppliedKeys;
use crate::key_filter::KeyFilter;
use crate::{ColumnMapping, Fragment};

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
    #[prost(message, optional, tag = "8")]
    reduction: Option<ReductionMessage>,
    #[prost(bool, tag = "9")]
    byte_matcher: bool,
    #[prost(string, repeated, tag = "11")]
    twins: Vec<String>,
    #[prost(message, repeated, tag = "12")]
    fields: Vec<FieldMessage>,
    #[prost(message, repeated, tag = "13")]
    struct_fields: Vec<StructFieldMessage>,
}

/// Follows a [`FragmentMessage`] as more of its fields, so that it can be read alone.
#[derive(Clone, PartialEq, Message)]
struct ModulesMessage {
    #[prost(bytes = "bytes", repeated, tag = "10")]
    digests: Vec<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
struct KeyFilterMessage {
    #[prost(uint32, tag = "1")]
    column: u32,
    #[prost(bytes = "bytes", tag = "2")]
    filter: Bytes,
}

/// What a storage node is asked to run on row groups.
#[derive(Debug, Clone)]
pub struct EncodedFragment {
    bytes: Bytes,
    digest: u128,
    modules: Vec<Arc<Module>>,
}

pub(crate) struct Decoded {
    pub(crate) fragment: Fragment,
    pub(crate) keys: Vec<AppliedKeys>,
    pub(crate) reduction: Option<ReductionMessage>,
    pub(crate) byte_matcher: bool,
}

impl EncodedFragment {
    /// From bytes that were received.
    pub fn new(bytes: Bytes) -> Self {
        Self {
            digest: xxh3_128(&bytes),
            bytes,
            modules: vec![],
        }
    }

    /// The digests of the modules that its filters call.
    pub fn module_digests(&self) -> Vec<Bytes> {
        let message = ModulesMessage::decode(self.bytes.clone());
        message.unwrap_or_default().digests
    }

    /// The same, with those modules.
    pub fn with_modules(self, modules: Vec<Arc<Module>>) -> Self {
        Self { modules, ..self }
    }

    /// What a node needs to have loaded.
    pub fn modules(&self) -> &[Arc<Module>] {
        &self.modules
    }

    /// The bytes to send.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Names the fragment, so that a large one is sent once.
    pub fn digest(&self) -> u128 {
        self.digest
    }

    pub(crate) fn encode(
        fragment: &Fragment,
        keys: &[AppliedKeys],
        reduction: Option<ReductionMessage>,
        byte_matcher: bool,
    ) -> Result<Self> {
        let execution = &fragment.options.execution;
        let key_filters = keys.iter().map(|keys| KeyFilterMessage {
            column: keys.column as u32,
            filter: keys.filter.to_bytes(),
        });
        let modules = modules_of(&fragment.filters)?;
        let filters = fragment
            .filters
            .iter()
            .map(|filter| expression::encode(filter, &modules));
        let projection = fragment.projection.iter().map(|&column| column as u32);
        let fields = fragment.mapping.fields.values().map(FieldMessage::of);
        let message = FragmentMessage {
            format_version: FORMAT_VERSION,
            schema: Some(fragment.schema.as_ref().try_into()?),
            filters: filters.collect::<Result<_>>()?,
            projection: projection.collect(),
            key_filters: key_filters.collect(),
            time_zone: execution.time_zone.clone(),
            ansi_mode: execution.enable_ansi_mode,
            reduction,
            byte_matcher,
            twins: fragment.mapping.twins.clone(),
            fields: fields.collect::<Result<_>>()?,
            struct_fields: (fragment.struct_fields.iter())
                .map(|(name, field)| StructFieldMessage::of(name, field))
                .collect::<Result<_>>()?,
        };
        let digests = modules.iter().map(|module| module.digest().to_vec().into());
        let mut bytes = message.encode_to_vec();
        bytes.extend(
            ModulesMessage {
                digests: digests.collect(),
            }
            .encode_to_vec(),
        );
        Ok(Self::new(bytes.into()).with_modules(modules))
    }

    pub(crate) fn decode(&self) -> Result<Decoded> {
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
            .map(|bytes| expression::decode(bytes, &self.modules));
        let filters = filters.collect::<Result<_>>()?;
        let mut options = ConfigOptions::new();
        options.execution.time_zone = message.time_zone;
        options.execution.enable_ansi_mode = message.ansi_mode;
        let projection = message.projection.iter().map(|&column| column as usize);
        let projection: Vec<usize> = projection.collect();
        let fields = message.fields.into_iter().map(FieldMessage::mapping);
        let mapping = ColumnMapping {
            twins: message.twins,
            ..ColumnMapping::by_fields(fields.collect::<Result<_>>()?)
        };
        let options = Arc::new(options);
        let mut fragment = Fragment::new(&schema, mapping, filters, &projection, options)?;
        fragment.struct_fields = (message.struct_fields.into_iter())
            .map(|field| field.column_of(&schema))
            .collect::<Result<_>>()?;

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
        Ok(Decoded {
            keys: keys.collect::<Result<_>>()?,
            reduction: message.reduction,
            fragment,
            byte_matcher: message.byte_matcher,
        })
    }
}
