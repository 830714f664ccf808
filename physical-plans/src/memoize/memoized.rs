//! An expression of one string column that runs once for each distinct value.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::sort_properties::ExprProperties;
use datafusion::logical_expr::{ColumnarValue, Operator, ScalarUDF, Volatility};
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    Literal, NegativeExpr, NotExpr, TryCastExpr,
};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use parking_lot::Mutex;

use super::memo::Memo;
use crate::built_ins;

pub(super) type Expr = Arc<dyn PhysicalExpr>;

const VALUE: &str = "value";

/// The functions of strings that cost no more than looking a string up.
const CHEAP_FUNCTIONS: [&str; 19] = [
    "ascii",
    "bit_length",
    "btrim",
    "character_length",
    "coalesce",
    "contains",
    "ends_with",
    "left",
    "ltrim",
    "nearside_char",
    "nearside_varchar",
    "nullif",
    "nvl",
    "octet_length",
    "right",
    "rtrim",
    "starts_with",
    "strpos",
    "substr",
];

/// Wraps the expressions of one plan, and counts them, since they share its memory.
#[derive(Debug, Clone)]
pub(super) struct Memoizer {
    wrapped: Arc<AtomicUsize>,
    /// What one thread remembers for all of them.
    thread_bytes: usize,
}

impl Memoizer {
    pub(super) fn new(thread_bytes: usize) -> Self {
        Self {
            wrapped: Arc::default(),
            thread_bytes,
        }
    }

    /// `expr` with each largest part that is a costly function of one string column wrapped.
    pub(super) fn rewrite(&self, expr: &Expr, schema: &Schema) -> Result<Expr> {
        if !is_costly(expr, schema)? {
            return Ok(Arc::clone(expr));
        }
        let rewritten = Arc::clone(expr).transform_down(|part| {
            Ok(match self.wrap(&part, schema)? {
                Some(wrapped) => Transformed::new(wrapped, true, TreeNodeRecursion::Jump),
                None if is_known(&part) => Transformed::no(part),
                None => Transformed::new(part, false, TreeNodeRecursion::Jump),
            })
        });
        Ok(rewritten?.data)
    }

    fn wrap(&self, expr: &Expr, schema: &Schema) -> Result<Option<Expr>> {
        if expr.exists(|part| Ok(!is_pure(part)))? {
            return Ok(None);
        }
        let mut columns = collect_columns(expr).into_iter();
        let (Some(column), None) = (columns.next(), columns.next()) else {
            return Ok(None);
        };
        let field = column.return_field(schema)?;
        let result = expr.data_type(schema)?;
        let is_flat = result.is_primitive() || result.is_string() || result.is_binary();
        if !field.data_type().is_string()
            || !(is_flat || result == DataType::Boolean)
            || !is_costly(expr, schema)?
        {
            return Ok(None);
        }
        let field = field.as_ref().clone().with_name(VALUE).with_nullable(true);
        self.wrapped.fetch_add(1, Ordering::Relaxed);
        Ok(Some(Arc::new(Memoized {
            original: Arc::clone(expr),
            column,
            function: on_first_column(expr)?,
            schema: Arc::new(Schema::new(vec![field])),
            idle: Mutex::default(),
            memoizer: self.clone(),
        })))
    }
}

/// Whether the node evaluates its children as ordinary expressions, on rows of its own batch.
fn is_known(expr: &Expr) -> bool {
    expr.is::<ScalarFunctionExpr>()
        || expr.is::<BinaryExpr>()
        || expr.is::<CaseExpr>()
        || expr.is::<CastExpr>()
        || expr.is::<Column>()
        || expr.is::<InListExpr>()
        || expr.is::<IsNotNullExpr>()
        || expr.is::<IsNullExpr>()
        || expr.is::<LikeExpr>()
        || expr.is::<Literal>()
        || expr.is::<NegativeExpr>()
        || expr.is::<NotExpr>()
        || expr.is::<TryCastExpr>()
}

/// Whether the node's value and errors in a row depend only on its children's values in that row.
fn is_pure(expr: &Expr) -> bool {
    if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
        // Those that follow the settings differ from session to session, but not in their type.
        let kind = |function: &ScalarUDF| (function.inner().as_ref() as &dyn Any).type_id();
        let builtin = built_ins().scalar_functions().get(call.name());
        return call.fun().signature().volatility == Volatility::Immutable
            && builtin.is_some_and(|builtin| kind(builtin) == kind(call.fun()));
    }
    match expr.downcast_ref::<BinaryExpr>() {
        // Which rows their right side sees depends on the whole batch.
        Some(binary) => !matches!(binary.op(), Operator::And | Operator::Or),
        None => is_known(expr),
    }
}

