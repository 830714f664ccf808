//! What the user says about a catalog, in Iceberg's own names.

use std::collections::HashMap;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

const KEYS: [&str; 11] = [
    "warehouse",
    "prefix",
    "token",
    "credential",
    "scope",
    "audience",
    "resource",
    "oauth2-server-uri",
    "rest.sigv4-enabled",
    "rest.signing-name",
    "rest.signing-region",
];
const HEADER: &str = "header.";
pub(super) const DELEGATION: &str = "x-iceberg-access-delegation";

/// Holds secrets, so it has no `Debug`. No message quotes a value.
pub(super) struct Properties {
    values: HashMap<String, String>,
    /// The user's own, which may be secrets too.
    pub(super) headers: HeaderMap,
    /// How we ask for access to a table's files. `None` if the session's own stores are to be used.
    pub(super) delegation: Option<HeaderValue>,
}

impl Properties {
    pub(super) fn new(given: HashMap<String, String>) -> Result<Self> {
        let (mut values, mut headers) = (HashMap::new(), HeaderMap::new());
        for (key, value) in given {
            if let Some(name) = key.strip_prefix(HEADER) {
                let name = HeaderName::try_from(name)
                    .map_err(|_| plan_datafusion_err!("{key:?} names no valid header"))?;
                headers.insert(name, secret_header(&value, &key)?);
            } else if !KEYS.contains(&key.as_str()) {
                return plan_err!(
                    "{key:?} is not a property of an Iceberg catalog; there are {} and {HEADER}NAME",
                    KEYS.join(", ")
                );
            } else if !value.trim().is_empty() {
                values.insert(key, value.trim().to_owned());
            }
        }
        let usual = HeaderValue::from_static("vended-credentials");
        let delegation = Some(headers.remove(DELEGATION).unwrap_or(usual))
            .filter(|asked| !asked.is_empty() && !asked.as_bytes().eq_ignore_ascii_case(b"none"));
        Ok(Self {
            values,
            headers,
            delegation,
        })
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    /// The service and perhaps the region to sign for, if requests to `uri` get a SigV4 signature.
    pub(super) fn signing<'a>(
        &'a self,
        uri: &'a Url,
    ) -> Result<Option<(&'a str, Option<&'a str>)>> {
        let (name, region) = (
            self.get("rest.signing-name"),
            self.get("rest.signing-region"),
        );
        let in_host = uri.domain().and_then(aws_service);
        let has_token = self.get("token").or(self.get("credential")).is_some();
        let enabled = self.get("rest.sigv4-enabled").map(str::to_ascii_lowercase);
        let is_enabled = match enabled.as_deref() {
            Some("true") => true,
            Some("false") => false,
            Some(_) => return plan_err!("rest.sigv4-enabled must be true or false"),
            None => {
                let is_aws_catalog = matches!(in_host, Some(("glue" | "s3tables", _)));
                name.or(region).is_some() || (is_aws_catalog && !has_token)
            }
        };
        let (host_service, host_region) = in_host.unzip();
        let service = name.or(host_service).unwrap_or("execute-api");
        Ok(is_enabled.then_some((service, region.or(host_region))))
    }
}

/// The service and the region of `[....]SERVICE[-fips].REGION[.vpce].amazonaws.com`.
fn aws_service(host: &str) -> Option<(&str, &str)> {
    let domains = [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"];
    let rest = domains.iter().find_map(|it| host.strip_suffix(*it))?;
    let mut labels = rest.strip_suffix(".vpce").unwrap_or(rest).rsplit('.');
    let (region, service) = (labels.next()?, labels.next()?);
    // `glue.s3-us-west-2.amazonaws.com` is somebody's bucket.
    let is_region = region.ends_with(|c: char| c.is_ascii_digit()) && !region.starts_with("s3");
    is_region.then_some((service.trim_end_matches("-fips"), region))
}

/// A signer takes nothing but ASCII.
pub(super) fn secret_header(value: &str, what: &str) -> Result<HeaderValue> {
    let header = HeaderValue::from_str(value).ok();
    let Some(mut header) = header.filter(|_| value.is_ascii()) else {
        return plan_err!("{what} has a character that cannot stand in an HTTP header");
    };
    header.set_sensitive(true);
    Ok(header)
}

pub(super) fn web_url(text: &str, what: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok();
    let Some(url) = url.filter(|url| matches!(url.scheme(), "http" | "https")) else {
        return plan_err!(
            "{what} must be a URL such as https://HOST/PATH or http://localhost:8181"
        );
    };
    let has_more = url.password().or(url.query()).or(url.fragment()).is_some();
    if has_more || !url.username().is_empty() {
        return plan_err!("{what} may not have a user name, a password, a query or a fragment");
    }
    Ok(url)
}
