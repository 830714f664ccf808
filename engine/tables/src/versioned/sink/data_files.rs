//! The partitions that an append has met, and the files that it has written for them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StringArray, StringBuilder};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err, not_impl_err};
use datafusion::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use object_store::path::Path;
use parking_lot::Mutex;

use super::fit::fit;
use super::metrics::Tally;
use crate::Location;
use crate::versioned::append::{Append, Partition, WrittenFile};
use crate::writes::{Destination, FileWatcher, NewFile, Spread};

/// Tells rows apart by partition. Two partitions may share a folder, so each gets a key.
pub(super) struct Partitions {
    append: Arc<dyn Append>,
    columns: SchemaRef,
    stored: (SchemaRef, Vec<usize>),
    keys: Mutex<HashMap<Partition, String>>,
    by_key: Mutex<HashMap<String, Partition>>,
}

impl Partitions {
    pub(super) fn new(append: Arc<dyn Append>) -> Self {
        Self {
            columns: append.columns(),
            stored: append.stored_columns(),
            append,
            keys: Mutex::default(),
            by_key: Mutex::default(),
        }
    }

    /// The stored columns of `batch`, and the key of each row's partition.
    pub(super) fn place(&self, batch: &RecordBatch) -> Result<(RecordBatch, StringArray)> {
        let columns = batch.columns().iter().zip(self.columns.fields());
        let columns = columns.map(|(array, column)| fit(array, column));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        self.append.conform(&mut columns)?;
        let batch = RecordBatch::try_new(self.columns.clone(), columns)?;
        let (schema, positions) = &self.stored;
        let stored = positions.iter().zip(schema.fields());
        let stored = stored.map(|(position, column)| fit(batch.column(*position), column));
        let stored = RecordBatch::try_new(schema.clone(), stored.collect::<Result<_>>()?)?;
        let values = self.append.partition_values(&batch)?;
        Ok((stored, self.keys_of(&values, batch.num_rows())?))
    }

    fn keys_of(&self, values: &[ArrayRef], rows: usize) -> Result<StringArray> {
        if values.is_empty() {
            let key = self.key_of(vec![]);
            return Ok(StringArray::from_iter_values(vec![key.as_str(); rows]));
        }
        let fields = values
            .iter()
            .map(|it| SortField::new(it.data_type().clone()));
        let encoded = RowConverter::new(fields.collect())?.convert_columns(values)?;
        let (mut seen, mut keys) = (HashMap::new(), StringBuilder::new());
        for (row, encoded) in encoded.iter().enumerate() {
            let key: &mut String = match seen.entry(encoded) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let partition = values.iter().map(|it| ScalarValue::try_from_array(it, row));
                    entry.insert(self.key_of(partition.collect::<Result<_>>()?))
                }
            };
            keys.append_value(key.as_str());
        }
        Ok(keys.finish())
    }

    fn key_of(&self, partition: Partition) -> String {
        let mut keys = self.keys.lock();
        let number = keys.len();
        let key = keys.entry(partition).or_insert_with_key(|partition| {
            let key = number.to_string();
            self.by_key.lock().insert(key.clone(), partition.clone());
            key
        });
        key.clone()
    }

    /// The partition that has `key`, and its folder.
    pub(super) fn find(&self, key: &str) -> Result<(Partition, Location)> {
        let partition = self.by_key.lock().get(key).cloned();
        let partition = partition.ok_or_else(|| internal_datafusion_err!("no partition {key}"))?;
        let folder = self.append.folder(&partition)?;
        Ok((partition, folder))
    }
}

/// Names the files of an append, and records each when it ends.
pub(super) struct DataFiles {
    pub(super) partitions: Arc<Partitions>,
    /// That of the first row. The others are in the same store.
    pub(super) folder: Location,
    pub(super) is_partitioned: bool,
    pub(super) written: Arc<Mutex<Vec<WrittenFile>>>,
}

impl Destination for DataFiles {
    fn spread(&self) -> Spread {
        match self.is_partitioned {
            true => Spread::Partitions,
            false => Spread::Folder,
        }
    }

    fn is_local(&self) -> bool {
        self.folder.local_path().is_some()
    }

    fn new_file(&self, key: &str, name: &str) -> Result<NewFile> {
        let (partition, folder) = self.partitions.find(key)?;
        if folder.store != self.folder.store {
            return not_impl_err!("one append to both {} and {folder}", self.folder);
        }
        let path = Path::parse(format!("{}/{name}", folder.path))?;
        let columns = self.partitions.stored.0.fields().iter();
        let tallies = columns.map(|column| Tally::new(column.data_type()));
        let file = OpenFile {
            location: folder.at(path.clone()),
            partition,
            rows: 0,
            tallies: tallies.collect::<Result<_>>()?,
            written: self.written.clone(),
        };
        Ok(NewFile {
            path,
            watcher: Some(Box::new(file)),
        })
    }
}

struct OpenFile {
    location: Location,
    partition: Partition,
    rows: u64,
    tallies: Vec<Tally>,
    written: Arc<Mutex<Vec<WrittenFile>>>,
}

impl FileWatcher for OpenFile {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows() as u64;
        let mut columns = self.tallies.iter_mut().zip(batch.columns());
        columns.try_for_each(|(tally, values)| tally.add(values))
    }

    fn end(self: Box<Self>, size: u64, tail: &[u8]) -> Result<()> {
        let open = *self;
        let metrics = open.tallies.into_iter().map(Tally::finish);
        let file = WrittenFile {
            location: open.location,
            size,
            rows: open.rows,
            partition: open.partition,
            metrics: metrics.collect::<Result<_>>()?,
            footer: Arc::new(footer_in(tail)?),
        };
        open.written.lock().push(file);
        Ok(())
    }
}

fn footer_in(tail: &[u8]) -> Result<ParquetMetaData> {
    let footer = tail.strip_suffix(b"PAR1").and_then(|rest| {
        let (rest, length) = rest.split_last_chunk::<4>()?;
        rest.get(
            rest.len()
                .checked_sub(u32::from_le_bytes(*length) as usize)?..,
        )
    });
    let footer = footer.ok_or_else(|| internal_datafusion_err!("a new file has no footer"))?;
    Ok(ParquetMetaDataReader::decode_metadata(footer)?)
}
