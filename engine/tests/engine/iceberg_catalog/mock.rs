//! An Iceberg REST catalog in memory. Iceberg's own library checks and applies its commits.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use iceberg::spec::{
    FormatVersion, Schema, SortOrder, TableMetadata, TableMetadataBuilder, UnboundPartitionSpec,
};
use iceberg::{TableRequirement, TableUpdate};
use parking_lot::Mutex;
use serde_json::{Value, from_value, json};

use super::server::{Reply, Request, Server};

/// Small, so that every longer list has pages.
const PAGE: usize = 2;
const SEPARATOR: char = '\u{1f}';

/// A namespace and a name.
type Name = (Vec<String>, String);
/// Is given a request, and a way to have the catalog carry it out.
type Hook = dyn Fn(&Request, &dyn Fn() -> Reply) -> Reply + Send + Sync;

#[derive(Default)]
struct State {
    warehouse: String,
    namespaces: BTreeSet<Vec<String>>,
    /// Each with the number of its last commit.
    tables: BTreeMap<Name, (TableMetadata, usize)>,
    staged: BTreeMap<Name, Vec<TableMetadata>>,
    /// Counts commits and staged tables.
    changes: usize,
}

pub(crate) struct MockCatalog {
    pub(crate) server: Server,
    state: Arc<Mutex<State>>,
    hook: Arc<Mutex<Option<Arc<Hook>>>>,
}

impl MockCatalog {
    /// Its tables lie under `warehouse`, a path or a URL. It has the namespace `sales`.
    pub(crate) fn start(warehouse: &str) -> Self {
        let state = Arc::new(Mutex::new(State {
            warehouse: warehouse.to_owned(),
            ..State::default()
        }));
        let hook = Arc::<Mutex<Option<Arc<Hook>>>>::default();
        let (shared, current) = (state.clone(), hook.clone());
        let server = Server::start(move |request| {
            let carry_out = || shared.lock().answer(request);
            let hook = current.lock().clone();
            match hook {
                Some(hook) => hook(request, &carry_out),
                None => carry_out(),
            }
        });
        let catalog = Self {
            server,
            state,
            hook,
        };
        catalog.add_namespace(&["sales"]);
        catalog
    }

    /// The statement that attaches it as `lake`. `options` start with a comma.
    pub(crate) fn attach(&self, options: &str) -> String {
        let url = &self.server.url;
        format!("ATTACH '{url}' AS lake (TYPE iceberg{options})")
    }

    pub(crate) fn add_namespace(&self, levels: &[&str]) {
        let levels = levels.iter().map(ToString::to_string).collect();
        self.state.lock().namespaces.insert(levels);
    }

    /// Puts `hook` in front of the catalog, in place of an earlier one.
    pub(crate) fn intercept(
        &self,
        hook: impl Fn(&Request, &dyn Fn() -> Reply) -> Reply + Send + Sync + 'static,
    ) {
        *self.hook.lock() = Some(Arc::new(hook));
    }

