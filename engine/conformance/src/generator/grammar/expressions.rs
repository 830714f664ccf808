//! Typed expressions and predicates.

use std::cell::OnceCell;

use super::Grammar;
use super::scope::{GrammarScope, ScopeColumn};
use super::templates::{CONDITIONALS, EXTREMES, SCALARS, Template, words};
use crate::generator::tree::{NodeKind, SyntaxNode, sql};
use crate::generator::types::SqlType;

impl Grammar<'_> {
    pub(super) fn expression(&self, of: SqlType, scope: &GrammarScope, depth: usize) -> SyntaxNode {
        sql![self.bare_expression(of, scope, depth)].of_kind(NodeKind::Expression(of))
    }

    fn bare_expression(&self, of: SqlType, scope: &GrammarScope, depth: usize) -> SyntaxNode {
        let random = &self.random;
        // Which of two equal intervals these give is not defined.
        if of != SqlType::Interval {
            if scope.allows_windows && random.percent(50) {
                return self.window(of, scope);
            }
            if scope.grouped.is_some() && random.percent(if depth == 0 { 60 } else { 35 }) {
                return self.aggregate(of, scope);
            }
            if of == SqlType::Bool && self.spends(40) {
                return self.subquery_predicate(scope);
            }
            if of != SqlType::Near && self.spends(8) {
                return self.scalar_subquery(of, scope);
            }
        }
        let is_leaf = match of {
            SqlType::Near => false,
            SqlType::Bool => depth == 0 && random.percent(20),
            _ => depth == 0 || random.percent(15),
        };
        if is_leaf {
            return self.leaf(of, scope);
        }
        if of == SqlType::Bool && (depth == 0 || random.percent(25)) {
            return self.column_test(scope);
        }
        let mut choices = self.fitting(SCALARS, of, scope);
        if of != SqlType::Near && random.percent(if of == SqlType::Bool { 8 } else { 22 }) {
            choices = CONDITIONALS.to_vec();
            choices.extend((of != SqlType::Interval).then_some(EXTREMES));
        }
        let template = random.weighted(choices).expect("each type has templates");
        self.fill(template, of, scope, depth.saturating_sub(1), sql![])
    }

    /// The templates that give a value of that type. Those for which there are columns weigh more.
    pub(super) fn fitting(
        &self,
        templates: &[Template],
        of: SqlType,
        scope: &GrammarScope,
    ) -> Vec<(usize, &'static str)> {
        let has_columns = |text: &str| {
            let mut operands = text.split(['{', '}', '=']).filter_map(SqlType::named);
            operands.all(|of| scope.columns.iter().any(|column| of.admits(column.of)))
        };
        let fitting = templates.iter().filter(|(_, gives, _)| of.admits(*gives));
        fitting
            .map(|&(weight, _, text)| (weight * if has_columns(text) { 5 } else { 1 }, text))
            .collect()
    }

    /// Fills the holes that `templates` describes.
    pub(super) fn fill(
        &self,
        template: &str,
        same: SqlType,
        scope: &GrammarScope,
        depth: usize,
        tail: SyntaxNode,
    ) -> SyntaxNode {
        let (any, other) = (self.some_type(scope), self.some_type(scope));
        let repeated = OnceCell::new();
        let operand = |of| self.expression(of, scope, depth);
        let fill_hole = |hole: &str| match hole {
            "tail" => tail.clone(),
            "same" => operand(same),
            "any" => operand(any),
            "other" => operand(other),
            "like" => operand(self.comparable(any)),
            _ => match SqlType::named(hole.trim_start_matches('=')) {
                // As text, so that the shrinker leaves the copies alike.
                Some(of) if hole.starts_with('=') => {
                    let text = repeated.get_or_init(|| self.plain_text(of, scope, depth));
                    text.as_str().into()
                }
                Some(of) => operand(of),
                None if hole.contains('|') => self.random.any(hole.split('|')).unwrap_or("").into(),
                None => self.word(hole).into(),
            },
        };
        let pieces = template.split(['{', '}']).enumerate();
        let pieces = pieces.map(|(position, piece)| match position % 2 {
            0 => piece.into(),
            _ => fill_hole(piece),
        });
        SyntaxNode::new(NodeKind::Sequence, pieces)
    }

    pub(super) fn word(&self, list: &str) -> &'static str {
        let words = words(list).unwrap_or_else(|| panic!("a template has the hole {list}"));
        self.random.pick(words)
    }

    /// An expression without subqueries.
    pub(super) fn plain_text(&self, of: SqlType, scope: &GrammarScope, depth: usize) -> String {
        let budget = self.budget.replace(0);
        let text = self.expression(of, scope, depth).to_string();
        self.budget.set(budget);
        text
    }

    /// Mostly the type of a column.
    pub(super) fn some_type(&self, scope: &GrammarScope) -> SqlType {
        use SqlType::*;
        let rows = scope.grouped.as_deref().unwrap_or(scope);
        match self.random.any(&rows.columns) {
            Some(column) if self.random.percent(85) => column.of.among_equals(),
            _ => self.random.pick(&[
                Bool, Int, Decimal, Number, Number, Number, Double, Text, Date, Timestamp, Zoned,
                Span,
            ]),
        }
    }

    pub(super) fn comparable(&self, of: SqlType) -> SqlType {
        match self.random.percent(20) {
            true => self.random.pick(of.relatives()),
            false => of.among_equals(),
        }
    }

    pub(super) fn column<'a>(
        &self,
        of: SqlType,
        columns: &'a [ScopeColumn],
    ) -> Option<&'a ScopeColumn> {
        let fitting = columns.iter().filter(|column| of.admits(column.of));
        self.random.any(fitting)
    }

    fn leaf(&self, of: SqlType, scope: &GrammarScope) -> SyntaxNode {
        let (own, outer) = (
            self.column(of, &scope.columns),
            self.column(of, &scope.outer),
        );
        let column = match self.random.percent(15) {
            true => outer.or(own),
            false => own,
        };
        match column {
            Some(column) if self.random.percent(80) => column.sql.as_str().into(),
            _ if self.random.percent(5) => of.null().into(),
            _ => of.literal(of.value(&self.random)).into(),
        }
    }

    /// A column against constants, which is what statistics, kernels and nodes take.
    fn column_test(&self, scope: &GrammarScope) -> SyntaxNode {
        let random = &self.random;
        let Some(column) = random.any(&scope.columns) else {
            return self.fill("({int} {op} {int})", SqlType::Bool, scope, 0, sql![]);
        };
        let constant = |of: SqlType| match of {
            SqlType::Date | SqlType::Timestamp | SqlType::Zoned if random.percent(30) => {
                format!("'{}'", of.value(random))
            }
            _ => of.literal(of.value(random)),
        };
        let (name, of, not) = (&column.sql, column.of, self.word("not"));
        let text = match random.below(10) {
            0 => format!("({name} IS {not}NULL)"),
            1 => format!(
                "({name} {not}BETWEEN {} AND {})",
                constant(of),
                constant(of)
            ),
            2 | 3 => {
                let list: Vec<_> = (0..random.pick(&[1, 2, 3, 6]))
                    .map(|_| constant(of))
                    .collect();
                format!("({name} {not}IN ({}))", list.join(", "))
            }
            _ => format!(
                "({name} {} {})",
                self.word("op"),
                constant(self.comparable(of))
            ),
        };
        text.into()
    }

    /// Compares a column of each side, if two can be compared.
    pub(super) fn link(
        &self,
        left: &[ScopeColumn],
        right: &[ScopeColumn],
        op: &str,
    ) -> Option<SyntaxNode> {
        let pairs = left.iter().flat_map(|left| {
            right.iter().map(move |right| {
                let weight = match left.of.among_equals() == right.of.among_equals() {
                    true => 6,
                    false => usize::from(left.of.relatives().contains(&right.of)),
                };
                (weight, (left, right))
            })
        });
        let (mut left, mut right) = self.random.weighted(pairs)?;
        if self.random.percent(30) {
            (left, right) = (right, left);
        }
        Some(format!("({} {op} {})", left.sql, right.sql).into())
    }

    /// Mostly equality, as in a join.
    pub(super) fn link_operator(&self) -> &'static str {
        match self.random.below(10) {
            0..6 => "=",
            6 => "IS NOT DISTINCT FROM",
            _ => self.word("op"),
        }
    }

    pub(super) fn predicate(&self, scope: &GrammarScope) -> SyntaxNode {
        self.expression(SqlType::Bool, scope, self.random.pick(&[0, 1, 1, 1, 2]))
    }
}
