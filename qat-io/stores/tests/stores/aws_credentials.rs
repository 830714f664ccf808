//! Credentials that are issued, expire and are renewed.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use aws_smithy_types::DateTime;
use aws_smithy_types::date_time::Format;
use futures::future::try_join_all;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::isolated::{Home, isolated};
use crate::mock::{Mock, Reply, Request};
use crate::support::{fails_with, options, read, store};

const ROLE: &str = "[profile p]\nrole_arn = arn:aws:iam::1:role/r\nsource_profile = base\n\
    [profile base]\naws_access_key_id = base\naws_secret_access_key = the-secret\n";
const HOUR: Duration = Duration::from_secs(3600);

fn after(time: Duration) -> String {
    let time = DateTime::from(SystemTime::now() + time);
    time.fmt(Format::DateTime).unwrap()
}

fn issue(request: &Request, number: usize, lifetime: Duration) -> Reply {
    let action = match request.body.contains("WithWebIdentity") {
        true => "AssumeRoleWithWebIdentity",
        false => "AssumeRole",
    };
    let body = format!(
        "<{action}Response><{action}Result><Credentials><AccessKeyId>key{number}</AccessKeyId>\
         <SecretAccessKey>the-secret</SecretAccessKey><SessionToken>token{number}</SessionToken>\
         <Expiration>{}</Expiration></Credentials></{action}Result></{action}Response>",
        after(lifetime)
    );
    Reply::new(200, body)
}

/// Issues `key1`, `key2` and so on, and refuses after `count` of them.
fn sts(lifetime: Duration, count: usize) -> Mock {
    let mut issued = 0;
    Mock::new(move |request| {
        issued += 1;
        match issued <= count {
            true => issue(request, issued, lifetime),
            false => Reply::new(
                403,
                "<ErrorResponse><Error><Code>AccessDenied</Code>\
                 <Message>not allowed\nthe-secret</Message></Error></ErrorResponse>",
            ),
        }
    })
}

/// The bucket at `s3` with the profile `p`. Every other service is at `issuer`.
fn bucket(home: &Home, config: &str, s3: &Mock, issuer: &Mock) -> Arc<dyn ObjectStore> {
    for service in ["STS", "SSO", "SSO_OIDC"] {
        home.set(&format!("AWS_ENDPOINT_URL_{service}"), &issuer.url);
    }
    home.write(".aws/config", config);
    home.set("AWS_PROFILE", "p");
    store("s3://b", &options(&[("endpoint", &s3.url)]))
}

async fn key_used(store: &Arc<dyn ObjectStore>, s3: &Mock) -> String {
    read(store).await.unwrap();
    s3.last().signer().unwrap().0.to_owned()
}

#[test]
fn a_role_is_assumed_once() {
    isolated("aws_credentials::a_role_is_assumed_once", async |home| {
        let (s3, sts) = (Mock::new(Reply::data), sts(HOUR, 1));
        let store = bucket(&home, ROLE, &s3, &sts);
        try_join_all((0..16).map(|_| read(&store))).await.unwrap();
        assert_eq!(key_used(&store, &s3).await, "key1");
        assert_eq!(s3.last().header("x-amz-security-token"), "token1");
        assert_eq!(sts.requests().len(), 1);
        assert_eq!(sts.last().signer().unwrap().0, "base");

        let refused = bucket(&home, ROLE, &s3, &sts);
        for result in futures::future::join_all((0..16).map(|_| read(&refused))).await {
            fails_with(result, &["profile \"p\"", "AccessDenied: not allowed"]);
        }
        assert_eq!(sts.requests().len(), 2);

        let looped = "[profile p]\nrole_arn = r\nsource_profile = q\n\
                      [profile q]\nrole_arn = r\nsource_profile = p\n";
        fails_with(read(&bucket(&home, looped, &s3, &sts)).await, &["loop"]);
    });
}

#[test]
fn renewed_before_expiry() {
    isolated("aws_credentials::renewed_before_expiry", async |home| {
        let lifetime = Duration::from_secs(4);
        let (s3, sts) = (Mock::new(Reply::data), sts(lifetime, 2));
        let store = bucket(&home, ROLE, &s3, &sts);
        assert_eq!(key_used(&store, &s3).await, "key1");
        // Past half of their life, they still serve while the next are fetched.
        tokio::time::sleep(lifetime / 2).await;
        assert_eq!(key_used(&store, &s3).await, "key1");
        let start = Instant::now();
        while key_used(&store, &s3).await != "key2" {
            assert!(start.elapsed() < lifetime * 5);
        }
        // The next renewal is refused, which matters only once these have expired.
        tokio::time::sleep(lifetime / 2).await;
        assert_eq!(key_used(&store, &s3).await, "key2");
        tokio::time::sleep(lifetime / 2).await;
        fails_with(read(&store).await, &["AccessDenied"]);
    });
}

#[test]
fn renewed_when_refused() {
    isolated("aws_credentials::renewed_when_refused", async |home| {
        let s3 =
            Mock::new(
                |request| match (request.header("x-amz-security-token"), &*request.method) {
                    ("token2", "GET") | ("token3", "HEAD") => Reply::data(request),
                    _ => Reply::error(400, "ExpiredToken"),
                },
            );
        let sts = sts(HOUR, 3);
        let store = bucket(&home, ROLE, &s3, &sts);
        try_join_all((0..8).map(|_| read(&store))).await.unwrap();
        assert_eq!(sts.requests().len(), 2);
        store.head(&"a".into()).await.unwrap();
        assert_eq!(s3.last().signer().unwrap().0, "key3");
        fails_with(read(&store).await, &["profile \"p\"", "AccessDenied"]);
    });
}

