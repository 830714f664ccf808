//! Reads a flat table's index, and the data files that it names.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, UInt64Type};
use bytes::Bytes;
use datafusion::common::Result;
use nearside_pmem_cache::Key;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, RowGroupMetaData,
};
use parquet::schema::types::{SchemaDescriptor, Type};
use quick_cache::sync::Cache;

use super::{FOLDER_KEY, GROUP_KEY, VERSION, VERSION_KEY, data_file_name, ipc};
use crate::bounds::Bounds;
use crate::object::{Object, guarded};
use crate::parsed::ParsedFile;

#[derive(Debug)]
pub(crate) struct FlatIndex {
    folder: Path,
    rows: UInt64Array,
    columns: Vec<IndexedColumn>,
    /// Set if the columns are in the cache, and there are no data files.
    parsed: Option<Arc<ParsedFile>>,
}

#[derive(Debug)]
struct IndexedColumn {
    field: Field,
    group: usize,
    lows: ArrayRef,
    highs: ArrayRef,
    nulls: UInt64Array,
    bytes: UInt64Array,
}

/// The data files that `file`, the index at `location`, names. A damaged index names none.
pub fn flat_data_files(location: &Path, file: Bytes) -> Vec<Path> {
    let Ok(Ok(index)) = catch_unwind(AssertUnwindSafe(|| ipc::read(file))) else {
        return vec![];
    };
    let Some(index) = FlatIndex::of(location, &index) else {
        return vec![];
    };
    let groups: BTreeSet<usize> = index.columns.iter().map(|column| column.group).collect();
    let mut files = vec![];
    for row_group in 0..index.rows.len() {
        let names = groups.iter().map(|&group| data_file_name(row_group, group));
        files.extend(names.map(|name| index.folder.clone().join(name)));
    }
    files
}

impl FlatIndex {
    pub(crate) fn parse(object: &Object, file: Bytes) -> Result<Self> {
        let index = guarded(object, || ipc::read(file))?;
        match index.schema_ref().metadata().get(VERSION_KEY) {
            Some(version) if version != VERSION => Err(object.unreadable(format!(
                "it has format {version}, and this release reads {VERSION}"
            ))),
            _ => Self::of(&object.meta.location, &index)
                .ok_or_else(|| object.unreadable("it is not a flat table's index")),
        }
    }

    fn of(location: &Path, index: &RecordBatch) -> Option<Self> {
        let counts = |array: &ArrayRef| array.as_primitive_opt::<UInt64Type>().cloned();
        let rows = counts(index.columns().first()?)?;
        rows.values()
            .iter()
            .all(|&rows| rows <= i32::MAX as u64)
            .then_some(())?;
        let described = index
            .schema_ref()
            .fields()
            .iter()
            .zip(index.columns())
            .skip(1);
        let columns = described.map(|(field, statistics)| {
            let [lows, highs, nulls, bytes] = statistics.as_struct_opt()?.columns() else {
                return None;
            };
            (lows.data_type() == highs.data_type()).then_some(())?;
            Some(IndexedColumn {
                field: Field::new(field.name(), lows.data_type().clone(), true),
                group: field.metadata().get(GROUP_KEY)?.parse().ok()?,
                lows: lows.clone(),
                highs: highs.clone(),
                nulls: counts(nulls)?,
                bytes: counts(bytes)?,
            })
        });
        // One segment, so that an index cannot name files elsewhere.
        let folder =
            object_store::path::PathPart::parse(index.schema_ref().metadata().get(FOLDER_KEY)?)
                .ok()?;
        let parents = location
            .parts()
            .take(location.parts().count().checked_sub(1)?);
        Some(Self {
            folder: parents.chain([folder]).collect(),
            rows,
            columns: columns.collect::<Option<_>>()?,
            parsed: None,
        })
    }

    /// Each column is a column group.
    pub(crate) fn of_parsed(file: Arc<ParsedFile>) -> Self {
        let mut columns = vec![];
        for (field, statistics) in file.schema.fields().iter().zip(&file.statistics) {
            columns.push(IndexedColumn {
                field: Field::clone(field),
                group: columns.len(),
                lows: statistics.lows.clone(),
                highs: statistics.highs.clone(),
                nulls: statistics.nulls.clone(),
                bytes: statistics.bytes.clone(),
            });
        }
        Self {
            folder: Path::default(),
            rows: UInt64Array::from_iter_values(file.groups.iter().map(|it| it.rows as u64)),
            columns,
            parsed: Some(file),
        }
    }

    pub(crate) fn is_parsed(&self) -> bool {
        self.parsed.is_some()
    }

