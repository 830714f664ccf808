//! Adds Nearside to a DataFusion session of your own, and queries a folder.
//!
//! `embed FOLDER [SQL]` makes each Parquet file or folder under `FOLDER` a table.
//! Without arguments it makes a small table of its own.

use std::error::Error;

use nearside::Nearside;
use nearside::datafusion::execution::SessionStateBuilder;
use nearside::datafusion::prelude::{SessionConfig, SessionContext};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let mut arguments = std::env::args().skip(1);
    let (folder, sql) = match arguments.next() {
        Some(folder) => (folder, arguments.next().unwrap_or("SHOW TABLES".into())),
        None => {
            let folder = scratch.path().join("lake").display().to_string();
            write_readings(&folder).await?;
            let sql =
                "SELECT sensor, avg(celsius) FROM readings WHERE sensor < 3 GROUP BY 1 ORDER BY 1";
            (folder, sql.into())
        }
    };

    // Your own configuration, functions, rules, stores and planner go here.
    let state = SessionStateBuilder::new()
        .with_config(SessionConfig::new().with_information_schema(true))
        .with_default_features();
    let nearside = Nearside::builder()
        .with_data(folder)
        // Without this line the cache is in the user's cache folder, and outlives the process.
        .with_cache_dir(scratch.path().join("cache"))
        .build_on(state)
        .await?;

    for pass in ["first", "second"] {
        let before = nearside.statistics();
        nearside.context().sql(&sql).await?.show().await?;
        let read = nearside.statistics().since(&before);
        println!(
            "{pass} pass: {} bytes from storage, {} from the cache",
            read.storage_bytes, read.cache_bytes
        );
    }
    Ok(())
}

async fn write_readings(folder: &str) -> Result<(), Box<dyn Error>> {
    let rows = "SELECT value % 100 AS sensor, value % 37 AS celsius FROM range(100000)";
    let copy = format!("COPY ({rows}) TO '{folder}/readings.parquet'");
    SessionContext::new().sql(&copy).await?.collect().await?;
    Ok(())
}
