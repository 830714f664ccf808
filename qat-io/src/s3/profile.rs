//! The static keys, region and endpoint of an AWS profile.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use ini::{Ini, ParseOption};
use object_store::Result;
use object_store::aws::AmazonS3ConfigKey as Key;

use crate::store::{failure, invalid};

/// Ways of getting credentials that need the AWS SDK.
const INDIRECT_CREDENTIALS: [&str; 4] = [
    "role_arn",
    "sso_session",
    "sso_start_url",
    "credential_process",
];

pub(super) struct Profile {
    /// The value of `AWS_PROFILE`.
    chosen: Option<String>,
    /// `None` if neither file has the profile.
    values: Option<HashMap<String, String>>,
}

impl Profile {
    pub(super) fn load() -> Result<Self> {
        let chosen = std::env::var("AWS_PROFILE")
            .ok()
            .filter(|name| !name.is_empty());
        let name = chosen.as_deref().unwrap_or("default");
        let config = read("AWS_CONFIG_FILE", "config")?;
        let credentials = read("AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
        // A later section overrides an earlier one.
        let sections = [
            config
                .section(Some("default"))
                .filter(|_| name == "default"),
            config.section(Some(format!("profile {name}"))),
            credentials.section(Some(name)),
        ];
        let mut values: Option<HashMap<_, _>> = None;
        for section in sections.into_iter().flatten() {
            let entries = section
                .iter()
                .map(|(key, value)| (key.to_lowercase(), value.to_owned()));
            values.get_or_insert_default().extend(entries);
        }
        Ok(Self { chosen, values })
    }

    /// It is an error if credentials are needed and the profile cannot give the
    /// ones that it stands for: falling back would act as somebody else.
    pub(super) fn settings(self, needs_credentials: bool) -> Result<HashMap<Key, String>> {
        let name = self.chosen.as_deref().unwrap_or("default");
        if needs_credentials && self.chosen.is_some() && self.values.is_none() {
            return Err(invalid(format!("the AWS profile {name:?} does not exist")));
        }
        let mut values = self.values.unwrap_or_default();
        let mut wanted = vec![("region", Key::Region), ("endpoint_url", Key::Endpoint)];
        if needs_credentials {
            if let Some(setting) = INDIRECT_CREDENTIALS
                .iter()
                .find(|key| values.contains_key(**key))
            {
                return Err(invalid(format!(
                    "the AWS profile {name:?} uses {setting}, and only static keys are read from \
                     a profile; run: eval \"$(aws configure export-credentials --format env)\""
                )));
            }
            wanted.extend([
                ("aws_access_key_id", Key::AccessKeyId),
                ("aws_secret_access_key", Key::SecretAccessKey),
                ("aws_session_token", Key::Token),
            ]);
        }
        Ok(wanted
            .into_iter()
            .filter_map(|(name, key)| Some((key, values.remove(name)?)))
            .collect())
    }
}

/// The file that `variable` names, or else `~/.aws/{name}`. A missing one is empty.
fn read(variable: &str, name: &str) -> Result<Ini> {
    let path = std::env::var_os(variable).map(PathBuf::from);
    let Some(path) = path.or_else(|| Some(dirs::home_dir()?.join(".aws").join(name))) else {
        return Ok(Ini::new());
    };
    let verbatim = ParseOption {
        enabled_quote: false,
        enabled_escape: false,
        ..ParseOption::default()
    };
    match Ini::load_from_file_opt(&path, verbatim) {
        Ok(file) => Ok(file),
        Err(ini::Error::Io(error))
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
        {
            Ok(Ini::new())
        }
        Err(ini::Error::Io(error)) => Err(failure(
            error.kind(),
            format!("cannot read {}: {error}", path.display()),
        )),
        Err(ini::Error::Parse(error)) => Err(invalid(format!(
            "{} has a syntax error on line {}",
            path.display(),
            error.line
        ))),
    }
}
