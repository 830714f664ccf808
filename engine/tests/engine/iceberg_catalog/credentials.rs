//! The credentials that a catalog vends for its tables' files.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use nearside::{Builder, ErrorKind, Nearside};
use serde_json::{Value, json};

use super::bucket::{bucket, with_own_stores};
use super::mock::MockCatalog;
use super::server::{Reply, Server};
use crate::lake::{Lake, without_cache};
use crate::query::{assert_mentions, expect, failure, open, rows};

const CREATE: &str = "CREATE TABLE lake.sales.t AS SELECT value AS id FROM range(3)";
const SUM: &str = "SELECT sum(id) FROM lake.sales.t";

/// Adds the members of `more()` to every answer that has a table.
fn vend(catalog: &MockCatalog, more: impl Fn() -> Value + Send + Sync + 'static) {
    catalog.intercept(move |_, carry_out| {
        let mut reply = carry_out();
        let mut body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        if body["metadata"].is_object() {
            let more = more().as_object().unwrap().clone();
            body.as_object_mut().unwrap().extend(more);
            reply.body = body.to_string().into_bytes();
        }
        reply
    });
}

fn keys(endpoint: &str, token: &str) -> Value {
    json!({
        "s3.access-key-id": "VENDED",
        "s3.secret-access-key": "vended-secret",
        "s3.session-token": token,
        "s3.endpoint": endpoint,
        "client.region": "eu-west-1",
    })
}

/// A session that has the catalog as `lake`, and whose own stores are at `own`.
async fn attached(settings: Builder, catalog: &MockCatalog, own: &Server) -> Nearside {
    let session = open(with_own_stores(settings, own)).await;
    rows(&session, &catalog.attach("")).await;
    session
}

#[tokio::test]
async fn the_longest_prefix_gives_the_keys_and_they_open_nothing_else() {
    let (own, files) = (bucket(|_| None), bucket(|_| None));
    let (catalog, endpoint) = (MockCatalog::start("s3://wh/tables"), files.url.clone());
    vend(&catalog, move || {
        json!({
            "config": keys(&endpoint, "of-config"),
            "storage-credentials": [
                {"prefix": "s3", "config": keys(&endpoint, "of-scheme")},
                {"prefix": "s3://wh/tables/", "config": keys(&endpoint, "of-prefix")},
                {"prefix": "s3://wh/tables2", "config": keys(&endpoint, "of-other")},
            ],
        })
    });
    let session = attached(without_cache().confined_to([]), &catalog, &own).await;
    rows(&session, CREATE).await;
    files.take_requests();
    catalog.server.take_requests();
    let read = expect(&session, SUM, &["3"]).await;
    let (asked, loads) = (files.take_requests(), catalog.server.take_requests());
    assert_eq!(read.storage_requests, (asked.len() + loads.len()) as u64);
    let delegation = loads[0].header("x-iceberg-access-delegation");
    assert_eq!(delegation, "vended-credentials");
    for request in &asked {
        assert_mentions(request.header("authorization"), "Credential=VENDED/");
        assert_mentions(request.header("authorization"), "/eu-west-1/s3/");
        assert_eq!(request.header("x-amz-security-token"), "of-prefix");
    }

    let file = &asked.last().unwrap().path;
    for outside in [
        format!("SELECT * FROM 's3:/{file}'"),
        "COPY (SELECT 1) TO 's3://wh/tables/x.parquet'".to_owned(),
    ] {
        let error = failure(&session, &outside).await;
        assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{error}");
    }
    assert!(own.take_requests().is_empty() && files.take_requests().is_empty());
}

#[tokio::test]
async fn google_and_azure_take_their_tokens() {
    let (own, files) = (bucket(|_| None), bucket(|_| None));
    for warehouse in ["gs://wh", "abfss://wh@acct.dfs.core.windows.net"] {
        let (catalog, endpoint) = (MockCatalog::start(warehouse), files.url.clone());
        vend(&catalog, move || {
            json!({"config": {
                "gcs.oauth2.token": "vended",
                "gcs.service.host": endpoint,
                "adls.sas-token.acct.dfs.core.windows.net": "sp=rw&sig=a%2Bb+c",
                "adls.connection-string.acct": endpoint,
            }})
        });
        let session = attached(without_cache(), &catalog, &own).await;
        rows(&session, CREATE).await;
        expect(&session, SUM, &["3"]).await;
        let last = files.take_requests().pop().unwrap();
        match warehouse {
            "gs://wh" => assert_eq!(last.header("authorization"), "Bearer vended"),
            _ => assert_eq!(last.parameter("sig").as_deref(), Some("a+b+c")),
        }
    }
    assert!(own.take_requests().is_empty());
}

