//! `system.codec`: how many bytes each gzip engine of this process has handled.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use nearside_qat_io::{Engine, Usage};

type Count = fn(&Usage) -> u64;

const COUNTS: [(&str, Count); 3] = [
    ("inflated_bytes", |usage| usage.inflated_bytes),
    ("deflated_bytes", |usage| usage.deflated_bytes),
    ("fallbacks", |usage| usage.fallbacks),
];

#[derive(Debug)]
pub(crate) struct CodecTable(pub(crate) Arc<dyn Engine>);

#[async_trait]
impl TableProvider for CodecTable {
    fn schema(&self) -> SchemaRef {
        let mut fields = vec![Field::new("engine", DataType::Utf8, false)];
        fields.extend(COUNTS.map(|(name, _)| Field::new(name, DataType::UInt64, false)));
        Arc::new(Schema::new(fields))
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let usage = self.0.usage();
        let mut columns: Vec<ArrayRef> = vec![Arc::new(StringArray::from_iter_values(
            usage.iter().map(|usage| usage.name),
        ))];
        columns.extend(COUNTS.map(|(_, count)| {
            Arc::new(UInt64Array::from_iter_values(usage.iter().map(count))) as _
        }));
        let rows = MemTable::try_new(
            self.schema(),
            vec![vec![RecordBatch::try_new(self.schema(), columns)?]],
        )?;
        rows.scan(session, projection, filters, limit).await
    }
}
