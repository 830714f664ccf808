//! Expressions as bytes. One is sent only if the bytes give the same expression back.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result, ScalarValue, exec_datafusion_err, exec_err};
use datafusion::logical_expr::expr::{Case, Like};
use datafusion::logical_expr::{Expr, binary_expr, cast, try_cast};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr, expressions as physical};
use datafusion_proto::logical_plan::{from_proto::parse_expr, to_proto::serialize_expr};
use datafusion_proto::protobuf::{LogicalExprNode, logical_expr_node::ExprType};
use nearside_sandbox::Module;
use prost::Message;

use super::functions::{FunctionCodec, refuse};
use crate::built_ins;
use crate::fragment::{is_portable, plan_filters};

/// Evaluation recurses, and a node's stack must not depend on what it is sent.
const MAX_DEPTH: usize = 256;

/// It may call the functions of `modules`.
pub(super) fn encode(expr: &Expr, modules: &[Arc<Module>]) -> Result<Bytes> {
    // `datafusion-proto` has no half-precision literal, but single precision holds each one.
    let sendable = expr.clone().transform_up(|expr| {
        let Expr::Literal(half @ ScalarValue::Float16(_), _) = &expr else {
            return Ok(Transformed::no(expr));
        };
        let single = Expr::Literal(half.cast_to(&DataType::Float32)?, None);
        Ok(Transformed::yes(cast(single, DataType::Float16)))
    });
    let sendable = sendable?.data;
    let node = serialize_expr(&sendable, &FunctionCodec(vec![]))?;
    let bytes = Bytes::from(node.encode_to_vec());
    if decode(&bytes, modules)? != sendable {
        return exec_err!("{expr} does not survive serialization");
    }
    Ok(bytes)
}

pub(super) fn decode(bytes: &[u8], modules: &[Arc<Module>]) -> Result<Expr> {
    let node = LogicalExprNode::decode(bytes)
        .map_err(|error| exec_datafusion_err!("an expression is malformed: {error}"))?;
    if depth(&node)? > MAX_DEPTH {
        return exec_err!("an expression is more than {MAX_DEPTH} operators deep");
    }
    let expr = parse_expr(&node, built_ins(), &FunctionCodec(modules.to_vec()))?;
    if !is_portable(&expr) {
        return refuse();
    }
    Ok(expr)
}

/// Judged before the expression is built: a chain of one operator is flat on the wire.
fn depth(node: &LogicalExprNode) -> Result<usize> {
    use ExprType::*;
    fn present<'a>(nodes: &[&'a Option<Box<LogicalExprNode>>]) -> Vec<&'a LogicalExprNode> {
        nodes.iter().filter_map(|node| node.as_deref()).collect()
    }
    let mut own = 1;
    let children = match &node.expr_type {
        Some(Column(_) | Literal(_)) => vec![],
        Some(BinaryExpr(chain)) => {
            own = chain.operands.len().saturating_sub(1);
            chain.operands.iter().collect()
        }
        Some(ScalarUdfExpr(call)) => call.args.iter().collect(),
        Some(InList(test)) => test.expr.as_deref().into_iter().chain(&test.list).collect(),
        Some(Case(case)) => {
            let branches = case.when_then_expr.iter();
            let branches = branches.flat_map(|branch| [&branch.when_expr, &branch.then_expr]);
            let ends = present(&[&case.expr, &case.else_expr]);
            branches.flatten().chain(ends).collect()
        }
        Some(Between(test)) => present(&[&test.expr, &test.low, &test.high]),
        Some(Like(test)) => present(&[&test.expr, &test.pattern]),
        Some(Ilike(test)) => present(&[&test.expr, &test.pattern]),
        Some(SimilarTo(test)) => present(&[&test.expr, &test.pattern]),
        Some(Alias(unary)) => present(&[&unary.expr]),
        Some(Cast(unary)) => present(&[&unary.expr]),
        Some(TryCast(unary)) => present(&[&unary.expr]),
        Some(Negative(unary)) => present(&[&unary.expr]),
        Some(NotExpr(unary)) => present(&[&unary.expr]),
        Some(IsNullExpr(unary)) => present(&[&unary.expr]),
        Some(IsNotNullExpr(unary)) => present(&[&unary.expr]),
        Some(IsTrue(unary)) => present(&[&unary.expr]),
        Some(IsFalse(unary)) => present(&[&unary.expr]),
        Some(IsUnknown(unary)) => present(&[&unary.expr]),
        Some(IsNotTrue(unary)) => present(&[&unary.expr]),
        Some(IsNotFalse(unary)) => present(&[&unary.expr]),
        Some(IsNotUnknown(unary)) => present(&[&unary.expr]),
        _ => return refuse(),
    };
    let mut depths = children.into_iter().map(depth);
    Ok(own + depths.try_fold(0, |deepest, next| next.map(|next| next.max(deepest)))?)
}

