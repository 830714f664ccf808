//! Integer-like values as a base and small signed differences.

use arrow::array::Array;
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use multiversion::multiversion;

/// Row `i` holds `base + lanes[i]`. The lane of a NULL row is arbitrary.
#[derive(Debug, Clone)]
pub struct Narrow {
    /// What is added to each lane.
    pub base: i64,
    /// Each row's difference from the base.
    pub lanes: Lanes,
    /// The rows that are NULL, if any is.
    pub nulls: Option<NullBuffer>,
}

/// Differences in one of four widths.
#[derive(Debug, Clone)]
pub enum Lanes {
    /// One byte each.
    I8(ScalarBuffer<i8>),
    /// Two bytes each.
    I16(ScalarBuffer<i16>),
    /// Four bytes each.
    I32(ScalarBuffer<i32>),
    /// Eight bytes each.
    I64(ScalarBuffer<i64>),
}

/// Evaluates `$body` with `$values` bound to the lanes in their own type.
#[macro_export]
macro_rules! with_lanes {
    ($lanes:expr, $values:ident => $body:expr) => {
        match $lanes {
            $crate::Lanes::I8($values) => $body,
            $crate::Lanes::I16($values) => $body,
            $crate::Lanes::I32($values) => $body,
            $crate::Lanes::I64($values) => $body,
        }
    };
}

/// The integer type of a lane.
pub trait Lane: ArrowNativeType + Ord {
    /// Its least value.
    const LOWEST: i64;
    /// Its greatest value.
    const HIGHEST: i64;
    /// The same value.
    fn widen(self) -> i64;
    /// The low bits of `value`.
    fn truncate(value: i64) -> Self;
}

macro_rules! lane {
    ($($native:ty),*) => {$(
        impl Lane for $native {
            const LOWEST: i64 = <$native>::MIN as i64;
            const HIGHEST: i64 = <$native>::MAX as i64;
            #[inline(always)]
            fn widen(self) -> i64 {
                self as i64
            }
            #[inline(always)]
            fn truncate(value: i64) -> Self {
                value as $native
            }
        }
    )*};
}
lane!(i8, i16, i32, i64);

/// Types whose values are integers and order as those integers do.
pub fn is_integer(data_type: &DataType) -> bool {
    use DataType::*;
    data_type.is_integer()
        || matches!(
            data_type,
            Date32
                | Date64
                | Time32(_)
                | Time64(_)
                | Timestamp(..)
                | Duration(_)
                | Decimal32(..)
                | Decimal64(..)
                | Decimal128(..)
        )
}

/// The least and the greatest, or the other way round if there are none.
#[multiversion(targets("x86_64+avx2+avx512f+avx512bw", "x86_64+avx2"))]
fn extremes<L: Lane>(values: &[L]) -> (i64, i64) {
    let (mut low, mut high) = (L::truncate(L::HIGHEST), L::truncate(L::LOWEST));
    for &value in values {
        (low, high) = (low.min(value), high.max(value));
    }
    (low.widen(), high.widen())
}

impl Narrow {
    /// `None` if the type is not integer-like or a value does not fit 64 signed bits.
    pub fn from_array(array: &dyn Array) -> Option<Self> {
        if !is_integer(array.data_type()) {
            return None;
        }
        let data = array.to_data();
        let (buffer, offset, len) = (data.buffers().first()?, data.offset(), data.len());
        macro_rules! values {
            ($native:ty) => {
                ScalarBuffer::<$native>::new(buffer.clone(), offset, len)
            };
        }
        let lanes = match (array.data_type(), array.data_type().primitive_width()?) {
            (DataType::UInt8, _) => Lanes::I16(values!(u8).iter().map(|&v| v as i16).collect()),
            (DataType::UInt16, _) => Lanes::I32(values!(u16).iter().map(|&v| v as i32).collect()),
            (DataType::UInt32, _) => Lanes::I64(values!(u32).iter().map(|&v| v as i64).collect()),
            (DataType::UInt64, _) => {
                let signed = values!(i64);
                signed
                    .iter()
                    .all(|&v| v >= 0)
                    .then_some(Lanes::I64(signed))?
            }
            (_, 1) => Lanes::I8(values!(i8)),
            (_, 2) => Lanes::I16(values!(i16)),
            (_, 4) => Lanes::I32(values!(i32)),
            (_, 8) => Lanes::I64(values!(i64)),
            _ => {
                let wide = values!(i128);
                let fits = wide
                    .iter()
                    .fold(true, |ok, &v| ok & (v == v as i64 as i128));
                fits.then(|| Lanes::I64(wide.iter().map(|&v| v as i64).collect()))?
            }
        };
        Some(Self {
            base: 0,
            lanes,
            nulls: array.nulls().filter(|n| n.null_count() > 0).cloned(),
        })
    }

    /// Its rows.
    #[inline]
    pub fn len(&self) -> usize {
        with_lanes!(&self.lanes, values => values.len())
    }

    /// One row's value, which is arbitrary for a NULL.
    #[inline]
    pub fn value(&self, row: usize) -> i64 {
        with_lanes!(&self.lanes, values => self.base.wrapping_add(values[row].widen()))
    }

    /// The least and greatest value that is not NULL.
    pub fn bounds(&self) -> Option<(i64, i64)> {
        let spread = |(low, high): (i64, i64), value: i64| (low.min(value), high.max(value));
        let empty = (i64::MAX, i64::MIN);
        let (low, high) = with_lanes!(&self.lanes, values => match &self.nulls {
            None => extremes(values),
            Some(nulls) => nulls.valid_indices().map(|row| values[row].widen()).fold(empty, spread),
        });
        (low <= high).then(|| (self.base.wrapping_add(low), self.base.wrapping_add(high)))
    }

    /// The same values in the narrowest lanes that hold their range.
    pub fn narrowed(&self) -> Self {
        let (low, high) = self.bounds().unwrap_or((0, 0));
        let span = high.abs_diff(low);
        // The middle of the range, so that signed lanes reach both ends.
        let middle = low.wrapping_add_unsigned(span.div_ceil(2));
        let (base, lanes) = match span {
            0..=0xff => (middle, Lanes::I8(self.rebased(middle))),
            0x100..=0xffff => (middle, Lanes::I16(self.rebased(middle))),
            0x1_0000..=0xffff_ffff => (middle, Lanes::I32(self.rebased(middle))),
            _ => (0, Lanes::I64(self.rebased(0))),
        };
        Self {
            base,
            lanes,
            nulls: self.nulls.clone(),
        }
    }

    fn rebased<T: Lane>(&self, base: i64) -> ScalarBuffer<T> {
        let shift = self.base.wrapping_sub(base);
        with_lanes!(&self.lanes, values => values
            .iter()
            .map(|v| T::truncate(v.widen().wrapping_add(shift)))
            .collect::<Vec<T>>()
            .into())
    }
}
