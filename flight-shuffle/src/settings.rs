//! Gives a worker the coordinator's settings, and the functions that follow from them.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::ScalarUDF;
use datafusion::prelude::SessionConfig;
use nearside_physical_plans::built_ins;

use crate::protocol::Setting;

/// The groups of settings that operators and functions read as they run.
const SENT: [&str; 4] = [
    "datafusion.execution.",
    "datafusion.format.",
    "datafusion.optimizer.",
    "datafusion.spark.",
];

/// Those that differ from the defaults.
pub(crate) fn changed(options: &ConfigOptions) -> Vec<Setting> {
    static DEFAULTS: LazyLock<HashMap<String, Option<String>>> = LazyLock::new(|| {
        let entries = ConfigOptions::new().entries().into_iter();
        entries.map(|entry| (entry.key, entry.value)).collect()
    });
    let entries = options.entries().into_iter();
    entries
        .filter(|entry| SENT.iter().any(|group| entry.key.starts_with(group)))
        .filter(|entry| DEFAULTS.get(&entry.key) != Some(&entry.value))
        .filter_map(|entry| {
            Some(Setting {
                value: entry.value?,
                key: entry.key,
            })
        })
        .collect()
}

/// A built-in function as a session with these options has it: some follow the time zone.
pub(crate) fn configured(function: &Arc<ScalarUDF>, options: &ConfigOptions) -> Arc<ScalarUDF> {
    let updated = function.inner().with_updated_config(options);
    updated.map_or_else(|| function.clone(), Arc::new)
}

pub(crate) fn task_context(
    mut config: SessionConfig,
    settings: &[Setting],
    runtime: Arc<RuntimeEnv>,
) -> Result<TaskContext> {
    for Setting { key, value } in settings {
        config.options_mut().set(key, value)?;
    }
    let scalars = built_ins().scalar_functions().iter();
    let scalars =
        scalars.map(|(name, function)| (name.clone(), configured(function, config.options())));
    let scalars = scalars.collect();
    Ok(TaskContext::new(
        None,
        String::new(),
        config,
        scalars,
        built_ins().higher_order_functions().clone(),
        built_ins().aggregate_functions().clone(),
        built_ins().window_functions().clone(),
        runtime,
    ))
}
