//! From the options of `ATTACH` to the properties of Iceberg's client. No message shows a value.

use std::collections::{BTreeMap, HashMap};
use std::{env, fmt};

use datafusion::common::{Result, config_datafusion_err, config_err};

const HEADER: &str = "header.";
const DELEGATION: &str = "header.x-iceberg-access-delegation";
const PLAIN_OPTIONS: [&str; 13] = [
    "access_delegation_mode",
    "authorization_type",
    "endpoint",
    "endpoint_type",
    "oauth2_audience",
    "oauth2_resource",
    "oauth2_scope",
    "oauth2_server_uri",
    "prefix",
    "sigv4_region",
    "sigv4_service",
    "type",
    "warehouse",
];
const SECRET_OPTIONS: [&str; 3] = ["client_id", "client_secret", "token"];

/// A catalog as a user has described it.
#[derive(Clone)]
pub(crate) struct Attachment {
    pub(crate) name: String,
    /// A URL, the ARN of an S3 table bucket, or with an endpoint a warehouse.
    target: String,
    options: BTreeMap<String, String>,
}

impl Attachment {
    pub(crate) fn new(name: String, target: String) -> Self {
        let options = BTreeMap::new();
        Self {
            name,
            target,
            options,
        }
    }

    /// False if it replaces an earlier value.
    pub(crate) fn set(&mut self, option: &str, value: String) -> bool {
        let option = option.to_lowercase();
        let option = match option.starts_with(HEADER) {
            true => option,
            false => option.replace('-', "_"),
        };
        self.options.insert(option, value).is_none()
    }

    pub(crate) fn may_have_secret(&self) -> bool {
        let is_plain = |option: &String| PLAIN_OPTIONS.contains(&option.as_str());
        let mut values = self.options.values().chain([&self.target]);
        !self.options.keys().all(is_plain) || values.any(|value| value.contains(['@', '?']))
    }

    fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    fn choice(&self, name: &str, choices: &[&'static str]) -> Result<Option<&'static str>> {
        let Some(value) = self.option(name) else {
            return Ok(None);
        };
        match choices.iter().find(|it| it.eq_ignore_ascii_case(value)) {
            Some(choice) => Ok(Some(*choice)),
            None => config_err!("{} must be {}", name.to_uppercase(), choices.join(" or ")),
        }
    }

    /// The catalog's URL, and the properties under Iceberg's own names.
    pub(super) fn properties(&self) -> Result<(String, HashMap<String, String>)> {
        let known = [&PLAIN_OPTIONS[..], &SECRET_OPTIONS[..]].concat();
        let mut properties = HashMap::new();
        for (option, value) in &self.options {
            if option.starts_with(HEADER) {
                properties.insert(option.clone(), value.clone());
            } else if !known.contains(&option.as_str()) {
                return config_err!(
                    "there is no option {}; the options are {} and \"header.NAME\"",
                    option.to_uppercase(),
                    known.join(", ").to_uppercase()
                );
            }
        }
        self.choice("type", &["iceberg"])?;
        let (url, warehouse) = self.address()?;
        let delegation = self.choice("access_delegation_mode", &["vended_credentials", "none"])?;
        let delegation = delegation.map(|mode| mode.replace('_', "-"));
        let credential = self.credential()?;
        let region = self.option("sigv4_region").or(self.table_bucket_region());
        let service = self.option("sigv4_service").or(self.aws_service()?);
        let given = [
            ("warehouse", warehouse),
            ("prefix", self.option("prefix")),
            (DELEGATION, delegation.as_deref()),
            ("token", self.option("token")),
            ("credential", credential.as_deref()),
            ("audience", self.option("oauth2_audience")),
            ("resource", self.option("oauth2_resource")),
            ("scope", self.option("oauth2_scope")),
            ("oauth2-server-uri", self.option("oauth2_server_uri")),
            ("rest.sigv4-enabled", self.signs()?),
            ("rest.signing-name", service),
            ("rest.signing-region", region),
        ];
        for (property, value) in given {
            properties.extend(value.map(|value| (property.to_owned(), value.to_owned())));
        }
        Ok((url, properties))
    }

    /// Glue or S3 Tables, by the name that its host and its signatures have.
    fn aws_service(&self) -> Result<Option<&'static str>> {
        let kind = self.choice("endpoint_type", &["glue", "s3_tables"])?;
        Ok(match kind {
            Some("glue") => Some("glue"),
            Some(_) => Some("s3tables"),
            None => self.table_bucket_region().map(|_| "s3tables"),
        })
    }

    fn table_bucket_region(&self) -> Option<&str> {
        match self.target.split(':').collect::<Vec<_>>()[..] {
            ["arn", _, "s3tables", region, _, _] => Some(region),
            _ => None,
        }
    }

    fn region(&self) -> Result<String> {
        let given = self.option("sigv4_region");
        let of_variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let region = (given.or(self.table_bucket_region()).map(str::to_owned))
            .or_else(|| of_variable("AWS_REGION"))
            .or_else(|| of_variable("AWS_DEFAULT_REGION"));
        // It becomes a part of a host's name.
        let is_name = |region: &String| {
            !region.is_empty()
                && region
                    .bytes()
                    .all(|it| it.is_ascii_alphanumeric() || it == b'-')
        };
        region.filter(is_name).ok_or_else(|| {
            config_datafusion_err!("give a region such as us-east-1 in SIGV4_REGION or AWS_REGION")
        })
    }

    /// The URL and the warehouse.
    fn address(&self) -> Result<(String, Option<&str>)> {
        let is_url = |text: &str| text.starts_with("http://") || text.starts_with("https://");
        let mut named = Some(self.target.as_str()).filter(|target| !target.is_empty());
        let url = match (self.option("endpoint"), self.aws_service()?) {
            (Some(url), _) if is_url(url) => url.to_owned(),
            (Some(host), _) if !host.contains("://") => format!("https://{host}"),
            (Some(_), _) => return config_err!("ENDPOINT must be an http:// or https:// URL"),
            (None, _) if is_url(&self.target) => {
                named = None;
                self.target.clone()
            }
            (None, Some(service)) => {
                let region = self.region()?;
                let country = if region.starts_with("cn-") { ".cn" } else { "" };
                format!("https://{service}.{region}.amazonaws.com{country}/iceberg")
            }
            (None, None) => {
                return config_err!(
                    "expected the URL of an Iceberg REST catalog, the ARN of an S3 table bucket, \
                     or a warehouse with ENDPOINT or ENDPOINT_TYPE"
                );
            }
        };
        match (named, self.option("warehouse")) {
            (Some(named), Some(other)) if named != other => {
                config_err!("the text in quotes and WAREHOUSE name two warehouses")
            }
            (named, other) => Ok((url, named.or(other))),
        }
    }

    fn has_any(&self, prefix: &str) -> bool {
        self.options.keys().any(|option| option.starts_with(prefix))
    }

    /// Whether requests get a SigV4 signature. `None` leaves it to the client, which knows AWS's hosts.
    fn signs(&self) -> Result<Option<&'static str>> {
        let has_oauth2 = self.has_any("token") || self.has_any("client_");
        let has_sigv4 = self.has_any("sigv4_");
        let is_aws = has_sigv4 || self.aws_service()?.is_some();
        let kind = self.choice("authorization_type", &["oauth2", "sigv4", "none"])?;
        let Some(kind) = kind.or(is_aws.then_some("sigv4")) else {
            return Ok(None);
        };
        if (has_oauth2 && kind != "oauth2") || (has_sigv4 && kind != "sigv4") {
            return config_err!("the authorization type is {kind}, and some options are another's");
        }
        if kind == "oauth2" && !has_oauth2 {
            return config_err!("OAuth2 needs TOKEN, or CLIENT_ID and CLIENT_SECRET");
        }
        Ok(Some(if kind == "sigv4" { "true" } else { "false" }))
    }

