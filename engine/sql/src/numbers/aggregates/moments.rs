//! Variance, covariance, correlation and regression, from means and centred sums of squares.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::Float64Type;
use datafusion::common::Result;

use super::fold::Fold;

/// Of pairs `(y, x)`. A function of one argument has it as both.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Moments {
    count: f64,
    mean_x: f64,
    mean_y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

/// Is given the moments of at least one row.
type Formula = fn(Moments) -> Option<f64>;

/// The names, the number of arguments and the formula of each function.
pub(super) const STATISTICS: [(&[&str], usize, Formula); 15] = [
    (&["var", "var_samp", "var_sample", "variance"], 1, |m| {
        m.of_sample(m.xx)
    }),
    (&["var_pop", "var_population"], 1, |m| Some(m.xx / m.count)),
    (&["stddev", "stddev_samp"], 1, |m| {
        m.of_sample(m.xx).map(f64::sqrt)
    }),
    (&["stddev_pop"], 1, |m| Some((m.xx / m.count).sqrt())),
    (&["covar_samp", "covar"], 2, |m| m.of_sample(m.xy)),
    (&["covar_pop"], 2, |m| Some(m.xy / m.count)),
    (&["corr"], 2, Moments::correlation),
    (&["regr_avgx"], 2, |m| Some(m.mean_x)),
    (&["regr_avgy"], 2, |m| Some(m.mean_y)),
    (&["regr_sxx"], 2, |m| Some(m.xx)),
    (&["regr_syy"], 2, |m| Some(m.yy)),
    (&["regr_sxy"], 2, |m| Some(m.xy)),
    (&["regr_slope"], 2, Moments::slope),
    (&["regr_intercept"], 2, |m| {
        Some(m.mean_y - m.mean_x * m.slope()?)
    }),
    (&["regr_r2"], 2, |m| {
        (m.xx != 0.0).then(|| m.correlation().map_or(1.0, |r| r * r))
    }),
];

impl Moments {
    fn of_sample(self, sum: f64) -> Option<f64> {
        (self.count > 1.0).then(|| sum / (self.count - 1.0))
    }

    fn slope(self) -> Option<f64> {
        (self.xx != 0.0).then(|| self.xy / self.xx)
    }

    fn correlation(self) -> Option<f64> {
        let spread = match self.xx * self.yy {
            product if product.is_normal() => product.sqrt(),
            _ => self.xx.sqrt() * self.yy.sqrt(),
        };
        (self.xx != 0.0 && self.yy != 0.0).then(|| (self.xy / spread).clamp(-1.0, 1.0))
    }
}

#[derive(Debug, Clone)]
pub(super) enum Statistic {
    Formula(Formula),
    Count,
}

fn doubles(array: &ArrayRef) -> &[f64] {
    array.as_primitive::<Float64Type>().values()
}

const LANES: usize = 8;
/// Fewer rows are merged one by one.
const MIN_TOTAL_ROWS: usize = 64;

/// The sum of `term` over pairs, in lanes that do not wait for each other.
#[inline]
fn sum_of(left: &[f64], right: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let (left, left_rest) = left.as_chunks::<LANES>();
    let (right, right_rest) = right.as_chunks::<LANES>();
    let mut sums = [0.0_f64; LANES];
    let mut add = |left: &[f64], right: &[f64]| {
        for ((sum, &a), &b) in sums.iter_mut().zip(left).zip(right) {
            *sum += term(a, b);
        }
    };
    for (left, right) in left.iter().zip(right) {
        add(left.as_slice(), right.as_slice());
    }
    add(left_rest, right_rest);
    sums.iter().sum()
}

/// The mean and the centred sum of squares. Those of a constant are exact.
fn centred(values: &[f64]) -> (f64, f64) {
    let first = values[0];
    let mean = first + sum_of(values, values, |value, _| value - first) / values.len() as f64;
    (mean, sum_of(values, values, |a, b| (a - mean) * (b - mean)))
}

