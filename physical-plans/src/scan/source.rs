//! A scan in a physical plan, with the key filters and the reduction that rules have given it.

use std::sync::{Arc, Weak};

use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::disk_manager::DiskManager;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricType,
};
use nearside_columns::SLICE_ROWS;
use parking_lot::Mutex;

use super::ahead::ReadAhead;
use super::prepared::ScanCounters;
use super::pushing::PushdownReader;
use super::usage::StoreWait;
use super::{PlannedScan, Push, ScanEstimate, ScanOptions};
use crate::filter::AppliedKeys;
use crate::reduction::Bypass;
use crate::top_k::{Bound, Runs};
use crate::{KeySlot, NodeResults, Reduction};

/// The `FileSource` of a [`PlannedScan`]. Each of its "files" is one row group, or the files that a
/// partition opens itself.
///
/// It takes no filters or projections from DataFusion's physical rules, which
/// follow columns by name. Key filters come through [`Self::with_key_filter`].
#[derive(Debug, Clone)]
pub struct ScanSource {
    pub(super) scan: Arc<PlannedScan>,
    pub(super) schema: TableSchema,
    /// Output columns, and the key filters that will be applied to them.
    pub(super) slots: Vec<(usize, Arc<KeySlot>)>,
    pub(super) reduction: Option<Reduction>,
    pub(super) top_k: Option<Arc<Runs>>,
    pub(super) bypass: Arc<Bypass>,
    pub(super) batch_rows: usize,
    pub(super) metrics: ExecutionPlanMetricsSet,
    /// Shared by the partitions that are running.
    pub(super) ahead: Arc<Mutex<Weak<ReadAhead>>>,
    /// For the bytes of row groups that are large for the memory limit.
    pub(super) disk: Option<Arc<DiskManager>>,
}

impl ScanSource {
    pub(super) fn new(scan: PlannedScan) -> Self {
        Self {
            schema: scan.fragment.output.clone().into(),
            scan: Arc::new(scan),
            slots: vec![],
            reduction: None,
            top_k: None,
            bypass: Arc::default(),
            batch_rows: SLICE_ROWS,
            metrics: ExecutionPlanMetricsSet::new(),
            ahead: Arc::default(),
            disk: None,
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

    pub(crate) fn memo_bytes(&self) -> usize {
        self.scan.snapshot.context.memo_bytes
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

    pub(super) fn counter(&self, name: String, partition: usize) -> Count {
        let builder = MetricBuilder::new(&self.metrics).with_type(MetricType::Summary);
        builder.counter(name, partition)
    }

    /// Waits for the key filters. Only then is it known how small a node's answers would be.
    pub(super) async fn start(
        &self,
        partition: usize,
        has_bypass: bool,
        bound: Option<Arc<Bound>>,
    ) -> PushdownReader {
        let scan = &self.scan;
        let counter = |name: String| self.counter(name, partition);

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

        let prepared = scan.prepare(scan.fragment.clone(), keys);
        let mut prepared = prepared.with_byte_matcher(scan.options.byte_matcher);
        prepared.batch_rows = self.batch_rows;
        prepared.bound = bound;
        let builder = MetricBuilder::new(&self.metrics).with_type(MetricType::Summary);
        let waited = builder.subset_time("store_wait", partition);
        let store_wait = StoreWait::new([waited, scan.snapshot.context.store_wait.clone()]);
        prepared.counters = ScanCounters {
            cached: counter("row_groups_cached".into()),
            pushed: counter("row_groups_pushed".into()),
            reduced: counter("row_groups_reduced".into()),
            hinted: counter("row_groups_hinted".into()),
            handed_back: counter("row_groups_handed_back".into()),
            read: counter("row_groups_read".into()),
            pruned: counter("row_groups_skipped".into()),
            cache_bytes: counter("cache_bytes".into()),
            store_bytes: counter("store_bytes".into()),
            store_requests: counter("store_requests".into()),
            store_wait: Arc::new(store_wait),
            node_bytes: counter("node_bytes".into()),
            unmatched_rows: counter("matcher_removed_rows".into()),
        };
        let reduction = self.reduction.clone();
        let reduction = reduction.filter(|reduction| has_bypass || reduction.only_drops_rows());
        PushdownReader::new(prepared, scan.push, scan.options, reduction, keys_pass)
    }
}
