//! A storage node in this process, on loopback.

use std::os::unix::fs::symlink;

use arrow_flight::Ticket;
use arrow_flight::flight_service_client::FlightServiceClient;
use nearside::{ErrorKind, Pushdown, Security};
use tokio::runtime::Handle;

use crate::lake::{Lake, url_of, without_cache};
use crate::query::{assert_mentions, expect, failure, open, run};

/// A request for a whole object, without the checks that our client makes on a path.
fn get(path: &str) -> Ticket {
    let length = u8::try_from(path.len()).ok().filter(u8::is_ascii).unwrap();
    Ticket::new([&[0x08, 3, 0x12, length], path.as_bytes(), &[0x1a, 0]].concat())
}

#[tokio::test]
async fn nothing_outside_the_root_is_served() {
    let lake = Lake::new();
    lake.create_column("root/t/a", "x", "1").await;
    lake.create_column("private/secret", "x", "100").await;
    let secret = lake.path("private/secret.parquet");
    symlink(&secret, lake.path("root/t/link.parquet")).unwrap();
    symlink(lake.path("private"), lake.path("root/t/folder")).unwrap();
    let root = format!("{}/root", lake.root());
    let node = without_cache()
        .storage_node(&root, "127.0.0.1:0")
        .await
        .unwrap();

    let session = open(without_cache().with_data(url_of(&node))).await;
    expect(&session, "SELECT sum(x) FROM t", &["1"]).await;
    let channel = nearside_rpc::connect(
        &node.address().to_string(),
        &Security::default(),
        &Handle::current(),
    );
    let mut flight = FlightServiceClient::new(channel.unwrap());
    flight.do_get(get("t/a.parquet")).await.unwrap();
    for path in [
        "../private/secret.parquet",
        "t/../../private/secret.parquet",
        "%2E%2E/private/secret.parquet",
        "t/link.parquet",
        "t/folder/secret.parquet",
        secret.to_str().unwrap(),
    ] {
        assert!(flight.do_get(get(path)).await.is_err(), "{path}");
        let sql = format!("SELECT x FROM '{}{path}'", url_of(&node));
        assert!(run(&session, &sql).await.is_err(), "{path}");
    }
}

#[tokio::test]
async fn another_protocol_version_and_an_oversized_request_are_refused() {
    let lake = Lake::new();
    let node = lake.node().await;
    let address = node.address().to_string();
    let channel = nearside_rpc::connect(&address, &Security::default(), &Handle::current());
    let mut flight = FlightServiceClient::new(channel.unwrap());
    let newer = flight
        .do_get(Ticket::new(vec![0x08, 99]))
        .await
        .unwrap_err();
    assert_mentions(newer.message(), "protocol version 99 and the node 3");
    let oversized = flight
        .do_get(Ticket::new(vec![0; 65 << 20]))
        .await
        .unwrap_err();
    assert_mentions(oversized.message(), "67108864");
}

#[tokio::test]
async fn a_secured_node_needs_the_token_and_tls() {
    let lake = Lake::new();
    lake.create_column("t", "x", "1, 2").await;
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (certificate, key) = (
        made.cert.pem().into_bytes(),
        made.signing_key.serialize_pem(),
    );
    let token = |token: &str| Security::default().with_token(token.to_owned());
    let server = without_cache()
        .with_security(token("sesame").with_identity(certificate.clone(), key.into()));
    let node = server
        .storage_node(&lake.root(), "127.0.0.1:0")
        .await
        .unwrap();
    let sql = format!("SELECT x FROM '{}t.parquet' WHERE x > 1", url_of(&node));
    let client = |security| {
        open(
            without_cache()
                .with_pushdown(Pushdown::Always)
                .with_security(security),
        )
    };

    let trusted = client(token("sesame").with_authority(certificate.clone())).await;
    assert_eq!(expect(&trusted, &sql, &["2"]).await.pushed_row_groups, 1);
    for (security, kind) in [
        (
            token("other").with_authority(certificate.clone()),
            ErrorKind::PermissionDenied,
        ),
        (
            Security::default().with_authority(certificate),
            ErrorKind::PermissionDenied,
        ),
        (token("sesame"), ErrorKind::Unavailable),
    ] {
        let error = failure(&client(security).await, &sql).await;
        assert_eq!(error.kind(), kind, "{error}");
    }
}

#[tokio::test]
async fn a_stopped_node_costs_no_answer_unless_it_is_the_only_source() {
    let lake = Lake::with_events().await;
    let node = lake.node().await;
    let address = node.address().to_string();
    let beside = open(lake.uncached().with_ndp(lake.root(), &address)).await;
    let only = open(without_cache().with_data(url_of(&node))).await;
    let sql = |kind| format!("SELECT count(noise) FROM events WHERE kind = {kind}");
    for session in [&beside, &only] {
        assert_eq!(
            expect(session, &sql(7), &["200"]).await.pushed_row_groups,
            10
        );
    }
    node.shutdown().await;
    // The first has been sampled already, and the second has not.
    for kind in [7, 8] {
        assert_eq!(
            expect(&beside, &sql(kind), &["200"])
                .await
                .pushed_row_groups,
            0
        );
    }
    let error = failure(&only, &sql(7)).await;
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
    assert_mentions(error, &address);
}

#[tokio::test]
async fn large_key_filters_are_applied_at_the_node() {
    let lake = Lake::with_events().await;
    let wanted =
        "SELECT value * 20 AS id, md5(CAST(value * 20 AS VARCHAR)) AS noise FROM range(10000)";
    lake.create("wanted.parquet", wanted).await;
    let node = lake.node().await;
    // A bitmap and a Bloom filter, each too large to go in every ticket.
    for key in ["id", "noise"] {
        let session = open(without_cache().with_data(url_of(&node))).await;
        let sql = format!(
            "SELECT sum(e.id), count(e.noise) FROM events e JOIN wanted w ON e.{key} = w.{key}"
        );
        let read = expect(&session, &sql, &["999900000|10000"]).await;
        assert_eq!(read.pushed_row_groups, 10, "{key}");
        assert!(read.storage_bytes < 1_500_000, "{key}: {read:?}");
    }
}
