//! Turns a chosen join tree into DataFusion's operators.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{JoinSide, JoinType, NullEquality, Result, internal_datafusion_err};
use datafusion::physical_expr::conjunction_opt;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::projection::ProjectionExec;

use super::graph::{Expr, Graph, JoinKey, map_columns};
use super::search::{Tree, due_predicates, reducing};
use crate::plan_tree::Plan;

/// A plan, and the graph's number for each of its columns.
struct Built {
    plan: Plan,
    columns: Vec<usize>,
}

impl Built {
    fn column(&self, number: usize) -> Result<Column> {
        let position = self.columns.iter().position(|&column| column == number);
        let position =
            position.ok_or_else(|| internal_datafusion_err!("a reordered join lost a column"))?;
        Ok(Column::new(
            self.plan.schema().field(position).name(),
            position,
        ))
    }

    fn bind(&self, expr: &Expr) -> Result<Expr> {
        map_columns(expr, |column| self.column(column.index()))
    }
}

pub(super) fn plan_of(
    graph: &Graph,
    tree: &Tree,
    schema: &Schema,
    config: &ConfigOptions,
) -> Result<Plan> {
    let built = build(
        graph,
        tree,
        &with_columns_of(&BTreeSet::new(), &graph.output),
        config,
    )?;
    let mut outputs = vec![];
    for (expr, field) in graph.output.iter().zip(schema.fields()) {
        outputs.push((built.bind(expr)?, field.name().clone()));
    }
    Ok(Arc::new(ProjectionExec::try_new_with_schema_metadata(
        outputs, built.plan, schema,
    )?))
}

fn with_columns_of<'a>(
    columns: &BTreeSet<usize>,
    exprs: impl IntoIterator<Item = &'a Expr>,
) -> BTreeSet<usize> {
    let read = exprs
        .into_iter()
        .flat_map(collect_columns)
        .map(|column| column.index());
    read.chain(columns.iter().copied()).collect()
}

/// The result has at least those of the `wanted` columns that `tree` holds.
fn build(
    graph: &Graph,
    tree: &Tree,
    wanted: &BTreeSet<usize>,
    config: &ConfigOptions,
) -> Result<Built> {
    let Some((build_side, probe_side)) = &tree.sides else {
        let input = &graph.inputs[tree.inputs.trailing_zeros() as usize];
        return Ok(Built {
            plan: input.plan.clone(),
            columns: input.columns.clone(),
        });
    };

    let reducing = reducing(graph, build_side, probe_side);
    // What can fail sees only rows that have passed everything else.
    let (afterwards, within): (Vec<_>, Vec<_>) = due_predicates(graph, build_side, probe_side)
        .partition(|predicate| predicate.can_fail || reducing.is_some());
    let (join_type, on, filter, null_equality) = match reducing {
        None => (
            JoinType::Inner,
            graph
                .classes
                .iter()
                .flat_map(|class| key_pairs(class, build_side, probe_side))
                .collect::<Vec<_>>(),
            conjunction_opt(within.iter().map(|predicate| predicate.expr.clone())),
            NullEquality::NullEqualsNothing,
        ),
        Some((join_type, reducer)) => {
            let kept_is_built = probe_side.reducer(graph).is_some();
            let on = reducer.on.iter().map(|(kept, other)| {
                if kept_is_built {
                    (kept, other)
                } else {
                    (other, kept)
                }
            });
            (
                join_type,
                on.collect(),
                reducer.filter.clone(),
                reducer.null_equality,
            )
        }
    };

    let wanted = with_columns_of(wanted, afterwards.iter().map(|predicate| &predicate.expr));
    let read = with_columns_of(
        &wanted,
        on.iter()
            .flat_map(|(a, b)| [&a.expr, &b.expr])
            .chain(&filter),
    );
    let (left, right) = (
        build(graph, build_side, &read, config)?,
        build(graph, probe_side, &read, config)?,
    );
    let filter = filter
        .map(|filter| join_filter(graph, &filter, &left, &right))
        .transpose()?;
    let on = on
        .iter()
        .map(|(a, b)| Ok((left.bind(&a.expr)?, right.bind(&b.expr)?)));
    let on: Vec<(Expr, Expr)> = on.collect::<Result<_>>()?;

    let mut columns = match join_type {
        JoinType::LeftSemi | JoinType::LeftAnti => left.columns,
        JoinType::RightSemi | JoinType::RightAnti => right.columns,
        _ => [left.columns, right.columns].concat(),
    };
    let plan: Plan = if on.is_empty() && filter.is_none() {
        Arc::new(CrossJoinExec::new(left.plan, right.plan))
    } else {
        let projection = (0..columns.len())
            .filter(|&position| wanted.contains(&columns[position]))
            .collect();
        columns.retain(|column| wanted.contains(column));
        match on.is_empty() {
            true => Arc::new(NestedLoopJoinExec::try_new(
                left.plan,
                right.plan,
                filter,
                &join_type,
                Some(projection),
            )?),
            false => HashJoinExecBuilder::new(left.plan, right.plan, on, join_type)
                .with_filter(filter)
                .with_projection(Some(projection))
                .with_null_equality(null_equality)
                .with_partition_mode(partition_mode(build_side.rows, probe_side.rows, config))
                .build_exec()?,
        }
    };

    let mut built = Built { plan, columns };
    for predicate in afterwards {
        built.plan = Arc::new(FilterExec::try_new(
            built.bind(&predicate.expr)?,
            built.plan,
        )?);
    }
    Ok(built)
}

