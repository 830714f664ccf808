//! A query's result that is kept in the pool as a table. The pool has the only copy.
//!
//! The rows are pinned entries in the compact encoding. A pinned manifest, keyed
//! by the table's name and written last, says which they are: the format version
//! (`u32`), the generation (`u128`), and the pieces and rows (`u64` each), all
//! little-endian, and in a second part the schema as an Arrow IPC stream.

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::{Buf, BufMut, Bytes};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::TryStreamExt;
use nearside_columns::ChunkBatch;
use nearside_operators::{compacted, row_bytes};
use nearside_pmem_cache::{Cache, Key, Label};

use super::result_scan::ResultScan;

const VERSION: u32 = 1;
const PIECE_ROWS: usize = 1 << 17;
/// A piece is in memory twice while it is encoded.
const PIECE_BYTES: usize = 8 << 20;
/// Begins the label group of a result. No table's location does.
pub(super) const GROUP_PREFIX: &str = "result:";
const MANIFEST: &str = "(manifest)";

#[derive(Debug)]
pub(crate) struct CachedResult {
    cache: Cache,
    name: String,
    schema: SchemaRef,
}

#[derive(Debug)]
struct Manifest {
    generation: u128,
    pieces: u64,
    rows: u64,
    schema: SchemaRef,
}

fn label(name: &str, member: &str) -> Label {
    Label::new(&format!("{GROUP_PREFIX}{name}"), member)
}

fn rows_label(name: &str, generation: u128) -> Label {
    label(name, &format!("(rows {generation:x})"))
}

fn manifest_key(name: &str) -> Key {
    Key::of(&[b"result", name.as_bytes()])
}

fn piece_key(generation: u128, piece: u64) -> Key {
    Key::of(&[
        b"result piece",
        &generation.to_le_bytes(),
        &piece.to_le_bytes(),
    ])
}

fn lost(name: &str, cause: impl std::fmt::Display) -> DataFusionError {
    exec_datafusion_err!(
        "the cached result {name} cannot be read ({cause}); make it again with CACHE TABLE ... AS"
    )
}

impl Manifest {
    fn read(cache: &Cache, name: &str) -> Result<Option<Self>> {
        let parts = cache.get_pinned(manifest_key(name), &label(name, MANIFEST));
        let Some(parts) = parts.map_err(|error| lost(name, error))? else {
            return Ok(None);
        };
        let parse = || {
            let [head, schema] = parts.as_slice() else {
                return None;
            };
            let mut head = head.as_ref();
            (head.try_get_u32_le().ok()? == VERSION).then_some(())?;
            Some(Self {
                generation: head.try_get_u128_le().ok()?,
                pieces: head.try_get_u64_le().ok()?,
                rows: head.try_get_u64_le().ok()?,
                schema: StreamReader::try_new(schema.as_ref(), None).ok()?.schema(),
            })
        };
        parse()
            .map(Some)
            .ok_or_else(|| lost(name, "a later release wrote it"))
    }

    fn to_parts(&self) -> Result<Vec<Bytes>> {
        let mut head = vec![];
        head.put_u32_le(VERSION);
        head.put_u128_le(self.generation);
        head.put_u64_le(self.pieces);
        head.put_u64_le(self.rows);
        let schema = StreamWriter::try_new(vec![], &self.schema)?.into_inner()?;
        Ok(vec![head.into(), schema.into()])
    }
}

/// The pieces of one generation. They leave the pool when this is dropped, as
/// on a failure or a cancellation, unless it is disarmed.
struct Unwanted<'a>(&'a Cache, Option<Label>);

impl Drop for Unwanted<'_> {
    fn drop(&mut self) {
        if let Some(unwanted) = &self.1
            && let Err(error) = self.0.remove(|label| label == unwanted)
        {
            log::warn!("rows of a cached result stay in the pool until UNCACHE TABLE: {error}");
        }
    }
}

/// The cached results that one session may use.
///
/// A result does not record where its rows came from. So the sessions that are confined to
/// the same locations share a scope, and see no result from outside it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Results<'a> {
    pub(crate) cache: &'a Cache,
    pub(crate) scope: Option<&'a str>,
}

