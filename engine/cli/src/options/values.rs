//! Parsers of option values.

use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use nearside::{Pushdown, Transport};

/// The schema, if any, and the URL. A path may hold `=` too, as in `events/year=2024`.
pub(super) fn data(text: &str) -> Result<(Option<String>, String), &'static str> {
    let is_schema = |name: &str| !name.is_empty() && !name.contains(['/', ':']);
    let (schema, url) = match text.split_once('=') {
        Some((schema, url)) if is_schema(schema) && !Path::new(text).exists() => {
            (Some(schema), url)
        }
        _ => (None, text),
    };
    if url.is_empty() {
        return Err("expected a folder or URL");
    }
    Ok((schema.map(str::to_owned), url.to_owned()))
}

/// The prefix and the address.
pub(super) fn node(text: &str) -> Result<(String, String), &'static str> {
    text.rsplit_once('=')
        .filter(|(prefix, address)| !prefix.is_empty() && address.contains(':'))
        .map(|(prefix, address)| (prefix.to_owned(), address.to_owned()))
        .ok_or("expected s3://BUCKET/PREFIX=HOST:PORT")
}

pub(super) fn pushdown(text: &str) -> Result<Pushdown, &'static str> {
    text.parse().map_err(|_| "expected auto, always or never")
}

pub(super) fn transport(text: &str) -> Result<Transport, &'static str> {
    text.parse().map_err(|_| "expected auto, rdma or tcp")
}

pub(super) fn size(text: &str) -> Result<u64, &'static str> {
    let size: ByteSize = text
        .parse()
        .map_err(|_| "expected a size such as 512MiB or 8GiB")?;
    Ok(size.as_u64())
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("expected a number of seconds")
}
