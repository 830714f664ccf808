//! Wires Nearside into a DataFusion session.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use datafusion::catalog::{MemorySchemaProvider, SchemaProvider};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use futures::future::try_join_all;
use nearside_physical_plans::{ScanContext, declare_built_ins};
use nearside_qat_io::open_engine;
use nearside_sql::{HomeSchema, Macros};
use nearside_tables::{Confinement, CopyTargets, Lake, Location, StoreRegistry, StoreSettings};

use crate::attached::AttachedCatalogs;
use crate::caching::{cache_table, default_pool_dir, numa_table};
use crate::catalog::{
    Catalog, DataSchema, KeptSchema, StoredCatalog, StoredSchema, TemporaryTables,
    with_temporary_views,
};
use crate::cluster::Workers;
use crate::memory::{Budget, limit_of};
use crate::programs::{Programs, RunProgram, forget_functions, sandbox};
use crate::system_table::codec_table;
use crate::{Access, Builder, Context, Error, Result, Statistics, Task, planner};

/// A DataFusion session with Nearside in it. Clones share the session.
#[derive(Clone)]
pub struct Nearside {
    pub(crate) context: Context,
    pub(crate) shared: Arc<SessionShared>,
    /// Set for a connection.
    pub(crate) access: Option<Access>,
}

/// What a session has in common with its connections.
pub(crate) struct SessionShared {
    pub(crate) root: SessionContext,
    pub(crate) lake: Arc<Lake>,
    pub(crate) catalog: Option<Arc<Catalog>>,
    pub(crate) temporary: Arc<TemporaryTables>,
    /// The name of the catalog that has `data_schemas`.
    data_catalog: String,
    pub(crate) data_schemas: DataSchemas,
    pub(crate) attached: AttachedCatalogs,
    pub(crate) programs: Arc<Programs>,
    workers: Option<Workers>,
}

type DataSchemas = BTreeMap<String, Arc<DataSchema>>;

