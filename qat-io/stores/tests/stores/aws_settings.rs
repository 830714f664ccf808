//! Regions, public buckets and the settings of one bucket.

use futures::TryStreamExt;
use object_store::ObjectStoreExt;

use crate::isolated::isolated;
use crate::mock::{Mock, Reply};
use crate::support::{all_clouds, fails_with, open, options, read, store};

fn bucket_in_ireland() -> Mock {
    Mock::new(|request| match request.signer() {
        Some((_, "eu-west-1")) if request.target.contains("list-type") => {
            Reply::new(200, "<ListBucketResult></ListBucketResult>")
        }
        Some((_, "eu-west-1")) => Reply::data(request),
        _ if request.method == "PUT" => Reply::new(400, "<Region>eu-west-1</Region>"),
        _ => Reply::new(301, "").with("x-amz-bucket-region", "eu-west-1"),
    })
}

#[tokio::test]
async fn the_region_is_found_once() {
    let mock = bucket_in_ireland();
    let store = store("s3://b", &all_clouds(&mock.url));
    assert_eq!(store.head(&"a".into()).await.unwrap().size, 4);
    assert_eq!(read(&store).await.unwrap(), b"data");
    store.list(None).try_collect::<Vec<_>>().await.unwrap();
    assert_eq!(mock.requests().len(), 1 + 3);
}

#[tokio::test]
async fn a_request_for_the_found_region_is_signed_as_if_that_were_set() {
    let mock = bucket_in_ireland();
    let stores = ["ap-south-1", "eu-west-1"]
        .map(|region| store("s3://b", &all_clouds(&mock.url).with("region", region)));
    // Signatures can be compared only within one second.
    for _ in 0..50 {
        let mut sent = Vec::new();
        for store in &stores {
            store.put(&"a b".into(), "text".into()).await.unwrap();
            sent.push(mock.last());
        }
        let both = |name| (sent[0].header(name), sent[1].header(name));
        if both("x-amz-date").0 == both("x-amz-date").1 {
            return assert_eq!(both("authorization").0, both("authorization").1);
        }
    }
    panic!("no two requests fell in one second");
}

#[tokio::test]
async fn a_server_that_names_ever_new_regions_is_given_up() {
    let mock = Mock::new(|request| {
        let region = format!("{}x", request.signer().unwrap().1);
        Reply::new(301, "").with("x-amz-bucket-region", &region)
    });
    let result = read(&store("s3://b", &all_clouds(&mock.url))).await;
    fails_with(result, &["set AWS_REGION"]);
    assert_eq!(mock.requests().len(), 3);
}

#[tokio::test]
async fn a_bucket_has_its_own_settings_and_credentials_never_mix() {
    let (general, own) = (Mock::new(Reply::data), Mock::new(Reply::data));
    let options = all_clouds(&general.url)
        .with_for("s3://sales/", "endpoint", &own.url)
        .with_for("s3://sales", "access_key_id", "own")
        .with_for("s3://sales", "secret_access_key", "the-secret")
        .with_for("s3://public", "skip_signature", "true")
        .with_for("s3://half", "access_key_id", "own")
        .with_for("gs://other", "endpoint", &own.url)
        .with("aws_session_token", "general");

    read(&store("s3a://sales", &options)).await.unwrap();
    assert_eq!(own.last().signer(), Some(("own", "us-east-1")));
    assert_eq!(own.last().header("x-amz-security-token"), "");
    read(&store("s3://other", &options)).await.unwrap();
    assert_eq!(general.last().signer(), Some(("general", "us-east-1")));
    assert_eq!(general.last().header("x-amz-security-token"), "general");
    read(&store("s3://public", &options)).await.unwrap();
    assert_eq!(general.last().signer(), None);
    fails_with(open("s3://half", &options), &["incomplete"]);

    for (url, key, expected) in [
        ("sales", "region", "such as s3://sales"),
        ("s3://sales/2024", "region", "whole store"),
        ("s3://sales", "google_base_url", "not an S3 option"),
        ("s3://sales", "role_arn", "put it in a profile"),
    ] {
        let options = options.clone().with_for(url, key, "x");
        fails_with(open("s3://sales", &options), &[expected]);
    }
}

#[cfg(feature = "aws")]
#[test]
fn variables_and_profiles() {
    isolated("aws_settings::variables_and_profiles", async |home| {
        let (general, own) = (bucket_in_ireland(), Mock::new(Reply::data));
        home.set("AWS_ENDPOINT_URL", &general.url);
        let none = options(&[]);
        let expected = ["no AWS credentials", "s3://b", "AWS_SKIP_SIGNATURE=true"];
        fails_with(read(&store("s3://b", &none)).await, &expected);
        let missing = options(&[("profile", "work")]);
        fails_with(open("s3://b", &missing), &["\"work\" does not exist"]);

        let config = format!(
            "[profile work]\nregion = sa-east-1\nservices = own\n\
             aws_access_key_id = work\naws_secret_access_key = the-secret\n\
             [services own]\ns3 =\n  endpoint_url = {}\n",
            own.url
        );
        home.write(".aws/config", &config);
        home.set("AWS_ACCESS_KEY_ID", "variable");
        home.set("AWS_SECRET_ACCESS_KEY", "the-secret");
        let options = none.clone().with_for("s3://sales", "profile", "work");
        read(&store("s3://b", &options)).await.unwrap();
        assert_eq!(general.last().signer(), Some(("variable", "eu-west-1")));
        read(&store("s3://sales", &options)).await.unwrap();
        assert_eq!(own.last().signer(), Some(("work", "sa-east-1")));

        home.set("AWS_ENDPOINT_URL", &own.url);
        home.set("AWS_PROFILE", "work");
        read(&store("s3://b", &none)).await.unwrap();
        assert_eq!(own.last().signer(), Some(("variable", "sa-east-1")));
        home.set("AWS_SKIP_SIGNATURE", "true");
        read(&store("s3://b", &none)).await.unwrap();
        assert_eq!(own.last().signer(), None);

        home.write(".aws/config", "[profile work]\nthe-secret\n");
        let expected = ["syntax error", ".aws/config on line 2"];
        fails_with(open("s3://sales", &options), &expected);
    });
}

#[cfg(not(feature = "aws"))]
#[test]
fn without_the_sdk() {
    isolated("aws_settings::without_the_sdk", async |home| {
        let mock = Mock::new(Reply::data);
        home.set("AWS_ENDPOINT_URL", &mock.url);
        home.set("AWS_ACCESS_KEY_ID", "variable");
        home.set("AWS_SECRET_ACCESS_KEY", "the-secret");
        read(&store("s3://b", &options(&[]))).await.unwrap();
        assert_eq!(mock.last().signer(), Some(("variable", "us-east-1")));
        for key in ["profile", "web_identity_token_file"] {
            fails_with(open("s3://b", &options(&[(key, "x")])), &["feature `aws`"]);
        }
    });
}
