//! Finds the cheapest tree for a join graph: exactly for a small one, greedily beyond.

use std::rc::Rc;

use datafusion::common::JoinType;

use super::graph::{Graph, JoinKey, Predicate, Reducer, Set};
use crate::estimate::{ColumnValues, Cost, cost_of_join, key_selectivity, reduction};

/// Every split of every subset is tried, which is 3^n steps.
const MAX_INPUTS_FOR_EXACT: usize = 10;

pub(super) struct Tree {
    pub(super) inputs: Set,
    pub(super) rows: f64,
    cost: Cost,
    /// The build side and the probe side. `None` for an input.
    pub(super) sides: Option<(Rc<Tree>, Rc<Tree>)>,
}

impl Tree {
    pub(super) fn reducer<'a>(&self, graph: &'a Graph) -> Option<&'a Reducer> {
        let input = self
            .sides
            .is_none()
            .then(|| &graph.inputs[self.inputs.trailing_zeros() as usize]);
        input?.reducer.as_ref()
    }

    /// Those keys of `class` that it holds.
    pub(super) fn keys<'a>(
        &self,
        class: &'a [JoinKey],
    ) -> impl Iterator<Item = &'a JoinKey> + Clone + use<'a> {
        let inputs = self.inputs;
        class.iter().filter(move |key| key.inputs & inputs != 0)
    }

    fn has_applied(&self, predicate: &Predicate) -> bool {
        self.sides.is_some() && predicate.needs & !self.inputs == 0
    }
}

/// The predicates that can first be applied where `a` meets `b`.
pub(super) fn due_predicates<'a>(
    graph: &'a Graph,
    a: &'a Tree,
    b: &'a Tree,
) -> impl Iterator<Item = &'a Predicate> {
    graph.predicates.iter().filter(move |predicate| {
        predicate.needs & !(a.inputs | b.inputs) == 0
            && !a.has_applied(predicate)
            && !b.has_applied(predicate)
    })
}

/// The join type, if `build` or `probe` is the subquery of a semi or anti join.
pub(super) fn reducing<'a>(
    graph: &'a Graph,
    build: &Tree,
    probe: &Tree,
) -> Option<(JoinType, &'a Reducer)> {
    let (semi, anti, reducer) = match probe.reducer(graph) {
        Some(reducer) => (JoinType::LeftSemi, JoinType::LeftAnti, reducer),
        None => (
            JoinType::RightSemi,
            JoinType::RightAnti,
            build.reducer(graph)?,
        ),
    };
    Some((if reducer.anti { anti } else { semi }, reducer))
}

pub(super) fn best_tree(graph: &Graph) -> Rc<Tree> {
    let mut inputs: Vec<Rc<Tree>> = (0..)
        .zip(&graph.inputs)
        .map(|(bit, input)| {
            Rc::new(Tree {
                inputs: 1 << bit,
                rows: input.rows,
                cost: input.cost,
                sides: None,
            })
        })
        .collect();
    // Ties fall the same way in whatever order the tables were written.
    inputs.sort_by(|a, b| {
        a.rows
            .total_cmp(&b.rows)
            .then(a.cost.total().total_cmp(&b.cost.total()))
    });
    let exact = (inputs.len() <= MAX_INPUTS_FOR_EXACT).then(|| exact(graph, &inputs));
    exact.flatten().unwrap_or_else(|| greedy(graph, inputs))
}

/// `None` if the graph has parts that no condition connects.
fn exact(graph: &Graph, inputs: &[Rc<Tree>]) -> Option<Rc<Tree>> {
    let mut best: Vec<Option<Rc<Tree>>> = vec![None; 1 << inputs.len()];
    for subset in 1..best.len() {
        if subset.is_power_of_two() {
            best[subset] = Some(inputs[subset.trailing_zeros() as usize].clone());
            continue;
        }
        let mut cheapest: Option<Tree> = None;
        let mut part = (subset - 1) & subset;
        while part > subset ^ part {
            if let (Some(a), Some(b)) = (&best[part], &best[subset ^ part]) {
                // A subset has one size, or a split could win by being underestimated.
                let rows = cheapest.as_ref().map(|tree| tree.rows);
                let joined = join(graph, a, b, rows).filter(|(_, connected)| *connected);
                if let Some((tree, _)) = joined
                    && cheapest
                        .as_ref()
                        .is_none_or(|other| tree.cost.total() < other.cost.total())
                {
                    cheapest = Some(tree);
                }
            }
            part = (part - 1) & subset;
        }
        best[subset] = cheapest.map(Rc::new);
    }
    best.pop().flatten()
}

