//! Whether workers would give a query the answer that this process gives.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::WindowFunctionDefinition;
use datafusion::logical_expr::{AggregateUDF, Expr, LogicalPlan, TableScan};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, TryCastExpr};
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, displayable};
use datafusion::prelude::SessionConfig;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use nearside_operators::{Plan, SharedExec, rewrite_up};
use nearside_physical_plans::{
    LakeTable, PlannedScan, ScanSource, ShippedScan, Snapshot, built_ins,
};

use super::Planners;
use crate::channel::plan_codec;
use crate::settings;

const OTHER_FILES: &str = "workers read no files but those of Nearside's own tables";
const OTHER_STORE: &str =
    "workers cannot open a store that a program registered, or that a catalog lent credentials for";

/// The files of a scan that parses them.
pub(super) fn listed_files(scan: &TableScan) -> Option<Arc<Snapshot>> {
    let table = source_as_provider(&scan.source).ok()?;
    table.downcast_ref::<LakeTable>()?.listed_files().cloned()
}

fn stored_bytes(files: &Snapshot) -> u64 {
    files.files.iter().map(|file| file.meta.size).sum()
}

impl Planners {
    /// For the parts of a query that has been split.
    pub(super) fn for_parts(&self) -> Self {
        Self {
            sharing: None,
            ..self.clone()
        }
    }

    /// Whether the coordinator parses these files and sends their rows. A small local table, such
    /// as a list of keys, is seldom on a mount that the workers share.
    pub(super) fn reads_for_all(&self, files: &Snapshot) -> bool {
        let is_own = files.store.is_local() || !files.store.is_named();
        is_own && stored_bytes(files) < self.least_bytes
    }

    /// Why `query` stays in this process, as far as its logical plan shows.
    pub(super) fn obstacle(
        &self,
        query: &LogicalPlan,
        session: &SessionState,
    ) -> Result<Option<String>> {
        let (mut scanned_bytes, mut obstacle) = (0, None);
        query.apply_with_subqueries(|node| {
            let provider = match node {
                LogicalPlan::TableScan(scan) => source_as_provider(&scan.source).ok(),
                _ => None,
            };
            if let Some(scan) = provider
                .as_ref()
                .and_then(|table| table.downcast_ref::<PlannedScan>())
            {
                scanned_bytes += scan.stored_bytes();
                if scan.has_parsed_files() {
                    obstacle = Some(OTHER_FILES.to_owned());
                } else if !scan.has_named_store() {
                    obstacle = Some(OTHER_STORE.to_owned());
                }
            }
            if let LogicalPlan::TableScan(scan) = node
                && let Some(files) = listed_files(scan).filter(|it| !self.reads_for_all(it))
            {
                scanned_bytes += stored_bytes(&files);
                if !files.store.is_named() {
                    obstacle = Some(OTHER_STORE.to_owned());
                }
            }
            let is_mark = self.sharing.as_ref().is_some_and(|it| it.is_mark(node));
            if !is_mark
                && matches!(
                    node,
                    LogicalPlan::Extension(_) | LogicalPlan::RecursiveQuery(_)
                )
            {
                obstacle = Some("workers run no recursive query and no extension".to_owned());
            }
            node.apply_expressions(|expr| {
                expr.apply(|expr| {
                    if let Some(name) = foreign_function(expr, session.config_options()) {
                        obstacle = Some(format!(
                            "workers do not have this session's function {name}"
                        ));
                    }
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        })?;
        Ok(match scanned_bytes < self.least_bytes.max(1) {
            true => Some(format!(
                "it scans {scanned_bytes} bytes, fewer than nearside.min_distributed_bytes"
            )),
            false => obstacle,
        })
    }
}

/// Functions travel by name, and a user's may have the name of a built-in one.
fn foreign_function<'a>(expr: &'a Expr, options: &ConfigOptions) -> Option<&'a str> {
    let aggregate = |function: &'a Arc<AggregateUDF>| {
        (
            function.name(),
            built_ins().aggregate_functions().get(function.name()) == Some(function),
        )
    };
    let (name, is_builtin) = match expr {
        Expr::ScalarFunction(call) => {
            let builtin = built_ins().scalar_functions().get(call.name());
            (
                call.name(),
                builtin.is_some_and(|builtin| settings::configured(builtin, options) == call.func),
            )
        }
        Expr::HigherOrderFunction(call) => {
            let name = call.func.name();
            (
                name,
                built_ins().higher_order_functions().get(name) == Some(&call.func),
            )
        }
        Expr::AggregateFunction(call) => aggregate(&call.func),
        Expr::WindowFunction(call) => match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => aggregate(function),
            WindowFunctionDefinition::WindowUDF(function) => (
                function.name(),
                built_ins().window_functions().get(function.name()) == Some(function),
            ),
        },
        _ => return None,
    };
    (!is_builtin).then_some(name)
}

