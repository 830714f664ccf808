//! The tables, subqueries and functions in `FROM`.

use datafusion::common::{
    DataFusionError, Diagnostic, Result, Span, TableReference, not_impl_err, plan_datafusion_err,
    plan_err,
};
use datafusion::logical_expr::lit;
use datafusion::logical_expr::planner::RelationPlanning;
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, ObjectName, Spanned, TableAlias, TableFactor, TableSample, TableSampleKind,
    TableSampleUnit, TableVersion,
};

use super::binder::{Binder, refuse};
use super::scope::{BoundQuery, BoundRelation, ColumnKind, Scope};
use super::value::BoundExpr;
use super::versions::TableUse;
use crate::{built_ins, correlation, plans, syntax};

impl Binder<'_> {
    pub(super) fn factor(&mut self, mut factor: TableFactor) -> Result<BoundRelation> {
        let sample = match &mut factor {
            TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. } => {
                sample.take()
            }
            _ => None,
        };
        let place = super::refusals::Place::of_table(&factor);
        let relation = self.whole_factor(factor).map_err(|it| place.mark(it))?;
        match sample {
            Some(
                TableSampleKind::BeforeTableAlias(sample)
                | TableSampleKind::AfterTableAlias(sample),
            ) => sampled(relation, *sample),
            None => Ok(relation),
        }
    }

    fn whole_factor(&mut self, mut factor: TableFactor) -> Result<BoundRelation> {
        // Another planner might take no notice of a version.
        let planners = match &factor {
            TableFactor::Table {
                version: Some(_), ..
            } => vec![],
            _ => self.provider().get_relation_planners().to_vec(),
        };
        for planner in planners {
            match planner.plan_relation(factor, self.context)? {
                RelationPlanning::Planned(planned) => {
                    return self.aliased(BoundQuery::of(planned.plan), planned.alias, None);
                }
                RelationPlanning::Original(original) => factor = *original,
            }
        }
        match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample: _,
                index_hints,
            } => {
                refuse([
                    (
                        !with_hints.is_empty() || !index_hints.is_empty(),
                        "hints on a table",
                    ),
                    (
                        version.is_some() && args.is_some(),
                        "an earlier version of a function's result",
                    ),
                    (with_ordinality, "WITH ORDINALITY"),
                    (!partitions.is_empty(), "PARTITION after a table; use WHERE"),
                    (json_path.is_some(), "a path into a table"),
                    (
                        args.as_ref().is_some_and(|args| args.settings.is_some()),
                        "SETTINGS; use SET",
                    ),
                ])?;
                match args {
                    Some(arguments) => self.function(&name, &arguments.args, alias),
                    None => self.table(name, version, alias),
                }
            }
            TableFactor::Derived {
                lateral,
                subquery,
                alias,
                sample: _,
            } => {
                let rows = match lateral {
                    true => self.laterally(|binder| binder.query(*subquery))?,
                    false => self.query(*subquery)?,
                };
                self.aliased(rows, alias, None)
            }
            TableFactor::Function {
                lateral: _,
                name,
                args,
                with_ordinality,
                alias,
            } => {
                refuse([(with_ordinality, "WITH ORDINALITY")])?;
                self.function(&name, &args, alias)
            }
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset,
                with_offset_alias: _,
                with_ordinality,
            } => {
                refuse([
                    (with_ordinality, "WITH ORDINALITY"),
                    (with_offset, "WITH OFFSET"),
                ])?;
                let arguments = self.arguments(array_exprs)?;
                self.elements(arguments, alias)
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => {
                let joined = self.joined(*table_with_joins)?;
                if alias.is_none() {
                    return Ok(joined);
                }
                let columns = joined.columns.iter().filter(|visible| !visible.is_merged);
                let outputs: Vec<_> = columns
                    .map(|visible| (visible.name.clone(), visible.value()))
                    .collect();
                self.aliased(super::items::projected(joined.plan, &outputs)?, alias, None)
            }
            TableFactor::Pivot { .. } => not_impl_err!("PIVOT"),
            TableFactor::Unpivot { .. } => not_impl_err!("UNPIVOT"),
            other => not_impl_err!("{other} in FROM"),
        }
    }

    pub(super) fn aliased(
        &self,
        rows: BoundQuery,
        alias: Option<TableAlias>,
        own_name: Option<TableReference>,
    ) -> Result<BoundRelation> {
        match alias {
            Some(alias) => self.relation(
                self.renamed(rows, &alias)?,
                Some(TableReference::bare(self.name(&alias.name))),
            ),
            None => self.relation(rows, own_name),
        }
    }

    fn table(
        &mut self,
        name: ObjectName,
        version: Option<TableVersion>,
        alias: Option<TableAlias>,
    ) -> Result<BoundRelation> {
        let earlier = version.map(|version| TableUse::Version(name.clone(), Box::new(version)));
        let (span, name) = (
            name.span(),
            self.context.object_name_to_table_reference(name)?,
        );
        let common = self
            .common_tables
            .iter()
            .rfind(|(defined, _)| name.schema().is_none() && name.table() == defined);
        let not_found = || format!("table '{name}' not found");
        let placed = |error: DataFusionError| {
            let span = Span::try_from_sqlparser_span(span);
            error.with_diagnostic(Diagnostic::new_error(not_found(), span))
        };
        let rows = match (common, earlier) {
            (Some((_, rows)), None) => rows.clone(),
            (Some(_), Some(_)) => return plan_err!("{name} is a WITH query, and has no versions"),
            (None, Some(earlier)) => match self.opened.get(&earlier) {
                Some(scan) => BoundQuery::of(scan.clone()),
                None => return Err(placed(plan_datafusion_err!("{}", not_found()))),
            },
            (None, None) => {
                let source = self.provider().get_table_source(name.clone());
                BoundQuery::of(plans::scan(name.clone(), source.map_err(placed)?)?)
            }
        };
        self.aliased(rows, alias, Some(name))
    }

    /// Runs `work` with the tables to the left in sight.
    fn laterally<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let first = self
            .scopes
            .iter()
            .rposition(|scope| scope.kind != ColumnKind::Beside)
            .map_or(0, |level| level + 1);
        self.scopes[first..]
            .iter_mut()
            .for_each(|scope| scope.kind = ColumnKind::Lateral);
        let result = work(self);
        self.scopes[first..]
            .iter_mut()
            .for_each(|scope| scope.kind = ColumnKind::Beside);
        result
    }

    fn arguments(&mut self, arguments: Vec<ast::Expr>) -> Result<Vec<BoundExpr>> {
        self.laterally(|binder| {
            binder.within(Scope::default(), |binder| binder.each_value(arguments))
        })
    }

    fn function(
        &mut self,
        name: &ObjectName,
        arguments: &[FunctionArg],
        alias: Option<TableAlias>,
    ) -> Result<BoundRelation> {
        let history = TableUse::of_call(name, arguments);
        if let Some(scan) = history.and_then(|history| self.opened.get(&history)) {
            let own_name = TableReference::bare(syntax::TABLE_HISTORY);
            return self.aliased(BoundQuery::of(scan.clone()), alias, Some(own_name));
        }
        let name = syntax::parts(name)
            .last()
            .map(|name| self.name(name))
            .unwrap_or_default();
        let arguments = syntax::plain_arguments(arguments)
            .ok_or_else(|| plan_datafusion_err!("{name} takes no named arguments"))?;
        let arguments = self.arguments(arguments)?;
        if name == "unnest" {
            return self.elements(arguments, alias);
        }
        let own_name = TableReference::bare(format!("{name}()"));
        if arguments.iter().all(|argument| {
            argument.columns.is_empty() && !correlation::has_subquery(&argument.expr)
        }) {
            let arguments = arguments
                .into_iter()
                .map(|argument| argument.expr)
                .collect();
            let source = self
                .provider()
                .get_table_function_source(&name, arguments)?;
            let plan = plans::scan(own_name.clone(), source)?;
            return self.aliased(BoundQuery::of(plan), alias, Some(own_name));
        }
        // A series that differs from row to row is the list of that name, unnested.
        if name != "range" && name != "generate_series" {
            return not_impl_err!("a column or a subquery as an argument of {name}");
        }
        let list = self.combine_all(&arguments, |arguments| built_ins::scalar(&name, arguments))?;
        let mut rows = self.unnest_table(vec![list])?;
        rows.names = vec!["value".to_owned()];
        self.aliased(rows, alias, Some(own_name))
    }

    /// As in PostgreSQL, the only column takes the table's alias.
    fn elements(
        &mut self,
        lists: Vec<BoundExpr>,
        alias: Option<TableAlias>,
    ) -> Result<BoundRelation> {
        let mut rows = self.unnest_table(lists)?;
        if let ([name], Some(alias)) = (&mut rows.names[..], &alias) {
            *name = self.name(&alias.name);
        }
        self.aliased(rows, alias, None)
    }
}

