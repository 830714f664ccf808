//! Turns equality deletes into positions.

use std::collections::HashMap;
use std::sync::Arc;

use ::iceberg::spec::{Literal, NestedField, NestedFieldRef, StructType, Type};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::{is_null, nullif};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::{Result, exec_datafusion_err, not_impl_err};
use futures::{StreamExt, TryStreamExt, stream};
use nearside_operators::yield_if_due;
use nearside_physical_plans::{DataFile, FieldMapping, TableColumns};
use nearside_pmem_cache::Key;
use roaring::RoaringBitmap;
use tokio::sync::OnceCell;

use super::columns::{constants, table_columns};
use super::delete_files::{identity, rows};
use super::manifest::{DeleteFile, Entry};
use super::metadata::{Metadata, Spec, field_by_id};
use super::paths::Paths;
use crate::objects::REQUESTS_AT_ONCE;

/// The columns by which rows are deleted. The table may have dropped or changed them since.
pub(super) struct KeyColumns {
    ids: Vec<i32>,
    /// Structs have only the fields that lead to one of `ids`.
    columns: TableColumns,
    converter: RowConverter,
    /// Tells it from the same key in a schema with other types or names.
    name: String,
}

impl KeyColumns {
    pub(super) fn new(ids: &[i32], metadata: &Metadata) -> Result<Self> {
        let mut schemas = metadata.schemas_from_newest();
        let schema = schemas.find(|it| ids.iter().all(|&id| field_by_id(it, id).is_some()));
        let table = &metadata.location;
        let schema = schema.ok_or_else(|| {
            exec_datafusion_err!(
                "{table} has equality deletes on the field ids {ids:?}, which none of its schemas has"
            )
        })?;
        let columns = table_columns(&only(schema, ids), metadata)?;
        // Its values would all be NULL, and so match every delete.
        if let Some(what) = columns.fields.iter().find_map(|it| it.unsupported.as_ref()) {
            return not_impl_err!("{what}, by which {table} has equality deletes");
        }
        let empty = RecordBatch::new_empty(columns.schema.clone());
        let keys = key_arrays(&columns.fields, empty.columns(), ids)?;
        let keys = keys
            .iter()
            .map(|key| SortField::new(key.data_type().clone()));
        Ok(Self {
            ids: ids.to_vec(),
            converter: RowConverter::new(keys.collect())?,
            name: format!("{columns:?}"),
            columns,
        })
    }

    /// In these NULL equals NULL.
    fn keys(&self, batch: &RecordBatch) -> Result<Rows> {
        let keys = key_arrays(&self.columns.fields, batch.columns(), &self.ids)?;
        Ok(self.converter.convert_columns(&keys)?)
    }
}

fn only(fields: &[NestedFieldRef], ids: &[i32]) -> Vec<NestedFieldRef> {
    let kept = fields.iter().filter_map(|field| {
        let mut kept = NestedField::clone(field);
        kept.required = false;
        match &*field.field_type {
            _ if ids.contains(&field.id) => {}
            Type::Struct(inner) => {
                let inner = Some(only(inner.fields(), ids)).filter(|it| !it.is_empty())?;
                // The values of a struct's default are its fields' own.
                let blank = Literal::Struct(inner.iter().map(|_| None).collect());
                kept.initial_default = field.initial_default.is_some().then_some(blank);
                *kept.field_type = Type::Struct(StructType::new(inner));
            }
            _ => return None,
        }
        Some(Arc::new(kept))
    });
    kept.collect()
}

/// The fields that have `ids`. A field is NULL where its struct is.
fn key_arrays(fields: &[FieldMapping], arrays: &[ArrayRef], ids: &[i32]) -> Result<Vec<ArrayRef>> {
    let mut keys = vec![];
    for (field, array) in fields.iter().zip(arrays) {
        match array.as_struct_opt() {
            Some(parent) if !field.id.is_some_and(|id| ids.contains(&id)) => {
                let is_missing = is_null(parent)?;
                for key in key_arrays(&field.children, parent.columns(), ids)? {
                    keys.push(nullif(key.as_ref(), &is_missing)?);
                }
            }
            _ => keys.push(array.clone()),
        }
    }
    Ok(keys)
}

