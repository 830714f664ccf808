//! The patterns of `to_char`, `to_date` and `to_timestamp`.

use datafusion::common::{Result, exec_err};

use super::scanner::Scanner;

/// Of two that start alike, the longer comes first.
const KEYWORDS: [&str; 54] = [
    "A.D.", "A.M.", "AD", "AM", "B.C.", "BC", "CC", "DAY", "DDD", "DD", "DY", "D", "FF1", "FF2",
    "FF3", "FF4", "FF5", "FF6", "FX", "HH24", "HH12", "HH", "IDDD", "ID", "IW", "IYYY", "IYY",
    "IY", "I", "J", "MI", "MM", "MONTH", "MON", "MS", "OF", "P.M.", "PM", "Q", "RM", "SSSSS",
    "SSSS", "SS", "TZH", "TZM", "TZ", "US", "WW", "W", "Y,YYY", "YYYY", "YYY", "YY", "Y",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Case {
    Upper,
    Capitalized,
    Lower,
}

impl Case {
    pub(super) fn apply(self, capitalized: &str) -> String {
        match self {
            Self::Upper => capitalized.to_ascii_uppercase(),
            Self::Capitalized => capitalized.to_owned(),
            Self::Lower => capitalized.to_ascii_lowercase(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Field {
    /// In upper case.
    pub(super) keyword: &'static str,
    pub(super) case: Case,
    /// False after `FM`.
    pub(super) is_padded: bool,
    /// `TH` or `th`.
    pub(super) ordinal: Option<Case>,
}

#[derive(Clone, Copy)]
pub(super) enum PatternItem {
    Field(Field),
    Letter(char),
    Quoted(char),
}

pub(super) enum Pattern {
    Postgres(Vec<PatternItem>),
    Strftime(String),
}

impl Pattern {
    /// A pattern is strftime's if it has fields such as `%Y` and none of PostgreSQL's besides.
    pub(super) fn new(pattern: &str) -> Result<Self> {
        let mut text = Scanner { rest: pattern };
        let mut others = String::new();
        let mut has_percent_field = false;
        while !text.rest.is_empty() {
            others.push_str(text.take(usize::MAX, |letter| letter != '%'));
            others.push(' ');
            if text.eat("%") {
                text.take(usize::MAX, |letter| "-_.:#0369".contains(letter));
                let field = text.take(1, |letter| {
                    letter.is_ascii_alphabetic() || "%+".contains(letter)
                });
                has_percent_field |= !matches!(field, "" | "%");
            }
        }
        if !has_percent_field {
            Ok(Self::Postgres(items(pattern)))
        } else if items(&others)
            .iter()
            .any(|item| matches!(item, PatternItem::Field(_)))
        {
            exec_err!(
                "the pattern \"{pattern}\" is not supported: it mixes PostgreSQL's fields with % fields"
            )
        } else {
            Ok(Self::Strftime(pattern.to_owned()))
        }
    }
}

fn items(pattern: &str) -> Vec<PatternItem> {
    let mut items = Vec::new();
    let mut text = Scanner { rest: pattern };
    let mut is_quoted = false;
    while let Some(next) = text.peek() {
        if !is_quoted {
            let is_padded = !(text.rest.starts_with("FM") || text.rest.starts_with("fm"));
            // TM asks for the locale's names, which are the English ones, unpadded.
            let is_translated = text.rest.starts_with("TM") || text.rest.starts_with("tm");
            let has_prefix = !is_padded || is_translated;
            if has_prefix {
                text.rest = &text.rest[2..];
            }
            if let Some(mut field) = field(&mut text) {
                let is_name = matches!(field.keyword, "MONTH" | "DAY");
                field.is_padded = is_padded && !(is_translated && is_name);
                items.push(PatternItem::Field(field));
                continue;
            }
            if has_prefix {
                continue;
            }
        }
        text.rest = &text.rest[next.len_utf8()..];
        match next {
            '"' => is_quoted = !is_quoted,
            '\\' if text
                .peek()
                .is_some_and(|escaped| is_quoted || escaped == '"') =>
            {
                items.extend(text.take(1, |_| true).chars().map(PatternItem::Quoted));
            }
            letter if is_quoted => items.push(PatternItem::Quoted(letter)),
            letter => items.push(PatternItem::Letter(letter)),
        }
    }
    items
}

fn field(text: &mut Scanner) -> Option<Field> {
    let (keyword, case) = KEYWORDS.into_iter().find_map(|keyword| {
        let case = match text.rest.get(..keyword.len())? {
            written if written == keyword => Case::Upper,
            written if written == keyword.to_ascii_lowercase() => Case::Lower,
            written @ ("Month" | "Mon" | "Day" | "Dy") if written.eq_ignore_ascii_case(keyword) => {
                Case::Capitalized
            }
            _ => return None,
        };
        Some((keyword, case))
    })?;
    text.rest = &text.rest[keyword.len()..];
    let ordinal = match text.rest.get(..2) {
        Some("TH") => Some(Case::Upper),
        Some("th") => Some(Case::Lower),
        _ => None,
    };
    if ordinal.is_some() || text.rest.starts_with("SP") {
        text.rest = &text.rest[2..];
    }
    Some(Field {
        keyword,
        case,
        is_padded: true,
        ordinal,
    })
}
