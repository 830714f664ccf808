//! A module's function travels as the module's digest and its own name.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, TableReference, exec_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, ScalarUDF};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use nearside_sandbox::{Function, Module};

use crate::{WasmFunction, built_ins, program_error};

/// The modules whose functions `exprs` call, each once.
pub(super) fn modules_of(exprs: &[Expr]) -> Result<Vec<Arc<Module>>> {
    let mut modules: Vec<Arc<Module>> = vec![];
    for expr in exprs {
        expr.apply(|expr| {
            if let Expr::ScalarFunction(call) = expr
                && let Some(module) = WasmFunction::inside(&call.func).map(Function::module)
                && modules
                    .iter()
                    .all(|known| known.digest() != module.digest())
            {
                modules.push(module.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(modules)
}

/// Knows the functions of these modules, and no other extension.
#[derive(Debug)]
pub(super) struct FunctionCodec(pub(super) Vec<Arc<Module>>);

impl LogicalExtensionCodec for FunctionCodec {
    fn try_encode_udf(&self, function: &ScalarUDF, out: &mut Vec<u8>) -> Result<()> {
        if let Some(function) = WasmFunction::inside(function) {
            out.extend(function.module().digest());
            out.extend(function.name().as_bytes());
        }
        Ok(())
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        let found = self.0.iter().find_map(|module| {
            let export = str::from_utf8(bytes.strip_prefix(module.digest())?).ok()?;
            Some(Function::new(module.clone(), export))
        });
        // A scan knows what some built-in functions do by their names.
        match found.filter(|_| !built_ins().scalar_functions().contains_key(name)) {
            Some(function) => Ok(WasmFunction::named(name, function.map_err(program_error)?)),
            None => exec_err!("the function {name} is not known here"),
        }
    }

    fn try_decode(&self, _: &[u8], _: &[LogicalPlan], _: &TaskContext) -> Result<Extension> {
        refuse()
    }

    fn try_encode(&self, _: &Extension, _: &mut Vec<u8>) -> Result<()> {
        refuse()
    }

    fn try_decode_table_provider(
        &self,
        _: &[u8],
        _: &TableReference,
        _: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        refuse()
    }

    fn try_encode_table_provider(
        &self,
        _: &TableReference,
        _: Arc<dyn TableProvider>,
        _: &mut Vec<u8>,
    ) -> Result<()> {
        refuse()
    }
}

pub(super) fn refuse<T>() -> Result<T> {
    exec_err!("an expression has a part that a storage node does not run")
}
