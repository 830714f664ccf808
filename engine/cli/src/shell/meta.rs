//! The backslash commands.

use nearside::datafusion::common::TableReference;

use crate::failure::{Failure, Result};

pub(super) const HELP: &str = "\
\\d                 list the tables
\\d TABLE           show the columns of a table
\\rows N|all        show this many rows of a table on a terminal
\\timing [on|off]   show the time and bytes of each statement
\\?                 show this help
\\q                 quit (or Ctrl-D)
A statement ends with a semicolon. Ctrl-C cancels it. Tab completes a word.";

/// The shell's own catalog. Any other has been attached.
pub(super) const OWN_CATALOG: &str = "datafusion";

fn list_tables() -> String {
    format!(
        "SELECT CASE WHEN table_catalog = '{OWN_CATALOG}' THEN table_schema \
         ELSE table_catalog || '.' || table_schema END AS \"schema\", table_name AS \"table\" \
         FROM information_schema.tables WHERE table_schema <> 'information_schema' ORDER BY 1, 2"
    )
}

pub(super) enum Meta {
    Query(String),
    /// `None` toggles.
    Timing(Option<bool>),
    Rows(usize),
    Help,
    Quit,
}

impl Meta {
    pub(super) fn parse(line: &str) -> Result<Self> {
        let line = line.trim_end_matches(';').trim_end();
        let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match (name, argument.trim_start()) {
            ("\\d", "") => Ok(Self::Query(list_tables())),
            ("\\d", table) => Ok(Self::Query(format!("DESCRIBE {}", reference(table)))),
            ("\\timing", "") => Ok(Self::Timing(None)),
            ("\\timing", "on") => Ok(Self::Timing(Some(true))),
            ("\\timing", "off") => Ok(Self::Timing(Some(false))),
            ("\\rows", "all") => Ok(Self::Rows(usize::MAX)),
            ("\\rows", count) => match count.parse() {
                Ok(count @ 1..) => Ok(Self::Rows(count)),
                _ => Err(Failure::new("\\rows takes a number above 0, or all")),
            },
            ("\\?", "") => Ok(Self::Help),
            ("\\q", "") => Ok(Self::Quit),
            _ => Err(Failure::new(format!(
                "unknown command {line}; \\? lists the commands"
            ))),
        }
    }
}

/// Reads `table` as SQL would. What is not a name in SQL is taken as one literally.
fn reference(table: &str) -> String {
    let parts = TableReference::parse_str(table).to_vec();
    parts
        .iter()
        .map(|part| quoted(part))
        .collect::<Vec<_>>()
        .join(".")
}

pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
