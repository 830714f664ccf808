//! What the aggregate computes, and how it finds its groups.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::dense::DenseKeys;
use super::groups::Groups;
use super::recent::RecentKeys;
use crate::fast_path::Expression;

#[derive(Debug, Clone)]
pub(super) struct AggregateSpec {
    pub(super) key_schema: SchemaRef,
    pub(super) keys: Vec<Expression>,
    pub(super) calls: Vec<Arc<AggregateFunctionExpr>>,
    pub(super) arguments: Vec<Vec<Expression>>,
    pub(super) takes_rows: bool,
    pub(super) is_dense: bool,
}

impl AggregateSpec {
    pub(super) fn groups(&self) -> Result<Box<dyn Groups>> {
        Ok(match self.is_dense {
            true => Box::new(DenseKeys::new(self.key_schema.field(0).data_type())),
            false => Box::new(RecentKeys::new(&self.key_schema)?),
        })
    }
}
