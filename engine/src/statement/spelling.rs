//! Lets `price` name the column `Price`, as it does in the tools that wrote the file.
//!
//! SQL folds a bare name to lower case. Where that finds no column and exactly one differs
//! only in case, the name is put in quotes. So a statement that plans as written is never changed.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, SchemaError};
use datafusion::execution::SessionState;
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{Expr, visit_expressions};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use super::text::replaced;

/// `sql` with the name that `error` misses in quotes, and where the bare names stood.
pub(super) async fn respelled(
    sql: &str,
    statement: &Statement,
    error: &DataFusionError,
    state: &SessionState,
) -> Option<(String, Vec<Location>)> {
    let (missed, exact) = error
        .iter()
        .find_map(|error| Some((error, only_other_case(error)?)))?;
    let (name, tokens) = (
        exact.to_lowercase(),
        Tokenizer::new(&GenericDialect, sql)
            .tokenize_with_location()
            .ok()?,
    );
    let is_name = |token: &&TokenWithSpan| matches!(&token.token, Token::Word(word) if word.quote_style.is_none() && word.value.to_lowercase() == name);
    let mut columns = in_using_lists(&tokens);
    in_expressions(statement, &mut columns);
    let mut spans: Vec<Span> = tokens
        .iter()
        .filter(is_name)
        .map(|token| token.span)
        .collect();
    let count = spans.len();
    spans.retain(|span| columns.contains(span));

    // Where the word also has another meaning, only the use that failed is changed.
    let failed = missed.diagnostic().and_then(|diagnostic| diagnostic.span);
    let is_taken = is_column_somewhere(&name, statement, state).await;
    match failed {
        Some(failed) if is_taken || spans.len() < count => spans.retain(|span| {
            (span.end.line, span.end.column) == (failed.end.line, failed.end.column)
        }),
        None if is_taken => return None,
        // An alias is used after the expression that it names.
        None if spans.len() < count => spans.truncate(1),
        _ => {}
    }
    let quoted = format!("\"{}\"", exact.replace('"', "\"\""));
    let starts = spans.iter().map(|span| span.start).collect();
    (!spans.is_empty()).then(|| {
        (
            replaced(sql, spans.into_iter().map(|span| (span, quoted.clone()))),
            starts,
        )
    })
}

fn only_other_case(error: &DataFusionError) -> Option<&str> {
    let DataFusionError::SchemaError(error, _) = error.find_root() else {
        return None;
    };
    let SchemaError::FieldNotFound {
        field,
        valid_fields,
    } = error.as_ref()
    else {
        return None;
    };
    let in_table = valid_fields
        .iter()
        .filter(|valid| match (&field.relation, &valid.relation) {
            (Some(wanted), Some(table)) => wanted.table() == table.table(),
            (wanted, _) => wanted.is_none(),
        });
    let mut names = in_table
        .map(|valid| valid.name())
        .filter(|name| name.to_lowercase() == field.name);
    let first = names.next().filter(|first| *first != field.name)?;
    names.all(|other| other == first).then_some(first)
}

fn in_expressions(statement: &Statement, spans: &mut Vec<Span>) {
    let note = |expr: &Expr| {
        match expr {
            Expr::Identifier(name) => spans.push(name.span),
            Expr::CompoundIdentifier(parts) => {
                spans.extend(parts.iter().skip(1).map(|name| name.span))
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    };
    match statement {
        Statement::Statement(statement) => {
            let _ = visit_expressions(statement, note);
        }
        Statement::CopyTo(copy) => {
            if let CopyToSource::Query(query) = &copy.source {
                let _ = visit_expressions(query, note);
            }
        }
        Statement::Explain(explain) => in_expressions(&explain.statement, spans),
        _ => {}
    }
}

fn is_keyword(token: &TokenWithSpan, keyword: Keyword) -> bool {
    matches!(&token.token, Token::Word(word) if word.keyword == keyword)
}

fn in_using_lists(tokens: &[TokenWithSpan]) -> Vec<Span> {
    let lists = tokens
        .split(|token| is_keyword(token, Keyword::USING))
        .skip(1);
    let listed = lists.flat_map(|after| {
        after
            .iter()
            .take_while(|token| token.token != Token::RParen)
    });
    listed.map(|token| token.span).collect()
}

async fn is_column_somewhere(name: &str, statement: &Statement, state: &SessionState) -> bool {
    for reference in state
        .resolve_table_references(statement)
        .unwrap_or_default()
    {
        if let Ok(schema) = state.schema_for_ref(reference.clone())
            && let Ok(Some(table)) = schema.table(reference.table()).await
            && table.schema().index_of(name).is_ok()
        {
            return true;
        }
    }
    false
}
