//! k-means in SQL. `CACHE TABLE ... AS` keeps the points in the cache pool, and
//! each iteration replaces the centres with a result computed from them.

use std::error::Error;

use nearside::Nearside;
use nearside::datafusion::arrow::array::AsArray;
use nearside::datafusion::arrow::datatypes::Float64Type;

const MAX_ITERATIONS: usize = 20;

/// Three clouds, around (0, 0), (10, 5) and (20, 20).
const POINTS: &str = "
    CACHE TABLE points AS
    SELECT value AS id,
           10 * (value % 3) + 3 * sin(value) AS x,
           5 * (value % 3) * (value % 3) + 3 * cos(value * 1.7) AS y
    FROM range(90000)";

const FIRST_CENTRES: &str =
    "CACHE TABLE centres AS SELECT id AS centre, x, y FROM points WHERE id < 3";

const NEXT_CENTRES: &str = "
    CACHE TABLE centres AS
    WITH nearest AS (
        SELECT p.x, p.y,
               first_value(centre ORDER BY power(p.x - c.x, 2) + power(p.y - c.y, 2)) AS centre
        FROM points p CROSS JOIN centres c
        GROUP BY p.id, p.x, p.y),
    means AS (
        SELECT centre, avg(x) AS x, avg(y) AS y, count(*) AS members FROM nearest GROUP BY centre)
    SELECT means.*, abs(means.x - old.x) + abs(means.y - old.y) AS moved
    FROM means JOIN centres old ON means.centre = old.centre";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let cache = tempfile::tempdir()?;
    let nearside = Nearside::builder()
        .with_cache_dir(cache.path())
        .with_cache_size(64 << 20)
        .build()
        .await?;
    nearside.sql(POINTS).await?;
    nearside.sql(FIRST_CENTRES).await?;

    for iteration in 1..=MAX_ITERATIONS {
        nearside.sql(NEXT_CENTRES).await?;
        let moved = nearside
            .sql("SELECT max(moved) FROM centres")
            .await?
            .collect()
            .await?;
        let moved = moved[0].column(0).as_primitive::<Float64Type>().value(0);
        println!("iteration {iteration}: the centres moved by up to {moved:.4}");
        if moved < 1e-6 {
            break;
        }
    }
    let centres =
        "SELECT centre, round(x, 2) AS x, round(y, 2) AS y, members FROM centres ORDER BY 1";
    Ok(nearside.sql(centres).await?.show().await?)
}