#[test]
fn web_identity() {
    isolated("aws_credentials::web_identity", async |home| {
        let (s3, sts, other) = (Mock::new(Reply::data), sts(HOUR, 2), sts(HOUR, 1));
        let file = home.write("token", "the-secret");
        let config = format!("[profile p]\nrole_arn = r\nweb_identity_token_file = {file}\n");
        let from_profile = bucket(&home, &config, &s3, &sts);
        assert_eq!(key_used(&from_profile, &s3).await, "key1");

        home.set("AWS_WEB_IDENTITY_TOKEN_FILE", &file);
        home.set("AWS_ROLE_ARN", "r");
        assert_eq!(key_used(&bucket(&home, "", &s3, &sts), &s3).await, "key2");
        assert!(sts.last().body.contains("WebIdentityToken=the-secret"));
        let refused = read(&bucket(&home, "", &s3, &sts)).await;
        fails_with(refused, &[&file, "AccessDenied"]);

        let options = options(&[("endpoint", &s3.url), ("endpoint_url_sts", &other.url)]);
        assert_eq!(key_used(&store("s3://b", &options), &s3).await, "key1");
    });
}

#[test]
fn credential_process() {
    isolated("aws_credentials::credential_process", async |home| {
        let (s3, sts) = (Mock::new(Reply::data), sts(HOUR, 0));
        let running = |script: &str| {
            let script = home.write("issue.sh", script);
            let config = format!("[profile p]\ncredential_process = sh {script}\n");
            bucket(&home, &config, &s3, &sts)
        };
        let printing = |id: &str| {
            let json = format!(r#"{{"Version":1,"AccessKeyId":"{id}","SecretAccessKey":"s"}}"#);
            running(&format!("printf %s '{json}'"))
        };
        assert_eq!(key_used(&printing("made"), &s3).await, "made");
        fails_with(read(&printing("a\\nb")).await, &["character"]);
        for script in ["echo the-secret >&2; exit 1", "echo the-secret"] {
            let expected = ["credential_process", "profile \"p\""];
            fails_with(read(&running(script)).await, &expected);
        }
    });
}

#[test]
fn single_sign_on() {
    isolated("aws_credentials::single_sign_on", async |home| {
        let s3 = Mock::new(Reply::data);
        let portal = Mock::new(|request| match request.header("x-amz-sso_bearer_token") {
            "good" => Reply::new(
                200,
                r#"{"roleCredentials": {"accessKeyId": "sso", "secretAccessKey": "the-secret",
                    "sessionToken": "t", "expiration": 4102444800000}}"#,
            ),
            _ => Reply::new(401, "{}").with("x-amzn-errortype", "UnauthorizedException"),
        });
        let role = "[profile p]\nsso_account_id = 1\nsso_role_name = r\n";
        let start = "sso_start_url = https://sso.test/start\nsso_region = eu-west-1\n";
        // A cached login is named by the SHA-1 of its session's name or start URL.
        for (config, digest) in [
            (
                format!("{role}sso_session = corp\n[sso-session corp]\n{start}"),
                "ee0bfd2552fbd840c02cc48b6e823320543c450f",
            ),
            (
                format!("{role}{start}"),
                "c2e09b4fac288e7a35fb1a0f7b55446a509137e5",
            ),
        ] {
            let log_in = |token: &str, until: &str| {
                let login = format!(r#"{{"accessToken": "{token}", "expiresAt": "{until}"}}"#);
                home.write(&format!(".aws/sso/cache/{digest}.json"), &login);
            };
            let store = || bucket(&home, &config, &s3, &portal);
            let advice = ["s3://b", "run `aws sso login --profile p`"];
            fails_with(read(&store()).await, &advice);
            log_in("good", "2020-01-01T00:00:00Z");
            fails_with(read(&store()).await, &advice);
            log_in("the-secret", &after(HOUR));
            fails_with(read(&store()).await, &advice);
            log_in("good", &after(HOUR));
            assert_eq!(key_used(&store(), &s3).await, "sso");
        }
    });
}

#[test]
fn an_instance_role() {
    isolated("aws_credentials::an_instance_role", async |home| {
        let (s3, absent) = (Mock::new(Reply::data), Mock::new(|_| Reply::new(404, "")));
        let metadata = Mock::new(|request| match request.target.ends_with("/role") {
            false => Reply::new(200, "role"),
            true => Reply::new(
                200,
                r#"{"AccessKeyId": "instance", "SecretAccessKey": "the-secret", "Token": "t",
                    "Expiration": "2100-01-01T00:00:00Z"}"#,
            ),
        });
        let asking = |metadata: &Mock| {
            let entries = [("endpoint", &*s3.url), ("metadata_endpoint", &metadata.url)];
            store("s3://b", &options(&entries))
        };
        fails_with(read(&asking(&metadata)).await, &["no AWS credentials"]);
        assert!(metadata.requests().is_empty());
        home.set("AWS_EC2_METADATA_DISABLED", "false");
        assert_eq!(key_used(&asking(&metadata), &s3).await, "instance");
        fails_with(read(&asking(&absent)).await, &["no AWS credentials"]);
    });
}
