//! The stores that a table's vended credentials open, and the renewal of those credentials.

use std::fmt;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use datafusion::common::{DataFusionError, Result};
use nearside_physical_plans::Store;
use nearside_stores::{CredentialVendor, VendedCredential, VendedPlace, store_error};
use url::Url;

use super::answer::cannot;
use super::client::Client;
use super::grants::{Grant, LoadResult};
use super::lease::{Lease, Renewed};
use crate::{Location, StoreRegistry};

/// Whose credentials they are.
#[derive(Clone)]
pub(super) struct Grantee {
    pub(super) client: Arc<Client>,
    /// Where the table is loaded from.
    pub(super) url: Url,
    /// What messages call the table.
    pub(super) name: String,
    /// Tells it from a table that had its name before.
    pub(super) uuid: Option<String>,
}

/// One prefix of one table.
#[derive(Clone)]
pub(super) struct VendedStore {
    pub(super) store: Arc<Store>,
    vendor: Arc<Vendor>,
}

impl VendedStore {
    /// One of the table's `open` stores with the new credential, or else a new one.
    pub(super) fn of(
        grant: Grant,
        table: &Grantee,
        open: &[Self],
        stores: &StoreRegistry,
    ) -> Result<Self> {
        let same = (open.iter()).find(|open| open.vendor.takes(&grant, &table.uuid));
        let lease = Lease::new(grant.credential, grant.expiry);
        if let Some(same) = same {
            same.vendor.credential.set(lease);
            return Ok(same.clone());
        }
        let vendor = Arc::new(Vendor {
            table: table.clone(),
            prefix: grant.prefix,
            place: grant.place,
            credential: Renewed::new(Some(lease)),
        });
        // The cache serves bytes without asking the store, so no two tables may share any.
        let uuid = table.uuid.as_deref().unwrap_or_default();
        let scope = format!("{} {uuid}", table.url);
        let url = &vendor.prefix.store;
        let store = stores.vended_store(url, &scope, &vendor.place, vendor.clone())?;
        Ok(Self { store, vendor })
    }

    pub(super) fn prefix(&self) -> &Location {
        &self.vendor.prefix
    }

    pub(super) fn is_due(&self) -> bool {
        self.vendor.credential.is_due()
    }
}

struct Vendor {
    table: Grantee,
    prefix: Location,
    place: VendedPlace,
    credential: Renewed<VendedCredential>,
}

impl Vendor {
    fn takes(&self, grant: &Grant, uuid: &Option<String>) -> bool {
        self.table.uuid == *uuid && self.prefix == grant.prefix && self.place == grant.place
    }

    /// Loads the table, since not every catalog has the route for credentials alone.
    async fn renew(&self) -> Result<Lease<VendedCredential>> {
        let table = &self.table;
        let action = format!("renew the storage credentials of {}", table.name);
        let answer = table.client.get(&table.url, None).await?;
        let loaded: LoadResult = answer.json(&action)?;
        let mut grants = loaded.grants(&table.client).into_iter();
        let Some(grant) = grants.find(|grant| self.takes(grant, &loaded.metadata.table_uuid))
        else {
            let cause = format!("the catalog no longer gives any for {}", self.prefix);
            return Err(cannot(ErrorKind::PermissionDenied, &action, &cause));
        };
        // If new ones seem to have expired, a clock is wrong, and the store is the judge.
        let expiry = grant.expiry.filter(|expiry| *expiry > SystemTime::now());
        Ok(Lease::new(grant.credential, expiry))
    }
}

#[async_trait]
impl CredentialVendor for Vendor {
    async fn credential(&self) -> object_store::Result<VendedCredential> {
        let credential = self.credential.get(self.renew()).await;
        credential.map_err(|error| match error {
            DataFusionError::ObjectStore(error) => *error,
            other => store_error(ErrorKind::Other, other.message()),
        })
    }

    fn reject(&self, refused: &str) {
        self.credential.reject(|credential| {
            matches!(
                credential,
                VendedCredential::Keys { session_token: Some(token), .. } if token == refused
            )
        });
    }
}

impl fmt::Debug for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Vendor").field(&self.table.name).finish()
    }
}
