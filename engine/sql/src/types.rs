//! The names of types that mean something else in DataFusion.

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::Result;
use datafusion::common::datatype::DataTypeExt;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast;

use crate::{numbers, time};

#[derive(Debug)]
pub(crate) struct SqlTypes {
    pub(crate) embedders: Option<Arc<dyn TypePlanner>>,
}

impl TypePlanner for SqlTypes {
    fn plan_type_field(&self, name: &ast::DataType) -> Result<Option<FieldRef>> {
        if let Some(planner) = &self.embedders
            && let Some(field) = planner.plan_type_field(name)?
        {
            return Ok(Some(field));
        }
        let number = numbers::data_type(name)?.map(DataTypeExt::into_nullable_field_ref);
        Ok(number.or(time::data_type(name)?))
    }
}
