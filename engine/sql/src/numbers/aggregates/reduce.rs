//! Aggregates whose state is one value of their argument's type: bits, and the extremes of floats.

use std::fmt::{self, Debug};
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, PrimitiveArray, downcast_integer,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute;
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type};
use datafusion::common::Result;

use super::fold::{Accumulators, Fold};

#[derive(Debug, Clone, Copy)]
pub(super) enum Bitwise {
    And,
    Or,
    Xor,
}

pub(super) fn bitwise(operation: Bitwise, data_type: &DataType) -> Arc<dyn Accumulators> {
    macro_rules! of {
        ($t:ty) => {
            Arc::new(Reduce::<$t, _> {
                empty: if matches!(operation, Bitwise::And) {
                    !0
                } else {
                    0
                },
                combine: move |a, b| match operation {
                    Bitwise::And => a & b,
                    Bitwise::Or => a | b,
                    Bitwise::Xor => a ^ b,
                },
                whole_column: match operation {
                    Bitwise::And => compute::bit_and,
                    Bitwise::Or => compute::bit_or,
                    Bitwise::Xor => compute::bit_xor,
                },
            })
        };
    }
    downcast_integer! {
        data_type => (of),
        _ => of!(Int64Type),
    }
}

/// Of canonical floats. DataFusion's, in groups, lets a NaN replace and be replaced by any number,
/// and starts from the greatest finite one.
pub(super) fn extreme(is_max: bool, data_type: &DataType) -> Arc<dyn Accumulators> {
    fn of<T: ArrowPrimitiveType>(is_max: bool) -> Arc<dyn Accumulators> {
        Arc::new(Reduce::<T, _> {
            empty: match is_max {
                true => T::Native::MIN_TOTAL_ORDER,
                false => T::Native::MAX_TOTAL_ORDER,
            },
            combine: move |a: T::Native, b| if a.is_lt(b) == is_max { b } else { a },
            whole_column: if is_max { compute::max } else { compute::min },
        })
    }
    match data_type {
        DataType::Float32 => of::<Float32Type>(is_max),
        _ => of::<Float64Type>(is_max),
    }
}

struct Reduce<T: ArrowPrimitiveType, C> {
    empty: T::Native,
    combine: C,
    whole_column: fn(&PrimitiveArray<T>) -> Option<T::Native>,
}

impl<T: ArrowPrimitiveType, C: Copy> Clone for Reduce<T, C> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl<T: ArrowPrimitiveType, C> Debug for Reduce<T, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reduce({})", T::DATA_TYPE)
    }
}

impl<T, C> Fold for Reduce<T, C>
where
    T: ArrowPrimitiveType,
    C: Fn(T::Native, T::Native) -> T::Native + Copy + Send + Sync + 'static,
{
    type State = T::Native;

    fn empty(&self) -> T::Native {
        self.empty
    }

    #[inline]
    fn merge(&self, state: &mut T::Native, other: T::Native) -> bool {
        *state = (self.combine)(*state, other);
        true
    }

    fn rows(&self, args: &[ArrayRef]) -> impl Iterator<Item = T::Native> {
        args[0].as_primitive::<T>().values().iter().copied()
    }

    fn total(&self, args: &[ArrayRef]) -> Option<T::Native> {
        (self.whole_column)(args[0].as_primitive())
    }

    fn write(&self, states: Vec<T::Native>, nulls: Option<NullBuffer>) -> Vec<ArrayRef> {
        vec![Arc::new(PrimitiveArray::<T>::new(states.into(), nulls))]
    }

    fn read(&self, columns: &[ArrayRef]) -> impl Iterator<Item = T::Native> {
        self.rows(columns)
    }

    fn finish(&self, states: Vec<T::Native>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        Ok(self.write(states, nulls).remove(0))
    }
}
