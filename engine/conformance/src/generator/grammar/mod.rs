//! Makes queries that PostgreSQL accepts, and that have one right answer.

mod aggregates;
mod expressions;
mod queries;
mod relations;
mod scope;
mod subqueries;
mod templates;

use std::cell::Cell;

use super::random::Random;
use super::tables::Database;
use super::tree::{SyntaxNode, Tag};

/// Makes one query.
struct Grammar<'a> {
    random: Random,
    database: &'a Database,
    /// How many more joins and nested queries it may have.
    budget: Cell<usize>,
    last_tag: Cell<Tag>,
}

pub(super) fn query(database: &Database, random: Random) -> SyntaxNode {
    let grammar = Grammar {
        budget: Cell::new(random.pick(&[0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 4])),
        random,
        database,
        last_tag: Cell::new(0),
    };
    grammar.statement()
}

impl Grammar<'_> {
    /// Also numbers aliases.
    fn tag(&self) -> Tag {
        self.last_tag.set(self.last_tag.get() + 1);
        self.last_tag.get()
    }

    /// With that chance, a piece that the shrinker may remove.
    fn maybe(&self, percent: usize, piece: impl FnOnce() -> SyntaxNode) -> Option<SyntaxNode> {
        let is_wanted = self.random.percent(percent);
        is_wanted.then(|| piece().tagged(self.tag()))
    }

    /// With that chance, takes one join or nested query from the budget.
    fn spends(&self, percent: usize) -> bool {
        let spends = self.budget.get() > 0 && self.random.percent(percent);
        self.budget.set(self.budget.get() - usize::from(spends));
        spends
    }
}
