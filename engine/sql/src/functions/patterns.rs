//! PostgreSQL's patterns in the syntax of the `regex` crate and of Arrow's `LIKE`.

use std::cmp::Reverse;

use datafusion::common::{Result, exec_err, not_impl_err};

const ANY_CHARACTER: &str = "(?s:.)";

#[derive(Clone, Copy, Default)]
pub(super) struct Flags {
    pub(super) global: bool,
    pub(super) ignore_case: bool,
    /// `.` and `[^...]` do not match a newline.
    stop_at_newline: bool,
    /// `^` and `$` match at each line.
    anchor_at_newline: bool,
    expanded: bool,
    literal: bool,
}

impl Flags {
    pub(super) fn with(mut self, letters: &str) -> Result<Self> {
        for letter in letters.chars() {
            match letter {
                'g' => self.global = true,
                'i' | 'c' => self.ignore_case = letter == 'i',
                'x' | 't' => self.expanded = letter == 'x',
                'q' => self.literal = true,
                'n' | 'm' | 'p' | 'w' | 's' => {
                    self.stop_at_newline = matches!(letter, 'n' | 'm' | 'p');
                    self.anchor_at_newline = matches!(letter, 'n' | 'm' | 'w');
                }
                _ => return exec_err!("the regular expression flag '{letter}' is not supported"),
            }
        }
        Ok(self)
    }
}

pub(super) struct Translated {
    pub(super) regex: String,
    /// The pattern ended in `.*$`, which is left out: a match runs to the end of the text.
    pub(super) to_end: bool,
}

/// The alternatives of an open group.
#[derive(Default)]
struct Group {
    opening: String,
    finished: Vec<Branch>,
    branch: Branch,
}

#[derive(Default)]
struct Branch {
    regex: String,
    characters: usize,
    /// It holds more than single characters, so the length of its match is not known.
    varies: bool,
}

impl Group {
    fn character(&mut self, regex: &str) {
        self.branch.regex.push_str(regex);
        self.branch.characters += 1;
    }

    fn operator(&mut self, regex: &str) {
        self.branch.regex.push_str(regex);
        self.branch.varies = true;
    }

    fn close(mut self) -> String {
        self.finished.push(self.branch);
        // PostgreSQL takes the longest alternative, and the crate the first.
        if self.finished.iter().all(|branch| !branch.varies) {
            self.finished
                .sort_by_key(|branch| Reverse(branch.characters));
        }
        let branches: Vec<String> = self.finished.into_iter().map(|it| it.regex).collect();
        self.opening + &branches.join("|")
    }
}

pub(super) fn translate(pattern: &str, mut flags: Flags) -> Result<Translated> {
    let mut rest = pattern;
    if !flags.literal {
        if let Some(text) = rest.strip_prefix("***=") {
            (rest, flags.literal) = (text, true);
        } else if let Some((letters, after)) =
            rest.strip_prefix("(?").and_then(|it| it.split_once(')'))
            && letters.chars().all(|letter| letter.is_ascii_alphabetic())
        {
            (rest, flags) = (after, flags.with(letters)?);
        }
    }
    let mut outer = Vec::new();
    let mut group = Group::default();
    while let Some(next) = advance(&mut rest) {
        match next {
            _ if flags.literal => group.character(&quoted(next)),
            _ if flags.expanded && next.is_whitespace() => {}
            '#' if flags.expanded => rest = rest.split_once('\n').map_or("", |(_, after)| after),
            '\\' => match escape(&mut rest)? {
                Escape::Character(regex) => group.character(&regex),
                Escape::Position(regex) => group.branch.regex.push_str(regex),
            },
            '[' if skip(&mut rest, "[:<:]]") => group.operator(r"\b{start}"),
            '[' if skip(&mut rest, "[:>:]]") => group.operator(r"\b{end}"),
            '[' => group.character(&bracket(&mut rest, flags)?),
            '.' if flags.stop_at_newline => group.character("."),
            '.' => group.character(ANY_CHARACTER),
            '^' if flags.anchor_at_newline => group.branch.regex.push_str("(?m:^)"),
            '$' if flags.anchor_at_newline => group.branch.regex.push_str("(?m:$)"),
            '^' | '$' => group.branch.regex.push(next),
            '*' | '+' | '?' => group.operator(&next.to_string()),
            '{' if rest.starts_with(|it: char| it.is_ascii_digit()) => {
                let Some((bound, after)) = rest.split_once('}') else {
                    return exec_err!("invalid regular expression: a brace is not closed");
                };
                group.operator(&format!("{{{bound}}}"));
                rest = after;
            }
            '|' => group.finished.push(std::mem::take(&mut group.branch)),
            '(' => {
                let opening = if skip(&mut rest, "?:") { "(?:" } else { "(" };
                if ["?=", "?!", "?<=", "?<!"]
                    .iter()
                    .any(|it| rest.starts_with(it))
                {
                    return not_impl_err!("lookahead and lookbehind in a regular expression");
                } else if rest.starts_with('?') {
                    return exec_err!("invalid regular expression: '(?' inside '{pattern}'");
                }
                outer.push(std::mem::take(&mut group));
                group.opening = opening.into();
            }
            ')' => {
                let Some(parent) = outer.pop() else {
                    return exec_err!("invalid regular expression: parentheses do not balance");
                };
                let closed = std::mem::replace(&mut group, parent).close();
                group.operator(&(closed + ")"));
            }
            _ => group.character(&quoted(next)),
        }
    }
    if !outer.is_empty() {
        return exec_err!("invalid regular expression: parentheses do not balance");
    }
    let one_branch = group.finished.is_empty();
    let regex = group.close();
    let head = regex.strip_suffix(&format!("{ANY_CHARACTER}*$"));
    let head = head.filter(|_| one_branch);
    let case = if flags.ignore_case { "(?i)" } else { "" };
    Ok(Translated {
        regex: format!("{case}{}", head.unwrap_or(&regex)),
        to_end: head.is_some(),
    })
}

