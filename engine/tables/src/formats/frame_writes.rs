//! Gives `DataFrame::write_parquet` and its kin the writers of `COPY`, which commit as a whole.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::file_format::csv::CsvFormatFactory;
use datafusion::datasource::file_format::json::JsonFormatFactory;
use datafusion::datasource::file_format::parquet::ParquetFormatFactory;
use datafusion::datasource::file_format::{file_type_to_format, format_as_file_type};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::dml::CopyTo;
use datafusion::optimizer::AnalyzerRule;
use nearside_qat_io::Engine;

use super::factory::FormatFactory;
use crate::kind::FileKind;

/// The rule, with the engine that does gzip.
#[derive(Debug)]
pub struct FrameWrites(pub Arc<dyn Engine>);

impl FrameWrites {
    /// `None` unless `copy` has one of DataFusion's own formats.
    fn factory(&self, copy: &CopyTo) -> Option<FormatFactory> {
        let given = file_type_to_format(&copy.file_type).ok()?;
        let kinds = [
            (given.is::<ParquetFormatFactory>(), FileKind::Parquet),
            (given.is::<CsvFormatFactory>(), FileKind::Csv),
            (given.is::<JsonFormatFactory>(), FileKind::Json),
        ];
        let (_, kind) = kinds.into_iter().find(|(is_it, _)| *is_it)?;
        Some(FormatFactory {
            ending: kind.extension(),
            kind,
            engine: self.0.clone(),
            given: Some(given),
        })
    }
}

impl AnalyzerRule for FrameWrites {
    fn name(&self) -> &str {
        "nearside_frame_writes"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = plan.transform_down(|mut node| {
            if let LogicalPlan::Copy(copy) = &mut node
                && let Some(factory) = self.factory(copy)
            {
                copy.file_type = format_as_file_type(Arc::new(factory));
                return Ok(Transformed::yes(node));
            }
            Ok(Transformed::no(node))
        });
        Ok(plan?.data)
    }
}