#[tokio::test]
async fn keys_are_renewed_within_a_query() {
    let oldest = Arc::new(AtomicUsize::new(0));
    let accepted = oldest.clone();
    let files = bucket(move |request| {
        let token: usize = request.header("x-amz-security-token").parse().unwrap();
        let expired = Reply::new(400, "<Error><Code>ExpiredToken</Code></Error>");
        (token < accepted.load(Ordering::Relaxed)).then_some(expired)
    });
    let (catalog, endpoint) = (MockCatalog::start("s3://wh"), files.url.clone());
    let (count, is_over) = (
        Arc::new(AtomicUsize::new(0)),
        Arc::new(AtomicBool::new(false)),
    );
    let (issued, next_is_over) = (count.clone(), is_over.clone());
    vend(&catalog, move || {
        let token = issued.fetch_add(1, Ordering::Relaxed) + 1;
        let mut config = keys(&endpoint, &token.to_string());
        if next_is_over.swap(false, Ordering::Relaxed) {
            config["s3.session-token-expires-at-ms"] = json!("1");
        }
        json!({"config": config})
    });
    let session = attached(without_cache(), &catalog, &files).await;
    rows(&session, CREATE).await;
    expect(&session, SUM, &["3"]).await;

    // The store says that they have expired.
    let last = count.load(Ordering::Relaxed);
    oldest.store(last + 1, Ordering::Relaxed);
    expect(&session, SUM, &["3"]).await;
    assert_eq!(count.load(Ordering::Relaxed), last + 1);

    // Those that the query begins with say so themselves, and are never used.
    let session = attached(without_cache(), &catalog, &files).await;
    is_over.store(true, Ordering::Relaxed);
    files.take_requests();
    expect(&session, SUM, &["3"]).await;
    for request in files.take_requests() {
        let token = request.header("x-amz-security-token");
        assert_eq!(token, (last + 3).to_string());
    }
}

#[tokio::test]
async fn cached_bytes_outlast_keys_and_serve_only_their_table() {
    let (lake, is_closed) = (Lake::new(), Arc::new(AtomicBool::new(false)));
    let closed = is_closed.clone();
    let files = bucket(move |_| closed.load(Ordering::Relaxed).then(|| Reply::new(403, "")));
    let catalog = Arc::new(MockCatalog::start("s3://wh"));
    let (endpoint, issued) = (files.url.clone(), AtomicUsize::new(0));
    vend(&catalog, move || {
        let token = issued.fetch_add(1, Ordering::Relaxed).to_string();
        json!({"config": keys(&endpoint, &token)})
    });
    let session = attached(lake.pool(), &catalog, &files).await;
    rows(&session, CREATE).await;
    for _ in 0..2 {
        expect(&session, SUM, &["3"]).await;
        session.flush_cache().await;
    }
    drop(session);

    is_closed.store(true, Ordering::Relaxed);
    let session = attached(lake.pool(), &catalog, &files).await;
    expect(&session, SUM, &["3"]).await;

    // Another catalog's table with the same id and the same files.
    let original = catalog.clone();
    let copy = Server::start(move |request| original.server.answer(request));
    let attach = format!("ATTACH '{}' AS other (TYPE iceberg)", copy.url);
    rows(&session, &attach).await;
    let error = failure(&session, "SELECT sum(id) FROM other.sales.t").await;
    assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{error}");
}

#[tokio::test]
async fn the_sessions_own_keys_go_only_to_its_own_endpoint() {
    let (own, chosen) = (bucket(|_| None), bucket(|_| None));
    let (catalog, endpoint) = (MockCatalog::start("s3://wh"), chosen.url.clone());
    let config = json!({"s3.endpoint": endpoint, "s3.remote-signing-enabled": "true"});
    vend(&catalog, move || json!({"config": config}));
    let session = attached(without_cache(), &catalog, &own).await;
    rows(&session, CREATE).await;
    expect(&session, SUM, &["3"]).await;
    assert!(chosen.take_requests().is_empty());

    let confined = attached(without_cache().confined_to([]), &catalog, &own).await;
    let error = failure(&confined, SUM).await;
    assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{error}");

    // Half a key is none, and keeps the session from looking for a machine's role.
    let half = with_own_stores(without_cache(), &own);
    let without_keys = open(half.with_bucket_option("s3://wh", "access_key_id", "HALF")).await;
    rows(&without_keys, &catalog.attach("")).await;
    assert_mentions(failure(&without_keys, SUM).await, "remote signing");
}

#[tokio::test]
async fn a_catalog_cannot_vend_local_files() {
    let (lake, own) = (Lake::new(), bucket(|_| None));
    let catalog = MockCatalog::start(&lake.root());
    let grants = ["", "/", "file", "file:///"]
        .map(|prefix| json!({"prefix": prefix, "config": keys(&own.url, "token")}));
    vend(&catalog, move || json!({"storage-credentials": grants}));
    rows(&attached(without_cache(), &catalog, &own).await, CREATE).await;

    let confined = attached(without_cache().confined_to([]), &catalog, &own).await;
    let error = failure(&confined, SUM).await;
    assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{error}");
}

#[tokio::test]
async fn vended_keys_follow_no_redirect_and_need_tls_off_the_machine() {
    let elsewhere = bucket(|_| None);
    let url = elsewhere.url.clone();
    let files = bucket(move |_| Some(Reply::new(307, "").with("location", url.clone())));
    let (catalog, endpoint) = (MockCatalog::start("s3://wh"), files.url.clone());
    vend(
        &catalog,
        move || json!({"config": keys(&endpoint, "token")}),
    );
    let settings = without_cache().with_store_option("proxy_url", &elsewhere.url);
    let session = attached(settings, &catalog, &elsewhere).await;
    assert_mentions(failure(&session, CREATE).await, "307");

    // The mock under an address that is not loopback. As the proxy it would get every request.
    let endpoint = elsewhere.url.replace("127.0.0.1", "0.0.0.0");
    vend(
        &catalog,
        move || json!({"config": keys(&endpoint, "token")}),
    );
    assert_mentions(failure(&session, CREATE).await, "without TLS");
    assert!(elsewhere.take_requests().is_empty());
}
