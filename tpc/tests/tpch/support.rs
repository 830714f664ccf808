//! The data at scale 1, and results as text.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nearside::Nearside;
use nearside::datafusion::arrow::util::display::array_value_to_string;
use nearside::datafusion::error::Result;

/// Any free port.
pub(crate) const LOOPBACK: &str = "127.0.0.1:0";

/// The folder of the tables at scale 1, which is kept between runs.
pub(crate) fn tables() -> &'static str {
    static TABLES: LazyLock<PathBuf> = LazyLock::new(|| {
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("tpch-sf1");
        nearside_tpch_data::generate(&dir, 1.0).unwrap();
        dir
    });
    TABLES.to_str().unwrap()
}

/// Beside the build, since the system's temporary folder may be too small for a pool.
pub(crate) fn cache_dir() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub(crate) async fn rows(nearside: &Nearside, sql: &str) -> Result<Vec<Vec<String>>> {
    let mut rows = Vec::new();
    for batch in nearside.context().sql(sql).await?.collect().await? {
        for row in 0..batch.num_rows() {
            let cells = batch
                .columns()
                .iter()
                .map(|column| array_value_to_string(column, row));
            rows.push(cells.collect::<Result<_, _>>()?);
        }
    }
    Ok(rows)
}
