//! A Delta or Iceberg table as queries see it.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{
    ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::{Result, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::ExecutionPlan;
use nearside_physical_plans::{AsOf, FileFilter, LakeTable, Snapshot, TableFiles};

use super::freshness::Freshness;
use super::log::{Commit, TableLog, TableVersion};
use super::sink::append_plan;
use crate::Lake;

#[derive(Debug)]
pub(crate) struct VersionedTable {
    lake: Arc<Lake>,
    log: Arc<dyn TableLog>,
    as_of: Option<AsOf>,
    /// The version that gave the table its columns, and when it was asked for.
    version: Arc<dyn TableVersion>,
    freshness: Freshness,
}

impl VersionedTable {
    /// With the columns that the table has now, or had at `as_of`.
    pub(crate) async fn open(
        lake: Arc<Lake>,
        log: Arc<dyn TableLog>,
        as_of: Option<AsOf>,
    ) -> Result<LakeTable> {
        let (freshness, scans) = (Freshness::from_now(), lake.scans.clone());
        let version = log.version(as_of.as_ref()).await?;
        let schema = version.columns().schema.clone();
        let table = Self {
            lake,
            log,
            as_of,
            version,
            freshness,
        };
        Ok(LakeTable::scanned(schema, Arc::new(table), scans))
    }

    fn of(table: &dyn TableProvider) -> Option<&Self> {
        let files: &dyn Any = table.downcast_ref::<LakeTable>()?.files();
        files.downcast_ref()
    }

    fn named<'a>(table: &'a dyn TableProvider, name: &str) -> Result<&'a Self> {
        Self::of(table).ok_or_else(|| {
            plan_datafusion_err!("{name} has no versions; only Delta and Iceberg tables do")
        })
    }

    /// Whether the log need not be asked again. A branch moves, and so does the newest version.
    fn is_settled(&self) -> bool {
        let age = self.freshness.age();
        matches!(self.as_of, Some(AsOf::Version(_))) || age < self.lake.max_staleness
    }
}

/// A table that a session has kept, with the columns that it has now.
pub async fn current_table(table: Arc<dyn TableProvider>) -> Result<Arc<dyn TableProvider>> {
    let (Some(kept), Some(defined)) = (
        VersionedTable::of(table.as_ref()).filter(|kept| !kept.is_settled()),
        table.downcast_ref::<LakeTable>(),
    ) else {
        return Ok(table);
    };
    let now = VersionedTable::open(kept.lake.clone(), kept.log.clone(), kept.as_of.clone());
    Ok(Arc::new(now.await?.defined_as(defined)))
}

/// An earlier state of `table`, which messages call `name`.
pub async fn table_as_of(
    table: &dyn TableProvider,
    name: &str,
    as_of: AsOf,
) -> Result<Arc<dyn TableProvider>> {
    let table = VersionedTable::named(table, name)?;
    let earlier = VersionedTable::open(table.lake.clone(), table.log.clone(), Some(as_of));
    Ok(Arc::new(earlier.await?))
}

/// The commits of `table`, which messages call `name`, the oldest first.
pub async fn table_history(
    table: &dyn TableProvider,
    name: &str,
) -> Result<Arc<dyn TableProvider>> {
    let commits = VersionedTable::named(table, name)?.log.history().await?;
    let numbers = |of: fn(&Commit) -> Option<i64>| commits.iter().map(of).collect::<Int64Array>();
    let texts = |of: fn(&Commit) -> Option<&str>| commits.iter().map(of).collect::<StringArray>();
    let times = commits.iter().map(|it| it.time.timestamp_micros());
    let times = TimestampMicrosecondArray::from_iter_values(times).with_timezone("UTC");
    let columns: [(&str, ArrayRef, bool); 5] = [
        ("version", Arc::new(numbers(|it| Some(it.version))), false),
        ("committed_at", Arc::new(times), false),
        ("parent_version", Arc::new(numbers(|it| it.parent)), true),
        (
            "operation",
            Arc::new(texts(|it| it.operation.as_deref())),
            true,
        ),
        ("details", Arc::new(texts(|it| it.details.as_deref())), true),
    ];
    let rows = RecordBatch::try_from_iter_with_nullable(columns)?;
    Ok(Arc::new(MemTable::try_new(
        rows.schema(),
        vec![vec![rows]],
    )?))
}

#[async_trait]
impl TableFiles for VersionedTable {
    fn location(&self) -> &str {
        self.log.location()
    }

    fn as_of(&self) -> Option<String> {
        self.as_of.as_ref().map(AsOf::to_string)
    }

    async fn snapshot(&self, session: &dyn Session, scans: &[&[Expr]]) -> Result<Arc<Snapshot>> {
        let version = match self.freshness.serves(session) || self.is_settled() {
            true => self.version.clone(),
            false => self.log.version(self.as_of.as_ref()).await?,
        };
        let columns = version.columns().clone();
        let filter = FileFilter::new(session, &columns.schema, scans);
        let live = version.files(&filter).await?;
        let snapshot = Snapshot::new(self.location().to_owned(), version.store()?, live.files);
        Ok(Arc::new(snapshot.of_log(columns, live.skipped_rows)))
    }

    async fn insert(
        &self,
        session: &dyn Session,
        _: SchemaRef,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let location = self.location();
        if operation != InsertOp::Append {
            return not_impl_err!(
                "replacing rows of {location}; a Delta or Iceberg table takes only INSERT INTO"
            );
        }
        if let Some(as_of) = &self.as_of {
            return plan_err!("cannot insert into {location} as of {as_of}");
        }
        append_plan(self.log.append().await?, input, session)
    }
}
