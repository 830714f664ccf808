//! A WebAssembly module's function, as a function of SQL.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use nearside_operators::job_cancellation;
use nearside_sandbox::{Digest, Error, Function, Type};

/// Unlike other functions of a user's, it gives the same values in any process, so a scan may push it.
#[derive(Debug)]
pub struct WasmFunction {
    name: String,
    signature: Signature,
    function: Function,
}

impl WasmFunction {
    /// `function` under a name of SQL's.
    pub fn named(name: &str, function: Function) -> Arc<ScalarUDF> {
        let signature = match function.arguments() {
            [] => Signature::nullary(Volatility::Immutable),
            _ => Signature::user_defined(Volatility::Immutable),
        };
        Arc::new(ScalarUDF::new_from_impl(Self {
            name: name.to_owned(),
            signature,
            function,
        }))
    }

    /// What `function` calls, if it is one of these.
    pub fn inside(function: &ScalarUDF) -> Option<&Function> {
        Some(&function.inner().downcast_ref::<Self>()?.function)
    }

    fn identity(&self) -> (&str, &Digest, &str) {
        (
            &self.name,
            self.function.module().digest(),
            self.function.name(),
        )
    }
}

impl PartialEq for WasmFunction {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for WasmFunction {}

impl Hash for WasmFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl ScalarUDFImpl for WasmFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let wanted = self.function.arguments();
        let fits = |(of, given): (&Type, _)| of.accepts(given);
        if given.len() != wanted.len() || !wanted.iter().zip(given).all(fits) {
            return plan_err!(
                "it is declared as {}{}",
                self.name,
                self.function.declaration()
            );
        }
        Ok(wanted.iter().map(|of| of.data_type().clone()).collect())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.function.result().data_type().clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.number_rows;
        let columns = call.args.into_iter().map(|values| values.into_array(rows));
        let values = self.function.call(
            &columns.collect::<Result<Vec<_>>>()?,
            rows,
            &job_cancellation(),
        );
        values.map(ColumnarValue::Array).map_err(program_error)
    }
}

/// The same failure, as a query's.
pub fn program_error(error: Error) -> DataFusionError {
    match error {
        Error::Refused(message) => DataFusionError::Plan(message),
        Error::Store(error) => error.into(),
        other => DataFusionError::Execution(other.to_string()),
    }
}