/// Repeatedly makes the join that leaves the fewest rows, and a cross join only when nothing else is left.
fn greedy(graph: &Graph, mut trees: Vec<Rc<Tree>>) -> Rc<Tree> {
    loop {
        let pairs = (0..trees.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        let joins =
            pairs.filter_map(|(a, b)| Some((a, b, join(graph, &trees[a], &trees[b], None)?)));
        let best = joins.min_by(|(.., (x, x_connected)), (.., (y, y_connected))| {
            y_connected.cmp(x_connected).then(x.rows.total_cmp(&y.rows))
        });
        // A subquery can always join the tree of all other inputs, so one tree is left.
        let Some((a, b, (tree, _))) = best else {
            return trees.swap_remove(0);
        };
        trees.remove(a);
        trees[b] = Rc::new(tree);
    }
}

/// `a` joined to `b` with the cheaper build side, and whether a condition connects them.
/// `None` if one is a subquery that cannot be applied to the other yet.
fn join(
    graph: &Graph,
    a: &Rc<Tree>,
    b: &Rc<Tree>,
    known_rows: Option<f64>,
) -> Option<(Tree, bool)> {
    let (a, b) = if a.reducer(graph).is_some() {
        (b, a)
    } else {
        (a, b)
    };
    let (keys, rows): (Vec<(ColumnValues, ColumnValues)>, f64) = match b.reducer(graph) {
        Some(reducer) if a.reducer(graph).is_some() || reducer.needs & !a.inputs != 0 => {
            return None;
        }
        Some(reducer) => {
            let pair = |(kept, other): &(JoinKey, JoinKey)| {
                (kept.values.within(a.rows), other.values.within(b.rows))
            };
            let keys: Vec<_> = reducer.on.iter().map(pair).collect();
            let rows = a.rows * reduction(&keys, b.rows, reducer.filter.is_some(), reducer.anti);
            (keys, rows)
        }
        None => {
            let keys: Vec<_> = graph
                .classes
                .iter()
                .filter_map(|class| values(a, class).zip(values(b, class)))
                .collect();
            let rows = a.rows * b.rows * key_selectivity(&keys);
            (keys, rows)
        }
    };
    let spans_both =
        |predicate: &Predicate| predicate.needs & a.inputs != 0 && predicate.needs & b.inputs != 0;
    let connected = !keys.is_empty() || due_predicates(graph, a, b).any(spans_both);
    let filtered: f64 = due_predicates(graph, a, b)
        .map(|predicate| predicate.selectivity)
        .product();
    let rows = known_rows.unwrap_or((rows * filtered).clamp(1.0, 1e100));

    let tree = |build: &Rc<Tree>, probe: &Rc<Tree>, keys: &[(ColumnValues, ColumnValues)]| {
        let join_type =
            reducing(graph, build, probe).map_or(JoinType::Inner, |(join_type, _)| join_type);
        let cost = cost_of_join(
            (build.rows, build.cost),
            (probe.rows, probe.cost),
            keys,
            join_type,
            rows,
        );
        Tree {
            inputs: a.inputs | b.inputs,
            rows,
            cost,
            sides: Some((build.clone(), probe.clone())),
        }
    };
    let flipped: Vec<_> = keys.iter().map(|&(a, b)| (b, a)).collect();
    let (one, other) = (tree(a, b, &keys), tree(b, a, &flipped));
    let is_flipped = other.cost.total() < one.cost.total();
    Some((if is_flipped { other } else { one }, connected))
}

/// The values that `tree` has for a class of equal keys, attributed to the largest table that has them.
fn values(tree: &Tree, class: &[JoinKey]) -> Option<ColumnValues> {
    let meet = |a: ColumnValues, b: ColumnValues| {
        if a.table_rows < b.table_rows {
            b.meet(a)
        } else {
            a.meet(b)
        }
    };
    Some(
        tree.keys(class)
            .map(|key| key.values)
            .reduce(meet)?
            .within(tree.rows),
    )
}
