//! `+`, `-` and `*` on 128-bit decimals whose values fit 64 bits, and so cannot overflow.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, AsArray, Decimal128Array, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Decimal128Type, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr, CastExpr};
use datafusion::physical_expr_common::datum::apply;

type Expression = Arc<dyn PhysicalExpr>;

/// `expr` with that arithmetic in place of Arrow's checked one, or `expr` itself if it has none.
pub fn with_narrow_decimals(expr: &Expression, schema: &Schema) -> Expression {
    let rewritten = || {
        (expr.is::<BinaryExpr>() || expr.is::<CastExpr>() || expr.is::<CaseExpr>()).then_some(())?;
        let before = expr.children();
        let children: Vec<_> = (before.iter())
            .map(|child| with_narrow_decimals(child, schema))
            .collect();
        let is_same = std::iter::zip(before, &children).all(|(a, b)| Arc::ptr_eq(a, b));
        let expr = match is_same {
            true => expr.clone(),
            false => expr.clone().with_new_children(children).ok()?,
        };
        Some(NarrowDecimal::of(&expr, schema).map_or(expr, |narrow| Arc::new(narrow)))
    };
    rewritten().unwrap_or_else(|| expr.clone())
}

#[derive(Debug, Clone)]
struct NarrowDecimal {
    stock: Expression,
    operator: Operator,
    /// What brings each side of a sum or difference to the result's scale.
    factors: [i64; 2],
    result: DataType,
}

enum Operand<'a> {
    Column(&'a Decimal128Array),
    Constant(i128),
}

impl NarrowDecimal {
    fn of(expr: &Expression, schema: &Schema) -> Option<Self> {
        let binary = expr.downcast_ref::<BinaryExpr>()?;
        let scale = |expr: &Expression| match expr.data_type(schema).ok()? {
            DataType::Decimal128(_, scale) => Some(i32::from(scale)),
            _ => None,
        };
        let (left, right, result) = (scale(binary.left())?, scale(binary.right())?, scale(expr)?);
        let factor = |scale: i32| 10_i64.checked_pow(u32::try_from(result - scale).ok()?);
        let factors = match binary.op() {
            Operator::Plus => [factor(left)?, factor(right)?],
            Operator::Minus => [factor(left)?, -factor(right)?],
            Operator::Multiply if left + right == result => [1, 1],
            _ => return None,
        };
        Some(Self {
            stock: expr.clone(),
            operator: *binary.op(),
            factors,
            result: expr.data_type(schema).ok()?,
        })
    }

    /// `None` if a value is too wide, or neither side is a column.
    fn narrow(&self, left: &ColumnarValue, right: &ColumnarValue) -> Option<Decimal128Array> {
        let (left, right) = (Operand::of(left)?, Operand::of(right)?);
        let product = |a: i64, b: i64| i128::from(a) * i128::from(b);
        let values = match (self.operator, self.factors) {
            (Operator::Multiply, _) => combine(&left, &right, product),
            (_, [x, y]) => combine(&left, &right, |a, b| product(a, x) + product(b, y)),
        };
        let nulls = NullBuffer::union(left.nulls(), right.nulls());
        Some(Decimal128Array::new(values?.into(), nulls).with_data_type(self.result.clone()))
    }
}

impl<'a> Operand<'a> {
    fn of(value: &'a ColumnarValue) -> Option<Self> {
        match value {
            ColumnarValue::Array(array) => {
                array.as_primitive_opt::<Decimal128Type>().map(Self::Column)
            }
            ColumnarValue::Scalar(ScalarValue::Decimal128(value, ..)) => value.map(Self::Constant),
            ColumnarValue::Scalar(_) => None,
        }
    }

    fn nulls(&self) -> Option<&NullBuffer> {
        match self {
            Self::Column(array) => array.nulls(),
            Self::Constant(_) => None,
        }
    }
}

fn combine(left: &Operand, right: &Operand, op: impl Fn(i64, i64) -> i128) -> Option<Vec<i128>> {
    fn each(
        pairs: impl ExactSizeIterator<Item = (i128, i128)>,
        op: impl Fn(i64, i64) -> i128,
    ) -> Option<Vec<i128>> {
        let excess = |value: i128| (value >> 64) as i64 ^ (value as i64 >> 63);
        let mut results = Vec::with_capacity(pairs.len());
        let (mut lost, mut written) = (0, 0);
        for (result, (a, b)) in results.spare_capacity_mut().iter_mut().zip(pairs) {
            lost |= excess(a) | excess(b);
            result.write(op(a as i64, b as i64));
            written += 1;
        }
        // SAFETY: the loop initialized the first `written` elements.
        unsafe { results.set_len(written) };
        (lost == 0).then_some(results)
    }
    use Operand::{Column, Constant};
    match (left, right) {
        (Column(a), Column(b)) if a.len() == b.len() => {
            let pairs = a.values().iter().zip(b.values());
            each(pairs.map(|(&a, &b)| (a, b)), op)
        }
        (Column(a), &Constant(b)) => each(a.values().iter().map(|&a| (a, b)), op),
        (&Constant(a), Column(b)) => each(b.values().iter().map(|&b| (a, b)), op),
        _ => None,
    }
}

impl PhysicalExpr for NarrowDecimal {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn nullable(&self, schema: &Schema) -> Result<bool> {
        self.stock.nullable(schema)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let sides = self.stock.children();
        let (left, right) = (sides[0].evaluate(batch)?, sides[1].evaluate(batch)?);
        match (self.narrow(&left, &right), self.operator) {
            (Some(array), _) => Ok(ColumnarValue::Array(Arc::new(array))),
            (None, Operator::Plus) => apply(&left, &right, numeric::add),
            (None, Operator::Minus) => apply(&left, &right, numeric::sub),
            (None, _) => apply(&left, &right, numeric::mul),
        }
    }

    fn children(&self) -> Vec<&Expression> {
        self.stock.children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Expression>) -> Result<Expression> {
        Ok(Arc::new(Self {
            stock: self.stock.clone().with_new_children(children)?,
            ..self.as_ref().clone()
        }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stock.fmt_sql(f)
    }
}

impl fmt::Display for NarrowDecimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({})", self.stock)
    }
}

impl PartialEq for NarrowDecimal {
    fn eq(&self, other: &Self) -> bool {
        self.stock.eq(&other.stock)
    }
}

impl Eq for NarrowDecimal {}

impl Hash for NarrowDecimal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.stock.hash(state);
    }
}
