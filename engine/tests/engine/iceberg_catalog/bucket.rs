//! Objects in memory, behind the requests that S3, Google and Azure have in common.

use std::collections::HashMap;

use nearside::Builder;
use parking_lot::Mutex;

use super::server::{Reply, Request, Server};

/// `refusal` may answer in the bucket's place.
pub(super) fn bucket(
    refusal: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
) -> Server {
    let objects = Mutex::new(HashMap::<String, Vec<u8>>::new());
    Server::start(move |request| {
        if let Some(refusal) = refusal(request) {
            return refusal;
        }
        let (mut objects, key) = (objects.lock(), request.segments().join("/"));
        let reply = match request.method.as_str() {
            // An upload has one part here, which is the object as soon as it arrives.
            "POST" => Reply::new(200, "<R><UploadId>1</UploadId><ETag>1</ETag></R>"),
            "PUT"
                if request
                    .parameter("comp")
                    .is_some_and(|it| it == "blocklist") =>
            {
                Reply::new(201, "")
            }
            "PUT" => {
                objects.insert(key, request.body.clone());
                Reply::new(200, "")
            }
            "GET" | "HEAD" => match objects.get(&key) {
                Some(data) => part_of(data, request.header("range")),
                None => Reply::new(404, ""),
            },
            _ => Reply::new(405, ""),
        };
        (reply.with("etag", "\"1\"")).with("last-modified", "Tue, 15 Nov 1994 12:45:26 GMT")
    })
}

fn part_of(data: &[u8], range: &str) -> Reply {
    let Some((first, last)) = range.trim_start_matches("bytes=").split_once('-') else {
        return Reply::new(200, data);
    };
    let size = data.len();
    let (first, last) = match (first.parse::<usize>(), last.parse::<usize>()) {
        (Ok(first), last) => (first, last.unwrap_or(size).min(size - 1)),
        (Err(_), length) => (size.saturating_sub(length.unwrap()), size - 1),
    };
    Reply::new(206, &data[first..=last])
        .with("content-range", format!("bytes {first}-{last}/{size}"))
}

/// Gives a session credentials of its own, and sends every cloud's requests to `server`.
pub(super) fn with_own_stores(settings: Builder, server: &Server) -> Builder {
    settings
        .with_store_option("endpoint", &server.url)
        .with_store_option("region", "us-east-1")
        .with_store_option("access_key_id", "OWN")
        .with_store_option("secret_access_key", "own-secret")
        .with_store_option("session_token", "own-session-token")
        .with_store_option("google_base_url", &server.url)
        .with_store_option("google_skip_signature", "true")
        .with_store_option("azure_storage_endpoint", &server.url)
        .with_store_option("azure_skip_signature", "true")
}
