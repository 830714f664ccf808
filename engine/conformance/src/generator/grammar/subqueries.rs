//! Subqueries in expressions.

use super::Grammar;
use super::scope::{Output, Scope, Shape};
use crate::generator::tree::{Kind, Node, sql};
use crate::generator::types::Type;

impl Grammar<'_> {
    pub(super) fn scalar_subquery(&self, of: Type, scope: &Scope) -> Node {
        self.single_row(&[of], scope)
    }

    /// Engines may differ in whether they come to a subquery, so none has a second row to fail on.
    fn single_row(&self, types: &[Type], scope: &Scope) -> Node {
        use Shape::*;
        let shape = self
            .random
            .pick(&[Aggregate, Aggregate, Aggregate, FirstRow, FirstRow, Lookup]);
        let (query, _) = self.select(&scope.inner(), Some(self.outputs(types)), shape);
        sql!["(", query, ")"]
    }

    pub(super) fn subquery_predicate(&self, scope: &Scope) -> Node {
        let (random, not) = (&self.random, self.word("not"));
        if random.percent(28) {
            let (query, _) = self.query(&scope.inner(), None, Shape::Any);
            // Which rows are left does not matter here.
            let limit = match query.is_ordered() {
                true => None,
                false => self.maybe(10, || self.limit()),
            };
            return sql!["(", not, "EXISTS (", query, limit, "))"];
        }
        let width = random.pick(&[1, 1, 1, 1, 1, 2]);
        let types: Vec<_> = (0..width).map(|_| self.some_type(scope)).collect();
        let operands = types
            .iter()
            .map(|&of| self.expression(of, scope, random.pick(&[0, 0, 1])));
        let left = match Node::new(Kind::List, operands) {
            operand if width == 1 => operand,
            row => sql!["(", row, ")"],
        };
        let types: Vec<_> = types.into_iter().map(|of| self.comparable(of)).collect();
        let rows = || {
            let outputs = Some(self.outputs(&types));
            sql!["(", self.query(&scope.inner(), outputs, Shape::Any).0, ")"]
        };
        let op = self.word("op");
        let right = match random.below(10) {
            0..4 => sql![not, "IN ", rows()],
            4..8 => sql![op, random.pick(&[" ANY ", " ALL "]), rows()],
            _ => sql![op, " ", self.single_row(&types, scope)],
        };
        sql!["(", left, " ", right, ")"]
    }

    pub(super) fn outputs(&self, types: &[Type]) -> Vec<Output> {
        let output = |&of| Output {
            tag: self.tag(),
            of,
        };
        types.iter().map(output).collect()
    }
}
