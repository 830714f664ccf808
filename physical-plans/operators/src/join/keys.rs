//! A batch's join keys as integers.

use arrow::array::RecordBatch;
use arrow::buffer::NullBuffer;
use datafusion::common::{Result, internal_datafusion_err};
use nearside_columns::keys_of;

use crate::fast_path::Expression;

/// A batch's join keys, column by column.
pub(super) struct JoinKeys {
    pub(super) columns: Vec<Vec<i64>>,
    /// A row with a NULL in any column matches nothing.
    pub(super) nulls: Option<NullBuffer>,
}

impl JoinKeys {
    pub(super) fn of(exprs: &[Expression], batch: &RecordBatch) -> Result<Self> {
        let (mut columns, mut nulls) = (vec![], None);
        for expr in exprs {
            let array = expr.evaluate(batch)?.into_array(batch.num_rows())?;
            let keys = keys_of(array.as_ref());
            columns.push(keys.ok_or_else(|| internal_datafusion_err!("{expr} is no integer"))?);
            nulls = NullBuffer::union(nulls.as_ref(), array.nulls());
        }
        Ok(Self { columns, nulls })
    }
}
