//! Names, lists, loads and failures.

use std::sync::atomic::{AtomicUsize, Ordering};

use nearside::{ErrorKind, Nearside};
use serde_json::json;

use super::mock::MockCatalog;
use super::server::{Reply, Server};
use crate::lake::{Lake, without_cache};
use crate::query::{assert_mentions, expect, failure, open, rows};

const CREATE: &str = "CREATE TABLE lake.sales.t AS SELECT value AS id FROM range(3)";
const SUM: &str = "SELECT sum(id) FROM lake.sales.t";

async fn attached(lake: &Lake) -> (MockCatalog, Nearside) {
    let catalog = MockCatalog::start(&lake.root());
    let settings = without_cache()
        .with_store_option("max_retries", "2")
        .with_store_option("max_backoff", "1ms");
    let session = open(settings).await;
    rows(&session, &catalog.attach("")).await;
    (catalog, session)
}

#[tokio::test]
async fn a_warm_query_asks_once_and_sees_each_commit() {
    let lake = Lake::new();
    let (catalog, session) = attached(&lake).await;
    rows(&session, CREATE).await;
    expect(&session, SUM, &["3"]).await;

    catalog.server.take_requests();
    let twice = "SELECT count(*) FROM lake.sales.t a JOIN lake.sales.t b USING (id)";
    expect(&session, twice, &["3"]).await;
    let asked = catalog.server.take_requests();
    assert_eq!(asked.len(), 1, "{asked:?}");
    assert_ne!(asked[0].header("if-none-match"), "");

    rows(&session, "INSERT INTO lake.sales.t VALUES (10)").await;
    expect(&session, SUM, &["13"]).await;
    assert_eq!(catalog.metadata("t").snapshots().len(), 2);

    catalog.intercept(|_, carry_out| {
        let mut reply = carry_out();
        reply.headers.clear();
        reply
    });
    for (value, sum) in [(100, "113"), (1000, "1113")] {
        let insert = format!("INSERT INTO lake.sales.t VALUES ({value})");
        rows(&session, &insert).await;
        expect(&session, SUM, &[sum]).await;
    }
}

#[tokio::test]
async fn names_stay_text_and_lists_have_every_page_and_level() {
    let lake = Lake::new();
    let (catalog, session) = attached(&lake).await;
    for namespace in [
        &["a"][..],
        &["b"],
        &["b", "x/y &+%"],
        &["b", "x/y &+%", "z"],
    ] {
        catalog.add_namespace(namespace);
    }
    for table in ["../t?x=1#", "a+b c", "é%2F"] {
        let name = format!("lake.\"b.x/y &+%.z\".\"{table}\"");
        rows(&session, &format!("CREATE TABLE {name} AS SELECT 7 AS id")).await;
        expect(&session, &format!("SELECT id FROM {name}"), &["7"]).await;
    }
    let listed = "SELECT table_schema, table_name FROM information_schema.tables \
                  WHERE table_catalog = 'lake' AND table_schema LIKE 'b%' ORDER BY 2";
    let all = [
        "b.x/y &+%.z|../t?x=1#",
        "b.x/y &+%.z|a+b c",
        "b.x/y &+%.z|é%2F",
    ];
    expect(&session, listed, &all).await;

    catalog.server.take_requests();
    failure(&session, "SELECT * FROM lake.sales.\"..\"").await;
    for request in catalog.server.take_requests() {
        assert!(!request.path.ends_with('/'), "{request:?}");
    }
}

#[tokio::test]
async fn reads_are_retried_and_failures_name_their_cause() {
    let lake = Lake::new();
    let (catalog, session) = attached(&lake).await;
    rows(&session, CREATE).await;

    let asked = AtomicUsize::new(0);
    catalog.intercept(
        move |_, carry_out| match asked.fetch_add(1, Ordering::Relaxed) {
            0 => Reply::error(503, "busy"),
            1 => Reply::new(0, ""),
            _ => carry_out(),
        },
    );
    expect(&session, SUM, &["3"]).await;

    for (status, kind, words) in [
        (401, ErrorKind::PermissionDenied, "wrong or expired (why)"),
        (403, ErrorKind::PermissionDenied, "do not allow it (why)"),
        (503, ErrorKind::Unavailable, "(why); try again later"),
    ] {
        catalog.intercept(move |_, _| Reply::error(status, "why"));
        let error = failure(&session, SUM).await;
        assert_mentions(&error, "cannot load the table sales.t");
        assert_mentions(&error, words);
        assert_eq!(error.kind(), kind);
    }
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_is_not_sent_again() {
    let lake = Lake::new();
    let (catalog, session) = attached(&lake).await;
    rows(&session, CREATE).await;
    for (status, sum) in [(0, "13"), (504, "23")] {
        catalog.intercept(move |request, carry_out| match carry_out() {
            _ if request.method == "POST" => Reply::new(status, ""),
            reply => reply,
        });
        catalog.server.take_requests();
        rows(&session, "INSERT INTO lake.sales.t VALUES (10)").await;
        let asked = catalog.server.take_requests();
        assert_eq!(asked.iter().filter(|it| it.method == "POST").count(), 1);
        expect(&session, SUM, &[sum]).await;
    }
}

#[tokio::test]
async fn another_kind_of_server_is_no_catalog() {
    let session = open(without_cache()).await;
    let other_json = json!({"status": "up"}).to_string();
    for (status, body) in [(404, "<html>"), (200, "<html>"), (200, other_json.as_str())] {
        let body = body.to_owned();
        let server = Server::start(move |_| Reply::new(status, body.clone()));
        let attach = format!("ATTACH '{}' AS lake (TYPE iceberg)", server.url);
        let error = failure(&session, &attach).await;
        assert_mentions(error, "no Iceberg REST catalog answers there");
    }
}

#[tokio::test]
async fn one_url_shows_each_token_its_own_tables() {
    let (lake, other_lake) = (Lake::new(), Lake::new());
    let (catalog, session) = attached(&lake).await;
    rows(&session, CREATE).await;
    let other = MockCatalog::start(&other_lake.root());
    catalog.intercept(
        move |request, carry_out| match request.header("authorization") {
            "" => carry_out(),
            _ => other.server.answer(request),
        },
    );
    let url = &catalog.server.url;
    let attach = format!("ATTACH '{url}' AS other (TYPE iceberg, TOKEN 'tenant')");
    rows(&session, &attach).await;
    let create = "CREATE TABLE other.sales.t AS SELECT value + 100 AS id FROM range(1)";
    rows(&session, create).await;
    let both = format!("SELECT ({SUM}), (SELECT max(id + 1) FROM other.sales.t)");
    expect(&session, &both, &["3|101"]).await;
}
