//! One scan of one query, between gathering its files and running it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::{ExecutionPlan, Partitioning};

use super::{Fragment, ParquetTable, Push, RowGroup, ScanOptions, ScanSource, Snapshot};

/// What a scan is expected to yield.
#[derive(Debug, Clone, Default)]
pub struct ScanEstimate {
    /// Rows after its filters.
    pub rows: f64,
    /// Rows in the whole table.
    pub table_rows: f64,
    /// Distinct values in the whole table, for each output column.
    pub distinct: Vec<f64>,
}

/// A scan whose files and row groups are fixed. The optimizer asks it about
/// them, tells it what was decided, and puts it in the table's place.
#[derive(Debug, Clone)]
pub struct PlannedScan {
    pub(super) table: ParquetTable,
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) projection: Option<Vec<usize>>,
    pub(super) fragment: Arc<Fragment>,
    pub(super) groups: Arc<[RowGroup]>,
    pub(super) push: Push,
    pub(super) options: ScanOptions,
    pub(super) estimate: ScanEstimate,
    pub(super) explanation: String,
}

fn unqualified(filters: &[Expr]) -> Vec<Expr> {
    let plain = |filter: &Expr| unnormalize_col(filter.clone()).unalias_nested().data;
    filters.iter().map(plain).collect()
}

impl PlannedScan {
    /// Prunes `snapshot` for `filters`. Until told otherwise the scan is not pushed.
    pub fn new(
        table: &ParquetTable,
        snapshot: Arc<Snapshot>,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        session: &dyn Session,
    ) -> Result<Self> {
        let all = || (0..table.schema.fields().len()).collect();
        let columns = projection.cloned().unwrap_or_else(all);
        let options = session.config().options().clone();
        let fragment = Fragment::new(&table.schema, unqualified(filters), &columns, options)?;
        let groups = snapshot
            .files
            .iter()
            .flat_map(|file| file.candidates(&fragment));
        let mut scan = Self {
            table: table.clone(),
            groups: groups.collect(),
            snapshot,
            projection: projection.cloned(),
            fragment: Arc::new(fragment),
            push: Push::Never,
            options: ScanOptions::default(),
            estimate: ScanEstimate::default(),
            explanation: String::new(),
        };
        scan.estimate = ScanEstimate {
            rows: scan.rows() as f64,
            table_rows: scan.table_rows() as f64,
            distinct: vec![scan.table_rows() as f64; columns.len()],
        };
        Ok(scan)
    }

    /// The same scan, following the session's settings.
    pub fn with_options(self, options: ScanOptions) -> Self {
        Self { options, ..self }
    }

    /// Its filters and output.
    pub fn fragment(&self) -> &Fragment {
        &self.fragment
    }

    /// Rows in the row groups that pruning left.
    pub fn rows(&self) -> usize {
        self.groups.iter().map(RowGroup::rows).sum()
    }

    /// Rows in the whole table.
    pub fn table_rows(&self) -> usize {
        self.all_groups().map(|group| group.rows()).sum()
    }

    /// The row groups that pruning left.
    pub fn groups(&self) -> &[RowGroup] {
        &self.groups
    }

    /// The row groups of the whole table.
    pub fn all_groups(&self) -> impl Iterator<Item = RowGroup> {
        self.snapshot.files.iter().flat_map(|file| {
            let indexes = 0..file.data.metadata.num_row_groups();
            let groups = indexes.map(|index| RowGroup {
                file: file.clone(),
                index,
            });
            groups.filter(|group| group.rows() > 0)
        })
    }

    /// The Parquet bytes that the scan reads if it is not pushed.
    pub fn stored_bytes(&self) -> u64 {
        self.groups
            .iter()
            .map(|group| group.stored_bytes(&self.fragment))
            .sum()
    }

    /// About how many bytes a node would send if every row matched.
    pub fn reply_bytes(&self) -> u64 {
        let groups = self.groups.iter();
        groups.map(|group| group.answer_bytes(&self.fragment)).sum()
    }

    /// Whether another process could open its store, given the URL.
    pub fn has_named_store(&self) -> bool {
        self.snapshot.store.is_named
    }

    /// Whether a storage node holds any of the table's files.
    pub fn has_node(&self) -> bool {
        self.snapshot.files.iter().any(|file| file.node.is_some())
    }

    /// Records the optimizer's decision, with the words that `EXPLAIN` shows for it.
    pub fn decide(&mut self, push: Push, estimate: ScanEstimate, explanation: String) {
        (self.push, self.estimate, self.explanation) = (push, estimate, explanation);
    }

    pub(super) fn execution_plan(
        &self,
        session: &dyn Session,
        limit: Option<usize>,
    ) -> Arc<dyn ExecutionPlan> {
        let (config, groups) = (session.config(), self.groups.len().max(1));
        // A scan in one partition could not be divided, and would hold its whole stage to one worker.
        let count = match config.options().extensions.get::<crate::TaskCount>() {
            Some(_) => config.target_partitions(),
            None => config.target_partitions().min(groups),
        };
        self.plan_of(ScanSource::new(self.clone()), count, limit)
    }

    /// `source`, which is of this scan, in `count` partitions.
    pub(super) fn plan_of(
        &self,
        source: ScanSource,
        count: usize,
        limit: Option<usize>,
    ) -> Arc<dyn ExecutionPlan> {
        let enough = limit
            .filter(|_| self.fragment.filters.is_empty())
            .unwrap_or(usize::MAX);
        // Row groups are dealt out in file order, so that every stretch of a
        // table is shared by all partitions and a single one keeps the order.
        let mut partitions = vec![(0, Vec::new()); count];
        let mut dealt = 0;
        for group in self.groups.iter() {
            let lightest = partitions.iter_mut().min_by_key(|(rows, _)| *rows);
            let Some((rows, files)) = lightest.filter(|_| dealt < enough) else {
                break;
            };
            *rows += group.rows();
            dealt += group.rows();
            files.push(partitioned_file(group));
        }

        let groups = partitions
            .into_iter()
            .map(|(_, files)| FileGroup::new(files));
        let config = FileScanConfigBuilder::new(self.snapshot.store.url.clone(), Arc::new(source))
            .with_file_groups(groups.collect())
            // Stating it stops partitions from taking each other's files, which they have prefetched.
            .with_output_partitioning(Some(Partitioning::UnknownPartitioning(count)))
            .with_statistics(self.output_statistics())
            .with_limit(limit)
            .build();
        DataSourceExec::from_data_source(config)
    }
}

fn partitioned_file(group: &RowGroup) -> PartitionedFile {
    let metadata = group.data().metadata.row_group(group.index);
    let start = metadata
        .columns()
        .first()
        .map_or(0, |chunk| chunk.byte_range().0) as i64;
    PartitionedFile::new_from_meta(group.data().meta().clone())
        .with_range(start, start + metadata.compressed_size())
        .with_extension(group.clone())
}

#[async_trait]
impl TableProvider for PlannedScan {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        self.table.table_type()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        self.table.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if projection == self.projection.as_ref() && unqualified(filters) == self.fragment.filters {
            return Ok(self.execution_plan(session, limit));
        }
        // An embedder's planner has rewritten the scan since it was decided.
        let scan = Self::new(
            &self.table,
            self.snapshot.clone(),
            projection,
            filters,
            session,
        )?;
        Ok(scan.execution_plan(session, limit))
    }
}
