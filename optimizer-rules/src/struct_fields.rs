//! Has a scan read the fields of a struct that a query uses, each as a column of its own.
//!
//! ```text
//! SELECT d.os, count(*) FROM t WHERE d.width > 3 GROUP BY 1
//!
//! before                                      after
//!   Aggregate: get_field(d, os)                 Aggregate: "d.os"
//!     t: [d], get_field(d, width) > 3             t: ["d.os"], "d.width" > 3
//! ```
//!
//! The uses of each column are gathered on the way down. A scan splits a struct that nothing
//! needs whole, and on the way up each operator follows the columns that its inputs now have.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{
    Column, DFSchema, DFSchemaRef, Result, TableReference, internal_datafusion_err,
};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::expr_rewriter::{NamePreserver, SavedName};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, TableScan};
use nearside_physical_plans::{StructField, built_ins};

use crate::gather::scanned_table;

const GET_FIELD: &str = "get_field";

type Path = Vec<String>;
type QualifiedField<'a> = (Option<&'a TableReference>, &'a FieldRef);

/// What the operators above need of a column.
#[derive(Clone)]
enum Use {
    Whole,
    /// Only these fields. Nothing, if there is none.
    Fields(BTreeSet<Path>),
}

/// `plan` with its scans' structs split. `None` if it scans no table that has one.
pub fn split_structs(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let is_struct = |field: &FieldRef| matches!(field.data_type(), DataType::Struct(_));
    let (mut schemas, mut has_struct) = (vec![], false);
    plan.apply_with_subqueries(|node| {
        schemas.push(node.schema().inner().clone());
        if let LogicalPlan::TableScan(scan) = node {
            let table = scan.source.schema();
            has_struct |= table.fields().iter().any(is_struct) && scanned_table(scan).is_some();
            schemas.push(table);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !has_struct {
        return Ok(None);
    }
    let fields = schemas.iter().flat_map(|schema| schema.fields().iter());
    let mut splitter = Splitter {
        taken: fields.map(|field| field.name().clone()).collect(),
        names: HashMap::new(),
    };
    Ok(Some(splitter.keep_columns(plan.clone())?.data))
}

/// A column of one of an operator's inputs, or a field within it.
struct Access {
    input: usize,
    column: usize,
    path: Path,
}

/// An operator's inputs as they were, and the uses of their columns.
struct Inputs {
    schemas: Vec<DFSchemaRef>,
    uses: Vec<Vec<Use>>,
}

impl Inputs {
    fn new(schemas: Vec<DFSchemaRef>) -> Self {
        let unused = |it: &DFSchemaRef| vec![Use::Fields(BTreeSet::new()); it.fields().len()];
        let uses = schemas.iter().map(unused).collect();
        Self { schemas, uses }
    }

    /// Both sides of a semi join may have a name.
    fn find(&self, column: &Column) -> Vec<(usize, usize)> {
        let schemas = self.schemas.iter().enumerate();
        schemas
            .filter_map(|(input, schema)| Some((input, schema.maybe_index_of_column(column)?)))
            .collect()
    }

    fn root(&self, access: &Access) -> QualifiedField<'_> {
        self.schemas[access.input].qualified_field(access.column)
    }

    fn access(&self, expr: &Expr) -> Option<Access> {
        match expr {
            Expr::Column(column) => match self.find(column)[..] {
                [(input, column)] => Some(Access {
                    input,
                    column,
                    path: vec![],
                }),
                _ => None,
            },
            Expr::ScalarFunction(call) if call.name() == GET_FIELD => {
                (built_ins().scalar_functions().get(GET_FIELD) == Some(&call.func)).then_some(())?;
                let (parent, names) = call.args.split_first()?;
                let mut access = self.access(parent)?;
                for name in names {
                    let name = name.as_literal()?.try_as_str()??;
                    access.path.push(name.to_owned());
                }
                let column = StructField::new(self.root(&access).1, &access.path)?.column("");
                let data_type = expr.get_type(self.schemas[access.input].as_ref()).ok()?;
                (column.data_type() == &data_type).then_some(access)
            }
            _ => None,
        }
    }

    fn field_access(&self, expr: &Expr) -> Option<Access> {
        self.access(expr).filter(|access| !access.path.is_empty())
    }

    /// Notes that `path`, within what `access` gives, is needed.
    fn note(&mut self, access: &Access, path: &[String]) {
        if let Use::Fields(paths) = &mut self.uses[access.input][access.column] {
            paths.insert([access.path.as_slice(), path].concat());
        }
    }

    fn note_column(&mut self, column: &Column, used: &Use) {
        let found = self.find(column);
        for &(input, column) in &found {
            match (&mut self.uses[input][column], used) {
                (Use::Fields(paths), Use::Fields(more)) if found.len() == 1 => {
                    paths.extend(more.iter().cloned());
                }
                (noted, _) => *noted = Use::Whole,
            }
        }
    }

    fn note_expr(&mut self, expr: &Expr) -> Result<TreeNodeRecursion> {
        expr.apply(|expr| {
            if let Some(access) = self.field_access(expr) {
                self.note(&access, &[]);
                return Ok(TreeNodeRecursion::Jump);
            }
            // The keys of a grouping set cannot be given their old names.
            if matches!(expr, Expr::Column(_) | Expr::GroupingSet(_)) {
                for column in expr.column_refs() {
                    self.note_column(column, &Use::Whole);
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })
    }

    /// Whether the column of `access` is no longer among the inputs, which are now `split`.
    fn is_gone(&self, access: &Access, split: &[DFSchemaRef]) -> bool {
        let (table, root) = self.root(access);
        let mut columns = split[access.input].iter();
        !columns.any(|(other, field)| other == table && field.name() == root.name())
    }
}

struct Splitter {
    /// Every name of a column in the plan and its tables.
    taken: HashSet<String>,
    names: HashMap<(String, Path), String>,
}

impl Splitter {
    /// The column for `path` within `root`. It has the same name wherever in the plan it is.
    fn column(&mut self, (table, root): QualifiedField<'_>, path: &[String]) -> Column {
        let name = self.names.entry((root.name().clone(), path.to_vec()));
        let name = name.or_insert_with(|| {
            let mut name = format!("{}.{}", root.name(), path.join("."));
            while !self.taken.insert(name.clone()) {
                name.push('_');
            }
            name
        });
        Column::new(table.cloned(), name.clone())
    }

    fn keep_columns(&mut self, plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let uses = vec![Use::Whole; plan.schema().fields().len()];
        self.split(plan, &uses).map(Transformed::yes)
    }

    /// A column that is not used whole may be replaced with at least the fields that are used.
    fn split(&mut self, plan: LogicalPlan, uses: &[Use]) -> Result<LogicalPlan> {
        let plan = match plan.map_subqueries(|it| self.keep_columns(it))?.data {
            LogicalPlan::TableScan(scan) => {
                return self.split_scan(scan, uses).map(LogicalPlan::TableScan);
            }
            other => other,
        };
        let Some(inputs) = uses_below(&plan, uses)? else {
            return Ok(plan.map_children(|it| self.keep_columns(it))?.data);
        };
        let mut next = 0;
        let plan = plan.map_children(|input| {
            next += 1;
            (self.split(input, &inputs.uses[next - 1])).map(Transformed::yes)
        })?;
        self.follow(plan.data, uses, &inputs)
    }

    /// Fits `plan` to the columns that its inputs have now.
    fn follow(&mut self, plan: LogicalPlan, uses: &[Use], inputs: &Inputs) -> Result<LogicalPlan> {
        let split = input_schemas(&plan);
        let mut pairs = split.iter().zip(&inputs.schemas);
        if pairs.all(|(now, before)| now.fields() == before.fields()) {
            return Ok(plan);
        }
        let LogicalPlan::Projection(projection) = plan else {
            let is_aggregate = matches!(plan, LogicalPlan::Aggregate(_));
            let has_names = is_aggregate || matches!(plan, LogicalPlan::Window(_));
            let plan = plan.map_expressions(|expr| {
                let name = match has_names {
                    true => NamePreserver::new_for_projection().save(&expr),
                    false => SavedName::None,
                };
                let expr = self.with_columns(expr, inputs, &split)?;
                Ok(Transformed::yes(name.restore(expr)))
            })?;
            return match is_aggregate {
                true => Ok(plan.data),
                false => plan.data.recompute_schema(),
            };
        };

        let mut exprs = vec![];
        let outputs = projection.schema.iter().zip(uses);
        for (expr, (output, used)) in projection.expr.iter().zip(outputs) {
            let access = inputs.access(unaliased(expr));
            match (used, access.filter(|it| inputs.is_gone(it, &split))) {
                (Use::Fields(paths), Some(access)) => {
                    for path in paths {
                        let whole_path = [access.path.as_slice(), path.as_slice()].concat();
                        let field = self.column(inputs.root(&access), &whole_path);
                        exprs.push(named(Expr::Column(field), self.column(output, path)));
                    }
                }
                _ => {
                    let expr = self.with_columns(expr.clone(), inputs, &split)?;
                    exprs.push(named(expr, Column::from(output)));
                }
            }
        }
        Projection::try_new(exprs, projection.input.clone()).map(LogicalPlan::Projection)
    }

    fn with_columns(&mut self, expr: Expr, inputs: &Inputs, split: &[DFSchemaRef]) -> Result<Expr> {
        let replaced = expr.transform_down(|expr| {
            let access = inputs.field_access(&expr);
            Ok(match access.filter(|it| inputs.is_gone(it, split)) {
                Some(access) => {
                    let column = self.column(inputs.root(&access), &access.path);
                    Transformed::yes(Expr::Column(column))
                }
                None => Transformed::no(expr),
            })
        });
        Ok(replaced?.data)
    }

    /// Its filters read fields by themselves even where the whole struct is among its columns.
    fn split_scan(&mut self, scan: TableScan, uses: &[Use]) -> Result<TableScan> {
        let Some(table) = scanned_table(&scan) else {
            return Ok(scan);
        };
        let schema = table.schema();
        let mut added: Vec<(String, StructField)> = vec![];
        let mut add = |root: QualifiedField<'_>, path: &[String]| {
            let field = StructField::new(root.1, path)
                .ok_or_else(|| internal_datafusion_err!("{} has no field {path:?}", root.1))?;
            let column = self.column(root, path);
            let known = added.iter().position(|(name, _)| *name == column.name);
            let position = schema.fields().len() + known.unwrap_or(added.len());
            let output = Arc::new(field.column(&column.name));
            if known.is_none() {
                added.push((column.name.clone(), field));
            }
            Result::<_>::Ok((column, position, output))
        };

        let (mut projection, mut outputs) = (vec![], vec![]);
        for (nth, (output, used)) in scan.projected_schema.iter().zip(uses).enumerate() {
            let is_field = |path: &Path| StructField::new(output.1, path).is_some();
            match used {
                Use::Fields(paths) if !paths.is_empty() && paths.iter().all(is_field) => {
                    for path in paths {
                        let (column, position, field) = add(output, path.as_slice())?;
                        projection.push(position);
                        outputs.push((column.relation, field));
                    }
                }
                _ => {
                    projection.push(scan.projection.as_ref().map_or(nth, |it| it[nth]));
                    outputs.push((output.0.cloned(), output.1.clone()));
                }
            }
        }
        let stored = DFSchema::try_from_qualified_schema(scan.table_name.clone(), &schema)?;
        let stored = Inputs::new(vec![Arc::new(stored)]);
        let mut filters = vec![];
        for filter in &scan.filters {
            let filter = filter.clone().transform_down(|expr| {
                let Some(access) = stored.field_access(&expr) else {
                    return Ok(Transformed::no(expr));
                };
                let (column, ..) = add(stored.root(&access), access.path.as_slice())?;
                Ok(Transformed::yes(Expr::Column(column)))
            });
            filters.push(filter?.data);
        }
        if added.is_empty() {
            return Ok(scan);
        }
        let metadata = scan.projected_schema.metadata().clone();
        Ok(TableScan {
            source: provider_as_source(Arc::new(table.with_struct_fields(added))),
            projection: Some(projection),
            projected_schema: Arc::new(DFSchema::new_with_metadata(outputs, metadata)?),
            filters,
            ..scan
        })
    }
}

/// `None` for an operator that needs its inputs' columns as they are.
fn uses_below(plan: &LogicalPlan, uses: &[Use]) -> Result<Option<Inputs>> {
    use LogicalPlan::{Aggregate, Filter, Join, Limit, Sort, SubqueryAlias, Window};
    let mut inputs = Inputs::new(input_schemas(plan));
    match plan {
        LogicalPlan::Projection(projection) => {
            for (expr, used) in projection.expr.iter().zip(uses) {
                match (used, inputs.access(unaliased(expr))) {
                    (Use::Fields(paths), Some(access)) => {
                        paths.iter().for_each(|path| inputs.note(&access, path));
                    }
                    _ => {
                        inputs.note_expr(expr)?;
                    }
                }
            }
            return Ok(Some(inputs));
        }
        SubqueryAlias(alias) if alias.schema.fields() == alias.input.schema().fields() => {
            inputs.uses = vec![uses.to_vec()];
        }
        Filter(_) | Join(_) | Limit(_) | Sort(_) | Window(_) => {
            for (output, used) in plan.schema().iter().zip(uses) {
                inputs.note_column(&Column::from(output), used);
            }
        }
        Aggregate(_) => {}
        _ => return Ok(None),
    }
    plan.apply_expressions(|expr| inputs.note_expr(expr))?;
    Ok(Some(inputs))
}

fn input_schemas(plan: &LogicalPlan) -> Vec<DFSchemaRef> {
    let inputs = plan.inputs().into_iter();
    inputs.map(|input| input.schema().clone()).collect()
}

fn unaliased(expr: &Expr) -> &Expr {
    match expr {
        Expr::Alias(alias) => alias.expr.as_ref(),
        other => other,
    }
}

fn named(expr: Expr, column: Column) -> Expr {
    let (relation, name) = (column.relation, column.name);
    SavedName::Saved { relation, name }.restore(expr)
}
