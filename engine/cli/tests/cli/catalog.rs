use std::fs;

use crate::harness::{Home, Outcome, Run};

fn run(home: &Home, sql: &str) -> Outcome {
    home.sql(&["--no-cache", "--catalog", "catalog.json"], sql)
        .run()
}

fn managed_tables(home: &Home) -> usize {
    fs::read_dir(home.path("catalog.json.tables"))
        .unwrap()
        .count()
}

#[test]
fn definitions_outlive_the_process_and_follow_their_files() {
    let home = Home::with_table();
    home.write("text/a.csv", "n\n5\n");
    let define = "CREATE SCHEMA s; CREATE EXTERNAL TABLE s.e STORED AS PARQUET LOCATION 'data/'; \
        CREATE EXTERNAL TABLE c STORED AS CSV LOCATION 'text/'; CREATE VIEW v AS SELECT * FROM s.e WHERE id < 2; \
        CREATE TABLE m AS SELECT 1 AS x; CREATE TABLE IF NOT EXISTS m AS SELECT 9 AS x; \
        INSERT INTO m VALUES (2); CREATE TEMP VIEW gone AS SELECT 1; \
        COPY (SELECT 0 AS id, 'new' AS extra) TO 'data/u.parquet'";
    run(&home, define).output();
    assert_eq!(
        run(&home, "SELECT id, extra FROM v ORDER BY 1").output(),
        "id,extra\n0,new\n1,\n"
    );
    assert_eq!(
        run(&home, "SELECT sum(x + n) AS total FROM m, c").output(),
        "total\n13\n"
    );
    run(&home, "SELECT * FROM gone").fails_with(&["gone"]);

    run(
        &home,
        "CREATE OR REPLACE TABLE m AS SELECT x * 10 AS x FROM m",
    )
    .output();
    run(
        &home,
        "CREATE OR REPLACE TABLE m AS SELECT 1 / (x - 10) AS x FROM m",
    )
    .fails_with(&["zero"]);
    assert_eq!(
        run(&home, "SELECT sum(x) AS total FROM m").output(),
        "total\n30\n"
    );
    assert_eq!(managed_tables(&home), 1);
    run(&home, "DROP SCHEMA s").fails_with(&["CASCADE"]);
    run(&home, "DROP VIEW m").fails_with(&["DROP TABLE"]);
    run(&home, "DROP TABLE m; DROP VIEW v; DROP SCHEMA s CASCADE").output();
    run(&home, "SELECT * FROM m").fails_with(&["not found"]);
    assert_eq!(managed_tables(&home), 0);
    assert!(home.path("data/t.parquet").exists());
}

#[test]
fn a_view_that_no_later_session_could_plan_is_refused_and_a_circle_is_an_error() {
    let home = Home::new();
    run(
        &home,
        "CREATE VIEW a AS SELECT 1 AS x; CREATE VIEW b AS SELECT * FROM a",
    )
    .output();
    run(&home, "CREATE VIEW a AS SELECT 2").fails_with(&["already exists"]);
    run(
        &home,
        "CREATE TEMP VIEW t AS SELECT 1; CREATE VIEW c AS SELECT * FROM t",
    )
    .fails_with(&["not found"]);
    run(
        &home,
        "CREATE OR REPLACE VIEW a AS SELECT * FROM b; SELECT * FROM a",
    )
    .fails_with(&["circle"]);
    run(&home, "DROP VIEW a").output();
    let temporary = "CREATE SCHEMA s; CREATE TEMP VIEW s.t AS SELECT 1 AS x; SELECT * FROM s.t";
    assert_eq!(run(&home, temporary).output(), "x\n1\n");
}

#[test]
fn format_1_opens_whole() {
    let home = Home::with_table();
    let folder = home.path("").display().to_string();
    home.write(
        "catalog.json",
        include_str!("catalog-1.json").replace("HOME/", &folder),
    );
    let rows =
        "COPY (SELECT 3 AS x) TO 'catalog.json.tables/18846f3b2c1d0e00-1a2b/created.parquet'";
    home.sql(&["--no-cache"], rows).run().output();
    let query = "CREATE VIEW empty.v AS SELECT count(*) AS n, max(x) AS x FROM sevens, sales.made; SELECT * FROM empty.v";
    assert_eq!(run(&home, query).output(), "n,x\n5000,3\n");
}

#[test]
fn a_file_that_is_not_a_catalog_of_ours_is_left_alone() {
    let home = Home::new();
    for (contents, word) in [
        ("{\"format\": 2}", "format 2"),
        ("{\"format\": 1, \"sch", "damaged"),
        ("", "damaged"),
    ] {
        home.write("catalog.json", contents);
        run(&home, "CREATE VIEW v AS SELECT 1").fails_with(&["catalog.json", word]);
        assert_eq!(
            fs::read_to_string(home.path("catalog.json")).unwrap(),
            contents
        );
    }
}

#[test]
fn processes_that_define_at_once_lose_nothing() {
    let home = Home::new();
    let define = |process| {
        let views = (0..10).map(|view| format!("CREATE VIEW v{process}_{view} AS SELECT 1;"));
        home.sql(
            &["--no-cache", "--catalog", "catalog.json"],
            &views.collect::<String>(),
        )
        .start()
    };
    for process in [0, 1, 2].map(define) {
        process.finish().output();
    }
    let count = "SELECT count(*) AS n FROM information_schema.tables WHERE table_schema = 'public'";
    assert_eq!(run(&home, count).output(), "n\n30\n");
}
