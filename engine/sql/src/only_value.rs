//! The value of a subquery that must have at most one row.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::compute::max;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::cast::as_int64_array;
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// Takes the first row's value and the number of rows.
pub(crate) fn function() -> Arc<ScalarUDF> {
    static FUNCTION: LazyLock<Arc<ScalarUDF>> =
        LazyLock::new(|| Arc::new(OnlyValue(Signature::any(2, Volatility::Immutable)).into()));
    FUNCTION.clone()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct OnlyValue(Signature);

impl ScalarUDFImpl for OnlyValue {
    fn name(&self) -> &str {
        "nearside_only_value"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let [value, _] = take_function_args(self.name(), arguments)?;
        Ok(value.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [value, rows] = take_function_args(self.name(), call.args)?;
        if max(as_int64_array(&rows.into_array(call.number_rows)?)?) > Some(1) {
            return exec_err!("a subquery that is used as a value returned more than one row");
        }
        Ok(value)
    }
}
