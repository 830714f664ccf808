//! What the log of a Delta or Iceberg table says about its files, so that no footer has to.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, UInt64Array};
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::common::{Result, ScalarValue, not_impl_err, plan_err};
use roaring::RoaringBitmap;

use crate::{Bounds, DataFile, FieldMapping, Store};

/// The columns that have one value in a whole file, by their names in the table and in its types.
pub type Constants = Vec<(String, ScalarValue)>;

/// The columns of one version of a table.
#[derive(Debug, Clone, PartialEq)]
pub struct TableColumns {
    /// As queries see them.
    pub schema: SchemaRef,
    /// How each is stored, in the same order.
    pub fields: Vec<FieldMapping>,
}

/// The statistics of a run of files, such as those of one manifest.
pub trait FileStatistics: Debug + Send + Sync {
    /// The rows that each file stores, with the deleted ones. NULL where that is not known.
    fn rows(&self) -> &UInt64Array;

    /// A column's bounds in each file, in the column's type. They need not be tight. It is called
    /// for every file of a scan, so it must not work them out twice.
    fn bounds(&self, column: &Field) -> Option<Arc<Bounds>>;
}

/// The rows of a file that its table no longer has.
#[async_trait]
pub trait Deletes: Debug + Send + Sync {
    /// How many there are, if the log says so exactly.
    fn count(&self) -> Option<u64>;

    /// Their positions in `file`, which has `constants`.
    async fn positions(
        &self,
        file: &Arc<DataFile>,
        constants: &Constants,
    ) -> Result<Arc<RoaringBitmap>>;
}

/// A file's entry in its table's log.
#[derive(Debug, Clone)]
pub struct LogEntry {
    /// Where the file is, which need not be where the log is.
    pub store: Arc<Store>,
    /// Its partition values. They win over stored columns.
    pub constants: Constants,
    /// Of this file and others.
    pub statistics: Arc<dyn FileStatistics>,
    /// Its place in `statistics`.
    pub index: usize,
    /// `None` if no row is deleted.
    pub deletes: Option<Arc<dyn Deletes>>,
}

impl LogEntry {
    pub(super) fn constant(&self, field: &Field) -> Option<&ScalarValue> {
        let (_, value) = self.constants.iter().find(|it| &it.0 == field.name())?;
        Some(value).filter(|value| &value.data_type() == field.data_type())
    }

    /// With the deleted ones.
    pub(super) fn stored_rows(&self) -> Option<usize> {
        let rows = self.statistics.rows();
        (rows.is_valid(self.index)).then(|| rows.value(self.index) as usize)
    }

    /// The rows that are not deleted, if the log says so exactly.
    pub(super) fn live_rows(&self) -> Option<usize> {
        let deleted = self.deletes.as_ref().map_or(Some(0), |it| it.count())?;
        self.stored_rows()?.checked_sub(deleted as usize)
    }

    /// For estimates.
    pub(super) fn most_rows(&self) -> usize {
        self.live_rows().or(self.stored_rows()).unwrap_or(0)
    }

    /// The least and greatest value that an integer-like column can have.
    pub(super) fn integer_bounds(&self, field: &Field) -> Option<(i64, i64)> {
        let bounds = self.statistics.bounds(field)?;
        (bounds.lows.data_type() == field.data_type()).then_some(())?;
        bounds.integers(self.index)
    }
}

impl TableColumns {
    /// How `columns` are stored. A view may have been planned on an earlier version of the table.
    pub(super) fn mappings_of(&self, columns: &Schema, table: &str) -> Result<Vec<FieldMapping>> {
        let mapping = |wanted: &FieldRef| match self.schema.fields().find(wanted.name()) {
            Some((position, now))
                if now.data_type() == wanted.data_type()
                    && (wanted.is_nullable() || !now.is_nullable()) =>
            {
                match &self.fields[position].unsupported {
                    Some(what) => not_impl_err!(
                        "{what}, which the column {} of {table} has; leave that column out",
                        wanted.name()
                    ),
                    None => Ok(self.fields[position].clone()),
                }
            }
            _ => plan_err!(
                "the column {} of {table} has been dropped or changed since this view or table was defined; define it again",
                wanted.name()
            ),
        };
        columns.fields().iter().map(mapping).collect()
    }
}
