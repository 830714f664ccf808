//! Functions of doubles, with an error outside their domains.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::arrow::error::ArrowError;
use datafusion::logical_expr::ScalarUDF;

use super::function::{NumericFunction, Types, out_of_range, pairwise};
use super::nested::plain;

type Checked = Result<f64, ArrowError>;

pub(super) fn functions() -> Vec<Arc<ScalarUDF>> {
    let logarithm = |args: &[ArrayRef], _: &DataType| {
        let result: Float64Array = match args {
            [base, x] => pairwise(doubles(base), doubles(x), log)?,
            _ => doubles(&args[0]).try_unary(|x| positive(x).map(f64::log10))?,
        };
        Ok(Arc::new(result) as ArrayRef)
    };
    let one_or_two = |args: &[DataType]| types(args, 1).or_else(|| types(args, 2));
    vec![
        unary("sqrt", |x| match x < 0.0 {
            true => Err(out_of_range("cannot take square root of a negative number")),
            false => Ok(x.sqrt()),
        }),
        unary("cbrt", |x| Ok(x.cbrt())),
        unary("exp", |x| representable(x.exp(), x.is_finite())),
        unary("ln", |x| positive(x).map(f64::ln)),
        unary("log10", |x| positive(x).map(f64::log10)),
        unary("log2", |x| positive(x).map(f64::log2)),
        unary("degrees", |x| Ok(x.to_degrees())),
        unary("radians", |x| Ok(x.to_radians())),
        unary("sin", |x| defined(x, x.sin())),
        unary("cos", |x| defined(x, x.cos())),
        unary("tan", |x| defined(x, x.tan())),
        unary("cot", |x| defined(x, 1.0 / x.tan())),
        unary("asin", |x| defined(x, x.asin())),
        unary("acos", |x| defined(x, x.acos())),
        unary("atan", |x| Ok(x.atan())),
        unary("sinh", |x| Ok(x.sinh())),
        unary("cosh", |x| Ok(x.cosh())),
        unary("tanh", |x| Ok(x.tanh())),
        unary("asinh", |x| Ok(x.asinh())),
        unary("acosh", |x| {
            defined(x, if x < 1.0 { f64::NAN } else { x.acosh() })
        }),
        unary("atanh", |x| defined(x, x.atanh())),
        binary(&["atan2"], |y, x| Ok(y.atan2(x))),
        binary(&["power", "pow"], power),
        NumericFunction::strict(&["log"], one_or_two, logarithm),
    ]
}

fn types(args: &[DataType], count: usize) -> Types {
    let is_number = |arg: &DataType| arg.is_numeric() || arg.is_null() || arg.is_string();
    (args.len() == count && args.iter().map(plain).all(is_number))
        .then(|| (vec![DataType::Float64; count], DataType::Float64))
}

fn doubles(array: &ArrayRef) -> &Float64Array {
    array.as_primitive()
}

fn unary(
    name: &'static str,
    op: impl Fn(f64) -> Checked + Send + Sync + 'static,
) -> Arc<ScalarUDF> {
    let types = |args: &[DataType]| types(args, 1);
    NumericFunction::strict(&[name], types, move |args, _| {
        Ok(Arc::new(
            doubles(&args[0]).try_unary::<_, Float64Type, _>(&op)?,
        ))
    })
}

fn binary(names: &[&'static str], op: fn(f64, f64) -> Checked) -> Arc<ScalarUDF> {
    let types = |args: &[DataType]| types(args, 2);
    NumericFunction::strict(names, types, move |args, _| {
        let result: Float64Array = pairwise(doubles(&args[0]), doubles(&args[1]), op)?;
        Ok(Arc::new(result))
    })
}

fn defined(input: f64, result: f64) -> Checked {
    match result.is_nan() && !input.is_nan() {
        true => Err(out_of_range(format!("input {input} is out of range"))),
        false => Ok(result),
    }
}

fn representable(result: f64, from_finite: bool) -> Checked {
    match result.is_infinite() && from_finite {
        true => Err(out_of_range("value out of range: overflow")),
        false => Ok(result),
    }
}

fn positive(x: f64) -> Checked {
    if x == 0.0 {
        Err(out_of_range("cannot take logarithm of zero"))
    } else if x < 0.0 {
        Err(out_of_range("cannot take logarithm of a negative number"))
    } else {
        Ok(x)
    }
}

fn log(base: f64, x: f64) -> Checked {
    if positive(base)? == 1.0 {
        return Err(ArrowError::DivideByZero);
    }
    // A quotient of logarithms may just miss a whole number, which `floor` would show.
    let near = positive(x)?.ln() / base.ln();
    let is_whole = (near - near.round()).abs() < 1e-9 && base.powf(near.round()) == x;
    Ok(if is_whole { near.round() + 0.0 } else { near })
}

fn power(base: f64, exponent: f64) -> Checked {
    if base == 0.0 && exponent < 0.0 {
        Err(out_of_range("zero raised to a negative power is undefined"))
    } else if base < 0.0 && exponent.is_finite() && exponent.fract() != 0.0 {
        Err(out_of_range(
            "a negative number raised to a non-integer power yields a complex result",
        ))
    } else {
        representable(
            base.powf(exponent),
            base.is_finite() && exponent.is_finite(),
        )
    }
}
