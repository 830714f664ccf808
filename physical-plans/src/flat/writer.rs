//! Turns batches into the files of a flat table. No I/O happens here.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, StructArray, UInt64Array, new_empty_array,
};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Field, Schema};
use bytes::Bytes;
use datafusion::common::{Result, ScalarValue, plan_err};

use super::{FOLDER_KEY, GROUP_KEY, VERSION, VERSION_KEY, data_file_name, ipc};
use crate::bounds::extremes;
use crate::scanned_type::scanned_type;

/// How a flat table is cut into files.
#[derive(Debug, Clone, Copy)]
pub struct FlatOptions {
    /// The most rows in a row group.
    pub row_group_rows: usize,
    /// How many neighbouring columns of fixed width share a file. Any other has its own.
    pub column_group_columns: usize,
}

impl Default for FlatOptions {
    fn default() -> Self {
        Self {
            row_group_rows: 1 << 18,
            column_group_columns: 4,
        }
    }
}

/// Writes one index, and the data files in its folder.
#[derive(Debug)]
pub struct FlatWriter {
    folder: String,
    options: FlatOptions,
    columns: Vec<FlatColumn>,
    pending_rows: usize,
    pending_bytes: usize,
    rows: Vec<u64>,
}

#[derive(Debug)]
struct FlatColumn {
    field: Field,
    group: usize,
    pending: Vec<ArrayRef>,
    lows: Vec<ScalarValue>,
    highs: Vec<ScalarValue>,
    nulls: Vec<u64>,
    bytes: Vec<u64>,
}

impl FlatWriter {
    /// `folder` is the name, beside the index, of a folder that nothing else uses.
    pub fn new(schema: &Schema, folder: String, options: FlatOptions) -> Result<Self> {
        if schema.fields().is_empty() {
            return plan_err!("a flat table needs a column that is not a partition column");
        }
        let mut columns: Vec<FlatColumn> = vec![];
        for field in schema.fields() {
            let field = Field::new(field.name(), scanned_type(field.data_type()), true);
            let is_fixed = |field: &Field| field.data_type().primitive_width().is_some();
            let group = columns.last().map_or(0, |last| {
                let members = columns
                    .iter()
                    .rev()
                    .take_while(|other| other.group == last.group)
                    .count();
                let joins = is_fixed(&field)
                    && is_fixed(&last.field)
                    && members < options.column_group_columns;
                last.group + usize::from(!joins)
            });
            columns.push(FlatColumn {
                field,
                group,
                pending: vec![],
                lows: vec![],
                highs: vec![],
                nulls: vec![],
                bytes: vec![],
            });
        }
        Ok(Self {
            folder,
            options,
            columns,
            pending_rows: 0,
            pending_bytes: 0,
            rows: vec![],
        })
    }

    /// Returns the data files that are now complete, by their names in the folder.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<Vec<(String, Bytes)>> {
        let (mut files, mut start) = (vec![], 0);
        while start < batch.num_rows() {
            let room = self.options.row_group_rows.max(1) - self.pending_rows;
            let rows = room.min(batch.num_rows() - start);
            for (column, array) in self.columns.iter_mut().zip(batch.columns()) {
                let values = cast(&array.slice(start, rows), column.field.data_type())?;
                self.pending_bytes += values.get_array_memory_size();
                column.pending.push(values);
            }
            (start, self.pending_rows) = (start + rows, self.pending_rows + rows);
            if rows == room {
                files.extend(self.flush()?);
            }
        }
        Ok(files)
    }

    /// The memory of the row group in progress.
    pub fn memory_size(&self) -> usize {
        self.pending_bytes
    }

    /// The last data files, and the index.
    pub fn finish(mut self) -> Result<(Vec<(String, Bytes)>, Bytes)> {
        let files = self.flush()?;
        let mut fields = vec![Field::new("rows", DataType::UInt64, false)];
        let mut arrays: Vec<ArrayRef> = vec![Arc::new(UInt64Array::from(self.rows))];
        for column in self.columns {
            let (name, group) = (column.field.name().clone(), column.group.to_string());
            let statistics = column.into_statistics()?;
            let field = Field::new(name, statistics.data_type().clone(), false);
            fields.push(field.with_metadata(HashMap::from([(GROUP_KEY.to_owned(), group)])));
            arrays.push(Arc::new(statistics));
        }
        let metadata = [(VERSION_KEY, VERSION.to_owned()), (FOLDER_KEY, self.folder)];
        let schema = Schema::new_with_metadata(
            fields,
            metadata.map(|(key, value)| (key.to_owned(), value)).into(),
        );
        Ok((
            files,
            ipc::write(&RecordBatch::try_new(Arc::new(schema), arrays)?)?,
        ))
    }

    /// Ends the row group in progress, and returns its data files.
    pub fn flush(&mut self) -> Result<Vec<(String, Bytes)>> {
        let mut files = vec![];
        if self.pending_rows == 0 {
            return Ok(files);
        }
        self.pending_bytes = 0;
        for group in self.columns.chunk_by_mut(|a, b| a.group == b.group) {
            let schema = Schema::new(
                group
                    .iter()
                    .map(|column| column.field.clone())
                    .collect::<Vec<_>>(),
            );
            let arrays = group
                .iter_mut()
                .map(FlatColumn::take)
                .collect::<Result<_>>()?;
            let file = ipc::write(&RecordBatch::try_new(Arc::new(schema), arrays)?)?;
            let share = (file.len() / group.len()) as u64;
            group.iter_mut().for_each(|column| column.bytes.push(share));
            files.push((data_file_name(self.rows.len(), group[0].group), file));
        }
        self.rows
            .push(std::mem::take(&mut self.pending_rows) as u64);
        Ok(files)
    }
}

impl FlatColumn {
    /// The pending values as one array, whose statistics are noted.
    fn take(&mut self) -> Result<ArrayRef> {
        let pending = std::mem::take(&mut self.pending);
        let mut array = concat(&pending.iter().map(Arc::as_ref).collect::<Vec<_>>())?;
        let data_type = self.field.data_type();
        match data_type {
            DataType::Utf8View => array = Arc::new(array.as_string_view().gc()),
            DataType::BinaryView => array = Arc::new(array.as_binary_view().gc()),
            _ => {}
        }
        let unknown = ScalarValue::try_from(data_type)?;
        let bounds = extremes(data_type, std::slice::from_ref(&array));
        let [low, high] = bounds.unwrap_or([unknown.clone(), unknown]);
        self.lows.push(low);
        self.highs.push(high);
        self.nulls.push(array.logical_null_count() as u64);
        Ok(array)
    }

    fn into_statistics(self) -> Result<StructArray> {
        let bounds = |values: Vec<ScalarValue>| match values.is_empty() {
            true => Ok(new_empty_array(self.field.data_type())),
            false => ScalarValue::iter_to_array(values),
        };
        let counts = |values| Arc::new(UInt64Array::from(values)) as ArrayRef;
        let parts = [
            ("min", bounds(self.lows)?),
            ("max", bounds(self.highs)?),
            ("nulls", counts(self.nulls)),
            ("bytes", counts(self.bytes)),
        ];
        let (fields, arrays): (Vec<_>, _) = (parts.into_iter())
            .map(|(name, array)| (Field::new(name, array.data_type().clone(), true), array))
            .unzip();
        Ok(StructArray::try_new(fields.into(), arrays, None)?)
    }
}