impl Fold for Statistic {
    type State = Moments;

    fn empty(&self) -> Moments {
        Moments::default()
    }

    /// The update of Chan, Golub and LeVeque, which keeps the sums of a constant at exactly 0.
    #[inline]
    fn merge(&self, all: &mut Moments, other: Moments) -> bool {
        if all.count == 0.0 {
            *all = other;
            return true;
        }
        let share = other.count / (all.count + other.count);
        let (dx, dy) = (other.mean_x - all.mean_x, other.mean_y - all.mean_y);
        let mean = |own: f64, theirs: f64, gap: f64| match gap.is_finite() {
            true => own + gap * share,
            false => own * (1.0 - share) + theirs * share,
        };
        let weight = all.count * share;
        *all = Moments {
            count: all.count + other.count,
            mean_x: mean(all.mean_x, other.mean_x, dx),
            mean_y: mean(all.mean_y, other.mean_y, dy),
            xx: all.xx + other.xx + dx * dx * weight,
            yy: all.yy + other.yy + dy * dy * weight,
            xy: all.xy + other.xy + dx * dy * weight,
        };
        true
    }

    fn rows(&self, args: &[ArrayRef]) -> impl Iterator<Item = Moments> {
        let spread = |value: f64| if value.is_finite() { 0.0 } else { f64::NAN };
        let pairs = doubles(&args[0]).iter().zip(doubles(&args[args.len() - 1]));
        pairs.map(move |(&y, &x)| Moments {
            count: 1.0,
            mean_x: x,
            mean_y: y,
            xx: spread(x),
            yy: spread(y),
            xy: spread(x) + spread(y),
        })
    }

    /// Two passes need no division for each row. NULLs and what is not finite go row by row.
    fn total(&self, args: &[ArrayRef]) -> Option<Moments> {
        let (y, x) = (doubles(&args[0]), doubles(&args[args.len() - 1]));
        if x.len() < MIN_TOTAL_ROWS || args.iter().any(|arg| arg.null_count() > 0) {
            return None;
        }
        let (mean_x, xx) = centred(x);
        let ((mean_y, yy), xy) = if args.len() == 1 {
            ((mean_x, xx), xx)
        } else {
            let (mean_y, yy) = centred(y);
            (
                (mean_y, yy),
                sum_of(x, y, |x, y| (x - mean_x) * (y - mean_y)),
            )
        };
        (xx + yy + xy).is_finite().then_some(Moments {
            count: x.len() as f64,
            mean_x,
            mean_y,
            xx,
            yy,
            xy,
        })
    }

    fn write(&self, states: Vec<Moments>, nulls: Option<NullBuffer>) -> Vec<ArrayRef> {
        let column = |index: usize| {
            let part = |m: &Moments| [m.count, m.mean_x, m.mean_y, m.xx, m.yy, m.xy][index];
            Arc::new(Float64Array::new(
                states.iter().map(part).collect(),
                nulls.clone(),
            )) as _
        };
        (0..6).map(column).collect()
    }

    fn read(&self, columns: &[ArrayRef]) -> impl Iterator<Item = Moments> {
        let parts: [_; 6] = std::array::from_fn(|index| doubles(&columns[index]));
        (0..parts[0].len()).map(move |row| {
            let [count, mean_x, mean_y, xx, yy, xy] = parts.map(|part| part[row]);
            Moments {
                count,
                mean_x,
                mean_y,
                xx,
                yy,
                xy,
            }
        })
    }

    fn finish(&self, states: Vec<Moments>, _: Option<NullBuffer>) -> Result<ArrayRef> {
        let states = states.into_iter();
        Ok(match self {
            Self::Count => Arc::new(Int64Array::from_iter_values(states.map(|m| m.count as i64))),
            Self::Formula(formula) => Arc::new(Float64Array::from_iter(
                states.map(|m| (m.count > 0.0).then(|| formula(m)).flatten()),
            )),
        })
    }
}