    fn credential(&self) -> Result<Option<String>> {
        match (self.option("client_id"), self.option("client_secret")) {
            (Some(id), Some(secret)) => Ok(Some(format!("{id}:{secret}"))),
            (None, Some(secret)) => Ok(Some(secret.to_owned())),
            (None, None) if !self.has_any("oauth2_") => Ok(None),
            (_, None) => config_err!("CLIENT_ID and the OAUTH2 options need CLIENT_SECRET"),
        }
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Attachment").field(&self.name).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUCKET: &str = "arn:aws:s3tables:eu-west-1:123456789012:bucket/sales";

    /// The URL, and then the values in the order of their properties' names.
    fn outcome(target: &str, options: &[(&str, &str)]) -> String {
        let mut attachment = Attachment::new("lake".to_owned(), target.to_owned());
        for (option, value) in options {
            attachment.set(option, (*value).to_owned());
        }
        match attachment.properties() {
            Ok((url, properties)) => {
                let values = BTreeMap::from_iter(properties).into_values();
                [url]
                    .into_iter()
                    .chain(values)
                    .collect::<Vec<_>>()
                    .join(" ")
            }
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn aws_catalogs_get_their_host_and_signature() {
        assert_eq!(
            outcome(BUCKET, &[]),
            format!(
                "https://s3tables.eu-west-1.amazonaws.com/iceberg s3tables eu-west-1 true {BUCKET}"
            )
        );
        let glue = "https://glue.us-east-2.amazonaws.com/iceberg";
        let by_type = [("ENDPOINT_TYPE", "Glue"), ("sigv4-region", "us-east-2")];
        assert_eq!(
            outcome("123", &by_type),
            format!("{glue} glue us-east-2 true 123")
        );
        let by_host = [
            ("endpoint", "glue.us-east-2.amazonaws.com/iceberg"),
            ("authorization_type", "sigv4"),
        ];
        assert_eq!(outcome("123", &by_host), format!("{glue} true 123"));
    }

    #[test]
    fn oauth2_options_get_icebergs_names() {
        let options = [
            ("endpoint", "http://host/api"),
            ("client_id", "me"),
            ("client_secret", "sesame"),
            ("oauth2_scope", "all"),
        ];
        assert_eq!(outcome("w", &options), "http://host/api me:sesame all w");
    }

    #[test]
    fn options_that_would_be_ignored_are_refused_without_their_values() {
        for (target, option, expected) in [
            ("http://host", "tokn", "no option TOKN"),
            ("http://host", "type", "TYPE must be iceberg"),
            ("http://host", "client_id", "need CLIENT_SECRET"),
            ("http://host", "oauth2_scope", "need CLIENT_SECRET"),
            ("sales.db", "token", "expected the URL"),
            (BUCKET, "token", "type is sigv4"),
            (BUCKET, "warehouse", "two warehouses"),
        ] {
            let message = outcome(target, &[(option, "sesame")]);
            assert!(message.contains(expected), "{message}");
            assert!(!message.contains("sesame"), "{message}");
        }
    }
}
