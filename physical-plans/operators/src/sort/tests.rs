use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, concat_batches, lexsort_to_indices, take_record_batch};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::collect;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use futures::TryStreamExt;

use crate::test_plans::{held, ids, refusing, source, spilled_rows, table};
use crate::{FastPathExec, Plan};

fn ordering(table: &RecordBatch, keys: &[&str], style: usize) -> LexOrdering {
    let key = |(name, style): (&&str, usize)| {
        let options = SortOptions::new(style & 1 > 0, style & 2 > 0);
        PhysicalSortExpr::new(col(name, &table.schema()).unwrap(), options)
    };
    LexOrdering::new(keys.iter().zip(style..).map(key)).unwrap()
}

/// By Arrow's comparisons, with ties in the table's order.
fn expected(table: &RecordBatch, order: &LexOrdering) -> RecordBatch {
    let id = ordering(table, &["id"], 0);
    let keys = order.iter().chain(&id);
    let keys: Vec<_> = (keys.map(|key| key.evaluate_to_sort_column(table).unwrap())).collect();
    let rows: UInt32Array = lexsort_to_indices(&keys, None).unwrap();
    take_record_batch(table, &rows).unwrap()
}

fn sort(input: Plan, order: &LexOrdering, fetch: Option<usize>) -> Plan {
    let sort = SortExec::new(order.clone(), input).with_preserve_partitioning(true);
    FastPathExec::of(&(Arc::new(sort.with_fetch(fetch)) as Plan)).unwrap()
}

#[tokio::test]
async fn a_sort_is_right_and_stable_whatever_the_pool_refuses() {
    let table = table(900);
    let keys: [&[&str]; 8] = [
        &["few"],
        &["many"],
        &["float", "id"],
        &["few", "many"],
        &["view"],
        &["text", "few"],
        &["coded"],
        &["list", "many"],
    ];
    for (style, keys) in keys.into_iter().enumerate() {
        let order = ordering(&table, keys, style);
        let expected = expected(&table, &order);
        for share in [0.0, 0.5, 1.0] {
            let (context, plan) = (refusing(share), sort(source(&table, 1), &order, None));
            let rows = collect(plan.clone(), context.clone()).await.unwrap();
            let rows = concat_batches(&table.schema(), &rows).unwrap();
            assert!(rows == expected, "{keys:?} {share}");
            assert!(share < 1.0 || spilled_rows(&plan) > 0);
            assert!(share > 0.0 || spilled_rows(&plan) == 0);
            assert_eq!(held(&context).await, (0, 0));
        }
    }
}

#[tokio::test]
async fn many_runs_are_merged_in_several_passes() {
    let table = table(9000).project(&[0, 2, 4, 5]).unwrap();
    let order = ordering(&table, &["few"], 1);
    let (context, plan) = (refusing(1.0), sort(source(&table, 1), &order, None));
    let rows = collect(plan.clone(), context.clone()).await.unwrap();
    assert!(ids(&rows) == ids(&[expected(&table, &order)]));
    assert!(spilled_rows(&plan) > table.num_rows());

    let mut rows = plan.execute(0, context.clone()).unwrap();
    rows.try_next().await.unwrap();
    drop(rows);
    assert_eq!(held(&context).await, (0, 0));
}

#[tokio::test]
async fn a_limit_of_any_size_gives_the_first_rows_of_all_partitions() {
    for (rows, partitions) in [(0, 2), (250, 5), (3000, 2)] {
        let table = table(rows).project(&[0, 2, 4]).unwrap();
        let order = ordering(&table, &["view", "id"], rows);
        let expected = ids(&[expected(&table, &order)]);
        for (fetch, share) in [(3, 1.0), (200, 1.0), (300, 0.3), (300, 1.0), (9999, 0.0)] {
            let sorts = sort(source(&table, partitions), &order, Some(fetch));
            let merge = SortPreservingMergeExec::new(order.clone(), sorts).with_fetch(Some(fetch));
            let plan = FastPathExec::of(&(Arc::new(merge) as Plan)).unwrap();
            let context = refusing(share);
            let found = collect(plan, context.clone()).await.unwrap();
            assert!(ids(&found) == expected[..fetch.min(rows)], "{rows} {fetch}");
            assert_eq!(held(&context).await, (0, 0));
        }
    }
}

#[tokio::test]
async fn a_top_k_states_its_threshold_until_it_is_reset() {
    let table = table(300);
    let plan = sort(source(&table, 1), &ordering(&table, &["id"], 0), Some(5));
    let threshold = |plan: &Plan| plan.dynamic_expressions_produced()[0].to_string();
    collect(plan.clone(), refusing(1.0)).await.unwrap();
    assert!(
        threshold(&plan).contains("id@0 < 4"),
        "{}",
        threshold(&plan)
    );
    assert_eq!(plan.metrics().unwrap().output_rows(), Some(5));
    let plan = reset_plan_states(plan).unwrap();
    let rows = collect(plan, refusing(1.0)).await.unwrap();
    assert_eq!(ids(&rows), [0, 1, 2, 3, 4]);
}
