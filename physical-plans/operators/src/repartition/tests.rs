use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::exec_err;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{Partitioning, PhysicalSortExpr};
use datafusion::physical_plan::collect_partitioned;
use datafusion::physical_plan::common::collect;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::{StreamExt, TryStreamExt, stream};

use crate::test_plans::{held, ids, refusing, source, spilled_rows, table};
use crate::{FastPathExec, Plan, leaf};

fn by_hash(input: Plan, key: &str, outputs: usize) -> RepartitionExec {
    let key = col(key, &input.schema()).unwrap();
    RepartitionExec::try_new(input, Partitioning::Hash(vec![key], outputs)).unwrap()
}

fn ours(builtin: RepartitionExec) -> Plan {
    FastPathExec::of(&(Arc::new(builtin) as Plan)).unwrap()
}

fn sorted_ids(batches: &[RecordBatch]) -> Vec<i64> {
    let mut ids = ids(batches);
    ids.sort_unstable();
    ids
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn rows_go_where_datafusion_sends_them_however_the_outputs_are_read() {
    let table = table(2000);
    let dealt = || RepartitionExec::try_new(source(&table, 2), Partitioning::RoundRobinBatch(3));
    let plans: [&dyn Fn() -> RepartitionExec; 5] = [
        &|| by_hash(source(&table, 3), "view", 4),
        &|| by_hash(source(&table, 1), "few", 16),
        &|| by_hash(source(&table, 2), "view", super::MANY_OUTPUTS + 1),
        &|| by_hash(source(&table.slice(0, 0), 2), "id", 2),
        &|| dealt().unwrap(),
    ];
    for builtin in plans {
        let expected = collect_partitioned(Arc::new(builtin()), Arc::default());
        let expected = expected.await.unwrap();
        let (plan, context) = (ours(builtin()), refusing(0.7));
        let at_once = collect_partitioned(plan.clone(), context.clone()).await;
        for (at, batches) in at_once.unwrap().iter().enumerate().rev() {
            let alone = collect(plan.execute(at, context.clone()).unwrap()).await;
            assert!(sorted_ids(batches) == sorted_ids(&expected[at]));
            assert!(sorted_ids(&alone.unwrap()) == sorted_ids(&expected[at]));
        }
    }
}

#[tokio::test]
async fn the_backlog_of_an_unread_output_spills_and_keeps_its_order() {
    let table = table(3000);
    let order = PhysicalSortExpr::new_default(col("id", &table.schema()).unwrap());
    let sort = SortExec::new([order].into(), source(&table, 3)).with_preserve_partitioning(true);
    let sort = FastPathExec::of(&(Arc::new(sort) as Plan)).unwrap();
    let (plan, context) = (
        ours(by_hash(sort, "many", 2).with_preserve_order()),
        refusing(1.0),
    );
    let mut rows = 0;
    for at in 0..2 {
        let batches = collect(plan.execute(at, context.clone()).unwrap()).await;
        let ids = ids(&batches.unwrap());
        assert!(ids.is_sorted() && spilled_rows(&plan) > 0);
        rows += ids.len();
    }
    assert_eq!((rows, held(&context).await), (3000, (0, 0)));
}

#[tokio::test]
async fn producers_pause_while_every_output_has_rows_and_end_with_the_outputs() {
    let batch = table(200);
    let input = leaf(&batch.schema(), stream::repeat(batch).map(Ok).boxed());
    let (plan, context) = (ours(by_hash(input.unwrap(), "id", 2)), refusing(1.0));
    let mut outputs = [0, 1].map(|at| plan.execute(at, context.clone()).unwrap());
    for output in &mut outputs {
        output.try_next().await.unwrap();
    }
    let paused = held(&context).await;
    assert!(paused.0 > 0);
    assert_eq!(held(&context).await, paused);
    drop(outputs);
    assert_eq!(held(&context).await, (0, 0));
}

#[tokio::test]
async fn every_output_gets_an_error_or_a_panic_of_the_input() {
    let failing = stream::once(async { exec_err!("a fault") }).boxed();
    let panicking = stream::poll_fn(|_| panic!("a fault")).boxed();
    for input in [failing, panicking] {
        let plan = ours(by_hash(leaf(&table(0).schema(), input).unwrap(), "id", 2));
        for at in 0..2 {
            let error = collect(plan.execute(at, Arc::default()).unwrap()).await;
            assert!(error.unwrap_err().to_string().contains("a fault"));
        }
    }
}

#[tokio::test]
async fn a_broadcast_repeats_each_partition_for_every_consumer() {
    let (input, context) = (source(&table(1500), 2), refusing(1.0));
    let expected = collect_partitioned(input.clone(), context.clone()).await;
    let shape = RepartitionExec::try_new(input, Partitioning::RoundRobinBatch(6));
    let plan = FastPathExec::broadcast(&(Arc::new(shape.unwrap()) as Plan));
    for (at, expected) in (0..6).zip(expected.unwrap().iter().cycle()) {
        let batches = collect(plan.execute(at, context.clone()).unwrap()).await;
        assert!(ids(&batches.unwrap()) == ids(expected));
    }
    assert!(spilled_rows(&plan) > 0);
}
