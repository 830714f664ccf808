//! Decides whether a statement goes to the workers, and which part of it.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::display::{PlanType, StringifiedPlan};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, internal_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, TableType, WriteOp};
use datafusion::physical_plan::displayable;
use datafusion::physical_plan::explain::ExplainExec;
use datafusion_distributed::display_plan_ascii;
use futures::FutureExt;
use futures::future::BoxFuture;
use nearside_operators::Plan;

use super::planners::Planners;
use super::query::ClusterQuery;
use super::subplans::SplitQuery;
use super::{Cluster, stages};

impl Cluster {
    /// Plans a statement whose scans have been planned.
    pub fn plan<'a>(
        self: &'a Arc<Self>,
        statement: &'a LogicalPlan,
        session: &'a SessionState,
        planners: &'a Planners,
    ) -> BoxFuture<'a, Result<Plan>> {
        let planning = async move {
            if is_write(statement) {
                let statement = self.with_staged_input(statement, session, planners).await?;
                return planners
                    .local
                    .create_physical_plan(&statement, session)
                    .await;
            }
            let local = planners
                .local
                .create_physical_plan(statement, session)
                .await?;
            let query = match statement {
                LogicalPlan::Explain(explain) => {
                    return self.explain(local, &explain.plan, session, planners).await;
                }
                LogicalPlan::Analyze(analyze) => &analyze.input,
                query => query,
            };
            let changes_rows = matches!(query, LogicalPlan::Copy(_) | LogicalPlan::Dml(_));
            if changes_rows || planners.obstacle(query, session)?.is_some() {
                return Ok(local);
            }
            let Ok(split) = SplitQuery::of(statement, session, planners).await? else {
                return Ok(local);
            };
            if !split.subplans.is_empty() {
                let shared = Arc::new((self.clone(), session.clone(), planners.for_parts()));
                let plan_part = move |part: LogicalPlan| {
                    let shared = shared.clone();
                    async move { shared.0.plan(&part, &shared.1, &shared.2).await }.boxed()
                };
                return Ok(split.into_plan(Box::new(plan_part), local));
            }
            let query = ClusterQuery {
                cluster: self.clone(),
                logical: statement.clone(),
                session: session.clone(),
                planners: planners.clone(),
                local,
            };
            Ok(query.into_plan())
        };
        planning.boxed()
    }

    /// The writer stays outside the part that is retried, so that it never sees a row twice.
    async fn with_staged_input(
        self: &Arc<Self>,
        write: &LogicalPlan,
        session: &SessionState,
        planners: &Planners,
    ) -> Result<LogicalPlan> {
        let [input] = write.inputs()[..] else {
            return Ok(write.clone());
        };
        if planners.obstacle(input, session)?.is_some() {
            return Ok(write.clone());
        }
        let rows = LogicalPlan::TableScan(TableScan {
            table_name: "workers".into(),
            source: provider_as_source(Arc::new(PlannedRows(
                self.plan(input, session, planners).await?,
            ))),
            projection: None,
            projected_schema: input.schema().clone(),
            filters: vec![],
            fetch: None,
            statistics_requests: Default::default(),
        });
        Ok(write
            .clone()
            .map_children(|_| Ok(Transformed::yes(rows.clone())))?
            .data)
    }

    /// `EXPLAIN` with the stages in place of the physical plan, or with the reason why there are none.
    async fn explain(
        self: &Arc<Self>,
        local: Plan,
        statement: &LogicalPlan,
        session: &SessionState,
        planners: &Planners,
    ) -> Result<Plan> {
        let Some(explain) = local.downcast_ref::<ExplainExec>() else {
            return Ok(local);
        };
        let query = match statement.inputs()[..] {
            [input] if is_write(statement) => input,
            _ => statement,
        };
        let split = match planners.obstacle(query, session)? {
            Some(obstacle) => Err(obstacle),
            None => SplitQuery::of(query, session, planners).await?,
        };
        let staged = match split {
            Ok(split) => self.stages_shown(&split, session, planners).await?,
            Err(obstacle) => Err(obstacle),
        };
        let rewrite = |shown: &StringifiedPlan| {
            let text = match &staged {
                _ if shown.plan_type != PlanType::FinalPhysicalPlan => return shown.clone(),
                Ok(stages) => stages.clone(),
                Err(obstacle) => format!("{}Not on the workers: {obstacle}\n", shown.plan),
            };
            StringifiedPlan::new(PlanType::FinalPhysicalPlan, text)
        };
        let shown = explain.stringified_plans().iter().map(rewrite).collect();
        Ok(Arc::new(ExplainExec::new(
            local.schema(),
            shown,
            explain.verbose(),
        )))
    }

    /// The stages of each part, or why no part has any.
    async fn stages_shown(
        self: &Arc<Self>,
        split: &SplitQuery,
        session: &SessionState,
        planners: &Planners,
    ) -> Result<Result<String, String>> {
        let (planners, mut text) = (planners.for_parts(), String::new());
        for number in 0..=split.subplans.len() {
            let (title, part) = match split.subplans.get(number) {
                Some(subplan) => ("First, once:\n", &subplan.plan),
                None if number == 0 => ("", &split.rest),
                None => ("Then:\n", &split.rest),
            };
            let staged = match planners.obstacle(part, session)? {
                Some(obstacle) => Err(obstacle),
                None => stages::cut(self, part, session, &planners, &[]).await?,
            };
            text += title;
            text += &match staged {
                Ok(staged) => display_plan_ascii(staged.plan.as_ref(), false),
                Err(obstacle) if split.subplans.is_empty() => return Ok(Err(obstacle)),
                Err(obstacle) => {
                    let local = planners.local.create_physical_plan(part, session).await?;
                    let shown = displayable(local.as_ref()).indent(false).to_string();
                    format!("{shown}This part is not on the workers: {obstacle}\n")
                }
            };
        }
        Ok(Ok(text))
    }
}

fn is_write(statement: &LogicalPlan) -> bool {
    match statement {
        LogicalPlan::Dml(change) => matches!(change.op, WriteOp::Insert(_)),
        other => matches!(other, LogicalPlan::Copy(_)),
    }
}

/// Stands for a physical plan in a logical one.
#[derive(Debug)]
struct PlannedRows(Plan);

#[async_trait]
impl TableProvider for PlannedRows {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        match projection {
            Some(_) => internal_err!("the workers' rows are read whole"),
            None => Ok(self.0.clone()),
        }
    }
}