    /// A table in `sales`.
    pub(crate) fn metadata(&self, name: &str) -> TableMetadata {
        let name = (vec!["sales".to_owned()], name.to_owned());
        self.state.lock().tables[&name].0.clone()
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Reply {
        let segments = request.segments();
        let segments: Vec<&str> = segments.iter().map(String::as_str).collect();
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        match (request.method.as_str(), segments.as_slice()) {
            ("GET", ["v1", "config"]) => Reply::json(
                json!({"defaults": {"prefix": "other"}, "overrides": {"prefix": "main"}}),
            ),
            ("GET", ["v1", "main", "namespaces"]) => {
                let parent = request.parameter("parent");
                let parent = parent.as_deref().map(levels).unwrap_or_default();
                let children =
                    (self.namespaces.iter()).filter(|it| it[..it.len() - 1] == parent[..]);
                page(
                    request,
                    "namespaces",
                    children.map(|it| json!(it)).collect(),
                )
            }
            ("POST", ["v1", "main", "namespaces"]) => {
                let namespace = from_value(body["namespace"].clone()).unwrap();
                match self.namespaces.insert(namespace) {
                    true => Reply::json(body),
                    false => Reply::error(409, "Namespace already exists"),
                }
            }
            (_, ["v1", "main", "namespaces", namespace, ..])
                if !self.namespaces.contains(&levels(namespace)) =>
            {
                Reply::error(404, "Namespace does not exist")
            }
            ("GET", ["v1", "main", "namespaces", namespace, "tables"]) => {
                let tables = self
                    .tables
                    .keys()
                    .filter(|name| name.0 == levels(namespace));
                let tables = tables.map(|name| json!({"namespace": name.0, "name": name.1}));
                page(request, "identifiers", tables.collect())
            }
            ("POST", ["v1", "main", "namespaces", namespace, "tables"]) => {
                let name = body["name"].as_str().unwrap().to_owned();
                self.stage((levels(namespace), name), &body)
            }
            ("GET", ["v1", "main", "namespaces", namespace, "tables", name]) => {
                self.load(&(levels(namespace), name.to_string()), request)
            }
            ("POST", ["v1", "main", "namespaces", namespace, "tables", name]) => {
                let name = (levels(namespace), name.to_string());
                match self.commit(&name, &body) {
                    Ok(()) => self.load(&name, request),
                    Err(refusal) => refusal,
                }
            }
            _ => Reply::new(404, "<html>Not Found</html>"),
        }
    }

    fn load(&self, name: &Name, request: &Request) -> Reply {
        let Some((metadata, commit)) = self.tables.get(name) else {
            return Reply::error(404, "Table does not exist");
        };
        let e_tag = format!("\"{commit}\"");
        if request.header("if-none-match") == e_tag {
            return Reply::new(304, "");
        }
        let location = format!("{}/metadata/{commit}.metadata.json", metadata.location());
        let loaded = json!({"metadata-location": location, "metadata": metadata});
        Reply::json(loaded).with("etag", e_tag)
    }

    fn stage(&mut self, name: Name, body: &Value) -> Reply {
        // Iceberg's own server wants the id.
        if body["stage-create"] != true || body["partition-spec"]["spec-id"].is_null() {
            return Reply::error(400, "Not a staged table with a spec");
        }
        if self.tables.contains_key(&name) {
            return Reply::error(409, "Table already exists");
        }
        self.changes += 1;
        let builder = TableMetadataBuilder::new(
            from_value::<Schema>(body["schema"].clone()).unwrap(),
            from_value::<UnboundPartitionSpec>(body["partition-spec"].clone()).unwrap(),
            SortOrder::unsorted_order(),
            format!("{}/table{}", self.warehouse, self.changes),
            FormatVersion::V2,
            HashMap::new(),
        );
        let metadata = builder.unwrap().build().unwrap().metadata;
        let reply = Reply::json(json!({"metadata": metadata}));
        self.staged.entry(name).or_default().push(metadata);
        reply
    }

    fn commit(&mut self, name: &Name, body: &Value) -> Result<(), Reply> {
        let requirements: Vec<TableRequirement> = from_value(body["requirements"].clone()).unwrap();
        let updates: Vec<TableUpdate> = from_value(body["updates"].clone()).unwrap();
        let current = self.tables.get(name).map(|(metadata, _)| metadata);
        for requirement in requirements {
            let checked = requirement.check(current);
            checked.map_err(|error| Reply::error(409, error.message()))?;
        }
        let is_assigned = |staged: &&TableMetadata| {
            let uuid = staged.uuid();
            updates.contains(&TableUpdate::AssignUuid { uuid })
        };
        let staged = self
            .staged
            .get(name)
            .into_iter()
            .flatten()
            .find(is_assigned);
        let base = current.or(staged).cloned();
        let base = base.ok_or_else(|| Reply::error(404, "Table does not exist"))?;
        let invalid = |error: iceberg::Error| Reply::error(400, error.message());
        let mut builder = base.into_builder(None);
        for update in updates {
            builder = update.apply(builder).map_err(invalid)?;
        }
        let metadata = builder.build().map_err(invalid)?.metadata;
        self.changes += 1;
        self.tables.insert(name.clone(), (metadata, self.changes));
        Ok(())
    }
}

fn levels(namespace: &str) -> Vec<String> {
    namespace.split(SEPARATOR).map(str::to_owned).collect()
}

fn page(request: &Request, key: &str, all: Vec<Value>) -> Reply {
    let token = request.parameter("pageToken").unwrap_or_default();
    let start: usize = token.trim_start_matches("a+b&").parse().unwrap_or(0);
    let next = (start + PAGE < all.len()).then(|| format!("a+b&{}", start + PAGE));
    let mut body = json!({"next-page-token": next});
    body[key] = all.into_iter().skip(start).take(PAGE).collect();
    Reply::json(body)
}
