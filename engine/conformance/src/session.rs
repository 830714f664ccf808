//! A session whose queries take one path, and whose tables are files.

use std::collections::HashMap;
use std::sync::Arc;

use nearside::datafusion::arrow::array::RecordBatch;
use nearside::datafusion::arrow::compute::concat_batches;
use nearside::datafusion::catalog::TableProvider;
use nearside::datafusion::common::TableReference;
use nearside::datafusion::datasource::MemTable;
use nearside::datafusion::error::DataFusionError;
use nearside::datafusion::physical_plan::collect_partitioned;
use nearside::datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use nearside::datafusion::sql::sqlparser::dialect::GenericDialect;
use nearside::datafusion::sql::sqlparser::keywords::Keyword;
use nearside::datafusion::sql::sqlparser::parser::Parser;
use nearside::datafusion::sql::sqlparser::tokenizer::Token;
use nearside::{Nearside, Pushdown, Statistics, StorageNode, Worker};
use parking_lot::Mutex;

use crate::failure::{QueryFailure, guarded};
use crate::lake::{TestLake, fits_parquet, row_group_rows};
use crate::path::Path;

const CACHE_BYTES: u64 = 64 << 20;

/// A chunk of which the first pass needed little is cached by the second.
const PASSES_TO_CACHE: usize = 2;

pub(crate) struct PathSession {
    pub(crate) path: Path,
    /// `None` on the stock path.
    nearside: Option<Nearside>,
    context: SessionContext,
    /// The tables that SQL has made, as DataFusion keeps them, for the next statement that changes one.
    tables: Mutex<HashMap<String, Arc<dyn TableProvider>>>,
    _node: Option<StorageNode>,
    _workers: Vec<Worker>,
    lake: Arc<TestLake>,
}

pub(crate) struct QueryResult {
    pub(crate) columns: usize,
    pub(crate) batches: Vec<RecordBatch>,
    /// Whether statistics show that these rows came along the session's path. Those of a query
    /// that reads no row group do not.
    pub(crate) took_path: bool,
}

impl PathSession {
    pub(crate) async fn open(path: Path, lake: Arc<TestLake>) -> Result<Self, QueryFailure> {
        let base = || Nearside::builder().with_threads(path.partitions());
        let uncached = || base().without_cache();
        let (mut node, mut workers) = (None, vec![]);
        let settings = match path {
            Path::Stock => None,
            Path::Plain => Some(uncached().with_data(lake.root())),
            Path::Cached => {
                let settings = base().with_cache_dir(lake.cache_dir());
                Some(settings.with_cache_size(CACHE_BYTES).with_data(lake.root()))
            }
            Path::Pushed => {
                let started = uncached().storage_node(&lake.root(), "127.0.0.1:0").await?;
                let url = format!("ndp://{}/", node.insert(started).address());
                Some(uncached().with_data(url).with_pushdown(Pushdown::Always))
            }
            Path::Workers => {
                for _ in 0..2 {
                    workers.push(uncached().worker("127.0.0.1:0").await?);
                }
                let addresses = workers.iter().map(|worker| worker.address().to_string());
                Some(uncached().with_data(lake.root()).with_workers(addresses))
            }
        };
        let (nearside, context) = match settings {
            Some(settings) => {
                let nearside = Box::pin(settings.build()).await?;
                let context = SessionContext::clone(nearside.context());
                (Some(nearside), context)
            }
            None => {
                let config = SessionConfig::new().with_target_partitions(path.partitions());
                let config = config.with_information_schema(true);
                (None, SessionContext::new_with_config(config))
            }
        };
        let session = Self {
            path,
            nearside,
            context,
            tables: Mutex::default(),
            _node: node,
            _workers: workers,
            lake,
        };
        if path == Path::Workers {
            session
                .run("SET nearside.min_distributed_bytes = 0")
                .await?;
            let small_batches = "SET datafusion.execution.batch_size = 4";
            session.run(small_batches).await?;
        }
        Ok(session)
    }

    /// Runs any statement. A table that it makes or changes is stored in the lake.
    pub(crate) async fn run(&self, sql: &str) -> Result<QueryResult, QueryFailure> {
        guarded(Box::pin(async {
            let Some(table) = changed_table(sql) else {
                return self.along_path(sql).await;
            };
            self.load(&table).await?;
            let outcome = self.execute(sql).await;
            self.store(&table).await?;
            Ok(outcome?.0)
        }))
        .await
    }

    /// Adds a table that no statement can change.
    pub(crate) async fn add(&self, table: &str, rows: &RecordBatch) -> Result<(), QueryFailure> {
        self.lake.write(table, rows)?;
        if self.path == Path::Stock {
            let (name, folder) = (TableReference::bare(table), self.lake.folder_of(table));
            let options = ParquetReadOptions::default();
            self.context.register_parquet(name, folder, options).await?;
        }
        Ok(())
    }

