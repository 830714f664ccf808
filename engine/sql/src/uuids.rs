//! Reads a text literal as a UUID where it meets 16 bytes, in which Parquet and Iceberg keep one.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use uuid::Uuid;

use crate::exprs::compared;

const UUID: DataType = DataType::FixedSizeBinary(16);

/// In a comparison, and in a cast such as that of an inserted value.
pub(crate) fn read_literals(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    if let Expr::Cast(cast) = expr
        && *cast.field.data_type() == UUID
    {
        return read(&mut cast.expr);
    }
    let operands = compared(expr);
    let is_uuid = |operand: &Expr| operand.get_type(schema).is_ok_and(|own| own == UUID);
    if operands.iter().any(|it| text_of(it).is_some()) && operands.iter().any(|it| is_uuid(it)) {
        operands.into_iter().try_for_each(read)?;
    }
    Ok(())
}

/// The value of a text literal, which may be NULL.
fn text_of(expr: &Expr) -> Option<Option<&str>> {
    expr.as_literal()?.try_as_str()
}

fn read(expr: &mut Expr) -> Result<()> {
    let bytes = match text_of(expr) {
        Some(Some(text)) => {
            let uuid = Uuid::try_parse(text).map_err(|_| {
                plan_datafusion_err!("'{text}' is not a UUID, which has 32 hexadecimal digits")
            })?;
            Some(uuid.as_bytes().to_vec())
        }
        Some(None) => None,
        None => return Ok(()),
    };
    *expr = lit(ScalarValue::FixedSizeBinary(16, bytes));
    Ok(())
}
