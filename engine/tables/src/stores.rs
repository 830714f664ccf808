//! Opens each store and storage node when it is first named.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use datafusion::common::{Result, plan_err};
use datafusion::execution::object_store::{ObjectStoreRegistry, ObjectStoreUrl};
use nearside_ndp_pushdown::{Client, NodeStore, PrefixNode};
use nearside_physical_plans::{NearData, NodePlace, Store};
use nearside_rpc::Security;
#[cfg(feature = "iceberg")]
use nearside_stores::{AwsSigner, CredentialVendor, VendedPlace, WebService, open_vended_store};
use nearside_stores::{StoreOptions, Traffic, counted, open_store};
use object_store::ObjectStore;
use object_store::path::Path;
use parking_lot::Mutex;
use url::{Position, Url};

use crate::confined::Confined;
use crate::confinement::refusal;
use crate::location::is_literal_target;
use crate::unopened::Unopened;
use crate::{Confinement, Location};

/// StoreRegistry whose ETags tell versions apart in any process, by how they display themselves.
const CLOUD_STORES: [&str; 3] = ["AmazonS3(", "GoogleCloudStorage(", "MicrosoftAzure"];

/// How stores and storage nodes are reached.
#[derive(Debug, Clone, Default)]
pub struct StoreSettings {
    /// Credentials, endpoints and time-outs.
    pub options: StoreOptions,
    /// For storage nodes.
    pub security: Security,
    /// Prefixes, each with the address of the node that holds it.
    pub nodes: Vec<(String, String)>,
}

/// The session's store registry. A store that the embedder registers comes first.
#[derive(Debug)]
pub struct StoreRegistry {
    registered: Arc<dyn ObjectStoreRegistry>,
    options: StoreOptions,
    security: Security,
    confinement: Option<Arc<Confinement>>,
    traffic: Arc<Traffic>,
    opened: Mutex<HashMap<ObjectStoreUrl, RegisteredStore>>,
    /// From `--ndp`, longest prefix first.
    nodes: Vec<(Location, Arc<dyn NearData>)>,
    named_nodes: Mutex<HashMap<NodePlace, Arc<PrefixNode>>>,
    /// The buckets that a catalog has given credentials for.
    vended: Mutex<HashSet<ObjectStoreUrl>>,
}

#[derive(Debug, Clone)]
struct RegisteredStore {
    store: Arc<Store>,
    /// The embedder's store that it wraps.
    registered: Option<Arc<dyn ObjectStore>>,
    /// Set if the store is itself a storage node.
    node: Option<Arc<dyn NearData>>,
}

impl StoreRegistry {
    /// `registered` has the stores of the embedder.
    pub fn new(
        settings: StoreSettings,
        registered: Arc<dyn ObjectStoreRegistry>,
        confinement: Option<Confinement>,
    ) -> Result<Self> {
        let traffic = Arc::<Traffic>::default();
        let mut nodes: Vec<(Location, Arc<dyn NearData>)> = vec![];
        for (prefix, address) in &settings.nodes {
            let prefix = Location::parse(prefix)?;
            let client = Client::new(address, &settings.security, traffic.clone())?;
            nodes.push((
                prefix.clone(),
                Arc::new(PrefixNode::new(client, prefix.path)),
            ));
        }
        nodes.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.path.as_ref().len()));
        Ok(Self {
            registered,
            options: settings.options,
            security: settings.security,
            confinement: confinement.map(Arc::new),
            traffic,
            opened: Mutex::default(),
            named_nodes: Mutex::default(),
            vended: Mutex::default(),
            nodes,
        })
    }

    /// What has been asked of all the stores, and read from them.
    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    /// The store at `url`, which is opened the first time.
    pub fn store(&self, url: &ObjectStoreUrl) -> Result<Arc<Store>> {
        Ok(self.open(url)?.store)
    }

    /// The storage node that holds an object of a store that is open.
    pub fn node_of(&self, url: &ObjectStoreUrl, path: &Path) -> Option<Arc<dyn NearData>> {
        let named = self
            .nodes
            .iter()
            .find(|(prefix, _)| &prefix.store == url && path.prefix_matches(&prefix.path));
        named
            .map(|(_, node)| node.clone())
            .or_else(|| self.opened.lock().get(url)?.node.clone())
    }

    /// For work that a node does on `location`, past this session's store and its checks.
    pub fn check_reach(&self, location: &Location) -> Result<()> {
        match &self.confinement {
            Some(confinement) if !confinement.allows(location, false) => {
                Err(refusal(location).into())
            }
            _ => Ok(()),
        }
    }

    /// A location that a statement names.
    pub fn locate(&self, text: &str) -> Result<Location> {
        match &self.confinement {
            Some(confinement) => confinement.locate(text),
            None => Location::parse(text),
        }
    }

    /// The same for a location that a statement writes, which cannot be a pattern.
    pub fn locate_target(&self, text: &str) -> Result<Location> {
        let target = match &self.confinement {
            Some(confinement) => confinement.locate_as(text, is_literal_target)?,
            None => Location::parse_as(text, is_literal_target)?,
        };
        match target.glob {
            Some(_) => plan_err!("cannot write to '{text}', which is a pattern and not one place"),
            None => Ok(target),
        }
    }

    /// Refuses what a confined session may not reach, before DataFusion asks the file system about it.
    pub fn check_named(&self, text: &str) -> Result<()> {
        let confinement = self.confinement.as_ref();
        confinement.map_or(Ok(()), |confinement| confinement.locate(text).map(drop))
    }

    /// Whether this session could read all that any other has read as the table at `locations`. May block.
    pub fn reaches_all_of(&self, locations: &str) -> bool {
        self.confinement.as_ref().is_none_or(|confinement| {
            locations
                .split(", ")
                .all(|location| confinement.allows_all_of(location))
        })
    }

    /// Names what a confined session may reach.
    pub fn scope(&self) -> Option<&str> {
        self.confinement.as_deref().map(Confinement::scope)
    }

    /// The storage node that a coordinator has named.
    pub fn node_at(&self, place: &NodePlace) -> Result<Arc<PrefixNode>> {
        let mut known = self.named_nodes.lock();
        if let Some(node) = known.get(place) {
            return Ok(node.clone());
        }
        let client = Client::new(&place.address, &self.security, self.traffic.clone())?;
        let node = Arc::new(PrefixNode::new(client, Path::parse(&place.prefix)?));
        known.insert(place.clone(), node.clone());
        Ok(node)
    }

    fn open(&self, url: &ObjectStoreUrl) -> Result<RegisteredStore> {
        if let Some(confinement) = &self.confinement {
            confinement.check_store(url)?;
        }
        let parsed: &Url = url.as_ref();
        // DataFusion's default local store cannot tell an overwrite within one clock tick.
        let is_default =
            |store: &Arc<dyn ObjectStore>| store.to_string() == "LocalFileSystem(file:///)";
        let registered = self
            .registered
            .get_store(parsed)
            .ok()
            .filter(|store| !is_default(store));
        let address_of = |store: &Option<Arc<dyn ObjectStore>>| {
            store.as_ref().map(|store| Arc::as_ptr(store).addr())
        };

        let mut opened = self.opened.lock();
        if let Some(known) = opened
            .get(url)
            .filter(|known| address_of(&known.registered) == address_of(&registered))
        {
            return Ok(known.clone());
        }
        let mut node: Option<Arc<dyn NearData>> = None;
        let (identity, objects) = match &registered {
            Some(store) => (
                identity_of(url, store),
                counted(store.clone(), self.traffic.clone()),
            ),
            None if parsed.scheme() == "ndp" => {
                let client = Client::new(parsed.authority(), &self.security, self.traffic.clone())?;
                node = Some(Arc::new(PrefixNode::new(client.clone(), Path::default())));
                (
                    url.to_string(),
                    Arc::new(NodeStore::new(client)) as Arc<dyn ObjectStore>,
                )
            }
            None => {
                let opened = open_store(parsed, &self.options, self.traffic.clone())?;
                (opened.identity, opened.store)
            }
        };
        let objects = match &self.confinement {
            Some(confinement) => Arc::new(Confined {
                confinement: confinement.clone(),
                url: url.clone(),
                store: objects,
            }),
            None => objects,
        };
        let is_local = registered.is_none() && parsed.scheme() == "file";
        let new = RegisteredStore {
            store: Arc::new(
                Store::new(url.clone(), identity, objects)
                    .with_local_root(is_local.then(|| "/".into()))
                    .with_named(registered.is_none()),
            ),
            registered,
            node,
        };
        opened.insert(url.clone(), new.clone());
        Ok(new)
    }
}

