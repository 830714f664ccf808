//! The operators on two numbers, and their types.

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;
use datafusion::logical_expr::binary::binary_numeric_coercion;

use crate::numbers::decimal::{Digits, NARROW_DIGITS, QUOTIENT_SCALE};
use crate::numbers::function::Types;
use crate::numbers::nested::plain;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// Division that drops the fraction.
    Quotient,
    Remainder,
    ShiftLeft,
    ShiftRight,
}

use Operation::*;

impl Operation {
    pub(super) const ALL: [Self; 8] = [
        Add, Subtract, Multiply, Divide, Quotient, Remainder, ShiftLeft, ShiftRight,
    ];

    pub(super) fn of(operator: Operator) -> Option<Self> {
        Some(match operator {
            Operator::Plus => Add,
            Operator::Minus => Subtract,
            Operator::Multiply => Multiply,
            Operator::Divide => Divide,
            Operator::Modulo => Remainder,
            Operator::BitwiseShiftLeft => ShiftLeft,
            Operator::BitwiseShiftRight => ShiftRight,
            _ => return None,
        })
    }

    /// The name of its function, and what an error calls it.
    pub(super) fn names(self) -> (&'static str, &'static str) {
        match self {
            Add => ("nearside_add", "+"),
            Subtract => ("nearside_subtract", "-"),
            Multiply => ("nearside_multiply", "*"),
            Divide => ("nearside_divide", "/"),
            Quotient => ("div", "div"),
            Remainder => ("mod", "%"),
            ShiftLeft => ("nearside_shift_left", "<<"),
            ShiftRight => ("nearside_shift_right", ">>"),
        }
    }

    pub(super) fn is_shift(self) -> bool {
        matches!(self, ShiftLeft | ShiftRight)
    }

    pub(super) fn types(self, types: &[DataType]) -> Types {
        use DataType::{Float32, Float64, Int64, Null, UInt64};
        let [left, right] = types else { return None };
        let (left, right) = match (plain(left), plain(right)) {
            (Null, Null) => (&Int64, &Int64),
            (Null, other) | (other, Null) => (other, other),
            both => both,
        };
        let uniform = |common: DataType| Some((vec![common.clone(); 2], common));
        let mut common = binary_numeric_coercion(left, right).filter(DataType::is_integer);
        if self.is_shift() {
            return uniform(common?);
        }
        (left.is_numeric() && right.is_numeric()).then_some(())?;
        if left.is_floating() || right.is_floating() {
            let is_single = |side: &DataType| side.is_floating() && side != &Float64;
            return uniform(match is_single(left) && is_single(right) {
                true => Float32,
                false => Float64,
            });
        }
        if self == Subtract && common.as_ref().is_some_and(DataType::is_unsigned_integer) {
            common = (common != Some(UInt64)).then_some(Int64);
        }
        if let Some(common) = common {
            return uniform(common);
        }
        let operands = vec![
            Digits::of(left)?.data_type(),
            Digits::of(right)?.data_type(),
        ];
        let (left, right) = (Digits::of(&operands[0])?, Digits::of(&operands[1])?);
        let result = self.digits(left, right);
        Some((
            operands,
            result.result_type(left.is_wide() || right.is_wide()),
        ))
    }

    fn digits(self, left: Digits, right: Digits) -> Digits {
        let union = left.union(right);
        let quotient = left.whole + right.scale;
        match self {
            Multiply => Digits::new(left.whole + right.whole, left.scale + right.scale),
            Divide => {
                let spare = (left.scale + 10).min(NARROW_DIGITS - quotient);
                Digits::new(quotient, QUOTIENT_SCALE.max(left.scale).max(spare))
            }
            Quotient => Digits::new(quotient, 0),
            Remainder => Digits::new(left.whole.min(right.whole), union.scale),
            _ => Digits::new(union.whole + 1, union.scale),
        }
    }
}
