//! The clauses of `CREATE TABLE`, and the name that a new Delta table gets.

use std::fs;

use nearside::{Access, ErrorKind};

use crate::lake::{Lake, without_cache};
use crate::query::{assert_mentions, expect, failure, open, rows};

#[tokio::test]
async fn a_new_delta_table_is_defined_in_the_catalog() {
    let lake = Lake::new();
    let settings = without_cache().with_catalog(lake.path("catalog.json"));
    let root = lake.root();
    let create = format!(
        "CREATE TABLE t LOCATION '{root}/it''s' PARTITIONED BY (\"K\")\nUSING delta \
         AS SELECT 1 AS n, 'a' AS \"K\""
    );
    rows(&open(settings.clone()).await, &create).await;
    let later = open(settings).await;
    expect(&later, "SELECT * FROM t", &["1|a"]).await;

    let files = lake.files();
    let elsewhere = create.replace("it''s", "other");
    assert_mentions(failure(&later, &elsewhere).await, "already exists");
    rows(
        &later,
        &elsewhere.replace("TABLE t", "TABLE IF NOT EXISTS t"),
    )
    .await;
    rows(
        &later,
        &format!("EXPLAIN {}", elsewhere.replace("TABLE t", "TABLE u")),
    )
    .await;
    for name in ["TABLE system.u", "TABLE missing.u"] {
        failure(&later, &elsewhere.replace("TABLE t", name)).await;
    }
    assert_eq!(lake.files(), files);
}

#[tokio::test]
async fn a_location_can_stand_for_the_name() {
    let lake = Lake::new();
    let session = open(lake.uncached()).await;
    let location = format!("'{}/events'", lake.root());
    let create =
        format!("CREATE TABLE IF NOT EXISTS {location} (n INT, location TEXT) USING DELTA");
    rows(&session, &create).await;
    rows(
        &session,
        &format!("INSERT INTO {location} VALUES (1, 'here')"),
    )
    .await;
    rows(&session, &create).await;
    expect(&session, "SELECT * FROM events", &["1|here"]).await;
}

#[tokio::test]
async fn no_clause_is_ignored() {
    let lake = Lake::new();
    let session = open(lake.uncached()).await;
    for (clauses, cause) in [
        ("LOCATION @", "need USING DELTA"),
        ("PARTITIONED BY (n)", "need USING DELTA"),
        ("USING PARQUET LOCATION @", "USING PARQUET"),
        ("USING DELTA", "needs LOCATION"),
        ("USING DELTA LOCATION @ LOCATION @", "LOCATION twice"),
        (
            "USING DELTA LOCATION @ TBLPROPERTIES ('a' = 'b')",
            "not supported",
        ),
        (
            "USING DELTA LOCATION @ PARTITIONED BY (day(n))",
            "cannot partition by day(n)",
        ),
        ("(n INT UNIQUE) USING DELTA LOCATION @", "UNIQUE"),
    ] {
        let clauses = clauses.replace('@', &format!("'{}/t'", lake.root()));
        let sql = format!("CREATE TABLE t {clauses} AS SELECT 1 AS n");
        assert_mentions(failure(&session, &sql).await, cause);
    }
    assert!(lake.files().is_empty());

    let misplaced = "CREATE TABLE t USING\nDELTA LOCATION 'a/b' AS SELECT )";
    assert_eq!(failure(&session, misplaced).await.position(), Some((2, 32)));
}

#[tokio::test]
async fn a_connection_needs_the_right_to_write_there() {
    let (lake, outside) = (Lake::new(), Lake::new());
    let root = open(lake.uncached().confined_to(vec![])).await;
    let create = |lake: &Lake| {
        format!(
            "CREATE TABLE '{}/t' USING DELTA AS SELECT 1 AS n",
            lake.root()
        )
    };
    let writer = root.connection(Access::ReadWrite);
    let reader = root.connection(Access::ReadOnly);
    for (session, lake) in [(&reader, &lake), (&writer, &outside)] {
        assert_eq!(
            failure(session, &create(lake)).await.kind(),
            ErrorKind::PermissionDenied
        );
        assert!(lake.files().is_empty());
    }
    rows(&writer, &create(&lake)).await;
    expect(&reader, "SELECT n FROM t", &["1"]).await;
}