fn advance(rest: &mut &str) -> Option<char> {
    let mut characters = rest.chars();
    let next = characters.next();
    *rest = characters.as_str();
    next
}

fn skip(rest: &mut &str, prefix: &str) -> bool {
    let after = rest.strip_prefix(prefix);
    *rest = after.unwrap_or(rest);
    after.is_some()
}

fn quoted(character: char) -> String {
    match character {
        _ if character.is_alphanumeric() => character.into(),
        _ => format!(r"\x{{{:x}}}", u32::from(character)),
    }
}

enum Escape {
    Character(String),
    Position(&'static str),
}

/// What follows a backslash.
fn escape(rest: &mut &str) -> Result<Escape> {
    let Some(letter) = advance(rest) else {
        return exec_err!("invalid regular expression: it ends in a backslash");
    };
    let mut code = |radix: u32, most: usize| {
        let digits = rest.chars().take(most).take_while(|it| it.is_digit(radix));
        let (digits, after) = rest.split_at(digits.count());
        *rest = after;
        let code = u32::from_str_radix(&format!("0{digits}"), radix).ok();
        match code.and_then(char::from_u32) {
            Some(character) if radix == 8 || !digits.is_empty() => Ok(quoted(character)),
            _ => exec_err!("invalid regular expression: '\\{letter}{digits}' is no character"),
        }
    };
    Ok(Escape::Character(match letter {
        'A' => return Ok(Escape::Position(r"\A")),
        'Z' => return Ok(Escape::Position(r"\z")),
        'm' => return Ok(Escape::Position(r"\b{start}")),
        'M' => return Ok(Escape::Position(r"\b{end}")),
        'y' => return Ok(Escape::Position(r"\b")),
        'Y' => return Ok(Escape::Position(r"\B")),
        'd' => "[0-9]".into(),
        'D' => "[^0-9]".into(),
        'a' | 'f' | 'n' | 'r' | 't' | 'v' | 's' | 'S' | 'w' | 'W' => format!("\\{letter}"),
        'e' => quoted('\x1b'),
        'x' | 'U' => code(16, 8)?,
        'u' => code(16, 4)?,
        '0' => code(8, 2)?,
        'p' | 'P' if rest.starts_with('{') && rest.contains('}') => {
            let (class, after) = rest.split_once('}').unwrap_or_default();
            *rest = after;
            format!("\\{letter}{class}}}")
        }
        // A backspace and a backslash in PostgreSQL, which few of those who write them mean.
        'b' | 'B' => {
            return not_impl_err!(
                "'\\{letter}' in a regular expression: write \\y for a word boundary and \\Y for its opposite"
            );
        }
        '1'..='9' => return not_impl_err!("a back reference in a regular expression"),
        _ if letter.is_ascii_alphanumeric() => {
            return not_impl_err!("'\\{letter}' in a regular expression");
        }
        _ => quoted(letter),
    }))
}

/// What follows `[`.
fn bracket(rest: &mut &str, flags: Flags) -> Result<String> {
    let negated = skip(rest, "^");
    let mut members = String::new();
    loop {
        match advance(rest) {
            None => return exec_err!("invalid regular expression: a bracket is not closed"),
            Some(']') if !members.is_empty() => break,
            Some('[') if rest.starts_with(['.', '=']) => {
                return not_impl_err!("a collating element in a regular expression");
            }
            Some('[') if skip(rest, ":") => {
                let (name, after) = rest.split_once(":]").unwrap_or_default();
                members.push_str(class(name)?);
                *rest = after;
            }
            Some('\\') => match escape(rest)? {
                Escape::Character(regex) => members.push_str(&regex),
                Escape::Position(_) => {
                    return exec_err!("invalid regular expression: an anchor inside brackets");
                }
            },
            Some('-')
                if !members.is_empty() && !members.ends_with('-') && !rest.starts_with(']') =>
            {
                members.push('-');
            }
            Some(member) => members.push_str(&quoted(member)),
        }
    }
    Ok(match (negated, flags.stop_at_newline) {
        (false, _) => format!("[{members}]"),
        (true, false) => format!("[^{members}]"),
        (true, true) => format!("[^{members}\\n]"),
    })
}

fn class(name: &str) -> Result<&'static str> {
    Ok(match name {
        "alpha" => r"\p{Alphabetic}",
        "alnum" => r"\p{Alphabetic}[0-9]",
        "upper" => r"\p{Uppercase}",
        "lower" => r"\p{Lowercase}",
        "space" => r"\s",
        "word" => r"\w",
        "digit" => "[:digit:]",
        "xdigit" => "[:xdigit:]",
        "ascii" => "[:ascii:]",
        "blank" => "[:blank:]",
        "punct" => r"[:punct:]\p{P}",
        "cntrl" => r"\p{Cc}",
        "print" => r"\P{Cc}",
        "graph" => r"[^\p{Cc}\s]",
        _ => return exec_err!("invalid regular expression: no character class '{name}'"),
    })
}