impl Nearside {
    /// The default settings: a cache in the user's cache folder, and no tables yet.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The session, for DataFusion's own API.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Plans one statement, as [`SessionContext::sql`] does, and also understands
    /// `CACHE TABLE`, `UNCACHE TABLE`, `ATTACH`, `DETACH`, `USE`, `CREATE MACRO`, temporary tables,
    /// `CREATE TABLE` for Delta and Iceberg, and `CREATE FUNCTION ... LANGUAGE wasm`. It lists each table once, where that lists twice.
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        self.plan(sql).await?.run().await
    }

    /// A session for one client. It shares the tables, the cache and the memory limit, and has its own
    /// settings, macros and temporary tables and views. Its [`sql`](Self::sql) and [`plan`](Self::plan) enforce
    /// `access`, and let no setting raise a limit; its [`context`](Self::context) checks nothing.
    pub fn connection(&self, access: Access) -> Self {
        let mut state = self.shared.root.state();
        let catalogs = with_temporary_views(state.catalog_list().as_ref(), &self.shared.attached);
        state.register_catalog_list(catalogs);
        (state.config_mut()).set_extension(Arc::<Macros>::default());
        forget_functions(&mut state);
        RunProgram::register(&mut state, &self.shared.programs, Some(access));
        Self {
            context: Context::new(
                SessionContext::new_with_state(state),
                self.shared.lake.clone(),
            ),
            shared: self.shared.clone(),
            access: Some(access),
        }
    }

    /// What the last of `tasks` emits, when each receives the batches of the one before.
    ///
    /// They may read the objects under `path`, and run at its storage node if it has one and pushdown
    /// is on. Ports or arguments whose types do not fit are refused now; the tasks run when the frame does.
    pub async fn run_tasks(
        &self,
        path: &str,
        tasks: impl IntoIterator<Item = Task>,
    ) -> Result<DataFrame> {
        self.access.map_or(Ok(()), Access::check_loading)?;
        let table = self.shared.programs.chain(path, tasks).await?;
        Ok(self.context.read_table(table)?)
    }

    /// As [`refresh_tables`](Self::refresh_tables), for the schemas whose names are wanted, in one catalog or in all.
    /// Of an attached catalog's other schemas it lists only the names.
    pub async fn refresh_tables_in(
        &self,
        catalog: Option<&str>,
        is_wanted: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<()> {
        let is_named = |name: &str| catalog.is_none_or(|it| it == name);
        self.shared
            .attached
            .refresh_schemas(is_named, is_wanted)
            .await;
        if is_named(&self.shared.data_catalog) {
            let mut listings = vec![];
            for (name, schema) in &self.shared.data_schemas {
                listings.extend(is_wanted(name).then(|| schema.refresh()));
            }
            try_join_all(listings).await?;
        }
        Ok(())
    }

    /// Lists the data locations and the attached catalogs again, so that DataFusion's catalog names
    /// their newest tables. A query finds a new table without it.
    pub async fn refresh_tables(&self) -> Result<()> {
        self.shared.attached.refresh(|_| true).await;
        self.refresh_data().await
    }

    /// As [`refresh_tables`](Self::refresh_tables), for the catalog of this name alone.
    pub async fn refresh_catalog(&self, name: &str) -> Result<()> {
        match self.shared.attached.get(name) {
            Some(_) => {
                (self
                    .shared
                    .attached
                    .refresh(|it| it.eq_ignore_ascii_case(name)))
                .await
            }
            None => self.refresh_data().await?,
        }
        Ok(())
    }

    pub(crate) async fn refresh_data(&self) -> Result<()> {
        let schemas = self.shared.data_schemas.values();
        try_join_all(schemas.map(|schema| schema.refresh())).await?;
        Ok(())
    }

    /// Where the session's data has come from so far.
    pub fn statistics(&self) -> Statistics {
        let Lake { stores, scans, .. } = &*self.shared.lake;
        let workers = self.shared.workers.as_ref();
        let mut total = workers.map(Workers::statistics).unwrap_or_default();
        total.storage_bytes += stores.traffic().bytes();
        total.storage_requests += stores.traffic().requests();
        total.storage_wait = scans.store_wait();
        total.pushed_row_groups += scans.pushed_row_groups();
        total.cache_bytes += scans.cache_bytes();
        (total.rows_to_scan, total.rows_scanned) = scans.progress();
        total
    }

    /// Waits until the writes that were cancelled have removed their files, and flushes the cache.
    /// Call it before the process exits.
    pub async fn close(&self) {
        nearside_stores::finish_aborts().await;
        self.shared.lake.close_standard_input();
        self.flush_cache().await;
    }

    /// How many bytes each gzip engine has handled, as a metric's name, its help and its value.
    pub fn codec_counters(&self) -> Vec<(String, &'static str, u64)> {
        self.shared.lake.scans.engine().counters()
    }

    /// Waits until what queries have read is in the cache pool, where other processes see it.
    pub async fn flush_cache(&self) {
        self.shared.lake.scans.flush().await;
    }
}

impl fmt::Debug for Nearside {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nearside")
            .field("session", &self.context.session_id())
            .finish_non_exhaustive()
    }
}

impl Builder {
    /// A session with DataFusion's default features and `information_schema`.
    pub async fn build(self) -> Result<Nearside> {
        let config = SessionConfig::new().with_information_schema(true);
        self.build_on(
            SessionStateBuilder::new()
                .with_config(config)
                .with_default_features(),
        )
        .await
    }