#[tokio::test]
async fn a_kept_table_shows_the_columns_that_its_log_has_now() {
    let lake = Lake::new();
    let session = open(without_cache()).await;
    let location = format!("LOCATION '{}/t'", lake.root());
    rows(
        &session,
        &format!("CREATE TABLE t USING DELTA {location} AS SELECT 1 AS n"),
    )
    .await;
    rows(&session, "CREATE SCHEMA s").await;
    rows(
        &session,
        &format!("CREATE EXTERNAL TABLE s.t STORED AS DELTA {location}"),
    )
    .await;

    let first = fs::read_to_string(lake.path("t/_delta_log/00000000000000000000.json")).unwrap();
    let metadata = first
        .lines()
        .find(|line| line.contains("\"metaData\""))
        .unwrap();
    let column = r#"{\"name\":\"added\",\"type\":\"string\",\"nullable\":true,\"metadata\":{}}"#;
    let wider = metadata.replace(r#"\"fields\":["#, &format!(r#"\"fields\":[{column},"#));
    lake.write_bytes("t/_delta_log/00000000000000000001.json", wider.as_bytes());
    for name in ["t", "s.t"] {
        expect(&session, &format!("SELECT * FROM {name}"), &["NULL|1"]).await;
    }

    fs::remove_dir_all(lake.path("t")).unwrap();
    failure(&session, "SELECT * FROM t").await;
    rows(&session, "DROP TABLE t").await;
}

#[tokio::test]
async fn a_table_made_from_a_query_takes_nulls() {
    let lake = Lake::new();
    let stored = lake.uncached().with_catalog(lake.path("../catalog.json"));
    for settings in [lake.uncached(), stored] {
        let session = open(settings).await;
        for (name, create) in [
            ("a", "CREATE TABLE a AS SELECT 1 AS n"),
            ("b", "CREATE TABLE b (n INT) AS VALUES (1)"),
            ("c", "CREATE TABLE c AS SELECT count(*) AS n FROM a"),
            ("d", "SELECT 1 AS n INTO d"),
        ] {
            rows(&session, create).await;
            rows(&session, &format!("INSERT INTO {name} VALUES (NULL)")).await;
            let counts = format!("SELECT count(*), count(n) FROM {name}");
            expect(&session, &counts, &["2|1"]).await;
        }
        rows(&session, "CREATE TABLE e (n INT NOT NULL) AS VALUES (1)").await;
        let refusal = failure(&session, "INSERT INTO e VALUES (NULL)").await;
        assert_mentions(refusal, "non-nullable");

        let create = |null: i64| {
            format!("CREATE TABLE f (n INT NOT NULL) AS SELECT nullif(value, {null}) FROM range(3)")
        };
        assert_mentions(failure(&session, &create(1)).await, "non-nullable");
        rows(&session, &create(3)).await;
        let refusal = failure(&session, "INSERT INTO f VALUES (NULL)").await;
        assert_mentions(refusal, "non-nullable");
        expect(&session, "SELECT n FROM f ORDER BY n", &["0", "1", "2"]).await;
    }
}

#[tokio::test]
async fn a_reader_in_another_schema_cannot_remove_what_is_shared() {
    let root = open(without_cache()).await;
    for sql in [
        "CREATE SCHEMA s",
        "CREATE VIEW s.v AS SELECT 1",
        "CREATE TABLE s.t AS SELECT 1",
    ] {
        root.sql(sql).await.unwrap();
    }
    let reader = root.connection(Access::ReadOnly);
    let schema = "SET datafusion.catalog.default_schema = 's'";
    for sql in [schema, "CREATE TEMP VIEW own AS SELECT 1", "DROP VIEW own"] {
        reader.sql(sql).await.unwrap();
    }
    for (sql, cause) in [
        ("DROP VIEW v", "read-only"),
        (
            "CREATE OR REPLACE TEMP VIEW v AS SELECT 2",
            "already exists",
        ),
        (
            "CREATE OR REPLACE TEMP VIEW t AS SELECT 2",
            "already exists",
        ),
    ] {
        let error = reader.sql(sql).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{sql}: {error}");
    }
    root.sql("SELECT * FROM s.v, s.t").await.unwrap();
}
