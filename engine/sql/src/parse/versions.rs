//! `VERSION AS OF`, its other spellings, and `DESCRIBE HISTORY`.
//!
//! The parser's own support knows only some spellings, and reserves `at`, `before` and `changes`.
//! So the clauses are taken out of the tokens, and then given to the tables that they followed.

use std::ops::ControlFlow;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{Ident, TableFactor, TableVersion, VisitorMut};
use datafusion::sql::sqlparser::keywords::{Keyword, RESERVED_FOR_TABLE_ALIAS};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::tokens::keyword;
use crate::syntax;

type Tokens = Vec<TokenWithSpan>;

/// The clauses that no table has been given yet.
#[derive(Default)]
pub(super) struct VersionClauses(Vec<Clause>);

struct Clause {
    version: TableVersion,
    start: Span,
    /// The last name before it.
    follows: Span,
    /// Whether a bracket closes between the two, as after the columns of an alias.
    after_bracket: bool,
}

impl VersionClauses {
    /// Also gives the tokens that are left. `parser` makes a parser of tokens.
    pub(super) fn take_from<'a>(
        tokens: Tokens,
        parser: impl Fn(Tokens) -> Parser<'a>,
    ) -> Result<(Self, Tokens), ParserError> {
        let is_sign =
            |it: &TokenWithSpan| it.token == Token::RArrow || keyword(&it.token) == Keyword::OF;
        let mut clauses = Self::default();
        if !tokens.iter().any(is_sign) {
            return Ok((clauses, tokens));
        }
        let (mut parser, mut kept) = (parser(tokens), Tokens::new());
        loop {
            let next = parser.token_at(parser.index()).clone();
            if next.token == Token::EOF {
                return Ok((clauses, kept));
            }
            if matches!(next.token, Token::Word(_))
                && let Some((name, after_bracket)) = last_name(&mut kept)
                && let Some(version) = version(&mut parser)?
            {
                // The parser forgets where a name in single quotes was.
                if let Token::SingleQuotedString(text) = &name.token {
                    name.token = Token::make_word(text, Some('"'));
                }
                clauses.0.push(Clause {
                    version,
                    start: next.span,
                    follows: name.span,
                    after_bracket,
                });
            } else {
                parser.next_token_no_skip();
                kept.push(next);
            }
        }
    }

    pub(super) fn give_to(mut self, statement: &mut Statement) -> Result<(), ParserError> {
        if !self.0.is_empty() {
            let _ = syntax::visit(statement, &mut self);
        }
        match self.0.first() {
            Some(Clause { version, start, .. }) => Err(ParserError::ParserError(format!(
                "{version} must follow a table's name or its alias in FROM, and only once{}",
                start.start
            ))),
            None => Ok(()),
        }
    }
}

impl VisitorMut for VersionClauses {
    type Break = ();

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table {
            name,
            alias,
            args: None,
            version,
            ..
        } = factor
            && version.is_none()
        {
            let table = name.0.last().and_then(|part| part.as_ident());
            let column = alias.as_ref().and_then(|alias| alias.columns.last());
            let (alias, column) = (alias.as_ref().map(|it| &it.name), column.map(|it| &it.name));
            let is_its = |clause: &Clause| {
                let is_last =
                    |name: Option<&Ident>| name.is_some_and(|it| it.span == clause.follows);
                match clause.after_bracket {
                    true => is_last(column),
                    false => is_last(table) || is_last(alias),
                }
            };
            if let Some(position) = self.0.iter().position(is_its) {
                *version = Some(self.0.remove(position).version);
            }
        }
        ControlFlow::Continue(())
    }
}

/// If a table may end where `tokens` do, its last token but for a closing bracket, and whether it has one.
fn last_name(tokens: &mut [TokenWithSpan]) -> Option<(&mut TokenWithSpan, bool)> {
    let tokens = tokens.iter_mut().rev();
    let mut earlier = tokens.filter(|it| !matches!(it.token, Token::Whitespace(_)));
    let last = earlier.next()?;
    if last.token == Token::RParen {
        return Some((earlier.next()?, true));
    }
    let is_name = matches!(last.token, Token::Word(_) | Token::SingleQuotedString(_))
        && !matches!(keyword(&last.token), Keyword::FROM | Keyword::JOIN);
    is_name.then_some((last, false))
}

/// Reads a clause, if one comes next.
fn version(parser: &mut Parser) -> Result<Option<TableVersion>, ParserError> {
    let ahead = parser.peek_tokens_ref::<5>().map(|it| &it.token);
    let (kind, words, is_bracketed) = match ahead.map(keyword) {
        [Keyword::AT, ..] if (ahead[1], ahead[3]) == (&Token::LParen, &Token::RArrow) => {
            (ahead[2], 4, true)
        }
        [Keyword::FOR, _, Keyword::AS, Keyword::OF, _] => (ahead[1], 4, false),
        [_, Keyword::AS, Keyword::OF, ..] if !may_follow_alias(ahead[3]) => (ahead[0], 3, false),
        _ => return Ok(None),
    };
    let node = match kind.to_string().to_ascii_uppercase().as_str() {
        "VERSION" | "SYSTEM_VERSION" => TableVersion::VersionAsOf,
        "TIMESTAMP" | "SYSTEM_TIME" => TableVersion::TimestampAsOf,
        _ => return Ok(None),
    };
    (0..words).for_each(|_| parser.advance_token());
    let value = parser.parse_expr()?;
    if is_bracketed {
        parser.expect_token(&Token::RParen)?;
    }
    Ok(Some(node(value)))
}

/// In `SELECT version AS of FROM t`, `of` is an alias.
fn may_follow_alias(token: &Token) -> bool {
    use Token::{Comma, EOF, RParen, SemiColon, VerticalBarRightAngleBracket};
    let word = keyword(token);
    word == Keyword::INTO
        || RESERVED_FOR_TABLE_ALIAS.contains(&word)
        || matches!(
            token,
            Comma | EOF | RParen | SemiColon | VerticalBarRightAngleBracket
        )
}

/// Makes `DESCRIBE HISTORY t` a query. As in Spark, the newest commit is first, and `LIMIT` may follow.
pub(super) fn history_as_query<'a>(
    tokens: Tokens,
    parser: impl Fn(Tokens) -> Parser<'a>,
) -> Tokens {
    let words = tokens.iter().map(|it| &it.token);
    let mut words = words
        .filter(|token| !matches!(token, Token::Whitespace(_)))
        .map(keyword);
    if !matches!(words.next(), Some(Keyword::DESCRIBE | Keyword::DESC))
        || words.next() != Some(Keyword::HISTORY)
    {
        return tokens;
    }
    let mut parser = parser(tokens);
    (0..2).for_each(|_| parser.advance_token());
    // With no name after it, `history` is a name itself.
    let Ok(table) = parser.parse_object_name(false) else {
        return parser.into_tokens();
    };
    let word = |text: &str| Token::make_word(text, None);
    let query = [
        word("SELECT"),
        Token::Mul,
        word("FROM"),
        word(syntax::TABLE_HISTORY),
        Token::LParen,
        Token::SingleQuotedString(table.to_string()),
        Token::RParen,
        word("ORDER"),
        word("BY"),
        word("committed_at"),
        word("DESC"),
        Token::Comma,
        word("version"),
        word("DESC"),
    ];
    let read = parser.index();
    let rest = parser.into_tokens().into_iter().skip(read);
    query
        .into_iter()
        .map(TokenWithSpan::wrap)
        .chain(rest)
        .collect()
}