/// A union makes a column nullable by a cast, which does not say so once it is serialized.
/// A `TRY_CAST` to the same type does.
pub(super) fn with_lasting_nullability(plan: Plan) -> Plan {
    let rewritten = rewrite_up(plan.clone(), |node| {
        let Some(projection) = node.downcast_ref::<ProjectionExec>() else {
            return Ok(None);
        };
        let (input, mut columns) = (projection.input().schema(), projection.expr().to_vec());
        let mut is_changed = false;
        for column in &mut columns {
            if let Some(cast) = column.expr.downcast_ref::<CastExpr>()
                && cast.expr().data_type(&input)? == *cast.cast_type()
                && cast.return_field(&input)?.is_nullable()
                && !cast.expr().nullable(&input)?
            {
                column.expr = Arc::new(TryCastExpr::new(
                    cast.expr().clone(),
                    cast.cast_type().clone(),
                ));
                is_changed = true;
            }
        }
        let rebuilt = || ProjectionExec::try_new(columns, projection.input().clone());
        Ok(is_changed
            .then(rebuilt)
            .transpose()?
            .map(|it| Arc::new(it) as Plan))
    });
    // An operator above may rely on what it knew of such a column.
    rewritten.unwrap_or(plan)
}

/// Why `plan` cannot go to workers. It goes only if its bytes give the same operators back.
pub(super) fn obstacle(plan: &Plan, options: &ConfigOptions) -> Option<String> {
    let round_trip = || {
        let sent = rewrite_up(plan.clone(), without_rows)?;
        let codec = plan_codec(&Arc::default());
        let bytes = physical_plan_to_bytes_with_extension_codec(sent.clone(), &codec)?;
        let context = settings::task_context(
            SessionConfig::new(),
            &settings::changed(options),
            built_ins().runtime_env(),
        )?;
        Result::<_>::Ok((
            sent,
            physical_plan_from_bytes_with_extension_codec(&bytes, &context, &codec)?,
        ))
    };
    if let Some(obstacle) = stays_here(plan) {
        return Some(obstacle.to_owned());
    }
    match round_trip() {
        Ok((sent, received)) => difference(&sent, &received),
        Err(error) => {
            // Before that comes the path to the field, which may be as long as the plan.
            let message = error.message();
            let cause = message.rsplit(": ").next().unwrap_or_default();
            Some(format!("it cannot be serialized: {cause}"))
        }
    }
}

/// A leaf that divides between tasks, as a task gets it that has none of its rows.
fn without_rows(leaf: &Plan) -> Result<Option<Plan>> {
    if ScanSource::of(leaf.as_ref()).is_some() {
        return Ok(Some(Arc::new(ShippedScan::of(leaf.as_ref(), &[])?)));
    }
    if leaf.is::<SharedExec>() {
        let partitions = vec![vec![]; leaf.output_partitioning().partition_count()];
        let rows = MemorySourceConfig::try_new_exec(&partitions, leaf.schema(), None)?;
        return Ok(Some(rows));
    }
    Ok(None)
}

fn stays_here(plan: &Plan) -> Option<&'static str> {
    let source = plan
        .downcast_ref::<DataSourceExec>()
        .map(DataSourceExec::data_source);
    if source.is_some_and(|source| source.is::<FileScanConfig>())
        && ScanSource::of(plan.as_ref()).is_none()
    {
        return Some(OTHER_FILES);
    }
    if plan
        .downcast_ref::<RepartitionExec>()
        .is_some_and(RepartitionExec::preserve_order)
    {
        return Some("a shuffle would lose an order that the plan relies on");
    }
    if plan.is::<LazyMemoryExec>() && plan.schema().fields().is_empty() {
        return Some("a series without columns does not survive serialization");
    }
    plan.children().into_iter().find_map(stays_here)
}

/// That of the lowest operator that differs.
fn difference(sent: &Plan, received: &Plan) -> Option<String> {
    let facts = |plan: &Plan| {
        let types: Vec<_> = plan
            .schema()
            .fields()
            .iter()
            .map(|field| field.data_type().clone())
            .collect();
        let is_leaf = plan.children().is_empty();
        let line = (!is_leaf).then(|| displayable(plan.as_ref()).one_line().to_string());
        (
            line,
            types,
            plan.children().len(),
            plan.properties().partitioning.partition_count(),
        )
    };
    let mut children = sent.children().into_iter().zip(received.children());
    let below = children.find_map(|(sent, received)| difference(sent, received));
    below.or_else(|| {
        let (before, after) = (facts(sent), facts(received));
        (before != after).then(|| {
            log::debug!("{before:?} came back as {after:?}");
            format!("{} does not survive serialization", sent.name())
        })
    })
}
