//! What an expression can refer to.

use std::rc::Rc;

use crate::generator::tree::{SyntaxNode, Tag};
use crate::generator::types::SqlType;

#[derive(Debug, Clone)]
pub(super) struct ScopeColumn {
    pub(super) sql: String,
    pub(super) of: SqlType,
    /// A name with its table's alias, which means the same in a subquery.
    pub(super) is_qualified: bool,
}

/// A column of a query's result.
#[derive(Debug, Clone, Copy)]
pub(super) struct QueryOutput {
    pub(super) tag: Tag,
    pub(super) of: SqlType,
}

#[derive(Debug, Clone, Default)]
pub(super) struct GrammarScope {
    pub(super) columns: Vec<ScopeColumn>,
    /// Those of enclosing queries.
    pub(super) outer: Vec<ScopeColumn>,
    /// The queries that `WITH` has named.
    pub(super) named: Vec<(String, Vec<QueryOutput>)>,
    /// Keys that tell all rows apart, if there are any.
    pub(super) unique: Option<Vec<SyntaxNode>>,
    /// After grouping, the rows that aggregates see.
    pub(super) grouped: Option<Rc<GrammarScope>>,
    pub(super) allows_windows: bool,
}

impl ScopeColumn {
    pub(super) fn of(alias: &str, name: &str, of: SqlType) -> Self {
        Self {
            sql: format!("{alias}.{name}"),
            of,
            is_qualified: true,
        }
    }

    pub(super) fn unqualified(sql: String, of: SqlType) -> Self {
        Self {
            sql,
            of,
            is_qualified: false,
        }
    }
}

impl QueryOutput {
    pub(super) fn name(&self) -> String {
        format!("{}{}", self.of.prefix(), self.tag)
    }
}

impl GrammarScope {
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
        let is_used = |column: &ScopeColumn| column.is_qualified && sql.contains(&column.sql);
        self.columns.iter().any(is_used)
    }
}

/// What a `SELECT` must be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum QueryShape {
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
