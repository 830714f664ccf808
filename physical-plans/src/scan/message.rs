//! Some of a scan's row groups, and all that was decided about it, as a message.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use datafusion::common::{Result, exec_err, not_impl_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use object_store::path::Path;
use prost::Message;

use super::snapshot::footers_at_once;
use super::{
    NearData, NodePlace, OpenSnapshot, PlannedScan, Push, RowGroup, ScanContext, ScanEstimate,
    ScanOptions, ScanSource, TableFile,
};
use crate::{EncodedFragment, Reduction, Store};

/// What a worker has of its own for the scans that it is sent.
pub trait ScanHost: Debug + Send + Sync {
    /// Its cache and decompressor.
    fn context(&self) -> Arc<ScanContext>;

    /// How many partitions it runs at once.
    fn threads(&self) -> usize;

    /// The store at `url`, with the worker's credentials.
    fn store(&self, url: &ObjectStoreUrl) -> Result<Arc<Store>>;

    /// Its client of a storage node.
    fn node(&self, place: &NodePlace) -> Result<Arc<dyn NearData>>;

    /// The format with the description that [`LakeTable::read_by`](crate::LakeTable::read_by) was given.
    fn format(&self, _description: &[u8], _: &Arc<dyn MemoryPool>) -> Result<Arc<dyn FileFormat>> {
        not_impl_err!("this worker parses no files")
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ScanMessage {
    #[prost(bytes = "bytes", tag = "1")]
    fragment: Bytes,
    #[prost(string, tag = "2")]
    store: String,
    #[prost(string, tag = "3")]
    pub(super) table: String,
    #[prost(message, repeated, tag = "4")]
    files: Vec<FileMessage>,
    #[prost(uint32, tag = "5")]
    pub(super) partitions: u32,
    #[prost(uint64, optional, tag = "6")]
    pub(super) limit: Option<u64>,
    #[prost(message, repeated, tag = "7")]
    pub(crate) key_filters: Vec<AwaitedKeys>,
    #[prost(message, required, tag = "8")]
    decisions: Decisions,
}

#[derive(Clone, PartialEq, Message)]
struct FileMessage {
    #[prost(message, required, tag = "1")]
    object: ObjectMessage,
    #[prost(message, repeated, tag = "4")]
    partition: Vec<PartitionMessage>,
    #[prost(message, optional, tag = "5")]
    node: Option<NodePlace>,
    #[prost(uint32, repeated, tag = "6")]
    row_groups: Vec<u32>,
    /// Its constant columns and those row groups' deleted rows, if its table has a log.
    #[prost(bytes = "bytes", tag = "7")]
    overlay: Bytes,
    /// If that is not the table's.
    #[prost(string, optional, tag = "8")]
    store: Option<String>,
}

/// A file at the version that the coordinator saw.
#[derive(Clone, PartialEq, Message)]
pub(super) struct ObjectMessage {
    #[prost(string, tag = "1")]
    pub(super) path: String,
    #[prost(uint64, tag = "2")]
    pub(super) size: u64,
    #[prost(string, optional, tag = "3")]
    e_tag: Option<String>,
    /// In Unix seconds. It tells versions apart where a store has no ETag.
    #[prost(uint32, tag = "4")]
    modified: u32,
}

impl ObjectMessage {
    pub(super) fn of(meta: &ObjectMeta) -> Self {
        Self {
            path: meta.location.to_string(),
            size: meta.size,
            e_tag: meta.e_tag.clone(),
            modified: meta.last_modified.timestamp().try_into().unwrap_or(0),
        }
    }

    pub(super) fn meta(&self) -> Result<ObjectMeta> {
        Ok(ObjectMeta {
            location: Path::parse(&self.path)?,
            last_modified: (UNIX_EPOCH + Duration::from_secs(self.modified.into())).into(),
            size: self.size,
            e_tag: self.e_tag.clone(),
            version: None,
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct PartitionMessage {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(string, optional, tag = "2")]
    pub(super) value: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AwaitedKeys {
    #[prost(uint32, tag = "1")]
    column: u32,
    #[prost(uint32, tag = "2")]
    pub(crate) slot: u32,
}

#[derive(Clone, PartialEq, Message)]
struct Decisions {
    /// `None` leaves it to the cost of each row group.
    #[prost(bool, optional, tag = "1")]
    is_pushed: Option<bool>,
    #[prost(double, optional, tag = "2")]
    ratio: Option<f64>,
    #[prost(double, repeated, tag = "3")]
    distinct: Vec<f64>,
    #[prost(double, tag = "4")]
    max_reply_share: f64,
    #[prost(double, optional, tag = "5")]
    link_rate: Option<f64>,
    #[prost(uint64, tag = "6")]
    prefetch_row_groups: u64,
    #[prost(bool, tag = "7")]
    exact_node_filter: bool,
    #[prost(bool, tag = "8")]
    match_hints: bool,
    #[prost(bool, tag = "9")]
    gzip_links: bool,
}

impl ScanMessage {
    pub(super) fn new(
        source: &ScanSource,
        groups: &[RowGroup],
        partitions: usize,
        limit: Option<usize>,
    ) -> Result<Self> {
        let (scan, options) = (source.planned(), source.options());
        if !scan.logged.unopened.is_empty() {
            return exec_err!("a scan has files that it has not divided into row groups");
        }
        let reduction = source.reduction.as_ref().and_then(Reduction::message);
        let fragment =
            EncodedFragment::encode(&scan.fragment, &[], reduction, options.byte_matcher)?;
        let files = groups.chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file));
        let key_filters = source.slots.iter().map(|(column, slot)| AwaitedKeys {
            column: *column as u32,
            slot: slot.number() as u32,
        });
        let (is_pushed, ratio) = match scan.push {
            Push::Never => (Some(false), None),
            Push::Always => (Some(true), None),
            Push::IfCheaper { ratio } => (None, ratio),
        };
        Ok(Self {
            fragment: fragment.bytes().clone(),
            store: scan.snapshot.store.url.to_string(),
            table: scan.snapshot.location.clone(),
            files: (files.map(|groups| FileMessage::of(groups, &scan.snapshot.store)))
                .collect::<Result<_>>()?,
            partitions: partitions as u32,
            limit: limit.map(|rows| rows as u64),
            key_filters: key_filters.collect(),
            decisions: Decisions {
                is_pushed,
                ratio,
                distinct: scan.estimate.distinct.clone(),
                max_reply_share: options.max_reply_share,
                link_rate: options.link_rate,
                prefetch_row_groups: options.prefetch_row_groups as u64,
                exact_node_filter: options.exact_node_filter,
                match_hints: options.match_hints,
                gzip_links: options.gzip_links,
            },
        })
    }

    /// With every `count`th row group, from the one at `index`.
    pub(super) fn piece(&self, index: usize, count: usize) -> Self {
        let (mut piece, mut turns) = (self.clone(), (0..count).cycle());
        let mut is_ours = || turns.next() == Some(index);
        piece.files.retain_mut(|file| {
            if file.row_groups.is_empty() {
                return is_ours();
            }
            file.row_groups.retain(|_| is_ours());
            !file.row_groups.is_empty()
        });
        piece
    }

    /// The columns that it yields.
    pub(super) fn output(&self) -> Result<SchemaRef> {
        let output = EncodedFragment::new(self.fragment.clone())
            .decode()?
            .fragment
            .output;
        let width = output.fields().len();
        let is_output = |keys: &AwaitedKeys| (keys.column as usize) < width;
        if self.partitions == 0
            || self.decisions.distinct.len() != width
            || !self.key_filters.iter().all(is_output)
        {
            return exec_err!("a scan is malformed");
        }
        Ok(output)
    }

    /// Reads the footers, at the versions that the coordinator saw. `slots` are those of `key_filters`.
    pub(super) async fn open(
        &self,
        host: &dyn ScanHost,
        slots: &[Arc<crate::KeySlot>],
    ) -> Result<ScanSource> {
        let store = host.store(&ObjectStoreUrl::parse(&self.store)?)?;
        let files = self.files.iter();
        let files: Vec<_> = (files.map(|file| file.open(host, &store, &self.table))).collect();
        let files = stream::iter(files)
            .buffered(footers_at_once(&store))
            .boxed();
        let (files, table) = (files.try_collect().await?, self.table.clone());
        let snapshot = Arc::new(OpenSnapshot::of(
            table,
            host.context(),
            store.clone(),
            files,
        ));
        let mut groups = vec![];
        for (file, named) in snapshot.files.iter().zip(&self.files) {
            for &index in &named.row_groups {
                groups.push(RowGroup::new(file.clone(), index as usize)?);
            }
        }

        let (decoded, decisions) = (
            EncodedFragment::new(self.fragment.clone()).decode()?,
            &self.decisions,
        );
        let fragment = Arc::new(decoded.fragment);
        let mut source = ScanSource::new(PlannedScan {
            schema: fragment.schema.clone(),
            snapshot,
            projection: Some(fragment.projection.clone()),
            fragment: fragment.clone(),
            groups: groups.into(),
            logged: Default::default(),
            push: match decisions.is_pushed {
                Some(false) => Push::Never,
                Some(true) => Push::Always,
                None => Push::IfCheaper {
                    ratio: decisions.ratio,
                },
            },
            options: ScanOptions {
                max_reply_share: decisions.max_reply_share,
                link_rate: decisions.link_rate,
                prefetch_row_groups: decisions.prefetch_row_groups as usize,
                byte_matcher: decoded.byte_matcher,
                exact_node_filter: decisions.exact_node_filter,
                match_hints: decisions.match_hints,
                gzip_links: decisions.gzip_links,
            },
            estimate: ScanEstimate {
                distinct: decisions.distinct.clone(),
                ..ScanEstimate::default()
            },
            explanation: String::new(),
        });
        let columns = self.key_filters.iter().map(|keys| keys.column as usize);
        source.slots = columns.zip(slots.iter().cloned()).collect();
        let reduction = decoded
            .reduction
            .map(|steps| Reduction::from_message(fragment, steps));
        source.reduction = reduction.transpose()?;
        Ok(source)
    }
}

impl FileMessage {
    /// `groups` are of one file, in order, and there is one at least. `store` is the table's.
    fn of(groups: &[RowGroup], store: &Store) -> Result<Self> {
        let (file, object) = (groups[0].file(), &groups[0].data().object);
        let folders = file.partition.iter().cloned();
        let rows = groups.iter().map(|group| file.data.positions(group.index));
        Ok(Self {
            object: ObjectMessage::of(&object.meta),
            partition: folders
                .map(|(name, value)| PartitionMessage { name, value })
                .collect(),
            node: file.node.as_ref().map(|node| node.place()),
            row_groups: groups.iter().map(|group| group.index as u32).collect(),
            overlay: file.overlay.encode(rows)?,
            store: (object.store.url != store.url).then(|| object.store.url.to_string()),
        })
    }

    async fn open(
        &self,
        host: &dyn ScanHost,
        store: &Arc<Store>,
        table: &str,
    ) -> Result<Arc<TableFile>> {
        let store = match &self.store {
            Some(url) => host.store(&ObjectStoreUrl::parse(url)?)?,
            None => store.clone(),
        };
        let meta = self.object.meta()?;
        let data = host.context().open(&store, meta, table).await?;
        let folders = self.partition.iter().cloned();
        let partition = folders.map(|folder| (folder.name, folder.value)).collect();
        let node = self.node.as_ref().map(|it| host.node(it)).transpose()?;
        TableFile::received(data, partition, node, &self.overlay).map(Arc::new)
    }
}