fn is_costly(expr: &Expr, schema: &Schema) -> Result<bool> {
    let is_string = |expr: &Expr| expr.data_type(schema).is_ok_and(|it| it.is_string());
    let varies = |expr: &Expr| !expr.is::<Literal>() && is_string(expr);
    expr.exists(|part| {
        let is_dear = if let Some(call) = part.downcast_ref::<ScalarFunctionExpr>() {
            !CHEAP_FUNCTIONS.contains(&call.name())
        } else if let Some(like) = part.downcast_ref::<LikeExpr>() {
            like.case_insensitive()
        } else {
            (part.is::<CastExpr>() || part.is::<TryCastExpr>()) && !is_string(part)
        };
        Ok(is_dear && part.children().into_iter().any(varies))
    })
}

/// Stands in for an expression, and shows as it.
pub(super) struct Memoized {
    original: Expr,
    column: Column,
    /// `original` on a batch of `schema`, which has only that column.
    function: Expr,
    schema: SchemaRef,
    /// A thread takes one for the time of a batch.
    idle: Mutex<Vec<Memo>>,
    memoizer: Memoizer,
}

impl PhysicalExpr for Memoized {
    fn data_type(&self, schema: &Schema) -> Result<DataType> {
        self.original.data_type(schema)
    }

    fn nullable(&self, schema: &Schema) -> Result<bool> {
        self.original.nullable(schema)
    }

    fn return_field(&self, schema: &Schema) -> Result<FieldRef> {
        self.original.return_field(schema)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let strings = self.column.evaluate(batch)?.into_array(batch.num_rows())?;
        if strings.data_type() != self.schema.field(0).data_type() {
            return self.original.evaluate(batch);
        }
        let wrapped = self.memoizer.wrapped.load(Ordering::Relaxed);
        let max_bytes = self.memoizer.thread_bytes / wrapped.max(1);
        let mut memo = self.idle.lock().pop().unwrap_or_default();
        let results = memo.apply(&strings, max_bytes, |values| {
            let values = RecordBatch::try_new(Arc::clone(&self.schema), vec![values])?;
            self.function
                .evaluate(&values)?
                .into_array(values.num_rows())
        })?;
        self.idle.lock().push(memo);
        Ok(ColumnarValue::Array(results))
    }

    fn children(&self) -> Vec<&Expr> {
        vec![&self.original]
    }

    /// `CASE` renumbers the columns below it, so this must keep the wrapper.
    fn with_new_children(self: Arc<Self>, mut children: Vec<Expr>) -> Result<Expr> {
        let Some(original) = children.pop() else {
            return Ok(self);
        };
        let mut columns = collect_columns(&original).into_iter();
        match (columns.next(), columns.next()) {
            (Some(column), None) if on_first_column(&original)?.eq(&self.function) => {
                Ok(Arc::new(Self {
                    original,
                    column,
                    function: Arc::clone(&self.function),
                    schema: Arc::clone(&self.schema),
                    idle: Mutex::default(),
                    memoizer: self.memoizer.clone(),
                }))
            }
            _ => Ok(original),
        }
    }

    fn get_properties(&self, children: &[ExprProperties]) -> Result<ExprProperties> {
        let of_original = children.first().cloned();
        Ok(of_original.unwrap_or_else(ExprProperties::new_unknown))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.original.fmt_sql(f)
    }
}

fn on_first_column(expr: &Expr) -> Result<Expr> {
    let first: Expr = Arc::new(Column::new(VALUE, 0));
    let moved = Arc::clone(expr).transform_up(|part| {
        Ok(match part.is::<Column>() {
            true => Transformed::yes(Arc::clone(&first)),
            false => Transformed::no(part),
        })
    });
    Ok(moved?.data)
}

impl fmt::Display for Memoized {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.original, f)
    }
}

impl fmt::Debug for Memoized {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Memoized").field(&self.original).finish()
    }
}

impl PartialEq for Memoized {
    fn eq(&self, other: &Self) -> bool {
        self.original.eq(&other.original)
    }
}

impl Eq for Memoized {}

impl Hash for Memoized {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.original.hash(state);
    }
}
