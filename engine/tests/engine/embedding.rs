//! `build_on` keeps what the embedder has configured.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use datafusion::arrow::compute::kernels::numeric::neg;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::{ColumnarValue, LogicalPlan, Volatility, create_udf};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionContext;
use nearside::Pushdown;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;

use crate::lake::{Lake, groups_of, parquet, stock_rows, url_of, without_cache};
use crate::query::{assert_mentions, collect, expect, explain, open, sorted_lines};

fn embedders() -> SessionStateBuilder {
    SessionStateBuilder::new().with_default_features()
}

#[tokio::test]
async fn a_function_stays_on_the_host_even_under_a_built_in_name() {
    let lake = Lake::new();
    lake.create_column("t", "x", "-2, 1, 2, 3").await;
    let node = lake.node().await;
    for name in ["negated", "abs"] {
        let negate = |arguments: &[ColumnarValue]| {
            Ok(neg(&ColumnarValue::values_to_arrays(arguments)?[0])?.into())
        };
        let (integer, pure) = (DataType::Int64, Volatility::Immutable);
        let function = create_udf(name, vec![integer.clone()], integer, pure, Arc::new(negate));
        let mut state = embedders();
        state
            .scalar_functions()
            .get_or_insert_default()
            .push(Arc::new(function));
        let settings = without_cache()
            .with_data(url_of(&node))
            .with_pushdown(Pushdown::Always);
        let session = settings.build_on(state).await.unwrap();
        let sql = format!("SELECT x FROM t WHERE x < 3 AND {name}(x) = 2");
        assert_eq!(expect(&session, &sql, &["-2"]).await.pushed_row_groups, 1);
        assert_mentions(
            explain(&session, &sql).await,
            &format!("FilterExec: {name}("),
        );
    }
}

#[tokio::test]
async fn a_registered_store_is_read_and_counted() {
    let store = InMemory::new();
    let file = parquet(&stock_rows("SELECT 7 AS x").await, groups_of(10));
    store
        .put(&"lake/t.parquet".into(), file.into())
        .await
        .unwrap();
    let runtime = Arc::new(RuntimeEnv::default());
    runtime.register_object_store(&"memory://own".parse().unwrap(), Arc::new(store));
    let settings = without_cache().with_data("memory://own/lake/");
    let session = settings
        .build_on(embedders().with_runtime_env(runtime))
        .await
        .unwrap();
    assert!(
        expect(&session, "SELECT x FROM t", &["7"])
            .await
            .storage_bytes
            > 0
    );
}

#[derive(Debug, Default)]
struct CountingPlanner(AtomicUsize);

#[async_trait]
impl QueryPlanner for CountingPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.0.fetch_add(1, Relaxed);
        DefaultPhysicalPlanner::default()
            .create_physical_plan(plan, session)
            .await
    }
}

#[tokio::test]
async fn a_query_planner_still_plans_and_our_rules_still_run() {
    let lake = Lake::new();
    lake.create_column("t", "x", "1, 2").await;
    let planner = Arc::new(CountingPlanner::default());
    let state = embedders().with_query_planner(planner.clone());
    let session = lake.uncached().build_on(state).await.unwrap();
    let sql = "SELECT sum(a.x) FROM t a JOIN t b ON a.x = b.x";
    expect(&session, sql, &["3"]).await;
    assert_eq!(planner.0.load(Relaxed), 1);
    assert_mentions(explain(&session, sql).await, "KeyFilterExec");
}

#[tokio::test]
async fn the_context_and_its_data_frames_mean_what_the_session_does() {
    let lake = Lake::new();
    lake.create_column("l", "k", "(1), (1), (2)").await;
    lake.create_column("r", "k", "(1), (3)").await;
    let session = open(lake.uncached()).await;
    let (context, bare): (_, &SessionContext) = (session.context(), session.context());
    let rows = async |frame: Result<_>| collect(frame?).await.map(|rows| sorted_lines(&rows));

    let using = "SELECT DISTINCT k FROM l FULL JOIN r USING (k)";
    assert_eq!(
        rows(context.sql(using).await).await.unwrap(),
        ["1", "2", "3"]
    );
    for refused in [
        using,
        "SELECT 2 ^ 3",
        "SELECT * FROM l TABLESAMPLE BERNOULLI (10)",
    ] {
        assert_mentions(
            rows(bare.sql(refused).await).await.unwrap_err(),
            "Nearside::sql",
        );
    }
    let correlated = "SELECT k, (SELECT count(*) FROM l WHERE l.k < r.k), 0.1 + 0.2 = 0.3 FROM r";
    assert_eq!(
        rows(bare.sql(correlated).await).await.unwrap(),
        ["1|0|true", "3|3|true"]
    );
    let (left, right) = (
        bare.table("l").await.unwrap(),
        bare.table("r").await.unwrap(),
    );
    assert_eq!(rows(left.except(right)).await.unwrap(), ["1", "2"]);
}
