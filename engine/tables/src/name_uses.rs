//! Where a statement would mean something else if a table had one more column.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::arrow::datatypes::Schema;
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, JoinConstraint,
    JoinOperator, OrderByKind, Query, Select, SelectFlavor, SelectItem, SetExpr, TableAlias,
    TableFactor, TableWithJoins, Value, Visit, Visitor,
};
use nearside_physical_plans::{folded_name, same_name};

/// What the text of a statement and of its views shows. All names are folded.
#[derive(Default)]
pub(crate) struct NameUses {
    /// Whether it takes whatever columns there are, as `*` does.
    pub(crate) needs_all_columns: bool,
    /// `'10' < '9'` is true of text, and not of numbers.
    pub(crate) has_quoted_number: bool,
    /// Whether it goes through the rows of a table, unlike `count(*)` or a look at the first few.
    pub(crate) reads_rows: bool,
    /// By table, the names that mean an alias or an outer column unless the table has them.
    open_names: HashMap<String, HashSet<String>>,
    /// The names and aliases of tables, which qualify a column and are none.
    qualifiers: HashSet<String>,
    /// Those that the visit is in, innermost last.
    queries: Vec<QueryNames>,
    expression_depth: usize,
}

#[derive(Default)]
struct QueryNames {
    tables: Vec<String>,
    aliases: HashSet<String>,
    used: Vec<String>,
}

impl NameUses {
    pub(crate) fn add(&mut self, statement: &Statement) {
        match statement {
            Statement::Statement(statement) => _ = Visit::visit(statement.as_ref(), self),
            Statement::Explain(explain) => self.add(&explain.statement),
            Statement::CopyTo(copy) => match &copy.source {
                CopyToSource::Query(query) => _ = Visit::visit(query.as_ref(), self),
                CopyToSource::Relation(_) => self.needs_all_columns = true,
            },
            Statement::CreateExternalTable(_) | Statement::Reset(_) => {}
        }
    }

    /// Whether no column that `table` has beyond `known` could change the meaning.
    pub(crate) fn are_settled_by(&self, table: &str, known: &Schema) -> bool {
        let is_known = |name: &String| known.fields().iter().any(|it| same_name(it.name(), name));
        let names = self.open_names.get(&folded_name(table));
        let mut names = names.into_iter().flatten();
        !self.needs_all_columns
            && names.all(|name| self.qualifiers.contains(name) || is_known(name))
    }

    fn note_use(&mut self, name: Option<&Ident>) {
        if let Some(query) = self.queries.last_mut() {
            query.used.extend(name.map(folded));
        }
    }
}

impl Visitor for NameUses {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.needs_all_columns |= !query.pipe_operators.is_empty();
        self.queries.push(QueryNames::default());
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let mut names = self.queries.pop().unwrap_or_default();
        if let SetExpr::Select(select) = query.body.as_ref() {
            let is_star = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_));
            let is_column =
                |item: &SelectItem| matches!(item, SelectItem::UnnamedExpr(Expr::Identifier(_)));
            let is_glance = query.limit_clause.is_some()
                && query.order_by.is_none()
                && select
                    .projection
                    .iter()
                    .all(|it| is_star(it) || is_column(it));
            let names_columns = !names.used.is_empty() || select.projection.iter().any(is_star);
            self.reads_rows |= names_columns && !is_glance;
        } else {
            self.reads_rows = true;
        }
        // There, an alias comes before a column.
        if let Some(OrderByKind::Expressions(keys)) = query.order_by.as_ref().map(|it| &it.kind) {
            for key in keys {
                if let Expr::Identifier(name) = &key.expr
                    && names.aliases.contains(&folded(name))
                    && let Some(position) = names.used.iter().position(|it| *it == folded(name))
                {
                    names.used.swap_remove(position);
                }
            }
        }
        let is_subquery = self.expression_depth > 0;
        let is_open = |name: &&String| is_subquery || names.aliases.contains(*name);
        for table in &names.tables {
            let open = self.open_names.entry(table.clone()).or_default();
            open.extend(names.used.iter().filter(is_open).cloned());
        }
        if is_subquery && let Some(outer) = self.queries.last_mut() {
            outer.used.append(&mut names.used);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        self.needs_all_columns |= select.flavor == SelectFlavor::FromFirstNoSelect
            || select.from.iter().any(joins_by_any_column);
        for item in &select.projection {
            match (item, self.queries.last_mut()) {
                (SelectItem::UnnamedExpr(_), _) => {}
                (SelectItem::ExprWithAlias { alias, .. }, Some(query)) => {
                    query.aliases.insert(folded(alias));
                }
                _ => self.needs_all_columns = true,
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        let renames = |alias: &Option<TableAlias>| alias.iter().any(|it| !it.columns.is_empty());
        let (alias, needs_all_columns) = match factor {
            TableFactor::Table {
                name, alias, args, ..
            } => {
                let table = name.0.last().and_then(|part| part.as_ident()).map(folded);
                self.qualifiers.extend(table.clone());
                if let Some(query) = self.queries.last_mut() {
                    query.tables.extend(table);
                }
                (alias, args.is_none() && renames(alias))
            }
            TableFactor::Derived { lateral, alias, .. } => (alias, *lateral),
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => (
                alias,
                renames(alias) || joins_by_any_column(table_with_joins),
            ),
            _ => return ControlFlow::Continue(()),
        };
        self.needs_all_columns |= needs_all_columns;
        self.qualifiers
            .extend(alias.as_ref().map(|alias| folded(&alias.name)));
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.expression_depth += 1;
        match expr {
            Expr::Identifier(name) => self.note_use(Some(name)),
            Expr::CompoundIdentifier(parts) => self.note_use(parts.first()),
            Expr::Function(call) => self.needs_all_columns |= takes_a_row(call),
            Expr::QualifiedWildcard(..) => self.needs_all_columns = true,
            Expr::Value(literal) => {
                if let Value::SingleQuotedString(text) = &literal.value {
                    self.has_quoted_number |= text.parse::<i64>().is_ok();
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.expression_depth -= 1;
        ControlFlow::Continue(())
    }
}

fn folded(name: &Ident) -> String {
    folded_name(&name.value)
}

fn joins_by_any_column(tables: &TableWithJoins) -> bool {
    use JoinOperator as Op;
    tables.joins.iter().any(|join| match &join.join_operator {
        Op::Join(by)
        | Op::Inner(by)
        | Op::CrossJoin(by)
        | Op::Left(by)
        | Op::LeftOuter(by)
        | Op::Right(by)
        | Op::RightOuter(by)
        | Op::FullOuter(by)
        | Op::Semi(by)
        | Op::LeftSemi(by)
        | Op::LeftAnti(by)
        | Op::Anti(by) => matches!(by, JoinConstraint::Natural),
        _ => true,
    })
}

/// `count(*)` does not.
fn takes_a_row(call: &Function) -> bool {
    let FunctionArguments::List(list) = &call.args else {
        return false;
    };
    list.args.iter().any(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => {
            list.duplicate_treatment.is_some() || !same_name(&call.name.to_string(), "count")
        }
        FunctionArg::Unnamed(other) => !matches!(other, FunctionArgExpr::Expr(_)),
        _ => false,
    })
}