    /// Where the cache has a chunk in the type `wanted`. A flat table's own columns are no dearer
    /// to read than the cache's.
    pub(crate) fn chunk_key(&self, group: usize, column: usize, wanted: &DataType) -> Option<Key> {
        let file = self.parsed.as_ref()?;
        (self.columns[column].field.data_type() == wanted).then(|| file.chunk_key(group, column))
    }

    /// What the cache chooses the pool of a parsed file's row group by.
    pub(crate) fn cache_group(&self, group: usize) -> Option<u64> {
        Some(self.parsed.as_ref()?.cache_group(group))
    }

    pub(crate) fn fields(&self) -> Vec<Field> {
        self.columns
            .iter()
            .map(|column| column.field.clone())
            .collect()
    }

    /// Rows and bytes in the form in which the scan knows Parquet's, with one leaf for each column.
    pub(crate) fn sizes(&self) -> parquet::errors::Result<ParquetMetaData> {
        let leaf = |column: &IndexedColumn| {
            Type::primitive_type_builder(column.field.name(), PhysicalType::INT32)
                .build()
                .map(Arc::new)
        };
        let leaves = self.columns.iter().map(leaf).collect::<Result<_, _>>()?;
        let schema = Arc::new(SchemaDescriptor::new(Arc::new(
            Type::group_type_builder("flat")
                .with_fields(leaves)
                .build()?,
        )));
        let row_group = |(index, &rows): (usize, &u64)| {
            let chunks = self
                .columns
                .iter()
                .zip(schema.columns())
                .map(|(column, leaf)| {
                    let bytes = column.bytes.value(index).min(u32::MAX.into()) as i64;
                    let chunk = ColumnChunkMetaData::builder(leaf.clone());
                    chunk
                        .set_total_compressed_size(bytes)
                        .set_total_uncompressed_size(bytes)
                        .build()
                });
            let group = RowGroupMetaData::builder(schema.clone()).set_num_rows(rows as i64);
            group
                .set_column_metadata(chunks.collect::<Result<_, _>>()?)
                .build()
        };
        let groups = self
            .rows
            .values()
            .iter()
            .enumerate()
            .map(row_group)
            .collect::<Result<_, _>>()?;
        let rows = self.rows.values().iter().sum::<u64>() as i64;
        Ok(ParquetMetaData::new(
            FileMetaData::new(1, rows, None, None, schema, None),
            groups,
        ))
    }

    pub(crate) fn bounds(&self, column: usize) -> Option<Bounds> {
        let column = &self.columns[column];
        let is_flat =
            !column.field.data_type().is_nested() && *column.field.data_type() != DataType::Null;
        is_flat.then(|| {
            Bounds::new(
                column.lows.clone(),
                column.highs.clone(),
                column.nulls.clone(),
            )
        })?
    }

    /// Columns with the same number are in the same files.
    pub(crate) fn group_of(&self, column: usize) -> usize {
        self.columns[column].group
    }

    /// The columns of a column group, which keep the table's names, and how many bytes were fetched for them.
    /// A local file is mapped, and stays so in `mapped`: a data file is never written twice.
    pub(crate) async fn read(
        &self,
        index: &Object,
        row_group: usize,
        column_group: usize,
        mapped: &Cache<std::path::PathBuf, RecordBatch>,
    ) -> Result<(RecordBatch, usize)> {
        if let Some(file) = &self.parsed {
            return Ok((file.column(row_group, column_group).await?, 0));
        }
        let (name, store) = (data_file_name(row_group, column_group), &index.store);
        let path = self.folder.clone().join(name.as_str());
        let local = store
            .local_root
            .as_ref()
            .map(|root| root.join(path.as_ref()));
        if let Some(batch) = local.as_ref().and_then(|file| mapped.get(file)) {
            return Ok((batch, 0));
        }
        let file = match &local {
            Some(file) => {
                // The store says whether this process may read it.
                store.objects().head(&path).await?;
                // SAFETY: nothing writes to a data file once it has its name.
                Bytes::from_owner(unsafe { memmap2::Mmap::map(&std::fs::File::open(file)?)? })
            }
            None => store.objects().get(&path).await?.bytes().await?,
        };
        let fetched = file.len();
        let batch = guarded(index, || {
            ipc::read(file).map_err(|error| format!("{path}: {error}"))
        })?;
        let expected = self
            .columns
            .iter()
            .filter(|column| column.group == column_group);
        let found = batch.schema_ref().fields().iter().map(Arc::as_ref);
        if batch.num_rows() as u64 != self.rows.value(row_group)
            || !expected.map(|column| &column.field).eq(found)
        {
            return Err(index.unreadable(format!(
                "{path} does not hold the rows and columns that it lists"
            )));
        }
        if let Some(file) = local {
            mapped.insert(file, batch.clone());
        }
        Ok((batch, fetched))
    }
}