/// A planned expression travels in its logical form, which the node checks and plans again.
pub(crate) fn encode_physical(
    expr: &Arc<dyn PhysicalExpr>,
    schema: &SchemaRef,
    options: &Arc<ConfigOptions>,
) -> Result<Bytes> {
    let bytes = encode(&logical(expr, MAX_DEPTH)?, &[])?;
    if &decode_physical(&bytes, schema, options)? != expr {
        return exec_err!("{expr} would be planned otherwise at a storage node");
    }
    Ok(bytes)
}

pub(crate) fn decode_physical(
    bytes: &[u8],
    schema: &SchemaRef,
    options: &Arc<ConfigOptions>,
) -> Result<Arc<dyn PhysicalExpr>> {
    Ok(plan_filters(&[decode(bytes, &[])?], schema, options)?.swap_remove(0))
}

fn logical(expr: &Arc<dyn PhysicalExpr>, depth_left: usize) -> Result<Expr> {
    let Some(depth_left) = depth_left.checked_sub(1) else {
        return refuse();
    };
    let one = |child| logical(child, depth_left);
    let boxed = |child| one(child).map(Box::new);
    let all = |children: &[_]| -> Result<Vec<Expr>> {
        let children = children.iter();
        children.map(|child| logical(child, depth_left)).collect()
    };
    Ok(
        if let Some(column) = expr.downcast_ref::<physical::Column>() {
            Expr::Column(Column::new_unqualified(column.name()))
        } else if let Some(literal) = expr.downcast_ref::<physical::Literal>() {
            Expr::Literal(literal.value().clone(), None)
        } else if let Some(binary) = expr.downcast_ref::<physical::BinaryExpr>() {
            binary_expr(one(binary.left())?, *binary.op(), one(binary.right())?)
        } else if let Some(strict) = expr.downcast_ref::<physical::CastExpr>() {
            cast(one(strict.expr())?, strict.cast_type().clone())
        } else if let Some(lenient) = expr.downcast_ref::<physical::TryCastExpr>() {
            try_cast(one(lenient.expr())?, lenient.cast_type().clone())
        } else if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
            let call = call.fun().call(all(call.args())?);
            // A user's function may have the name of a built-in one.
            return if is_portable(&call) {
                Ok(call)
            } else {
                refuse()
            };
        } else if let Some(case) = expr.downcast_ref::<physical::CaseExpr>() {
            let branches = case.when_then_expr().iter();
            let branches = branches.map(|(when, then)| Ok((boxed(when)?, boxed(then)?)));
            Expr::Case(Case::new(
                case.expr().map(boxed).transpose()?,
                branches.collect::<Result<_>>()?,
                case.else_expr().map(boxed).transpose()?,
            ))
        } else if let Some(test) = expr.downcast_ref::<physical::InListExpr>() {
            one(test.expr())?.in_list(all(test.list())?, test.negated())
        } else if let Some(test) = expr.downcast_ref::<physical::LikeExpr>() {
            let (text, pattern) = (boxed(test.expr())?, boxed(test.pattern())?);
            Expr::Like(Like::new(
                test.negated(),
                text,
                pattern,
                None,
                test.case_insensitive(),
            ))
        } else if let Some(test) = expr.downcast_ref::<physical::IsNullExpr>() {
            one(test.arg())?.is_null()
        } else if let Some(test) = expr.downcast_ref::<physical::IsNotNullExpr>() {
            one(test.arg())?.is_not_null()
        } else if let Some(not) = expr.downcast_ref::<physical::NotExpr>() {
            Expr::Not(boxed(not.arg())?)
        } else if let Some(negative) = expr.downcast_ref::<physical::NegativeExpr>() {
            Expr::Negative(boxed(negative.arg())?)
        } else {
            return refuse();
        },
    )
}

#[cfg(test)]
mod tests {
    use datafusion::prelude::{col, lit, placeholder, random};
    use datafusion_proto::bytes::Serializeable;
    use datafusion_proto::protobuf::BinaryExprNode;

    use super::*;

    fn refusal(bytes: &[u8]) -> String {
        decode(bytes, &[]).unwrap_err().to_string()
    }

    #[test]
    fn a_long_chain_is_refused_before_it_is_built() {
        let term = LogicalExprNode::decode(col("x").to_bytes().unwrap()).unwrap();
        let chain = |terms| {
            let (operands, op) = (vec![term.clone(); terms], "Plus".to_owned());
            let expr_type = Some(ExprType::BinaryExpr(BinaryExprNode { operands, op }));
            LogicalExprNode { expr_type }.encode_to_vec()
        };
        decode(&chain(MAX_DEPTH), &[]).unwrap();
        for terms in [MAX_DEPTH + 1, 200_000] {
            assert!(refusal(&chain(terms)).contains("256 operators deep"));
        }
    }

    #[test]
    fn only_the_listed_operators_and_immutable_functions_are_run() {
        let unknown = placeholder("$1").eq(lit(1)).to_bytes().unwrap();
        assert!(refusal(&unknown).contains("does not run"));
        assert!(refusal(&random().to_bytes().unwrap()).contains("does not run"));
        assert!(refusal(&[0xff; 9]).contains("malformed"));
    }
}
