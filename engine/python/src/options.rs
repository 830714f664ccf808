//! The options of `connect`, each a name and its texts, as calls of the builder.

use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use nearside::{Builder, Nearside, ProgramLimits, Security};

use crate::error::{Failure, Result};

pub(crate) fn builder(options: &[(String, Vec<String>)]) -> Result<Builder> {
    let mut builder = Nearside::builder();
    let (mut security, mut limits) = (Security::default(), ProgramLimits::default());
    for (name, texts) in options {
        let wrong = |expected: &str| {
            let given = texts.join(", ");
            Failure::new(
                "configuration",
                format!("{name} must be {expected}, and not '{given}'"),
            )
        };
        let size = |text| {
            let size = ByteSize::from_str(text).map(|size| size.as_u64());
            size.map_err(|_| wrong("a size such as 512MiB"))
        };
        let seconds = |text: &str| {
            let seconds = text.parse().ok().map(Duration::try_from_secs_f64);
            (seconds.and_then(|it| it.ok())).ok_or_else(|| wrong("a number of seconds"))
        };
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        match (name.as_str(), texts.as_slice()) {
            ("data", &[url]) => builder = builder.with_data(url),
            ("data", &[schema, url]) => builder = builder.with_data_as(schema, url),
            ("catalog", &[file]) => builder = builder.with_catalog(file),
            ("iceberg", &[catalog, url, ref options @ ..]) => {
                let options: Vec<_> = options.chunks_exact(2).map(|it| (it[0], it[1])).collect();
                builder = builder.with_iceberg_catalog(catalog, url, &options);
            }
            ("storage_options", &[key, value]) => builder = builder.with_store_option(key, value),
            ("storage_options", &[url, key, value]) => {
                builder = builder.with_bucket_option(url, key, value);
            }
            ("confined_to", urls) => {
                builder = builder.confined_to(urls.iter().map(|url| url.to_string()));
            }
            ("cache_dir", &[folder]) => builder = builder.with_cache_dir(folder),
            ("extra_cache_dir", folders) => {
                builder = folders.iter().fold(builder, Builder::with_extra_cache_dir);
            }
            ("cache_size", &[text]) => builder = builder.with_cache_size(size(text)?),
            ("no_cache", []) => builder = builder.without_cache(),
            ("max_staleness", &[text]) => builder = builder.with_max_staleness(seconds(text)?),
            ("threads", &[text]) => {
                let count = text.parse().ok().filter(|it| (1..=4096).contains(it));
                builder = builder.with_threads(count.ok_or_else(|| wrong("from 1 to 4096"))?);
            }
            ("memory_limit", &[text]) => builder = builder.with_memory_limit(size(text)?),
            ("temp_dir", &[folder]) => builder = builder.with_temp_dir(folder),
            ("codec", &[text]) => {
                let unknown = |_| wrong("auto, qat, qat-software or software");
                builder = builder.with_codec(text.parse().map_err(unknown)?);
            }
            ("ndp", &[prefix, address]) => builder = builder.with_ndp(prefix, address),
            ("pushdown", &[text]) => {
                let unknown = |_| wrong("auto, always or never");
                builder = builder.with_pushdown(text.parse().map_err(unknown)?);
            }
            ("workers", addresses) => builder = builder.with_workers(addresses.iter().copied()),
            ("token", &[token]) => security = security.with_token(token.to_owned()),
            ("tls", []) => security = security.with_tls(true),
            ("tls_ca", &[file]) => {
                let authority = std::fs::read(file).map_err(|_| wrong("a readable file"))?;
                security = security.with_authority(authority);
            }
            ("insecure", []) => security = security.with_insecure(true),
            ("program_memory", &[text]) => limits = limits.with_memory(size(text)?),
            ("program_timeout", &[text]) => limits = limits.with_time(seconds(text)?),
            ("program_output", &[text]) => limits = limits.with_output(size(text)?),
            // The value may be a secret.
            _ => {
                let message = format!("{name} has the wrong form; see help(nearside.connect)");
                return Err(Failure::new("configuration", message));
            }
        }
    }
    Ok(builder.with_security(security).with_program_limits(limits))
}
