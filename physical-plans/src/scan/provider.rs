//! Turns a planned scan into a physical plan.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, plan_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::{ExecutionPlan, Partitioning};

use super::opener::UnopenedFiles;
use super::{Footers, PlannedScan, RowGroup, ScanSource};
use crate::can_fail;
use crate::fragment::{is_portable, plan_filters, unqualified};

impl PlannedScan {
    pub(super) fn execution_plan(
        &self,
        session: &dyn Session,
        limit: Option<usize>,
    ) -> Arc<dyn ExecutionPlan> {
        let config = session.config();
        let groups = (self.groups.len() + self.logged.unopened.len()).max(1);
        // A scan in one partition could not be divided, and would hold its whole stage to one worker.
        let count = match config.options().extensions.get::<crate::TaskCount>() {
            Some(_) => config.target_partitions(),
            None => config.target_partitions().min(groups),
        };
        let mut source = ScanSource::new(self.clone());
        source.disk = Some(session.runtime_env().disk_manager.clone());
        self.plan_of(source, [count; 2], limit)
    }

    /// `source`, which is of this scan, in the first `busy` of `count` partitions.
    pub(super) fn plan_of(
        &self,
        source: ScanSource,
        [busy, count]: [usize; 2],
        limit: Option<usize>,
    ) -> Arc<dyn ExecutionPlan> {
        let enough = limit
            .filter(|_| self.fragment.filters.is_empty())
            .unwrap_or(usize::MAX);
        // Row groups are dealt out in file order, so that every stretch of a
        // table is shared by all partitions and a single one keeps the order.
        let mut partitions = vec![(0, Vec::new(), Vec::new()); count];
        let mut dealt = 0;
        for group in self.groups.iter() {
            let (first, step) = match self.groups.len() > busy {
                true => self.snapshot.context.partitions_for(group, busy),
                false => (0, 1),
            };
            let allowed = partitions[..busy].iter_mut().skip(first).step_by(step);
            let lightest = allowed.min_by_key(|(rows, ..)| *rows);
            let Some((rows, groups, _)) = lightest.filter(|_| dealt < enough) else {
                break;
            };
            *rows += group.rows();
            dealt += group.live_rows();
            groups.push(partitioned_file(group));
        }
        for file in self.logged.unopened.iter() {
            let lightest = partitions[..busy].iter_mut().min_by_key(|(rows, ..)| *rows);
            let Some((rows, _, unopened)) = lightest.filter(|_| dealt < enough) else {
                break;
            };
            *rows = rows.saturating_add(file.entry.most_rows());
            dealt = dealt.saturating_add(file.entry.live_rows().unwrap_or(0));
            unopened.push(file.clone());
        }

        let groups = partitions.into_iter().map(|(_, mut groups, unopened)| {
            if let Some(first) = unopened.first() {
                let file = PartitionedFile::new_from_meta(first.meta.clone());
                groups.push(file.with_extension(UnopenedFiles(unopened.into())));
            }
            FileGroup::new(groups)
        });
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
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(pushable(filters, &self.schema))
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
        let scan = Self::of_table(
            (&self.schema, &self.fragment.struct_fields),
            self.snapshot.clone(),
            projection,
            filters,
            Footers::Now,
            session,
        );
        let (scan, known) = (scan.await?, self.fragment.schema.fields());
        let mut read = scan.fragment.schema.fields().iter();
        if self.has_parsed_files() && !read.all(|field| known.find(field.name()).is_some()) {
            let table = &self.snapshot.location;
            return plan_err!("a planner added columns to a scan of {table} from the cache");
        }
        Ok(scan.execution_plan(session, limit))
    }
}

/// Which of `filters` the scan of a table with `schema` applies itself.
pub(super) fn pushable(filters: &[&Expr], schema: &SchemaRef) -> Vec<TableProviderFilterPushDown> {
    let might_raise = |filter: &Expr| {
        let filters = [unnormalize_col(filter.clone())];
        let planned = plan_filters(&filters, schema, &Arc::default());
        !planned.is_ok_and(|planned| planned.iter().all(|expr| !can_fail(expr, schema)))
    };
    // A filter that stays above the scan may be the guard of a later one that can fail.
    let mut one_stays = false;
    let verdicts = filters.iter().map(|filter| {
        if is_portable(filter) && !(one_stays && might_raise(filter)) {
            return TableProviderFilterPushDown::Exact;
        }
        one_stays = true;
        TableProviderFilterPushDown::Unsupported
    });
    verdicts.collect()
}
