//! A value's place in a sort, in one form for every type and direction.

use std::borrow::Cow;
use std::cmp::Reverse;

use arrow::array::{Array, AsArray};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, UInt64Type};
use nearside_columns::{Narrow, is_integer, is_view};

/// The lower of two ranks is sorted first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank<'a> {
    /// NULL, if that comes first. Nothing is lower.
    First,
    Number(i128),
    Text(Cow<'a, [u8]>),
    DescendingText(Reverse<Cow<'a, [u8]>>),
    /// NULL, if that comes last. Nothing is higher.
    Last,
}

impl Rank<'_> {
    pub(super) fn into_owned(self) -> Rank<'static> {
        match self {
            Self::First => Rank::First,
            Self::Number(number) => Rank::Number(number),
            Self::Text(text) => Rank::Text(Cow::Owned(text.into_owned())),
            Self::DescendingText(Reverse(text)) => {
                Rank::DescendingText(Reverse(Cow::Owned(text.into_owned())))
            }
            Self::Last => Rank::Last,
        }
    }
}

/// Ranks the values of a sort's key.
#[derive(Debug, Clone, Copy)]
pub(super) struct Order(pub(super) SortOptions);

impl Order {
    pub(super) fn takes(data_type: &DataType) -> bool {
        let is_float = matches!(data_type, DataType::Float32 | DataType::Float64);
        is_integer(data_type) || is_view(data_type) || is_float
    }

    pub(super) fn null(self) -> Rank<'static> {
        match self.0.nulls_first {
            true => Rank::First,
            false => Rank::Last,
        }
    }

    #[inline]
    fn number(self, number: i128) -> Rank<'static> {
        Rank::Number(if self.0.descending { !number } else { number })
    }

    /// Every NaN is the greatest value, and both zeros are the same.
    #[inline]
    pub(super) fn float(self, value: f64) -> Rank<'static> {
        let size = match value.is_nan() {
            true => i128::from(u64::MAX),
            false => i128::from(value.abs().to_bits()),
        };
        self.number(if value < 0.0 { -size } else { size })
    }

    #[inline]
    pub(super) fn text(self, bytes: &[u8]) -> Rank<'_> {
        match self.0.descending {
            true => Rank::DescendingText(Reverse(Cow::Borrowed(bytes))),
            false => Rank::Text(Cow::Borrowed(bytes)),
        }
    }

    /// Visits the rank of each row. It visits none unless it [takes](Self::takes) the type.
    pub(super) fn each<'a>(self, array: &'a dyn Array, mut visit: impl FnMut(Rank<'a>)) {
        let nulls = array.nulls();
        macro_rules! rows {
            ($row:ident => $rank:expr) => {
                for $row in 0..array.len() {
                    visit(match nulls.is_some_and(|nulls| nulls.is_null($row)) {
                        true => self.null(),
                        false => $rank,
                    });
                }
            };
        }
        if let Some(values) = array.as_string_view_opt() {
            rows!(row => self.text(values.value(row).as_bytes()));
        } else if let Some(values) = array.as_binary_view_opt() {
            rows!(row => self.text(values.value(row)));
        } else if let Some(values) = array.as_primitive_opt::<Float64Type>() {
            rows!(row => self.float(values.value(row)));
        } else if let Some(values) = array.as_primitive_opt::<Float32Type>() {
            rows!(row => self.float(f64::from(values.value(row))));
        } else if let Some(values) = array.as_primitive_opt::<Decimal128Type>() {
            rows!(row => self.number(values.value(row)));
        } else if let Some(values) = array.as_primitive_opt::<UInt64Type>() {
            rows!(row => self.number(i128::from(values.value(row))));
        } else if let Some(values) = Narrow::from_array(array) {
            rows!(row => self.number(i128::from(values.value(row))));
        }
    }

    /// `None` for a NULL, and for a row that `array` does not have.
    pub(super) fn of_value(self, array: &dyn Array, row: usize) -> Option<Rank<'static>> {
        (row < array.len() && array.is_valid(row)).then_some(())?;
        let (value, mut found) = (array.slice(row, 1), None);
        self.each(value.as_ref(), |rank| found = Some(rank.into_owned()));
        found
    }
}
