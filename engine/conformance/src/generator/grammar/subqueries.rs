//! Subqueries in expressions.

use super::Grammar;
use super::scope::{GrammarScope, QueryOutput, QueryShape};
use crate::generator::tree::{NodeKind, SyntaxNode, sql};
use crate::generator::types::SqlType;

impl Grammar<'_> {
    pub(super) fn scalar_subquery(&self, of: SqlType, scope: &GrammarScope) -> SyntaxNode {
        self.single_row(&[of], scope)
    }

    /// Engines may differ in whether they come to a subquery, so none has a second row to fail on.
    fn single_row(&self, types: &[SqlType], scope: &GrammarScope) -> SyntaxNode {
        use QueryShape::*;
        let shape = self
            .random
            .pick(&[Aggregate, Aggregate, Aggregate, FirstRow, FirstRow, Lookup]);
        let (query, _) = self.select(&scope.inner(), Some(self.outputs(types)), shape);
        sql!["(", query, ")"]
    }

    pub(super) fn subquery_predicate(&self, scope: &GrammarScope) -> SyntaxNode {
        let (random, not) = (&self.random, self.word("not"));
        if random.percent(28) {
            let (query, _) = self.query(&scope.inner(), None, QueryShape::Any);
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
        let left = match SyntaxNode::new(NodeKind::List, operands) {
            operand if width == 1 => operand,
            row => sql!["(", row, ")"],
        };
        let types: Vec<_> = types.into_iter().map(|of| self.comparable(of)).collect();
        let rows = || {
            let outputs = Some(self.outputs(&types));
            sql![
                "(",
                self.query(&scope.inner(), outputs, QueryShape::Any).0,
                ")"
            ]
        };
        let op = self.word("op");
        let right = match random.below(10) {
            0..4 => sql![not, "IN ", rows()],
            4..8 => sql![op, random.pick(&[" ANY ", " ALL "]), rows()],
            _ => sql![op, " ", self.single_row(&types, scope)],
        };
        sql!["(", left, " ", right, ")"]
    }

    pub(super) fn outputs(&self, types: &[SqlType]) -> Vec<QueryOutput> {
        let output = |&of| QueryOutput {
            tag: self.tag(),
            of,
        };
        types.iter().map(output).collect()
    }
}
