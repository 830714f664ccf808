//! `CREATE FUNCTION ... LANGUAGE wasm` and `DROP FUNCTION`. A session's connections share its functions.

use std::sync::Arc;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{CreateFunction, DdlStatement, Expr, ScalarUDF, Volatility};
use datafusion::prelude::SessionContext;
use nearside_physical_plans::{WasmFunction, program_error};
use nearside_sandbox::{Function, Type};

use super::Programs;

fn functions_of(state: &SessionState) -> Vec<Arc<ScalarUDF>> {
    let all = state.scalar_functions().values();
    all.filter(|function| WasmFunction::inside(function).is_some())
        .cloned()
        .collect()
}

/// For a new connection's state, whose copies would outlive a change.
pub(crate) fn forget_functions(state: &mut SessionState) {
    for function in functions_of(state) {
        // It cannot fail for a name that the state has.
        let _ = state.deregister_udf(function.name());
    }
}

/// For one statement of a connection.
pub(crate) fn share_functions(root: &SessionContext, state: &mut SessionState) -> Result<()> {
    let functions = functions_of(&root.state_ref().read());
    functions
        .into_iter()
        .try_for_each(|function| state.register_udf(function).map(drop))
}

pub(crate) enum FunctionChange<'a> {
    Create(&'a CreateFunction),
    Drop(String),
}

impl<'a> FunctionChange<'a> {
    /// `None` if the statement is about something else, such as an embedder's kind of function.
    pub(crate) fn of(ddl: &'a DdlStatement, root: &SessionContext) -> Option<Self> {
        match ddl {
            DdlStatement::CreateFunction(create) => {
                let has_others = root.state_ref().read().function_factory().is_some();
                (is_wasm(create) || !has_others).then_some(Self::Create(create))
            }
            DdlStatement::DropFunction(drop) => {
                let name = drop.name.to_lowercase();
                is_ours(root, &name).then_some(Self::Drop(name))
            }
            _ => None,
        }
    }

    pub(crate) async fn apply(self, root: &SessionContext, programs: &Arc<Programs>) -> Result<()> {
        match self {
            Self::Drop(name) => root.deregister_udf(&name),
            Self::Create(create) => {
                let name = create.name.to_lowercase();
                check_free(root, &name, create.or_replace)?;
                let module = programs.clone().module(module_url(create)?).await?;
                let function = Function::new(module, &name).map_err(program_error)?;
                check_declaration(create, &function)?;
                let function = WasmFunction::named(&name, function);
                root.register_udf(Arc::unwrap_or_clone(function));
            }
        }
        Ok(())
    }
}

fn is_wasm(create: &CreateFunction) -> bool {
    let language = create.params.language.as_ref();
    language.is_some_and(|language| language.value.eq_ignore_ascii_case("wasm"))
}

fn is_ours(root: &SessionContext, name: &str) -> bool {
    root.udf(name)
        .is_ok_and(|function| WasmFunction::inside(&function).is_some())
}

fn check_free(root: &SessionContext, name: &str, or_replace: bool) -> Result<()> {
    let is_taken = root.udf(name).is_ok()
        || root.udaf(name).is_ok()
        || root.udwf(name).is_ok()
        || root.higher_order_function(name).is_ok();
    match is_ours(root, name) {
        true if !or_replace => plan_err!("the function {name} exists; use CREATE OR REPLACE"),
        false if is_taken => plan_err!("{name} is a built-in function; choose another name"),
        _ => Ok(()),
    }
}

fn module_url(create: &CreateFunction) -> Result<&str> {
    let body = create
        .params
        .function_body
        .as_ref()
        .and_then(Expr::as_literal);
    body.and_then(|body| body.try_as_str().flatten())
        .filter(|_| is_wasm(create))
        .ok_or_else(|| plan_datafusion_err!("a function needs LANGUAGE wasm AS 'module.wasm'"))
}

fn check_declaration(create: &CreateFunction, function: &Function) -> Result<()> {
    let arguments = || create.args.iter().flatten();
    if arguments().any(|argument| argument.default_expr.is_some()) {
        return plan_err!("a wasm function's arguments cannot have defaults");
    }
    if create
        .params
        .behavior
        .is_some_and(|behavior| behavior != Volatility::Immutable)
    {
        return plan_err!("a wasm function is always IMMUTABLE");
    }
    let declared = arguments().map(|argument| Type::of(&argument.data_type));
    let result = create.return_type.as_ref().and_then(Type::of);
    if !declared.eq(function.arguments().iter().copied().map(Some))
        || result != Some(function.result())
    {
        return plan_err!(
            "the module's function has other types; declare it as {}{}",
            create.name,
            function.declaration()
        );
    }
    Ok(())
}