impl Results<'_> {
    /// No name that SQL gives a result has a slash.
    fn stored_name(&self, name: &str) -> String {
        match self.scope {
            Some(scope) => format!("{scope}/{name}"),
            None => name.to_owned(),
        }
    }

    /// What this session calls a stored result, if it is in its scope.
    pub(super) fn name_of<'n>(&self, stored: &'n str) -> Option<&'n str> {
        match self.scope {
            Some(scope) => stored.strip_prefix(scope)?.strip_prefix('/'),
            None => (!stored.contains('/')).then_some(stored),
        }
    }

    pub(crate) fn open(&self, name: &str) -> Result<Option<CachedResult>> {
        if !self.exists(name) {
            return Ok(None);
        }
        let name = self.stored_name(name);
        let manifest = Manifest::read(self.cache, &name)?;
        Ok(manifest.map(|manifest| CachedResult {
            cache: self.cache.clone(),
            name,
            schema: manifest.schema,
        }))
    }

    pub(crate) fn exists(&self, name: &str) -> bool {
        self.cache
            .contains_pinned(manifest_key(&self.stored_name(name)))
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let labels = self.cache.status().map(|status| status.labels);
        let labels = labels.unwrap_or_default();
        labels
            .iter()
            .filter(|status| status.entries > 0 && status.label.member() == MANIFEST)
            .filter_map(|status| self.name_of(status.label.group().strip_prefix(GROUP_PREFIX)?))
            .map(str::to_owned)
            .collect()
    }

    /// Returns the bytes freed.
    pub(super) fn remove(&self, name: &str) -> Result<u64> {
        let manifest = label(&self.stored_name(name), MANIFEST);
        let freed = self.cache.remove(|label| label.group() == manifest.group());
        freed.map_err(pool_failure)
    }

    /// Keeps `rows` as `name`, and returns their size. An earlier result of that
    /// name stays readable until the new one is whole, and stays if that fails.
    pub(super) async fn write(
        &self,
        name: &str,
        mut rows: SendableRecordBatchStream,
    ) -> Result<u64> {
        let (cache, name) = (self.cache, &self.stored_name(name));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let generation = now.as_nanos() << 32 | u128::from(std::process::id());
        let mut manifest = Manifest {
            generation,
            pieces: 0,
            rows: 0,
            schema: rows.schema(),
        };
        let of_rows = rows_label(name, generation);
        let mut unwanted = Unwanted(cache, Some(of_rows.clone()));
        let pin = |key, label: &Label, parts| {
            cache
                .pin(key, label, parts)
                .map_err(|error| exec_datafusion_err!("cannot keep {name}: {error}"))
        };

        let (mut pending, mut bytes): (Vec<RecordBatch>, usize) = (vec![], 0);
        let mut pending_bytes = 0;
        loop {
            let batch = rows.try_next().await?;
            let ended = batch.is_none();
            // Else its strings would keep their row groups alive.
            let batch = batch.as_ref().map(compacted).transpose()?;
            pending_bytes += batch.as_ref().map_or(0, row_bytes);
            pending.extend(batch);
            let pending_rows: usize = pending.iter().map(RecordBatch::num_rows).sum();
            let is_full = pending_rows >= PIECE_ROWS || pending_bytes >= PIECE_BYTES;
            if pending_rows > 0 && (is_full || ended) {
                pending_bytes = 0;
                let parts = ChunkBatch::encode(&manifest.schema, &std::mem::take(&mut pending))?
                    .into_parts();
                bytes += parts.iter().map(Bytes::len).sum::<usize>();
                pin(piece_key(generation, manifest.pieces), &of_rows, parts)?;
                manifest.pieces += 1;
                manifest.rows += pending_rows as u64;
            }
            if ended {
                break;
            }
        }

        let replaced = Manifest::read(cache, name).ok().flatten();
        pin(
            manifest_key(name),
            &label(name, MANIFEST),
            manifest.to_parts()?,
        )?;
        unwanted.1 = replaced.map(|replaced| rows_label(name, replaced.generation));
        Ok(bytes as u64)
    }
}

#[async_trait]
impl TableProvider for CachedResult {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let name = &self.name;
        let manifest =
            Manifest::read(&self.cache, name)?.filter(|manifest| manifest.schema == self.schema);
        let Some(manifest) = manifest else {
            return exec_err!(
                "the cached result {name} has been removed, or replaced by one with other columns"
            );
        };
        // Holding every piece now keeps them in place even if the result is replaced meanwhile.
        let label = rows_label(name, manifest.generation);
        let piece = |piece| match self
            .cache
            .get_pinned(piece_key(manifest.generation, piece), &label)
        {
            Ok(Some(parts)) => Ok(ChunkBatch::from_parts(parts)),
            Ok(None) => Err(lost(name, "some of its rows are missing")),
            Err(error) => Err(lost(name, error)),
        };
        let pieces: Vec<ChunkBatch> = (0..manifest.pieces).map(piece).collect::<Result<_>>()?;
        let all_columns = || (0..self.schema.fields().len()).collect();
        let projection: Vec<usize> = projection.cloned().unwrap_or_else(all_columns);
        let partitions = session.config().target_partitions();
        Ok(DataSourceExec::from_data_source(ResultScan {
            name: name.clone(),
            stored: self.schema.clone(),
            output: Arc::new(self.schema.project(&projection)?),
            projection,
            partitions: partitions.min(pieces.len()).max(1),
            pieces,
            rows: manifest.rows as usize,
        }))
    }
}

pub(super) fn pool_failure(error: nearside_pmem_cache::Error) -> DataFusionError {
    exec_datafusion_err!("{error}")
}
