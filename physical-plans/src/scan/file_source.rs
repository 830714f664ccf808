//! The scan as DataFusion's `FileSource`, and how `EXPLAIN` shows it.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::physical_plan::{FileOpener, FileScanConfig, FileSource};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use object_store::ObjectStore;

use super::opener::RowGroupOpener;
use super::source::ScanSource;
use crate::{KeySlot, Reduction};

impl FileSource for ScanSource {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        Ok(Arc::new(RowGroupOpener::new(
            self.clone(),
            config,
            partition,
        )))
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
        let key_filter = |(column, slot): &(usize, Arc<KeySlot>)| {
            format!(
                "#{} on {}",
                slot.number(),
                scan.fragment.output.field(*column).name()
            )
        };
        let key_filters: Vec<String> = self.slots.iter().map(key_filter).collect();
        let top_k = self.top_k.as_ref().map(|runs| {
            let key = scan.fragment.schema.field(runs.column).name();
            format!("{key} {}", runs.top_k)
        });
        let facts = [
            ("filter", scan.fragment.condition()),
            ("key_filters", key_filters.join(", ")),
            ("top_k", top_k.unwrap_or_default()),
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
            (
                "unopened_files",
                match scan.logged.unopened.len() {
                    0 => String::new(),
                    files => files.to_string(),
                },
            ),
            ("estimated_rows", format!("{:.0}", scan.estimate.rows)),
            (
                "decompressor",
                scan.snapshot.context.engine.name().to_owned(),
            ),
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
