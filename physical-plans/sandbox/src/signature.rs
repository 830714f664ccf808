//! The types of a module's functions and tasks, which the names of its exports declare.
//!
//! ```text
//! nearside/1 function occurs(text, text) -> boolean
//! nearside/1 task reduce() from (word text, count bigint) -> (word text, count bigint)
//! ```

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use crate::error::quoted;
use crate::{Error, Result};

/// Begins each export's name, and names the module of the imports.
pub(crate) const INTERFACE: &str = "nearside/1";
const MAX_COLUMNS: usize = 256;

/// The type of a column that a program takes or gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Type(usize);

static TYPES: [(&str, DataType); 8] = [
    ("boolean", DataType::Boolean),
    ("int", DataType::Int32),
    ("bigint", DataType::Int64),
    ("real", DataType::Float32),
    ("double", DataType::Float64),
    ("date", DataType::Date32),
    ("text", DataType::Utf8),
    ("bytea", DataType::Binary),
];

impl Type {
    /// The type that holds the values of `data_type`, if there is one.
    pub fn of(data_type: &DataType) -> Option<Self> {
        let plain = match data_type {
            DataType::Utf8View | DataType::LargeUtf8 => &DataType::Utf8,
            DataType::BinaryView | DataType::LargeBinary => &DataType::Binary,
            other => other,
        };
        TYPES.iter().position(|(_, known)| known == plain).map(Self)
    }

    /// How its columns are laid out.
    pub fn data_type(self) -> &'static DataType {
        &TYPES[self.0].1
    }

    /// Whether SQL would cast a value of `given` to it unasked.
    pub fn accepts(self, given: &DataType) -> bool {
        let own = self.data_type();
        match given {
            DataType::Null => true,
            DataType::Dictionary(_, values) => self.accepts(values),
            _ if own.is_integer() => given.is_integer(),
            _ if own.is_floating() => given.is_numeric(),
            _ if given.is_string() => own != &DataType::Boolean,
            _ => Self::of(given) == Some(self),
        }
    }

    fn named(name: &str) -> Option<Self> {
        let name = name.trim();
        TYPES.iter().position(|(known, _)| *known == name).map(Self)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(TYPES[self.0].0)
    }
}

pub(crate) fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    format!("({})", items.join(", "))
}

/// The columns of a port.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Columns(Vec<(String, Type)>);

impl Columns {
    pub(crate) fn types(&self) -> Vec<Type> {
        self.0.iter().map(|(_, of)| *of).collect()
    }

    pub(crate) fn schema(&self) -> SchemaRef {
        let field = |(name, of): &(String, Type)| Field::new(name, of.data_type().clone(), true);
        Arc::new(Schema::new(self.0.iter().map(field).collect::<Vec<_>>()))
    }

    fn parse(text: &str) -> Option<Self> {
        let mut names = HashSet::new();
        let columns = items(text, |column| {
            let (name, of) = column.trim().split_once(' ')?;
            (is_name(name) && names.insert(name)).then_some((name.to_owned(), Type::named(of)?))
        })?;
        (!columns.is_empty()).then_some(Self(columns))
    }
}

impl fmt::Display for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = self.0.iter().map(|(name, of)| format!("{name} {of}"));
        f.write_str(&listed(columns))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ExportKind {
    Function,
    Task,
}

impl fmt::Display for ExportKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Function => "function",
            Self::Task => "task",
        })
    }
}

#[derive(Debug)]
pub(crate) struct Signature {
    pub(crate) export: String,
    pub(crate) kind: ExportKind,
    pub(crate) name: String,
    pub(crate) arguments: Vec<Type>,
    /// Of a task that follows another.
    pub(crate) input: Option<Columns>,
    pub(crate) output: Columns,
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {}", self.kind, self.name)
    }
}

impl Signature {
    /// `None` for an export that is not meant for Nearside.
    pub(crate) fn of(export: &str) -> Option<Result<Self>> {
        export.strip_prefix("nearside/")?;
        let (version, declaration) = export.split_once(' ').unwrap_or((export, ""));
        if version != INTERFACE {
            return Some(Err(Error::Refused(format!(
                "the module is built for the interface {}, and this release has {INTERFACE}",
                quoted(version.as_bytes())
            ))));
        }
        Some(Self::parse(export, declaration).ok_or_else(|| {
            Error::Refused(format!(
                "the module's export {} declares no function or task; the types are {}",
                quoted(export.as_bytes()),
                listed(TYPES.iter().map(|(name, _)| name))
            ))
        }))
    }

    fn parse(export: &str, declaration: &str) -> Option<Self> {
        let (kind, rest) = declaration.split_once(' ')?;
        let (head, output) = rest.split_once("->")?;
        let (call, input) = head.split_at(head.find(')')? + 1);
        let (name, arguments) = call.split_at(call.find('(')?);
        let name = Some(name.trim()).filter(|name| is_name(name))?;
        let (kind, input, output) = match (kind, input.trim()) {
            ("function", "") => {
                let result = (name.to_owned(), Type::named(output)?);
                (ExportKind::Function, None, Columns(vec![result]))
            }
            ("task", "") => (ExportKind::Task, None, Columns::parse(output)?),
            ("task", input) => {
                let input = Columns::parse(input.strip_prefix("from")?)?;
                (ExportKind::Task, Some(input), Columns::parse(output)?)
            }
            _ => return None,
        };
        Some(Self {
            export: export.to_owned(),
            kind,
            name: name.to_owned(),
            arguments: items(arguments, Type::named)?,
            input,
            output,
        })
    }
}

fn is_name(text: &str) -> bool {
    (1..=128).contains(&text.len()) && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Of a list in brackets.
fn items<'a, T>(text: &'a str, item: impl FnMut(&'a str) -> Option<T>) -> Option<Vec<T>> {
    let inside = text.trim().strip_prefix('(')?.strip_suffix(')')?.trim();
    let items: Vec<T> = inside
        .split_terminator(',')
        .map(item)
        .collect::<Option<_>>()?;
    (items.len() <= MAX_COLUMNS).then_some(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_are_read() {
        let of = |export| Signature::of(export).unwrap().unwrap();
        let function = of("nearside/1 function occurs(text, bytea) -> boolean");
        assert_eq!(function.to_string(), "the function occurs");
        assert_eq!(listed(function.arguments), "(text, bytea)");
        assert_eq!(function.output.to_string(), "(occurs boolean)");
        let task = of("nearside/1 task sum()from( a int,b date )->(total  double)");
        assert_eq!(task.input.unwrap().to_string(), "(a int, b date)");
        assert_eq!(task.output.to_string(), "(total double)");
        assert!(Signature::of("memory").is_none());
    }

    #[test]
    fn wrong_ones_are_refused() {
        let refusal = |export: &str| Signature::of(export).unwrap().unwrap_err().to_string();
        assert!(refusal("nearside/2 task main() -> (a int)").contains("has nearside/1"));
        for wrong in [
            "",
            "function f(int)",
            "function f(string) -> int",
            "function f() from (a int) -> int",
            "function )( -> int",
            "task main() -> int",
            "task main() -> ()",
            "task main() -> (a int, a int)",
            "task main() -> (a.b int)",
            "task main() (a int) -> (a int)",
        ] {
            assert!(refusal(&format!("{INTERFACE} {wrong}")).contains("declares no"));
        }
    }
}
