//! Credentials that a catalog gives out.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::{CredentialProvider, Result};

use crate::error::invalid_input;

/// Holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub enum VendedCredential {
    /// For S3.
    Keys {
        /// The access key.
        key_id: String,
        /// Its secret.
        secret_key: String,
        /// Temporary keys have one.
        session_token: Option<String>,
    },
    /// Azure's shared access signature, as a URL's query.
    Sas(String),
    /// An OAuth token, for Google or Azure.
    Bearer(String),
}

impl VendedCredential {
    /// object_store panics on a value that cannot stand in a header.
    fn fits_a_header(&self) -> bool {
        let fits = |value: &str| value.chars().all(|c| c.is_ascii_graphic());
        match self {
            Self::Keys {
                key_id,
                session_token,
                ..
            } => fits(key_id) && session_token.as_deref().is_none_or(fits),
            Self::Sas(token) | Self::Bearer(token) => fits(token),
        }
    }
}

/// Keeps the credentials of one store fresh.
#[async_trait]
pub trait CredentialVendor: Debug + Send + Sync {
    /// It is called for every request.
    async fn credential(&self) -> Result<VendedCredential>;

    /// S3 has said that the keys with this session token have expired.
    fn reject(&self, session_token: &str);
}

/// A vendor's credentials in the form that one service takes.
#[derive(Debug)]
pub(crate) struct VendedProvider<T> {
    pub(crate) vendor: Arc<dyn CredentialVendor>,
    pub(crate) convert: fn(VendedCredential) -> Option<T>,
}

#[async_trait]
impl<T: Debug + Send + Sync> CredentialProvider for VendedProvider<T> {
    type Credential = T;

    async fn get_credential(&self) -> Result<Arc<T>> {
        let vended = Some(self.vendor.credential().await?);
        let vended = vended.filter(VendedCredential::fits_a_header);
        let converted = vended.and_then(self.convert).map(Arc::new);
        converted.ok_or_else(|| invalid_input("the catalog's storage credentials are malformed"))
    }
}
