//! Wires Nearside into a DataFusion session.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use datafusion::catalog::{MemorySchemaProvider, SchemaProvider};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use nearside_physical_plans::ScanContext;

use crate::caching::{CacheStatement, CacheTable};
use crate::lake::{DataSchema, Lake, Location, ParquetFactory, Stores};
use crate::{Builder, Error, Result, Statistics};

/// A DataFusion session with Nearside in it. Clones share the session.
#[derive(Clone)]
pub struct Nearside {
    context: SessionContext,
    lake: Arc<Lake>,
}

impl Nearside {
    /// The default settings: a cache in the user's cache folder, and no tables yet.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The session, for DataFusion's own API.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// Plans one statement, as [`SessionContext::sql`] does, and also understands
    /// `CACHE TABLE` and `UNCACHE TABLE`. It lists each table once, where that lists twice.
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        let state = self.context.state();
        if let Some(statement) = CacheStatement::parse(sql)? {
            return Ok(statement.run(&self.context, state, &self.lake).await?);
        }
        Ok(match state.create_logical_plan(sql).await? {
            plan @ (LogicalPlan::Ddl(_) | LogicalPlan::Statement(_)) => {
                self.context.execute_logical_plan(plan).await?
            }
            // The same state, so that the listings made for it are known to be fresh.
            plan => DataFrame::new(state, plan),
        })
    }

    /// Where the session's data has come from so far.
    pub fn statistics(&self) -> Statistics {
        let (traffic, scans) = (self.lake.stores.traffic(), &self.lake.scans);
        Statistics {
            storage_bytes: traffic.bytes(),
            storage_requests: traffic.requests(),
            pushed_row_groups: scans.pushed_row_groups(),
            cache_bytes: scans.cache_bytes(),
            shuffle_bytes: 0,
        }
    }

    /// Waits until what queries have read is in the cache pool, where other processes see it.
    pub async fn flush_cache(&self) {
        self.lake.scans.flush().await;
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
    /// tables go through Nearside when they come from [`with_data`](Self::with_data),
    /// `FROM 'url'` or `CREATE EXTERNAL TABLE`.
    pub async fn build_on(self, mut session: SessionStateBuilder) -> Result<Nearside> {
        let runtime = session.runtime_env().take().unwrap_or_default();
        let stores = Arc::new(Stores::new(&self, runtime.object_store_registry.clone())?);
        let lake = Arc::new(Lake::new(
            stores.clone(),
            ScanContext::new(self.pool_or_warning()),
            self.max_staleness,
        ));

        // DataFusion's own listings would otherwise never expire.
        let mut runtime = RuntimeEnvBuilder::from_runtime_env(&runtime)
            .with_object_store_registry(stores)
            .with_object_list_cache_limit(0);
        runtime.cache_manager.list_files_cache = None;
        if let Some(bytes) = self.memory_limit {
            runtime = runtime.with_memory_limit(usize::try_from(bytes).unwrap_or(usize::MAX), 1.0);
        }
        if let Some(dir) = &self.temp_dir {
            runtime.disk_manager = None;
            runtime = runtime.with_temp_file_path(dir);
        }
        if let Some(threads) = self.threads {
            session
                .config()
                .get_or_insert_default()
                .options_mut()
                .execution
                .target_partitions = threads.max(1);
        }
        let session = nearside_optimizer_rules::install(session, self.pushdown)
            .with_runtime_env(runtime.build_arc()?)
            .with_table_factory("PARQUET".to_owned(), Arc::new(ParquetFactory(lake.clone())));

        let context = SessionContext::new_with_state(session.build());
        self.register_schemas(&context, &lake).await?;
        Ok(Nearside { context, lake })
    }

    async fn register_schemas(&self, context: &SessionContext, lake: &Arc<Lake>) -> Result<()> {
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
        for (name, roots) in roots {
            let defined = catalog
                .schema(&name)
                .unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()));
            let schema =
                DataSchema::open(defined, roots, lake.clone(), name == names.default_schema)
                    .await?;
            catalog.register_schema(&name, Arc::new(schema))?;
        }

        if catalog.schema("system").is_none() {
            let system = MemorySchemaProvider::new();
            system.register_table(
                "cache".to_owned(),
                Arc::new(CacheTable::new(lake.scans.cache().cloned())),
            )?;
            catalog.register_schema("system", Arc::new(system))?;
        }
        Ok(())
    }
}