fn sampled(relation: BoundRelation, sample: TableSample) -> Result<BoundRelation> {
    let TableSample {
        modifier: _,
        name: method,
        quantity,
        seed,
        bucket,
        offset,
    } = sample;
    refuse([
        (seed.is_some(), "a sample with REPEATABLE or SEED"),
        (bucket.is_some(), "a sample of buckets"),
        (offset.is_some(), "a sample with OFFSET"),
    ])?;
    let size = quantity.as_ref().and_then(|quantity| {
        syntax::unbracketed(&quantity.value)
            .to_string()
            .parse::<f64>()
            .ok()
    });
    let (Some(size @ 0.0..), Some(quantity)) = (size, quantity) else {
        return plan_err!("the size of a sample must be a number that is not negative");
    };
    let random = built_ins::scalar("random", vec![])?;
    let plan = match (quantity.unit, method) {
        (Some(TableSampleUnit::Rows), _) | (None, None) if size.fract() == 0.0 => {
            let columns = plans::columns(&relation.plan);
            let first = plans::limit(
                plans::sort(relation.plan, vec![random.sort(true, false)]),
                None,
                Some(lit(size as i64)),
            );
            plans::project(first, columns)?
        }
        (Some(TableSampleUnit::Percent), _) | (None, Some(_)) if size <= 100.0 => {
            plans::filter(relation.plan, vec![random.lt(lit(size / 100.0))])?
        }
        _ => return plan_err!("a sample is a whole number of rows, or at most 100 percent"),
    };
    Ok(BoundRelation { plan, ..relation })
}