    async fn along_path(&self, sql: &str) -> Result<QueryResult, QueryFailure> {
        if let (Path::Cached, Some(nearside)) = (self.path, &self.nearside) {
            for _ in 0..PASSES_TO_CACHE {
                let before = nearside.statistics();
                let (answer, is_query) = self.execute(sql).await?;
                if !is_query || nearside.statistics().since(&before).storage_bytes == 0 {
                    return Ok(answer);
                }
                nearside.flush_cache().await;
            }
        }
        Ok(self.execute(sql).await?.0)
    }

    /// The answer, and whether the statement is a query.
    async fn execute(&self, sql: &str) -> Result<(QueryResult, bool), QueryFailure> {
        let before = self.statistics();
        let (frame, is_query) = match &self.nearside {
            Some(nearside) => {
                let statement = Box::pin(nearside.plan(sql)).await?;
                let is_query = self.path == Path::Cached && statement.columns().is_some();
                (Box::pin(statement.run()).await?, is_query)
            }
            None => (Box::pin(self.context.sql(sql)).await?, false),
        };
        let columns = frame.schema().fields().len();
        let batches = Box::pin(frame.collect()).await?;
        let read = self.statistics().since(&before);
        let took_path = match self.path {
            Path::Plain => read.storage_bytes > 0 && read.cache_bytes + read.pushed_row_groups == 0,
            Path::Cached => read.cache_bytes > 0 && read.storage_bytes == 0,
            Path::Pushed => read.pushed_row_groups > 0,
            Path::Workers => read.shuffle_bytes > 0,
            Path::Stock => true,
        };
        let answer = QueryResult {
            columns,
            batches,
            took_path,
        };
        Ok((answer, is_query))
    }

    fn statistics(&self) -> Statistics {
        let nearside = self.nearside.as_ref();
        nearside.map(Nearside::statistics).unwrap_or_default()
    }

    /// Takes a table from the lake back into memory, where DataFusion can change or drop it.
    async fn load(&self, table: &str) -> Result<(), QueryFailure> {
        let Some(provider) = self.tables.lock().remove(table) else {
            return Ok(());
        };
        let name = TableReference::bare(table);
        self.lake.remove(table)?;
        match &self.nearside {
            Some(nearside) => nearside.refresh_tables().await?,
            None => drop(self.context.deregister_table(name.clone())?),
        }
        self.context.register_table(name, provider)?;
        Ok(())
    }

    /// Moves a table that is in memory to the lake.
    async fn store(&self, table: &str) -> Result<(), QueryFailure> {
        let name = TableReference::bare(table);
        let Ok(provider) = self.context.table_provider(name.clone()).await else {
            return Ok(());
        };
        if !provider.is::<MemTable>() {
            return Ok(());
        }
        let scan = provider.scan(&self.context.state(), None, &[], None).await;
        let batches = collect_partitioned(scan?, self.context.task_ctx()).await?;
        let rows = concat_batches(&provider.schema(), batches.iter().flatten())
            .map_err(DataFusionError::from)?;
        if fits_parquet(&rows.schema()) {
            self.context.deregister_table(name)?;
            self.add(table, &rows).await?;
        } else if self.path == Path::Stock {
            return Ok(());
        } else {
            let copy = format!(
                "COPY \"{table}\" TO '{}rows.flat' OPTIONS (row_group_rows {})",
                self.lake.folder_of(table),
                row_group_rows(&rows)
            );
            self.execute(&copy).await?;
            self.context.deregister_table(name)?;
        }
        self.tables.lock().insert(table.to_owned(), provider);
        Ok(())
    }
}

/// The table of the default schema that a statement makes, changes or drops.
fn changed_table(sql: &str) -> Option<String> {
    use Keyword::*;
    const OPENINGS: [&[Keyword]; 8] = [
        &[CREATE, TABLE, IF, NOT, EXISTS],
        &[CREATE, TABLE],
        &[CREATE, OR, REPLACE, TABLE],
        &[DROP, TABLE, IF, EXISTS],
        &[DROP, TABLE],
        &[INSERT, INTO],
        &[UPDATE],
        &[DELETE, FROM],
    ];
    let mut parser = Parser::new(&GenericDialect).try_with_sql(sql).ok()?;
    OPENINGS.iter().find(|words| parser.parse_keywords(words))?;
    let name = parser.parse_identifier().ok()?;
    (parser.peek_token().token != Token::Period).then(|| match name.quote_style {
        Some(_) => name.value,
        None => name.value.to_lowercase(),
    })
}
