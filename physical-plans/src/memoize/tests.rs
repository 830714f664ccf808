use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};
use nearside_operators::Plan;

use super::memoize_functions;

fn session() -> SessionContext {
    let words = [Some("12"), None, Some("Not a number at all"), Some("7")];
    let texts = |step: usize| -> ArrayRef {
        let texts: StringViewArray = (0..40).map(|row| words[row / step % 4]).collect();
        Arc::new(texts)
    };
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values((0..40).map(|row| row % 4)));
    let batch = RecordBatch::try_from_iter([("n", numbers), ("a", texts(1)), ("b", texts(3))]);
    let session = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    session.register_batch("t", batch.unwrap()).unwrap();
    let (types, result) = (vec![DataType::Utf8View], DataType::Utf8View);
    let first = Arc::new(|args: &[ColumnarValue]| Ok(args[0].clone()));
    session.register_udf(create_udf(
        "upper",
        types,
        result,
        Volatility::Immutable,
        first,
    ));
    session
}

async fn outcome(session: &SessionContext, plan: Plan) -> String {
    match collect(plan, session.task_ctx()).await {
        Ok(batches) => pretty_format_batches(&batches).unwrap().to_string(),
        Err(error) => error.to_string(),
    }
}

#[tokio::test]
async fn costly_functions_of_one_string_are_wrapped_and_give_the_same_rows_and_errors() {
    let session = session();
    for (sql, is_wrapped) in [
        ("SELECT lower(a), n FROM t", true),
        ("SELECT concat(lower(b), '!') FROM t", true),
        (
            "SELECT n FROM t WHERE lower(a) = '7' OR b ILIKE 'not%'",
            true,
        ),
        (
            "SELECT lower(a), count(*) FROM t GROUP BY 1 ORDER BY 1",
            true,
        ),
        (
            "SELECT n, max(reverse(b)) FROM t GROUP BY 1 ORDER BY 1",
            true,
        ),
        (
            "SELECT CASE WHEN n <> 2 THEN CAST(a AS INT) END FROM t",
            true,
        ),
        ("SELECT CAST(a AS INT) FROM t", true),
        ("SELECT substr(a, 2), octet_length(b) FROM t", false),
        ("SELECT replace(a, b, '') FROM t", false),
        ("SELECT upper(a) FROM t", false),
        ("SELECT repeat(a, CAST(random() AS INT) / 2) FROM t", false),
    ] {
        let frame = session.sql(sql).await.unwrap();
        let plain = frame.clone().create_physical_plan().await.unwrap();
        let memoized = memoize_functions(frame.create_physical_plan().await.unwrap());
        assert_eq!(
            format!("{memoized:?}").contains("Memoized"),
            is_wrapped,
            "{sql}"
        );
        let expected = outcome(&session, plain).await;
        assert_eq!(outcome(&session, memoized).await, expected, "{sql}");
    }
}
