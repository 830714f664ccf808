//! `CACHE TABLE` and `UNCACHE TABLE`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use datafusion::catalog::TableProvider;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, TableReference, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::planner::{IdentNormalizer, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast::{Ident, ObjectName, Query, Statement};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{IsOptional, Parser};
use datafusion::sql::sqlparser::tokenizer::Token;
use nearside_physical_plans::LakeTable;
use nearside_pmem_cache::Cache;
use nearside_tables::{Lake, Lookups};

use super::cached_result::pool_failure;
use super::sources::check_shareable;
use super::{CachedResult, Results};

pub(crate) struct CacheStatement {
    table: ObjectName,
    action: Action,
}

enum Action {
    /// All columns if there are none.
    Load(Vec<Ident>),
    Keep(Box<Query>),
    Remove {
        if_exists: bool,
    },
}

impl CacheStatement {
    pub(crate) fn stores_rows(&self) -> bool {
        !matches!(self.action, Action::Remove { .. })
    }

    /// `None` for any other statement.
    pub(crate) fn parse(sql: &str, config: &ConfigOptions) -> Result<Option<Self>> {
        let Ok(mut parser) = Parser::new(&nearside_sql::Dialect).try_with_sql(sql) else {
            return Ok(None);
        };
        let Some(verb) = parser.parse_one_of_keywords(&[Keyword::CACHE, Keyword::UNCACHE]) else {
            return Ok(None);
        };
        parser.expect_keyword_is(Keyword::TABLE)?;
        let if_exists =
            verb == Keyword::UNCACHE && parser.parse_keywords(&[Keyword::IF, Keyword::EXISTS]);
        let table = parser.parse_object_name(false)?;
        let action = match verb {
            Keyword::UNCACHE => Action::Remove { if_exists },
            _ if parser.parse_keyword(Keyword::AS) => {
                let action = Action::Keep(kept_query(sql, config)?);
                return Ok(Some(Self { table, action }));
            }
            // sqlparser's own `CACHE TABLE` has no column list.
            _ => Action::Load(parser.parse_parenthesized_column_list(IsOptional::Optional, false)?),
        };
        while parser.consume_token(&Token::SemiColon) {}
        parser.expect_token(&Token::EOF)?;
        Ok(Some(Self { table, action }))
    }

    /// Whether it does no more than a query of the table would.
    pub(crate) fn only_reads(&self) -> bool {
        matches!(self.action, Action::Load(_))
    }

    /// Does the work, and returns one row: the table, and the bytes that it holds or has freed.
    pub(crate) async fn run(
        self,
        context: &SessionContext,
        state: SessionState,
        lake: &Lake,
    ) -> Result<DataFrame> {
        let Some(cache) = lake.scans.cache() else {
            return plan_err!("this session has no cache");
        };
        let normalize = state.config_options().sql_parser.enable_ident_normalization;
        let name = object_name_to_table_reference(self.table, normalize)?;
        let scope = lake.stores.scope();
        let results = Results { cache, scope };
        // A damaged result must still be replaceable and removable, so it is not opened.
        let is_result = matches!(name, TableReference::Bare { .. }) && results.exists(name.table());

        let (heading, bytes) = match self.action {
            Action::Load(columns) => {
                let columns = columns
                    .into_iter()
                    .map(|column| IdentNormalizer::new(normalize).normalize(column));
                let table = lake_table(&state, &name).await?;
                (
                    "cached_bytes",
                    load(&state, cache, &name, &table, columns.collect()).await?,
                )
            }
            Action::Keep(query) => {
                if !matches!(name, TableReference::Bare { .. }) || name.table().contains('/') {
                    return plan_err!(
                        "a cached result's name has no schema and no slash, unlike {name}"
                    );
                }
                if is_other_table(&state, &name, is_result).await? {
                    return plan_err!("a table named {name} already exists");
                }
                let statement = DataFusionStatement::Statement(Box::new(Statement::Query(query)));
                let planning = Box::pin(nearside_sql::plan(&state, statement));
                let plan = Lookups::new(false).during(planning).await?;
                if scope.is_some() {
                    check_shareable(&plan)?;
                }
                let rows = DataFrame::new(state, plan).execute_stream().await?;
                ("cached_bytes", results.write(name.table(), rows).await?)
            }
            Action::Remove { .. } if is_result && !is_other_table(&state, &name, true).await? => {
                ("freed_bytes", results.remove(name.table())?)
            }
            Action::Remove { if_exists: true } if provider(&state, &name).await?.is_none() => {
                ("freed_bytes", 0)
            }
            Action::Remove { .. } => {
                let table = lake_table(&state, &name).await?;
                let freed = cache.remove(|label| label.group() == table.location());
                ("freed_bytes", freed.map_err(pool_failure)?)
            }
        };
        context.read_batch(RecordBatch::try_from_iter([
            (
                "table_name",
                Arc::new(StringArray::from(vec![name.to_string()])) as ArrayRef,
            ),
            (heading, Arc::new(UInt64Array::from(vec![bytes]))),
        ])?)
    }
}

/// The query of `CACHE TABLE name AS`, read as any other is.
fn kept_query(sql: &str, config: &ConfigOptions) -> Result<Box<Query>> {
    if let DataFusionStatement::Statement(statement) = nearside_sql::parse(sql, config)?
        && let Statement::Cache {
            query: Some(query), ..
        } = *statement
    {
        return Ok(query);
    }
    plan_err!("CACHE TABLE name AS needs a query")
}

async fn provider(
    state: &SessionState,
    name: &TableReference,
) -> Result<Option<Arc<dyn TableProvider>>> {
    state
        .schema_for_ref(name.clone())?
        .table(name.table())
        .await
}

/// Whether `name` means something other than a cached result. Such a table hides one of the same name.
async fn is_other_table(
    state: &SessionState,
    name: &TableReference,
    is_result: bool,
) -> Result<bool> {
    if !is_result {
        return Ok(state
            .schema_for_ref(name.clone())?
            .table_exist(name.table()));
    }
    Ok(matches!(provider(state, name).await, Ok(Some(table)) if !table.is::<CachedResult>()))
}

async fn lake_table(state: &SessionState, name: &TableReference) -> Result<LakeTable> {
    let table = provider(state, name)
        .await?
        .ok_or_else(|| plan_datafusion_err!("table '{name}' not found"))?;
    let table = table.downcast_ref::<LakeTable>();
    table.cloned().ok_or_else(|| {
        plan_datafusion_err!("{name} is not a table of files; CACHE TABLE name AS SELECT ... keeps the rows of any query")
    })
}

async fn load(
    state: &SessionState,
    cache: &Cache,
    name: &TableReference,
    table: &LakeTable,
    columns: Vec<String>,
) -> Result<u64> {
    let schema = table.schema();
    let position = |column: &String| {
        schema
            .index_of(column)
            .map_err(|_| plan_datafusion_err!("{name} has no column {column}"))
    };
    let projection: Vec<usize> = columns.iter().map(position).collect::<Result<_>>()?;
    let projection = Some(&projection).filter(|projection| !projection.is_empty());
    let share = table.preload(state, projection).await?;
    if share < 1.0 {
        log::warn!(
            "the cache had room for {:.0}% of {name}; --cache-size sets its size",
            (share * 100.0).floor()
        );
    }
    let labels = cache.status().map_err(pool_failure)?.labels;
    let of_table = labels
        .iter()
        .filter(|status| status.label.group() == table.location());
    Ok(of_table.map(|status| status.bytes).sum())
}
