//! What an expression can refer to.

use std::rc::Rc;

use crate::generator::tree::{Node, Tag};
use crate::generator::types::Type;

#[derive(Debug, Clone)]
pub(super) struct Column {
    pub(super) sql: String,
    pub(super) of: Type,
    /// A name with its table's alias, which means the same in a subquery.
    pub(super) is_qualified: bool,
}

/// A column of a query's result.
#[derive(Debug, Clone, Copy)]
pub(super) struct Output {
    pub(super) tag: Tag,
    pub(super) of: Type,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Scope {
    pub(super) columns: Vec<Column>,
    /// Those of enclosing queries.
    pub(super) outer: Vec<Column>,
    /// The queries that `WITH` has named.
    pub(super) named: Vec<(String, Vec<Output>)>,
    /// Keys that tell all rows apart, if there are any.
    pub(super) unique: Option<Vec<Node>>,
    /// After grouping, the rows that aggregates see.
    pub(super) grouped: Option<Rc<Scope>>,
    pub(super) allows_windows: bool,
}

impl Column {
    pub(super) fn of(alias: &str, name: &str, of: Type) -> Self {
        Self {
            sql: format!("{alias}.{name}"),
            of,
            is_qualified: true,
        }
    }

    pub(super) fn unqualified(sql: String, of: Type) -> Self {
        Self {
            sql,
            of,
            is_qualified: false,
        }
    }
}

impl Output {
    pub(super) fn name(&self) -> String {
        format!("{}{}", self.of.prefix(), self.tag)
    }
}

impl Scope {
    /// What a subquery starts from.
    pub(super) fn inner(&self) -> Self {
        let visible = self.columns.iter().filter(|column| column.is_qualified);
        Self {
            outer: self.outer.iter().chain(visible).cloned().collect(),
            named: self.named.clone(),
            ..Self::default()
        }
    }

    pub(super) fn uncorrelated(&self) -> Self {
        Self {
            outer: vec![],
            ..self.clone()
        }
    }

    pub(super) fn with_windows(&self, allows_windows: bool) -> Self {
        Self {
            allows_windows,
            ..self.clone()
        }
    }

    /// Whether `sql` names a column of this query itself.
    pub(super) fn is_used_by(&self, sql: &str) -> bool {
        let is_used = |column: &Column| column.is_qualified && sql.contains(&column.sql);
        self.columns.iter().any(is_used)
    }
}

/// What a `SELECT` must be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// The statement itself.
    Statement,
    Any,
    /// Without `ORDER BY` and `LIMIT`, as in a set operation.
    Unordered,
    /// At most one row, from aggregates.
    Aggregate,
    /// At most one row, by `LIMIT 1`.
    FirstRow,
    /// At most one row, by a table's key.
    Lookup,
}
