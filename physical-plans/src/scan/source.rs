//! The scan as DataFusion sees it.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::physical_plan::{FileOpener, FileScanConfig, FileSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricType,
};
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};
use object_store::ObjectStore;

use super::opener::Opener;
use super::program::Counters;
use super::pushing::Pushing;
use super::{PlannedScan, Program, Push, ScanEstimate, ScanOptions};
use crate::chunk::SLICE_ROWS;
use crate::filter::AppliedKeys;
use crate::reduction::Bypass;
use crate::{KeySlot, NodeResults, Reduction};

/// The `FileSource` of a [`PlannedScan`]. Each of its "files" is one row group.
///
/// It takes no filters or projections from DataFusion's physical rules, which
/// follow columns by name. Key filters come through [`Self::with_key_filter`].
#[derive(Debug, Clone)]
pub struct ScanSource {
    pub(super) scan: Arc<PlannedScan>,
    schema: TableSchema,
    /// Output columns, and the key filters that will be applied to them.
    pub(super) slots: Vec<(usize, Arc<KeySlot>)>,
    pub(super) reduction: Option<Reduction>,
    pub(super) bypass: Arc<Bypass>,
    batch_rows: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanSource {
    pub(super) fn new(scan: PlannedScan) -> Self {
        Self {
            schema: scan.fragment.output.clone().into(),
            scan: Arc::new(scan),
            slots: vec![],
            reduction: None,
            bypass: Arc::default(),
            batch_rows: SLICE_ROWS,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// The source of `plan`, if that is one of our scans.
    pub fn of(plan: &dyn ExecutionPlan) -> Option<&Self> {
        Some(Self::with_config(plan)?.1)
    }

    pub(super) fn with_config(plan: &dyn ExecutionPlan) -> Option<(&FileScanConfig, &Self)> {
        plan.downcast_ref::<DataSourceExec>()?
            .downcast_to_file_source::<Self>()
    }

    /// Its files, row groups and filters.
    pub fn planned(&self) -> &PlannedScan {
        &self.scan
    }

    /// What the optimizer expects of it.
    pub fn estimate(&self) -> &ScanEstimate {
        &self.scan.estimate
    }

    /// The scan `plan`, made to wait for `slot` and apply its filter to an output column.
    pub fn with_key_filter(
        plan: &dyn ExecutionPlan,
        column: usize,
        slot: &Arc<KeySlot>,
    ) -> Option<Arc<dyn ExecutionPlan>> {
        Self::changed(plan, |source| source.slots.push((column, slot.clone())))
    }

    fn changed(
        plan: &dyn ExecutionPlan,
        change: impl FnOnce(&mut Self),
    ) -> Option<Arc<dyn ExecutionPlan>> {
        let (config, source) = Self::with_config(plan)?;
        let (mut config, mut source) = (config.clone(), source.clone());
        change(&mut source);
        config.file_source = Arc::new(source);
        Some(DataSourceExec::from_data_source(config))
    }

    /// A reduction with no steps yet, if `plan` is a scan whose rows a storage node might reduce.
    pub fn reducible(plan: &dyn ExecutionPlan) -> Option<Reduction> {
        let (config, source) = Self::with_config(plan)?;
        // Rows that went round the scan would not count towards its limit.
        let is_open = source.scan.push != Push::Never && config.limit.is_none();
        (is_open && source.reduction.is_none())
            .then(|| Reduction::new(source.scan.fragment.clone()))
    }

    /// The scan `plan`, made to offer `reduction` to its nodes. The stage, if
    /// any, belongs above the last operator that changes the columns.
    pub fn with_reduction(
        plan: &dyn ExecutionPlan,
        reduction: Reduction,
    ) -> Option<(Arc<dyn ExecutionPlan>, Option<NodeResults>)> {
        let bypass = Arc::<Bypass>::default();
        let stage = (!reduction.only_drops_rows()).then(|| NodeResults {
            bypass: bypass.clone(),
            description: reduction.description(),
        });
        let offer =
            |source: &mut Self| (source.bypass, source.reduction) = (bypass, Some(reduction));
        Some((Self::changed(plan, offer)?, stage))
    }

    /// The scan `plan`, made to tell its nodes of its limit.
    pub fn with_limit_pushed(plan: &dyn ExecutionPlan) -> Option<Arc<dyn ExecutionPlan>> {
        let (config, source) = Self::with_config(plan)?;
        let limit = config.limit.filter(|_| source.scan.push != Push::Never)?;
        let reduction = Reduction::new(source.scan.fragment.clone()).limited(limit)?;
        Some(Self::with_reduction(plan, reduction)?.0)
    }

    pub(super) fn options(&self) -> &ScanOptions {
        &self.scan.options
    }

    /// Waits for the key filters. Only then is it known how small a node's answers would be.
    pub(super) async fn start(&self, partition: usize, has_bypass: bool) -> Pushing {
        let scan = &self.scan;
        let counter = |name: String| -> Count {
            let builder = MetricBuilder::new(&self.metrics).with_type(MetricType::Summary);
            builder.counter(name, partition)
        };

        let mut keys = vec![];
        let mut keys_pass = 1.0_f64;
        for (column, slot) in &self.slots {
            let removed = counter(format!("key_filter_{}_removed_rows", slot.number()));
            if let Some(filter) = slot.wait().await {
                keys_pass *=
                    (filter.key_count() as f64 / scan.estimate.distinct[*column].max(1.0)).min(1.0);
                keys.push(AppliedKeys {
                    column: scan.fragment.projection[*column],
                    filter,
                    removed,
                });
            }
        }

        let table = &scan.table;
        let mut program = Program::new(
            table.context.clone(),
            table.files.location(),
            scan.fragment.clone(),
            keys,
        )
        .with_byte_matcher(scan.options.byte_matcher);
        program.batch_rows = self.batch_rows;
        program.counters = Counters {
            cached: counter("row_groups_cached".into()),
            pushed: counter("row_groups_pushed".into()),
            reduced: counter("row_groups_reduced".into()),
            hinted: counter("row_groups_hinted".into()),
            handed_back: counter("row_groups_handed_back".into()),
            read: counter("row_groups_read".into()),
            pruned: counter("row_groups_skipped".into()),
            cache_bytes: counter("cache_bytes".into()),
            store_bytes: counter("store_bytes".into()),
            node_bytes: counter("node_bytes".into()),
            unmatched_rows: counter("matcher_removed_rows".into()),
        };
        let reduction = self.reduction.clone();
        let reduction = reduction.filter(|reduction| has_bypass || reduction.only_drops_rows());
        Pushing::new(program, scan.push, scan.options, reduction, keys_pass)
    }
}

impl FileSource for ScanSource {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        Ok(Arc::new(Opener::new(self.clone(), config, partition)))
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        Arc::new(Self {
            batch_rows: batch_size.max(1),
            ..self.clone()
        })
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        "nearside"
    }

    fn supports_repartitioning(&self) -> bool {
        false
    }

    fn fmt_extra(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let scan = &self.scan;
        let filters: Vec<String> = scan
            .fragment
            .filters
            .iter()
            .map(ToString::to_string)
            .collect();
        let key_filter = |(column, slot): &(usize, Arc<KeySlot>)| {
            format!(
                "#{} on {}",
                slot.number(),
                scan.fragment.output.field(*column).name()
            )
        };
        let key_filters: Vec<String> = self.slots.iter().map(key_filter).collect();
        let facts = [
            ("filter", filters.join(" AND ")),
            ("key_filters", key_filters.join(", ")),
            (
                "at_node",
                self.reduction
                    .as_ref()
                    .map(Reduction::description)
                    .unwrap_or_default(),
            ),
            ("early_filter", scan.explanation.clone()),
            (
                "row_groups",
                format!("{} of {}", scan.groups.len(), scan.all_groups().count()),
            ),
            ("estimated_rows", format!("{:.0}", scan.estimate.rows)),
            ("decompressor", scan.table.context.engine.name().to_owned()),
        ];
        for (name, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
            match format {
                DisplayFormatType::TreeRender => writeln!(f, "{name}={value}")?,
                _ if value.contains(' ') => write!(f, ", {name}=[{value}]")?,
                _ => write!(f, ", {name}={value}")?,
            }
        }
        Ok(())
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        // The fragment's filters are over columns of its own, not of `table_schema`.
        Ok(TreeNodeRecursion::Continue)
    }
}
