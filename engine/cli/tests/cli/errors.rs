use std::fs;

use crate::harness::{Home, QUERY, Run};

#[test]
fn bad_sql_and_missing_names() {
    let home = Home::with_table();
    let run = |sql| home.sql(&["--data", "data"], sql).run();
    run("SELEC 1").fails_with(&["syntax error", "SELEC"]);
    run("SELECT * FROM orders").fails_with(&["orders"]);
    run("SELECT colour FROM t").fails_with(&["colour"]);
    run("SELECT 'x'::int").fails_with(&["'x'"]);
}

#[test]
fn missing_files() {
    let home = Home::new();
    home.sql(&[], "SELECT * FROM 'gone.parquet'")
        .run()
        .fails_with(&["gone.parquet"]);
    home.sql(&["--data", "gone"], "SELECT 1")
        .run()
        .fails_with(&["gone"]);
    home.command(&["-f", "gone.sql"])
        .run()
        .fails_with(&["gone.sql"]);
    home.command(&["--stats", "gone/stats", "-c", "SELECT 1"])
        .run()
        .fails_with(&["gone/stats"]);
}

#[test]
fn a_truncated_file() {
    let home = Home::with_table();
    let whole = fs::read(home.path("data/t.parquet")).unwrap();
    for length in [whole.len() - 1, whole.len() / 2, 3] {
        home.write("data/t.parquet", &whole[..length]);
        home.sql(&["--data", "data"], QUERY)
            .run()
            .fails_with(&["t.parquet", "truncated"]);
    }
}

#[test]
fn a_corrupt_page() {
    let home = Home::with_table();
    let mut file = fs::read(home.path("data/t.parquet")).unwrap();
    file[4..200].fill(0xff);
    home.write("data/t.parquet", file);
    home.sql(&["--data", "data"], QUERY)
        .run()
        .fails_with(&["t.parquet"]);
}