/// The comparisons that make all keys of `class` equal where `left` meets `right`.
fn key_pairs<'a>(
    class: &'a [JoinKey],
    left: &Tree,
    right: &Tree,
) -> Vec<(&'a JoinKey, &'a JoinKey)> {
    // Keys from several inputs were made equal by an earlier join, so one stands for all.
    let unequal = |side: &Tree| -> Vec<&'a JoinKey> {
        let keys: Vec<&JoinKey> = side.keys(class).collect();
        let joined = keys.iter().any(|key| key.inputs != keys[0].inputs);
        if joined { keys[..1].to_vec() } else { keys }
    };
    let (left, right) = (unequal(left), unequal(right));
    let (Some(&first_left), Some((&first_right, other_right))) =
        (left.first(), right.split_first())
    else {
        return vec![];
    };
    let to_first_right = left.iter().map(|&key| (key, first_right));
    to_first_right
        .chain(other_right.iter().map(|&key| (first_left, key)))
        .collect()
}

fn join_filter(graph: &Graph, expr: &Expr, left: &Built, right: &Built) -> Result<JoinFilter> {
    // DataFusion's rules expect the left side's columns first.
    let read = with_columns_of(&BTreeSet::new(), [expr]);
    let (mut numbers, mut indices) = (vec![], vec![]);
    for (side, built) in [(JoinSide::Left, left), (JoinSide::Right, right)] {
        for (index, &number) in built.columns.iter().enumerate() {
            if read.contains(&number) {
                numbers.push(number);
                indices.push(ColumnIndex { index, side });
            }
        }
    }
    let field = |&number: &usize| graph.columns[number].1.clone();
    let fields: Vec<_> = numbers.iter().map(field).collect();
    let expr = map_columns(expr, |column| {
        let position = numbers.iter().position(|&number| number == column.index());
        let position = position
            .ok_or_else(|| internal_datafusion_err!("a reordered join's filter lost a column"))?;
        Ok(Column::new(fields[position].name(), position))
    })?;
    Ok(JoinFilter::new(
        expr,
        indices,
        Arc::new(Schema::new(fields)),
    ))
}

/// One thread builds a shared hash table while the others wait. Building in
/// parallel costs a repartition of both sides instead.
pub(super) fn partition_mode(
    build_rows: f64,
    probe_rows: f64,
    config: &ConfigOptions,
) -> PartitionMode {
    const ALWAYS_SHARED_ROWS: f64 = 250_000.0;
    let idle_threads = nearside_physical_plans::TaskCount::threads(config).saturating_sub(1) as f64;
    let shared =
        build_rows <= ALWAYS_SHARED_ROWS || build_rows * idle_threads <= build_rows + probe_rows;
    match shared || !config.optimizer.repartition_joins {
        true => PartitionMode::CollectLeft,
        false => PartitionMode::Partitioned,
    }
}
