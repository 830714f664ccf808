//! Reads deletion vectors and position delete files.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema};
use datafusion::common::{Result, exec_err};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use nearside_physical_plans::{FieldMapping, TableColumns, immutable_object};
use roaring::RoaringBitmap;
use tokio::sync::OnceCell;

use super::manifest::{DeleteFile, DeleteKind, Entry};
use super::paths::Paths;
use crate::versioned::deletion_vector;

/// The deleted positions of each data file, by its path as it was written.
type Positions = HashMap<Vec<u8>, Arc<RoaringBitmap>>;

/// What tells a delete file from every other, for the names of values that are kept.
pub(super) fn identity(paths: &Paths, file: &DeleteFile) -> String {
    let (entry, tag) = (&file.entry, paths.tag(file.entry.snapshot));
    let start = match &file.kind {
        DeleteKind::Vector(_, bytes, _) => bytes.start,
        _ => 0,
    };
    format!(
        "{} {tag} {} {} {start}",
        entry.path, entry.size, entry.sequence
    )
}

/// The rows of a delete file in Parquet.
pub(super) async fn rows(
    paths: &Paths,
    file: &Entry,
    columns: &TableColumns,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    file.check_supported()?;
    let (storage, location) = (&paths.storage, paths.locate(&file.path)?);
    let store = storage.store(&location)?;
    let meta = immutable_object(location.path, file.size, &paths.tag(file.snapshot));
    let opened = storage.scans().open(&store, meta, &storage.table).await?;
    (storage.scans()).read_columns(opened, columns, vec![], &storage.table)
}

/// A deletion vector or a position delete file. A query reads it at most once.
pub(super) struct PositionDeletes {
    pub(super) file: Arc<DeleteFile>,
    read: OnceCell<Arc<Positions>>,
}

impl PositionDeletes {
    pub(super) fn new(file: Arc<DeleteFile>) -> Self {
        let read = OnceCell::new();
        Self { file, read }
    }

    pub(super) fn is_vector(&self) -> bool {
        matches!(self.file.kind, DeleteKind::Vector(..))
    }

    /// Whether it may delete rows of `data`, given that it is for its path or its partition.
    pub(super) fn applies_to(&self, data: &Entry) -> bool {
        let path = data.path.as_bytes();
        data.sequence <= self.file.entry.sequence
            && match &self.file.kind {
                DeleteKind::Positions(Some((low, high))) => {
                    low.as_slice() <= path && (path <= high.as_slice() || path.starts_with(high))
                }
                _ => true,
            }
    }

    /// The positions that it deletes in `data`.
    pub(super) async fn of(&self, data: &Entry, paths: &Paths) -> Result<Arc<RoaringBitmap>> {
        let read = self.read.get_or_try_init(|| async {
            let identity = identity(paths, &self.file);
            let name = ["iceberg position deletes", identity.as_str()];
            paths.storage.parsed(&name, self.positions(paths)).await
        });
        let positions = read.await?.get(data.path.as_bytes());
        Ok(positions.cloned().unwrap_or_default())
    }

    async fn positions(&self, paths: &Paths) -> Result<(Positions, usize)> {
        let entry = &self.file.entry;
        let found = match &self.file.kind {
            DeleteKind::Vector(data, bytes, count) => {
                entry.check_supported()?;
                let (location, tag) = (paths.locate(&entry.path)?, paths.tag(entry.snapshot));
                let blob = paths.storage.read(&location, &tag, Some(bytes.clone()));
                let deleted = deletion_vector(&blob.await?, &entry.path)?;
                // Counts are answered from the manifest.
                if count.is_some_and(|count| count != deleted.len()) {
                    let path = &entry.path;
                    return exec_err!(
                        "a deletion vector in {path} is not the one that its manifest describes"
                    );
                }
                HashMap::from([(data.clone(), deleted)])
            }
            _ => listed_positions(paths, entry).await?,
        };
        let sizes = found
            .iter()
            .map(|(path, it)| 100 + path.len() + it.serialized_size());
        let bytes = sizes.sum::<usize>();
        let shared = found.into_iter().map(|(path, it)| (path, Arc::new(it)));
        Ok((shared.collect(), bytes))
    }
}

async fn listed_positions(paths: &Paths, file: &Entry) -> Result<HashMap<Vec<u8>, RoaringBitmap>> {
    let fields = vec![
        Field::new("file_path", DataType::Utf8View, true),
        Field::new("pos", DataType::Int64, true),
    ];
    // Writers agree on the names, and not on the ids.
    let by_name = fields.iter().map(|field| FieldMapping {
        name: field.name().clone(),
        stored_names: vec![field.name().clone()],
        ..FieldMapping::default()
    });
    let columns = TableColumns {
        fields: by_name.collect(),
        schema: Arc::new(Schema::new(fields)),
    };
    let mut found = HashMap::<Vec<u8>, RoaringBitmap>::new();
    let mut batches = rows(paths, file, &columns).await?;
    while let Some(batch) = batches.try_next().await? {
        if batch.columns().iter().any(|it| it.null_count() > 0) {
            return exec_err!(
                "the position delete file {} lacks a path or a position",
                file.path
            );
        }
        let data = batch.column(0).as_string_view();
        let positions = batch.column(1).as_primitive::<Int64Type>().values();
        let mut row = 0;
        while row < positions.len() {
            let path = data.value(row);
            let deleted = found.entry(path.as_bytes().to_vec()).or_default();
            while row < positions.len() && data.value(row) == path {
                let Ok(position) = u32::try_from(positions[row]) else {
                    let (path, position) = (&file.path, positions[row]);
                    return exec_err!(
                        "{path} deletes the row at {position}, which is out of range"
                    );
                };
                deleted.insert(position);
                row += 1;
            }
        }
    }
    Ok(found)
}
