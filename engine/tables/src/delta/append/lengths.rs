//! Spark's `char(n)` and `varchar(n)`, which a log has as `string` with a note.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::common::{Result, exec_err, not_impl_err};
use delta_kernel::schema::StructField;

const DECLARED_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";
const MAX_PADDING: usize = 1 << 16;

/// How many characters a column's values may have.
#[derive(Debug)]
pub(super) struct Length {
    column: String,
    declared: String,
    most: usize,
}

impl Length {
    /// `None` if `column` has no limit.
    pub(super) fn of(column: &StructField) -> Result<Option<Self>> {
        let Some(declared) = column.metadata.get(DECLARED_TYPE) else {
            return Ok(None);
        };
        let (column, declared) = (column.name.clone(), declared.to_string().to_lowercase());
        let most = (declared.trim_start_matches("var").strip_prefix("char("))
            .and_then(|rest| rest.strip_suffix(')')?.parse::<usize>().ok());
        match most.filter(|most| *most <= MAX_PADDING || declared.starts_with("var")) {
            Some(most) => Ok(Some(Self {
                column,
                declared,
                most,
            })),
            None => not_impl_err!("writing to a Delta table with the type {declared} in {column}"),
        }
    }

    /// As in SQL, spaces beyond the limit are dropped, and a `char` is padded with spaces.
    pub(super) fn applied_to(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let Some(texts) = array.as_string_opt::<i32>() else {
            return Ok(array.clone());
        };
        let texts = texts.iter().map(|it| it.map(|it| self.fit(it)).transpose());
        Ok(Arc::new(texts.collect::<Result<StringArray>>()?))
    }

    fn fit(&self, text: &str) -> Result<String> {
        let Self {
            column,
            declared,
            most,
        } = self;
        if text.trim_end_matches(' ').chars().count() > *most {
            return exec_err!("a value is too long for the column {column}, which is {declared}");
        }
        let padding = if declared.starts_with("var") {
            0
        } else {
            *most
        };
        let padded = text.chars().chain(std::iter::repeat_n(' ', padding));
        Ok(padded.take(*most).collect())
    }
}
