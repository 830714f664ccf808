//! What a query's filters say about partition folders, before any file in them is opened.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::physical_expr::PhysicalExpr;
use nearside_physical_plans::{ColumnMapping, PartitionValues, is_on_partitions, same_name};

/// Keeps a folder unless every scan has a filter that its values fail.
pub(crate) struct FolderFilter {
    scans: Vec<Vec<Condition>>,
    /// The same for filters that keep the same folders.
    pub(crate) key: String,
}

struct Condition {
    columns: SchemaRef,
    mapping: ColumnMapping,
    test: Arc<dyn PhysicalExpr>,
}

impl FolderFilter {
    /// `None` if one of `scans` has no filter on `columns` alone.
    pub(crate) fn new(
        session: &dyn Session,
        columns: &[FieldRef],
        scans: &[&[Expr]],
    ) -> Option<Self> {
        let conditions = |filters: &&[Expr]| {
            let conditions = filters
                .iter()
                .filter_map(|filter| Condition::new(session, columns, filter));
            Some(conditions.collect::<Vec<_>>()).filter(|conditions| !conditions.is_empty())
        };
        let scans: Vec<_> = scans.iter().map(conditions).collect::<Option<_>>()?;
        let text = |conditions: &Vec<Condition>| {
            conditions
                .iter()
                .map(|each| format!("{:?}", each.test))
                .collect::<Vec<_>>()
        };
        let key = format!("{:?}", scans.iter().map(text).collect::<BTreeSet<_>>());
        (!scans.is_empty()).then_some(Self { scans, key })
    }

    pub(crate) fn keeps(&self, folders: &PartitionValues) -> bool {
        let passes = |condition: &Condition| {
            !condition.is_bound_by(folders) || condition.holds(folders).unwrap_or(true)
        };
        self.scans
            .iter()
            .any(|conditions| conditions.iter().all(passes))
    }

    /// Whether no folder further down could be ruled out.
    pub(crate) fn is_settled_by(&self, folders: &PartitionValues) -> bool {
        let passes = |condition: &Condition| {
            condition.is_bound_by(folders) && condition.holds(folders).unwrap_or(true)
        };
        self.scans
            .iter()
            .any(|conditions| conditions.iter().all(passes))
    }
}

impl Condition {
    fn new(session: &dyn Session, columns: &[FieldRef], filter: &Expr) -> Option<Self> {
        is_on_partitions(columns, filter).then_some(())?;
        let named = filter.column_refs();
        let fields = columns
            .iter()
            .filter(|field| named.iter().any(|column| &column.name == field.name()));
        let columns = Arc::new(Schema::new(fields.cloned().collect::<Vec<_>>()));
        let schema = DFSchema::try_from(columns.clone()).ok()?;
        let test = session
            .create_physical_expr(unnormalize_col(filter.clone()), &schema)
            .ok()?;
        let mapping = ColumnMapping::default().in_session(session.config_options());
        Some(Self {
            columns,
            mapping,
            test,
        })
    }

    fn is_bound_by(&self, folders: &PartitionValues) -> bool {
        self.columns.fields().iter().all(|field| {
            folders
                .iter()
                .any(|(name, _)| same_name(name, field.name()))
        })
    }

    fn holds(&self, folders: &PartitionValues) -> Result<bool> {
        let column = |field: &FieldRef| match self.mapping.folder_value(folders, field)? {
            Some(value) => value.to_array(),
            None => ScalarValue::try_from(field.data_type())?.to_array(),
        };
        let row = self
            .columns
            .fields()
            .iter()
            .map(column)
            .collect::<Result<_>>()?;
        let verdict = self
            .test
            .evaluate(&RecordBatch::try_new(self.columns.clone(), row)?)?
            .into_array(1)?;
        Ok(verdict
            .as_boolean_opt()
            .is_none_or(|verdict| verdict.true_count() > 0))
    }
}
