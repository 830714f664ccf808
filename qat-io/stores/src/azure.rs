//! Azure Blob Storage and Data Lake Storage, through the blob interface.

use std::collections::HashMap;
use std::sync::Arc;

use object_store::Result;
use object_store::azure::{AzureConfigKey as Azure, MicrosoftAzureBuilder};

use crate::error::invalid_input;
use crate::opened::OpenedStore;
use crate::options::StoreOptions;
use crate::remote::{
    ConfigKey, Layer, SettingKey, Settings, StoreConnection, StoreUrl, is_true, normal_endpoint,
};
use crate::traffic::Traffic;

const CONNECTION_STRING: &str = "connection_string";
const DOMAINS: [&str; 4] = [
    "core.windows.net",
    "core.chinacloudapi.cn",
    "core.usgovcloudapi.net",
    "fabric.microsoft.com",
];
const EMULATOR_ACCOUNT: &str = "devstoreaccount1";
const EMULATOR_URL: &str = "http://127.0.0.1:10000";

impl ConfigKey for Azure {
    const OPTION: &str = "an Azure option";
    const PREFIX: Option<&str> = Some("azure_");
    const OWN: &[&str] = &[CONNECTION_STRING];
    const VARIABLES: &[(&str, SettingKey<Self>)] = &[
        (
            "AZURE_STORAGE_ACCOUNT",
            SettingKey::Store(Self::AccountName),
        ),
        ("AZURE_STORAGE_KEY", SettingKey::Store(Self::AccessKey)),
        ("IDENTITY_ENDPOINT", SettingKey::Store(Self::MsiEndpoint)),
    ];
    const UNSIGNED: Option<Self> = Some(Self::SkipSignature);
    const CREDENTIALS: &[SettingKey<Self>] = &[
        SettingKey::Store(Self::AccessKey),
        SettingKey::Store(Self::SasKey),
        SettingKey::Store(Self::Token),
        SettingKey::Store(Self::ClientId),
        SettingKey::Store(Self::ClientSecret),
        SettingKey::Store(Self::FederatedTokenFile),
        SettingKey::Store(Self::ObjectId),
        SettingKey::Store(Self::MsiResourceId),
        SettingKey::Store(Self::FabricSessionToken),
        SettingKey::Store(Self::UseAzureCli),
    ];

    fn normalize(layer: &mut Layer<Self>) -> Result<()> {
        let Some(text) = layer.remove(&SettingKey::Own(CONNECTION_STRING)) else {
            return Ok(());
        };
        for (key, value) in connection_string(&text)? {
            layer.entry(SettingKey::Store(key)).or_insert(value);
        }
        Ok(())
    }
}

fn connection_string(text: &str) -> Result<Vec<(Azure, String)>> {
    let parts = text.split(';').filter_map(|part| part.split_once('='));
    let mut parts: HashMap<_, _> = parts
        .map(|(name, value)| (name.trim().to_lowercase(), value.trim().to_owned()))
        .collect();
    if let (Some(account), Some(suffix)) = (parts.get("accountname"), parts.get("endpointsuffix"))
        && suffix != "core.windows.net"
    {
        let endpoint = format!("https://{account}.blob.{suffix}");
        parts.entry("blobendpoint".to_owned()).or_insert(endpoint);
    }
    let keys = [
        ("accountname", Azure::AccountName),
        ("accountkey", Azure::AccessKey),
        ("sharedaccesssignature", Azure::SasKey),
        ("blobendpoint", Azure::Endpoint),
        ("usedevelopmentstorage", Azure::UseEmulator),
    ];
    let found: Vec<_> = keys
        .into_iter()
        .filter_map(|(name, key)| Some((key, parts.remove(name)?)))
        .collect();
    if found.is_empty() {
        return Err(invalid_input(
            "the Azure connection string must look like AccountName=NAME;AccountKey=KEY",
        ));
    }
    Ok(found)
}

