//! The rows that the examples hold.

use std::sync::Arc;

use nearside::Nearside;
use nearside::datafusion::arrow::array::RecordBatch;
use object_store::memory::InMemory;

pub(crate) const ROWS: &str = "SELECT value AS id, nullif(value % 5, 0) AS few, value / 4.0 AS real, value % 2 = 0 AS even, \
    arrow_cast('word ' || (value % 3), 'Utf8View') AS word, arrow_cast(md5(value::text), 'Utf8View') AS noise, \
    CAST(value AS DECIMAL(20, 2)) AS money, [value] AS list FROM range(24)";

/// A session whose only store is `memory://m`.
pub(crate) async fn session() -> (Nearside, Arc<InMemory>) {
    let settings = Nearside::builder()
        .without_cache()
        .with_threads(1)
        .with_memory_limit(256 << 20);
    let session = settings
        .confined_to(["memory://m".to_owned()])
        .build()
        .await
        .unwrap();
    let store = Arc::new(InMemory::new());
    session
        .context()
        .register_object_store(&"memory://m".parse().unwrap(), store.clone());
    (session, store)
}

pub(crate) async fn run(session: &Nearside, sql: &str) -> nearside::Result<Vec<RecordBatch>> {
    Ok(session.sql(sql).await?.collect().await?)
}
