//! Parsers of option values.

use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use nearside::{Pushdown, Transport};

#[derive(Clone)]
pub(super) struct Data {
    pub(super) schema: Option<String>,
    pub(super) url: String,
}

#[derive(Clone)]
pub(super) struct NodeAddress {
    pub(super) prefix: String,
    pub(super) address: String,
}

#[derive(Clone)]
pub(super) struct IcebergAddress {
    pub(super) name: String,
    pub(super) url: String,
}

/// A path may hold `=` too, as in `events/year=2024`.
pub(super) fn data(text: &str) -> Result<Data, &'static str> {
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
    Ok(Data {
        schema: schema.map(str::to_owned),
        url: url.to_owned(),
    })
}

pub(super) fn node(text: &str) -> Result<NodeAddress, &'static str> {
    match text.rsplit_once('=') {
        Some((prefix, address)) if !prefix.is_empty() && address.contains(':') => Ok(NodeAddress {
            prefix: prefix.to_owned(),
            address: address.to_owned(),
        }),
        _ => Err("expected s3://BUCKET/PREFIX=HOST:PORT"),
    }
}

pub(super) fn iceberg(text: &str) -> Result<IcebergAddress, &'static str> {
    match text.split_once('=') {
        Some((name, url)) if !name.is_empty() && !name.contains(['/', ':']) => Ok(IcebergAddress {
            name: name.to_owned(),
            url: url.to_owned(),
        }),
        _ => Err("expected NAME=URL"),
    }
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
