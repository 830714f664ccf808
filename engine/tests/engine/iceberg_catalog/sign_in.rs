//! Tokens, OAuth2 and SigV4, and who gets to see a secret.

#[allow(dead_code, reason = "its test sends no request")]
#[path = "../../../tables/src/iceberg/catalog/properties.rs"]
mod properties;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::bucket::with_own_stores;
use super::mock::MockCatalog;
use super::server::{Reply, Server};
use crate::lake::{Lake, without_cache};
use crate::query::{assert_mentions, failure, open, rows};

const CLIENT: &str = ", CLIENT_ID 'me', CLIENT_SECRET 'a&b=c:secret'";

/// Has the catalog give out numbered tokens and take only the last. Gives their count.
fn with_oauth(catalog: &MockCatalog, expires_in: u64) -> Arc<AtomicUsize> {
    let count = Arc::new(AtomicUsize::new(0));
    let issued = count.clone();
    catalog.intercept(move |request, carry_out| {
        if request.path == "/v1/oauth/tokens" {
            let form = ["grant_type", "client_id", "client_secret", "scope"];
            let form = form.map(|name| request.parameter(name).unwrap_or_default());
            if form != ["client_credentials", "me", "a&b=c:secret", "catalog"] {
                return Reply::error(401, "unknown client");
            }
            let token = format!("token{}", issued.fetch_add(1, Ordering::Relaxed) + 1);
            return Reply::json(json!({"access_token": token, "expires_in": expires_in}));
        }
        let last = format!("Bearer token{}", issued.load(Ordering::Relaxed));
        match request.header("authorization") == last {
            true => carry_out(),
            false => Reply::error(401, "expired"),
        }
    });
    count
}

#[tokio::test]
async fn a_token_is_kept_until_it_is_refused() {
    let lake = Lake::new();
    let (catalog, session) = (
        MockCatalog::start(&lake.root()),
        open(without_cache()).await,
    );
    let issued = with_oauth(&catalog, 3600);
    rows(&session, &catalog.attach(CLIENT)).await;
    rows(&session, "CREATE SCHEMA lake.a").await;
    // The catalog now takes only a token that nobody has.
    assert_eq!(issued.fetch_add(1, Ordering::Relaxed), 1);
    rows(&session, "CREATE SCHEMA lake.b").await;
    assert_eq!(issued.load(Ordering::Relaxed), 3);
}

#[tokio::test]
async fn a_token_is_renewed_when_it_is_due() {
    let lake = Lake::new();
    let (catalog, session) = (
        MockCatalog::start(&lake.root()),
        open(without_cache()).await,
    );
    let issued = with_oauth(&catalog, 0);
    rows(&session, &catalog.attach(CLIENT)).await;
    rows(&session, "CREATE SCHEMA lake.a").await;
    let asked = catalog.server.take_requests().len();
    assert_eq!(issued.load(Ordering::Relaxed) * 2, asked);
}

#[tokio::test]
async fn a_signature_has_the_sessions_keys_and_no_message_has_a_secret() {
    let echo = Server::start(|request| {
        let headers = ["authorization", "x-amz-security-token", "x-api-key"];
        let headers = headers.map(|name| request.header(name)).join(" ");
        let body = String::from_utf8_lossy(&request.body);
        Reply::error(403, &format!("got {headers} {body}"))
    });
    let session = open(with_own_stores(without_cache(), &echo)).await;
    let sigv4 = ", SIGV4_SERVICE 'glue', SIGV4_REGION 'eu-west-1'";
    for (options, secret) in [
        (", TOKEN 'hush'", "hush"),
        (", CLIENT_SECRET 'hush&'", "hush"),
        (", \"header.X-Api-Key\" 'hush-hush'", "hush"),
        (sigv4, "own-session-token"),
    ] {
        let attach = format!("ATTACH '{}' AS lake (TYPE iceberg{options})", echo.url);
        let error = failure(&session, &attach).await.to_string();
        assert_mentions(&error, "***");
        assert!(!error.contains(secret), "{error}");
    }
    let signed = echo.take_requests().pop().unwrap();
    assert_mentions(signed.header("authorization"), "Credential=OWN/");
    assert_mentions(
        signed.header("authorization"),
        "/eu-west-1/glue/aws4_request",
    );
}

#[test]
fn the_host_of_an_aws_catalog_says_how_to_sign() {
    let none = properties::Properties::new(HashMap::new()).unwrap();
    for (host, signing) in [
        ("glue.eu-west-1.amazonaws.com", Some(("glue", "eu-west-1"))),
        (
            "glue-fips.us-east-2.amazonaws.com",
            Some(("glue", "us-east-2")),
        ),
        (
            "s3tables.cn-north-1.amazonaws.com.cn",
            Some(("s3tables", "cn-north-1")),
        ),
        (
            "vpce-1.glue.us-east-1.vpce.amazonaws.com",
            Some(("glue", "us-east-1")),
        ),
        ("glue.s3-us-west-2.amazonaws.com", None),
        ("id.execute-api.us-east-1.amazonaws.com", None),
        ("glue.us-east-1.amazonaws.com.example", None),
    ] {
        let url = url::Url::parse(&format!("https://{host}/iceberg")).unwrap();
        let expected = signing.map(|(service, region)| (service, Some(region)));
        assert_eq!(none.signing(&url).unwrap(), expected, "{host}");
    }
}

#[tokio::test]
async fn no_answer_leads_a_secret_to_another_server() {
    let lake = Lake::new();
    let (catalog, session) = (
        MockCatalog::start(&lake.root()),
        open(without_cache()).await,
    );
    let elsewhere = Server::start(|_| Reply::new(404, ""));
    let url = elsewhere.url.clone();
    catalog.intercept(move |_, _| Reply::new(307, "").with("location", url.clone()));
    for options in [CLIENT, ", TOKEN 'hush'"] {
        let error = failure(&session, &catalog.attach(options)).await;
        assert_mentions(error, &format!("redirects (to {}/)", elsewhere.url));
    }

    let url = elsewhere.url.clone();
    catalog.intercept(move |request, carry_out| match request.path.as_str() {
        "/v1/oauth/tokens" => Reply::json(json!({"access_token": "t", "expires_in": 0})),
        "/v1/config" => Reply::json(json!({
            "overrides": {"prefix": "main", "uri": url, "oauth2-server-uri": url}
        })),
        _ => carry_out(),
    });
    rows(&session, &catalog.attach(CLIENT)).await;
    rows(&session, "CREATE SCHEMA lake.a").await;
    assert!(elsewhere.take_requests().is_empty());
}

#[tokio::test]
async fn a_secret_leaves_the_machine_without_tls_only_if_that_is_allowed() {
    let lake = Lake::new();
    let catalog = MockCatalog::start(&lake.root());
    // The mock under an address that is not loopback. As the proxy it gets every request.
    let url = catalog.server.url.replace("127.0.0.1", "0.0.0.0");
    let settings = || without_cache().with_store_option("proxy_url", &catalog.server.url);
    let attach = format!("ATTACH '{url}' AS lake (TYPE iceberg, TOKEN 'hush')");

    let error = failure(&open(settings()).await, &attach).await;
    assert_mentions(error, "without TLS");
    assert!(catalog.server.take_requests().is_empty());

    let allowing = settings().with_bucket_option(&url, "allow_http", "true");
    rows(&open(allowing).await, &attach).await;
    let asked = catalog.server.take_requests();
    assert_eq!(asked[0].header("authorization"), "Bearer hush");
}