    /// Adds Nearside to a session that you have configured.
    ///
    /// Your functions, rules, catalogs, stores and query planner stay. Parquet
    /// tables go through Nearside when they come from [`with_data`](Self::with_data), `FROM 'url'`,
    /// `CREATE EXTERNAL TABLE`, [`Context::read_parquet`] or [`Context::register_parquet`].
    pub async fn build_on(self, mut session: SessionStateBuilder) -> Result<Nearside> {
        let runtime = session.runtime_env().take().unwrap_or_default();
        let config = session.config().get_or_insert_default();
        let catalog_name = config.options().catalog.default_catalog.clone();
        let data_catalog = catalog_name.clone();
        let home = HomeSchema {
            catalog: catalog_name.clone(),
            schema: config.options().catalog.default_schema.clone(),
        };
        let temporary = Arc::<TemporaryTables>::default();
        let catalog = self
            .catalog
            .as_deref()
            .map(|path| Catalog::open(path, catalog_name, temporary.clone()))
            .transpose()?
            .map(Arc::new);
        let confinement = self.confinement(catalog.as_deref())?;
        let (lake, runtime) = self.lake_and_runtime(&runtime, confinement)?;
        if let Some(input) = self.standard_input.clone() {
            let folder = self.temp_dir.clone().unwrap_or_else(std::env::temp_dir);
            lake.read_standard_input(input, folder);
        }
        let workers = Workers::of(&self, &lake, &runtime)?;
        if let Some(threads) = self.threads {
            session
                .config()
                .get_or_insert_default()
                .options_mut()
                .execution
                .target_partitions = threads.max(1);
        }
        let session = nearside_sql::install(session);
        let memory_limit = limit_of(runtime.memory_pool.as_ref());
        let session = planner::install(session, self.pushdown, workers.clone())?;
        let mut state = session
            .with_analyzer_rule(Arc::new(CopyTargets(lake.clone())))
            .with_runtime_env(runtime)
            .build();
        state.config_mut().options_mut().sql_parser.collect_spans = true;
        let config = state.config_mut();
        config.set_extension(lake.clone());
        config.set_extension(crate::time_travel::extension(catalog.is_some()));
        config.set_extension(crate::file_functions::extension());
        config.set_extension(Arc::new(home));
        config.set_extension(Arc::<Macros>::default());
        nearside_tables::register(&mut state, &lake)?;
        let programs = Arc::new(Programs {
            lake: lake.clone(),
            sandbox: Arc::new(sandbox(self.program_limits, memory_limit)),
        });
        RunProgram::register(&mut state, &programs, None);

        let attached = AttachedCatalogs::default();
        let catalogs = attached.beside(state.catalog_list().clone());
        state.register_catalog_list(catalogs.clone());

        let context = SessionContext::new_with_state(state);
        lake.serve(&context);
        let data_schemas = self
            .register_schemas(&context, &lake, catalog.as_ref())
            .await?;
        for attachment in &self.attachments {
            let attaching = attached.attach(attachment, &lake, catalogs.as_ref(), true);
            attaching.await?;
        }
        let root = context.clone();
        let shared = Arc::new(SessionShared {
            root,
            lake,
            catalog,
            temporary,
            data_catalog,
            data_schemas,
            attached,
            programs,
            workers,
        });
        Ok(Nearside {
            context: Context::new(context, shared.lake.clone()),
            shared,
            access: None,
        })
    }

    /// The stores and the cache, and `base` with them and the limits in it.
    pub(crate) fn lake_and_runtime(
        &self,
        base: &RuntimeEnv,
        confinement: Option<Confinement>,
    ) -> Result<(Arc<Lake>, Arc<RuntimeEnv>)> {
        let budget = Budget::of(self.memory_limit, &base.memory_pool);
        let scans = self.scan_context(&budget)?;
        let registered = base.object_store_registry.clone();
        let settings = StoreSettings {
            options: self.store_options.clone(),
            security: self.security.clone(),
            nodes: self.nodes.clone(),
        };
        let stores = Arc::new(StoreRegistry::new(settings, registered, confinement)?);
        let lake = Lake::new(stores.clone(), scans, self.max_staleness, &budget.pool);

        // DataFusion's own listings would otherwise never expire.
        let mut runtime = RuntimeEnvBuilder::from_runtime_env(base)
            .with_object_store_registry(stores)
            .with_memory_pool(budget.pool)
            .with_object_list_cache_limit(0);
        runtime.cache_manager.list_files_cache = None;
        if let Some(dir) = &self.temp_dir {
            runtime.disk_manager = None;
            runtime = runtime.with_temp_file_path(dir);
        }
        let runtime = runtime
            .build_arc()
            .map_err(|error| match (error, &self.temp_dir) {
                (DataFusionError::IoError(cause), Some(dir)) => {
                    Error::unusable_temp_dir(dir, &cause)
                }
                (error, _) => error.into(),
            })?;
        Ok((Arc::new(lake), runtime))
    }

