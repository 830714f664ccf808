//! Two opening brackets, where only what follows the inner pair tells a query from a list or an expression.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::tokens::keyword;

type Parsed = Option<Result<Expr, ParserError>>;

/// `((SELECT ...) UNION ...)`
pub(super) fn compound(parser: &mut Parser) -> Parsed {
    continues_query(&after_inner_brackets(parser, 0)?).then(|| bracketed_query(parser))
}

/// `IN ((SELECT ...), 2)` and `< ANY ((SELECT ...) UNION ...)`
pub(super) fn test(parser: &mut Parser, left: &Expr) -> Parsed {
    let [first, second] = [0, 1].map(|at| keyword(&parser.peek_nth_token_ref(at).token));
    let negated = (first, second) == (Keyword::NOT, Keyword::IN);
    if first == Keyword::IN || negated {
        let words = 1 + usize::from(negated);
        let after = after_inner_brackets(parser, words)?;
        return (after != Token::RParen && !continues_query(&after)).then(|| {
            (0..=words).for_each(|_| parser.advance_token());
            let list = parser.parse_comma_separated(Parser::parse_expr)?;
            parser.expect_token(&Token::RParen)?;
            Ok(Expr::InList {
                expr: Box::new(left.clone()),
                list,
                negated,
            })
        });
    }
    let compare_op = match parser.peek_token_ref().token {
        _ if !matches!(second, Keyword::ANY | Keyword::SOME | Keyword::ALL) => return None,
        Token::Eq => BinaryOperator::Eq,
        Token::Neq => BinaryOperator::NotEq,
        Token::Lt => BinaryOperator::Lt,
        Token::LtEq => BinaryOperator::LtEq,
        Token::Gt => BinaryOperator::Gt,
        Token::GtEq => BinaryOperator::GtEq,
        _ => return None,
    };
    continues_query(&after_inner_brackets(parser, 2)?).then(|| {
        (0..2).for_each(|_| parser.advance_token());
        let (left, right) = (Box::new(left.clone()), Box::new(bracketed_query(parser)?));
        Ok(match second {
            Keyword::ALL => Expr::AllOp {
                left,
                compare_op,
                right,
            },
            _ => Expr::AnyOp {
                left,
                compare_op,
                right,
                is_some: second == Keyword::SOME,
            },
        })
    })
}

fn bracketed_query(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.expect_token(&Token::LParen)?;
    let query = parser.parse_query()?;
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Subquery(query))
}

fn continues_query(token: &Token) -> bool {
    use Keyword::{EXCEPT, INTERSECT, LIMIT, OFFSET, ORDER, UNION};
    matches!(
        keyword(token),
        UNION | INTERSECT | EXCEPT | ORDER | LIMIT | OFFSET
    )
}

/// If two brackets open after `skipped` tokens, the token after the second has closed.
fn after_inner_brackets(parser: &Parser, skipped: usize) -> Option<Token> {
    let tokens = (parser.index()..)
        .map(|at| &parser.token_at(at).token)
        .take_while(|token| **token != Token::EOF);
    let mut tokens = tokens
        .filter(|token| !matches!(token, Token::Whitespace(_)))
        .skip(skipped);
    if tokens.next()? != &Token::LParen || tokens.next()? != &Token::LParen {
        return None;
    }
    let mut depth = 1;
    while depth > 0 {
        match tokens.next()? {
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            _ => {}
        }
    }
    tokens.next().cloned()
}
