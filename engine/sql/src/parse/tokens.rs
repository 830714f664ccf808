//! Words that the parser would take for a column's alias.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// Spells out `x ISNULL`, and refuses a number with letters after it, such as `0b101` or `10k`.
pub(super) fn corrected(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>, ParserError> {
    let mut corrected: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for token in tokens {
        let word = match &token.token {
            Token::Word(word) if word.quote_style.is_none() => word,
            _ => {
                corrected.push(token);
                continue;
            }
        };
        if let Some(TokenWithSpan {
            token: Token::Number(number, _),
            span,
        }) = corrected.last()
        {
            let message = format!("{number}{word} is not a number{}", span.start);
            return Err(ParserError::ParserError(message));
        }
        let mut earlier = corrected.iter().map(|token| &token.token);
        let previous = earlier.rfind(|token| !matches!(token, Token::Whitespace(_)));
        if word.value.eq_ignore_ascii_case("isnull") && previous.is_some_and(ends_operand) {
            let spelled = ["IS", "NULL"].map(Token::make_keyword);
            corrected.extend(spelled.map(|word| TokenWithSpan::new(word, token.span)));
        } else {
            corrected.push(token);
        }
    }
    Ok(corrected)
}

fn ends_operand(token: &Token) -> bool {
    use Keyword::{
        AND, AS, BY, CASE, DISTINCT, ELSE, FROM, HAVING, NOT, ON, OR, SELECT, THEN, WHEN, WHERE,
    };
    let leading = [
        AND, AS, BY, CASE, DISTINCT, ELSE, FROM, HAVING, NOT, ON, OR, SELECT, THEN, WHEN, WHERE,
    ];
    match token {
        Token::Word(word) => !leading.contains(&word.keyword),
        other => matches!(
            other,
            Token::RParen | Token::RBracket | Token::Number(..) | Token::SingleQuotedString(_)
        ),
    }
}