/// The regular expression, in PostgreSQL's syntax, for a pattern of `SIMILAR TO`.
pub(super) fn similar_to_regex(pattern: &str, escape: char) -> String {
    let mut regex = String::from("^(?:");
    let mut rest = pattern;
    let mut brackets = 0;
    while let Some(next) = advance(&mut rest) {
        match next {
            _ if next == escape => {
                regex.extend(advance(&mut rest).into_iter().flat_map(|it| ['\\', it]))
            }
            '\\' => regex.push_str(r"\\"),
            '[' if brackets == 0 => {
                brackets = 1;
                regex.push('[');
                for first in ["^", "]"] {
                    regex.push_str(if skip(&mut rest, first) { first } else { "" });
                }
            }
            _ if brackets > 0 => {
                brackets +=
                    i32::from(next == '[' && rest.starts_with(':')) - i32::from(next == ']');
                regex.push(next);
            }
            '%' => regex.push_str(".*"),
            '_' => regex.push('.'),
            '(' => regex.push_str("(?:"),
            '.' | '^' | '$' => regex.extend(['\\', next]),
            _ => regex.push(next),
        }
    }
    regex + ")$"
}

/// A pattern of `LIKE` with the backslash in the place of `escape`.
pub(super) fn with_backslashes(pattern: &str, escape: char) -> Result<String> {
    let mut like = String::new();
    let mut rest = pattern;
    while let Some(next) = advance(&mut rest) {
        if next == escape {
            let Some(escaped) = advance(&mut rest) else {
                return exec_err!("a LIKE pattern must not end with its escape character");
            };
            like.extend(['\\', escaped]);
        } else if next == '\\' {
            like.push_str(r"\\");
        } else {
            like.push(next);
        }
    }
    Ok(like)
}

/// The pattern of `LIKE` for a regular expression that is plain text with optional anchors.
pub(super) fn as_like(pattern: &str) -> Option<String> {
    let (start, text) = pattern
        .strip_prefix('^')
        .map_or(("%", pattern), |it| ("", it));
    let (end, text) = text.strip_suffix('$').map_or(("%", text), |it| ("", it));
    let plain = |it: char| it.is_alphanumeric() || " -/:,;=@".contains(it);
    text.chars()
        .all(plain)
        .then(|| format!("{start}{text}{end}"))
}