pub(crate) fn open(
    address: &StoreUrl,
    options: &StoreOptions,
    traffic: Arc<Traffic>,
) -> Result<OpenedStore> {
    let settings = Settings::<Azure>::gather(address, options)?;
    settings.check(Azure::AccountName, |c| c.is_ascii_alphanumeric())?;
    for key in [Azure::Token, Azure::FabricSessionToken] {
        settings.check(key, |c| c.is_ascii_graphic())?;
    }
    settings.check(Azure::AuthorityId, |c| {
        c.is_ascii_alphanumeric() || "-.".contains(c)
    })?;
    settings.endpoint(Azure::AuthorityHost, "Azure sign-in")?;
    settings.endpoint(Azure::MsiEndpoint, "Azure identity")?;
    let (account, endpoint) = locate(address, &settings)?;
    let connection = StoreConnection::new(&settings, Some(&endpoint), traffic)?;
    let built = settings
        .apply(
            MicrosoftAzureBuilder::new(),
            MicrosoftAzureBuilder::with_config,
        )
        .with_account(&account)
        .with_container_name(&address.name)
        .with_endpoint(endpoint.clone())
        .with_client_options(connection.options.clone())
        .with_retry(connection.retry_config())
        .with_http_connector(connection.clone())
        .build();
    let identity = format!("az://{} of {account} at {endpoint}", address.name);
    connection.open(address, Some(endpoint), identity, built)
}

/// The account and its endpoint.
pub(crate) fn locate(address: &StoreUrl, settings: &Settings<Azure>) -> Result<(String, String)> {
    let url = &address.url;
    let is_on = |key| settings.value(key).is_some_and(is_true);
    let set_account = settings.value(Azure::AccountName);
    if is_on(Azure::UseEmulator) {
        let endpoint = std::env::var("AZURITE_BLOB_STORAGE_URL");
        return Ok((
            set_account.unwrap_or(EMULATOR_ACCOUNT).to_owned(),
            normal_endpoint(endpoint.as_deref().unwrap_or(EMULATOR_URL), "Azurite")?,
        ));
    }
    let set_endpoint = settings.endpoint(Azure::Endpoint, "Azure")?;
    let Some(host) = &address.account_host else {
        // A connection string with a SAS token has only the endpoint.
        let in_endpoint = set_endpoint
            .as_deref()
            .and_then(|endpoint| Some(endpoint.strip_prefix("https://")?.split_once(".blob.")?.0));
        let account = set_account.or(in_endpoint).ok_or_else(|| {
            invalid_input(format!(
                "{url} names no storage account: set AZURE_STORAGE_ACCOUNT_NAME, or write \
                 abfss://{}@ACCOUNT.dfs.core.windows.net",
                address.name
            ))
        })?;
        let domain = match is_on(Azure::UseFabricEndpoint) {
            true => "fabric.microsoft.com",
            false => "core.windows.net",
        };
        let usual = format!("https://{account}.blob.{domain}");
        return Ok((account.to_owned(), set_endpoint.unwrap_or(usual)));
    };
    // Any other host would be sent the user's token by whoever can write a URL.
    let account = host.split_once(".blob.").filter(|(account, domain)| {
        let is_name = !account.is_empty() && account.chars().all(|c| c.is_ascii_alphanumeric());
        is_name && DOMAINS.contains(domain)
    });
    let Some((account, _)) = account else {
        return Err(invalid_input(format!(
            "{url} names no Azure account; write CONTAINER@ACCOUNT.dfs.core.windows.net"
        )));
    };
    match (set_endpoint, set_account) {
        (Some(_), Some(other)) if other != account => Err(invalid_input(format!(
            "{url} is in the account {account}, but the endpoint that is set belongs to \
             {other}; set that endpoint for its own containers only"
        ))),
        (Some(endpoint), _) => Ok((account.to_owned(), endpoint)),
        (None, _) => Ok((account.to_owned(), format!("https://{host}"))),
    }
}