/// What a catalog's client needs.
#[cfg(feature = "iceberg")]
impl StoreRegistry {
    pub(crate) fn web_service(&self, url: &Url) -> Result<WebService> {
        Ok(WebService::new(url, &self.options, self.traffic.clone())?)
    }

    pub(crate) fn aws_signer(
        &self,
        url: &Url,
        service: &str,
        region: Option<&str>,
    ) -> Result<AwsSigner> {
        Ok(AwsSigner::new(url, &self.options, service, region)?)
    }

    /// Whether the session is known to have a way into that bucket, without any request.
    pub(crate) fn has_s3_credentials(&self, url: &ObjectStoreUrl) -> bool {
        let url: &Url = url.as_ref();
        self.registered.get_store(url).is_ok()
            || nearside_stores::has_s3_credentials(url, &self.options)
    }

    /// A store that only the caller has, since the catalog and not the confinement decides what it
    /// reaches. It shares cached bytes only with stores of the same `scope`.
    pub(crate) fn vended_store(
        &self,
        url: &ObjectStoreUrl,
        scope: &str,
        place: &VendedPlace,
        vendor: Arc<dyn CredentialVendor>,
    ) -> Result<Arc<Store>> {
        let traffic = self.traffic.clone();
        let opened = open_vended_store(url.as_ref(), &self.options, place, vendor, traffic)?;
        self.vended.lock().insert(url.clone());
        let identity = format!("{} for {scope}", opened.identity);
        Ok(Arc::new(Store::new(url.clone(), identity, opened.store)))
    }
}

/// Another kind of store, such as one in memory, may reuse its ETags. What is
/// cached from it serves only this registration.
fn identity_of(url: &ObjectStoreUrl, store: &Arc<dyn ObjectStore>) -> String {
    let name = store.to_string();
    match CLOUD_STORES.iter().any(|cloud| name.starts_with(cloud)) {
        true => format!("{url} {name}"),
        false => format!(
            "{url} {} {:p} {:?}",
            std::process::id(),
            Arc::as_ptr(store),
            SystemTime::now()
        ),
    }
}

impl ObjectStoreRegistry for StoreRegistry {
    fn register_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.registered.register_store(url, store)
    }

    fn deregister_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        self.registered.deregister_store(url)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        let url = ObjectStoreUrl::parse(&url[..Position::BeforePath])?;
        match self.store(&url) {
            Ok(store) => Ok(store.objects().clone()),
            // DataFusion looks up the store of every scan, although ours brings its own.
            Err(error) if self.vended.lock().contains(&url) => {
                Ok(Arc::new(Unopened::new(url, &error)))
            }
            Err(error) => Err(error),
        }
    }
}
