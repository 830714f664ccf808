//! Failures of S3, against a mock on loopback that has no bucket and knows one key.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use crate::harness::{Home, Run};

const QUERIES: [&str; 2] = [
    "SELECT * FROM 's3://sales/t/'",
    "SELECT * FROM 's3://sales/t.parquet'",
];

fn mock() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let lines = BufReader::new(&socket).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let (status, code) = if request.starts_with("PUT /latest/") {
                ("404 Not Found", "NoMetadataHere")
            } else if request.contains("Credential=good/") {
                ("404 Not Found", "NoSuchBucket")
            } else {
                ("403 Forbidden", "InvalidAccessKeyId")
            };
            let body = format!("<?xml version=\"1.0\"?>\n<Error><Code>{code}</Code></Error>");
            let length = body.len();
            let body = if request.starts_with("HEAD") {
                ""
            } else {
                &body
            };
            let _ = write!(
                socket,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
            );
        }
    });
    endpoint
}

/// The mock also stands in for the cloud's metadata service.
fn query(home: &Home, endpoint: &str, sql: &str) -> Command {
    let mut command = home.sql(&[], sql);
    command
        .env("AWS_ENDPOINT_URL", endpoint)
        .env("AWS_METADATA_ENDPOINT", endpoint);
    command
}

fn key(id: &str) -> [(&str, &str); 2] {
    [("AWS_ACCESS_KEY_ID", id), ("AWS_SECRET_ACCESS_KEY", "hush")]
}

#[test]
fn a_missing_bucket() {
    let (home, endpoint) = (Home::new(), mock());
    for sql in QUERIES {
        query(&home, &endpoint, sql)
            .envs(key("good"))
            .run()
            .fails_with(&["bucket sales does not exist"]);
    }
}

#[test]
fn wrong_credentials_and_none() {
    let (home, endpoint) = (Home::new(), mock());
    for sql in QUERIES {
        let outcome = query(&home, &endpoint, sql).envs(key("bad")).run();
        outcome.fails_with(&["s3://sales/t", "credentials", "wrong"]);
        assert!(!outcome.stderr.contains("hush"));
        query(&home, &endpoint, sql)
            .run()
            .fails_with(&["no AWS credentials"]);
    }
}

#[test]
fn an_unreachable_endpoint() {
    // Bound, so that the port stays ours, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let endpoint = format!("http://{}", socket.local_addr().unwrap());
    query(&Home::new(), &endpoint, QUERIES[0])
        .envs(key("good"))
        .run()
        .fails_with(&["cannot reach", &endpoint]);
}

#[test]
fn profiles_give_keys_and_variables_beat_them() {
    let (home, endpoint) = (Home::new(), mock());
    let section =
        |name, id| format!("[{name}]\naws_access_key_id = {id}\naws_secret_access_key = hush\n");
    home.write(
        ".aws/credentials",
        section("default", "bad") + &section("work", "good"),
    );
    home.write(
        ".aws/config",
        "[profile work]\nregion = eu-west-1\ns3 =\n  addressing_style = path\n",
    );
    let with_profile = |name| {
        let mut command = query(&home, &endpoint, QUERIES[0]);
        command.env("AWS_PROFILE", name);
        command
    };
    with_profile("")
        .run()
        .fails_with(&["access key is unknown"]);
    with_profile("work")
        .run()
        .fails_with(&["bucket sales does not exist"]);
    with_profile("work")
        .envs(key("bad"))
        .run()
        .fails_with(&["access key is unknown"]);
    with_profile("play")
        .run()
        .fails_with(&["profile \"play\" does not exist"]);
}

#[test]
fn a_bucket_has_its_own_settings_in_the_configuration_file() {
    let (home, endpoint) = (Home::new(), mock());
    let settings =
        "[stores.\"s3://sales\"]\naccess_key_id = \"good\"\nsecret_access_key = \"hush\"\n";
    home.write(".config/nearside/config.toml", settings);
    let run = |sql| query(&home, &endpoint, sql).envs(key("bad")).run();
    run(QUERIES[0]).fails_with(&["bucket sales does not exist"]);
    run("SELECT * FROM 's3://other/t/'").fails_with(&["access key is unknown"]);
}
