//! Times that a table declares with a zone and its files store without one, and the reverse.

use super::{FORMATS, declaration, write};
use crate::lake::Lake;
use crate::query::{expect, open, rows};

/// Plain, skipped, shown twice, and beyond the listed years.
const TIMES: &str = "(VALUES ('2024-01-02 03:04:05'), ('2024-03-10 02:30:00'), \
    ('2024-11-03 01:30:00'), ('2150-07-01 12:00:00')) v(t)";

/// Stores `columns` of [`TIMES`], and expects each `count` of the table `d` in each zone in turn.
async fn check(format: &str, columns: &str, declared: &str, counts: &[(&str, &str)]) {
    let lake = Lake::new();
    let query = format!("SELECT arrow_cast(t, 'Utf8') AS written, {columns} FROM {TIMES}");
    write(&lake, "t/a", format, &query).await;
    let session = open(lake.caching()).await;
    rows(&session, &declaration(&lake.root(), declared, format)).await;
    for zone in ["America/New_York", "UTC", "+05:30"] {
        rows(&session, &format!("SET TIME ZONE '{zone}'")).await;
        for &(condition, count) in counts {
            let sql = format!("SELECT count(*) FROM d WHERE {condition}");
            expect(&session, &sql, &[count]).await;
        }
        // The next zone must not be given these values.
        session.flush_cache().await;
    }
}

#[tokio::test]
async fn a_stored_time_without_a_zone_is_in_the_zone_of_the_query() {
    let columns =
        "t::TIMESTAMP AS plain, t::TIMESTAMP::DATE AS dated, arrow_cast(t, 'Utf8') AS spelled";
    let declared = "(written TEXT, plain TIMESTAMPTZ, dated TIMESTAMPTZ, spelled TIMESTAMPTZ)";
    let like_casts = "plain = written::TIMESTAMPTZ AND spelled = plain \
        AND dated = written::TIMESTAMP::DATE::TIMESTAMPTZ";
    // The file's bounds would rule these rows out, to the east and to the west.
    let at_the_ends = "plain <= '2024-01-02 03:04:05' OR plain >= '2150-07-01 12:00:00'";
    for format in FORMATS {
        let counts = [(like_casts, "4"), (at_the_ends, "2")];
        check(format, columns, declared, &counts).await;
    }
}

#[tokio::test]
async fn a_stored_instant_is_on_the_clocks_of_the_query() {
    let instant = "arrow_cast(t || 'Z', 'Timestamp(Microsecond, Some(\"+09:00\"))')";
    let columns = format!("{instant} AS plain, {instant} AS dated");
    let declared = "(written TEXT, plain TIMESTAMP, dated DATE)";
    let like_casts = "plain = (written || 'Z')::TIMESTAMPTZ::TIMESTAMP \
        AND dated = (written || 'Z')::TIMESTAMPTZ::DATE";
    for format in ["parquet", "arrow"] {
        check(format, &columns, declared, &[(like_casts, "4")]).await;
    }
}