    pub(crate) fn scan_context(&self, budget: &Budget) -> Result<ScanContext> {
        declare_built_ins(nearside_sql::built_ins);
        let engine =
            open_engine(self.codec).map_err(|error| Error::configuration(error.to_string()))?;
        let scans = ScanContext::new(self.pool_or_warning(budget.queue_bytes)).with_engine(engine);
        let scans = scans.with_memos_within(budget.pool.memory_limit());
        Ok(scans.with_memory(&budget.pool, budget.footer_bytes as usize))
    }

    fn confinement(&self, catalog: Option<&Catalog>) -> Result<Option<Confinement>> {
        let Some(others) = &self.allowed else {
            return Ok(None);
        };
        let tables = catalog.map(|catalog| catalog.tables_folder().display().to_string());
        let allowed = self
            .data
            .iter()
            .map(|(_, url)| url)
            .chain(others)
            .chain(&tables);
        let allowed = allowed
            .map(|url| Ok(Location::parse(url)?))
            .collect::<Result<_>>()?;
        let mut hidden = self.hidden.clone();
        hidden.extend(catalog.into_iter().flat_map(Catalog::own_files));
        hidden.extend(self.cache_dir.clone().into_iter().chain(default_pool_dir()));
        hidden.extend(self.extra_cache_dirs.iter().cloned());
        let spills = self.temp_dir.as_deref();
        Ok(Some(Confinement::new(allowed, &hidden, spills)?))
    }

    async fn register_schemas(
        &self,
        context: &SessionContext,
        lake: &Arc<Lake>,
        stored: Option<&Arc<Catalog>>,
    ) -> Result<DataSchemas> {
        let names = context.copied_config().options().catalog.clone();
        let Some(catalog) = context.catalog(&names.default_catalog) else {
            let name = names.default_catalog;
            return Err(Error::configuration(format!(
                "the session has no default catalog {name}"
            )));
        };

        let mut roots = BTreeMap::from([(names.default_schema.clone(), vec![])]);
        for (schema, url) in &self.data {
            let schema = schema.as_ref().unwrap_or(&names.default_schema);
            roots
                .entry(schema.clone())
                .or_default()
                .push(Location::parse(url)?);
        }
        let mut data_schemas = DataSchemas::new();
        for (name, roots) in roots {
            let own = catalog.schema(&name);
            let mut defined: Arc<dyn SchemaProvider> =
                Arc::new(own.map_or_else(KeptSchema::default, KeptSchema));
            if let Some(stored) = stored {
                defined = StoredSchema::over(defined, &name, stored);
            }
            let schema =
                DataSchema::open(defined, roots, lake.clone(), name == names.default_schema)
                    .await?;
            let schema = Arc::new(schema);
            catalog.register_schema(&name, schema.clone())?;
            data_schemas.insert(name, schema);
        }

        if catalog.schema("system").is_none() {
            let system = MemorySchemaProvider::new();
            let codec = codec_table(lake.scans.engine().clone());
            system.register_table("cache".to_owned(), Arc::new(cache_table(lake.clone())))?;
            system.register_table("codec".to_owned(), Arc::new(codec))?;
            system.register_table("numa".to_owned(), Arc::new(numa_table(lake)))?;
            catalog.register_schema("system", Arc::new(system))?;
        }
        if let Some(stored) = stored {
            stored.session.get_or_init(|| context.state_weak_ref());
            let with_stored = StoredCatalog {
                own: catalog,
                catalog: stored.clone(),
                registered: Default::default(),
            };
            context.register_catalog(names.default_catalog, Arc::new(with_stored));
        }
        Ok(data_schemas)
    }
}
