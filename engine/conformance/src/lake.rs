//! A temporary folder of tables, with a cache folder beside it.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use nearside::datafusion::arrow::array::RecordBatch;
use nearside::datafusion::arrow::datatypes::{DataType, IntervalUnit, Schema};
use nearside::datafusion::common::Result;
use nearside::datafusion::parquet::arrow::ArrowWriter;
use nearside::datafusion::parquet::file::properties::WriterProperties;
use tempfile::TempDir;

const ROW_GROUPS_PER_TABLE: usize = 6;
const ROW_GROUPS_PER_FILE: usize = 2;

pub(crate) struct TestLake {
    folder: TempDir,
    files_written: AtomicUsize,
}

impl TestLake {
    pub(crate) fn new() -> io::Result<Self> {
        let lake = Self {
            folder: tempfile::tempdir()?,
            files_written: AtomicUsize::new(0),
        };
        fs::create_dir(lake.root())?;
        Ok(lake)
    }

    pub(crate) fn root(&self) -> String {
        self.folder.path().join("data").display().to_string()
    }

    pub(crate) fn cache_dir(&self) -> PathBuf {
        self.folder.path().join("cache")
    }

    pub(crate) fn folder_of(&self, table: &str) -> String {
        format!("{}/{table}/", self.root())
    }

    pub(crate) fn remove(&self, table: &str) -> io::Result<()> {
        fs::remove_dir_all(self.folder_of(table))
    }

    /// Writes several files of small row groups. A table without rows has one file.
    pub(crate) fn write(&self, table: &str, rows: &RecordBatch) -> Result<()> {
        let folder = self.folder_of(table);
        fs::create_dir(&folder)?;
        let group_rows = row_group_rows(rows);
        let file_rows = group_rows * ROW_GROUPS_PER_FILE;
        for start in (0..rows.num_rows().max(1)).step_by(file_rows) {
            let number = self.files_written.fetch_add(1, Ordering::Relaxed);
            let file = File::create(format!("{folder}{number:09}.parquet"))?;
            let properties =
                WriterProperties::builder().set_max_row_group_row_count(Some(group_rows));
            let mut writer = ArrowWriter::try_new(file, rows.schema(), Some(properties.build()))?;
            writer.write(&rows.slice(start, file_rows.min(rows.num_rows() - start)))?;
            writer.close()?;
        }
        Ok(())
    }
}

/// At least two, so that a row group's bounds are not its one value.
pub(crate) fn row_group_rows(rows: &RecordBatch) -> usize {
    rows.num_rows().div_ceil(ROW_GROUPS_PER_TABLE).max(2)
}

/// Parquet has no type for SQL's interval.
pub(crate) fn fits_parquet(schema: &Schema) -> bool {
    let interval = DataType::Interval(IntervalUnit::MonthDayNano);
    let fields = schema.flattened_fields();
    fields.iter().all(|field| field.data_type() != &interval)
}