/// For each deleted key, the sequence number of its last delete.
type Deleted = HashMap<Box<[u8]>, i64>;

/// The equality delete files of one partition, or the global ones, that have the same key. They
/// make one hash table, so a row is looked up once however many there are.
pub(super) struct EqualityDeletes {
    key: Arc<KeyColumns>,
    files: Vec<Arc<DeleteFile>>,
    last_sequence: Option<i64>,
    /// Tells it from every other set of files.
    pub(super) name: String,
    read: OnceCell<Arc<Deleted>>,
}

impl EqualityDeletes {
    pub(super) fn new(key: Arc<KeyColumns>, files: Vec<Arc<DeleteFile>>, paths: &Paths) -> Self {
        let names: Vec<String> = files.iter().map(|file| identity(paths, file)).collect();
        let names = names.iter().chain([&key.name]).map(String::as_bytes);
        Self {
            name: Key::of(&names.collect::<Vec<_>>()).to_string(),
            last_sequence: files.iter().map(|file| file.entry.sequence).max(),
            key,
            files,
            read: OnceCell::new(),
        }
    }

    /// They delete only rows that earlier commits added.
    pub(super) fn applies_to(&self, data: &Entry) -> bool {
        self.last_sequence.is_some_and(|last| data.sequence < last)
    }

    /// The positions that they delete in `data`, which is open as `file`.
    pub(super) async fn of(
        &self,
        data: &Entry,
        spec: &Spec,
        file: &Arc<DataFile>,
        paths: &Paths,
    ) -> Result<RoaringBitmap> {
        let (storage, columns) = (&paths.storage, &self.key.columns);
        let deleted = self.read.get_or_try_init(|| async {
            let name = ["iceberg equality deletes", self.name.as_str()];
            storage.parsed(&name, self.deleted(paths)).await
        });
        let deleted = deleted.await?;
        let (constants, scans) = (constants(columns, spec, data)?, storage.scans());
        let mut batches = scans.read_columns(file.clone(), columns, constants, &storage.table)?;
        let (mut positions, mut position) = (RoaringBitmap::new(), 0u32);
        while let Some(batch) = batches.try_next().await? {
            for key in self.key.keys(&batch)?.iter() {
                if deleted
                    .get(key.data())
                    .is_some_and(|&last| data.sequence < last)
                {
                    positions.insert(position);
                }
                position = position.checked_add(1).ok_or_else(|| {
                    exec_datafusion_err!("{} has too many rows for equality deletes", data.path)
                })?;
            }
            yield_if_due().await;
        }
        Ok(positions)
    }

    async fn deleted(&self, paths: &Paths) -> Result<(Deleted, usize)> {
        let reads: Vec<_> = (self.files.iter().map(|file| self.keys_in(file, paths))).collect();
        let mut reads = stream::iter(reads)
            .buffer_unordered(REQUESTS_AT_ONCE)
            .boxed();
        let mut deleted = Deleted::new();
        while let Some((sequence, batches)) = reads.try_next().await? {
            for keys in batches {
                for key in keys.iter() {
                    let last = deleted.entry(key.data().into()).or_insert(sequence);
                    *last = sequence.max(*last);
                }
                yield_if_due().await;
            }
        }
        let bytes = deleted.keys().map(|key| 48 + key.len()).sum();
        Ok((deleted, bytes))
    }

    async fn keys_in(&self, file: &DeleteFile, paths: &Paths) -> Result<(i64, Vec<Rows>)> {
        let mut batches = rows(paths, &file.entry, &self.key.columns).await?;
        let mut keys = vec![];
        while let Some(batch) = batches.try_next().await? {
            keys.push(self.key.keys(&batch)?);
            yield_if_due().await;
        }
        Ok((file.entry.sequence, keys))
    }
}
