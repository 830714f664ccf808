//! Finds a table's column among those of a file, in any letter case.

use std::collections::{BTreeMap, HashMap};

use arrow::datatypes::Fields;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, ScalarValue, exec_err};

/// Whether two names differ at most in letter case.
pub fn same_name(a: &str, b: &str) -> bool {
    match a.is_ascii() && b.is_ascii() {
        true => a.eq_ignore_ascii_case(b),
        false => lower_case(a).eq(lower_case(b)),
    }
}

/// Equal for two names exactly if [`same_name`] holds.
pub fn folded_name(name: &str) -> String {
    lower_case(name).collect()
}

fn lower_case(name: &str) -> impl Iterator<Item = char> {
    let letters = name.chars().flat_map(char::to_lowercase);
    // Σ has two small forms.
    letters.map(|letter| if letter == 'ς' { 'σ' } else { letter })
}

/// How a column, or a field within one, is stored.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FieldMapping {
    /// Its name in the table.
    pub name: String,
    /// Its Parquet field id. It alone decides in a file that has ids.
    pub id: Option<i32>,
    /// Its names in the other files, in any letter case.
    pub stored_names: Vec<String>,
    /// Its names that another field has had too. A file that has only such a name is refused.
    pub shared_names: Vec<String>,
    /// Its value, in the table's type, in a file that lacks it. `None` is NULL.
    pub default: Option<ScalarValue>,
    /// A struct's fields, a list's element, or a map's key and value.
    pub children: Vec<FieldMapping>,
    /// What a column needs that Nearside lacks, such as "the type variant". A query that reads it is refused.
    pub unsupported: Option<String>,
}

/// How the columns of a table, or the fields of a struct, are found in its files and folders.
#[derive(Debug, Clone, Default)]
pub struct ColumnMapping {
    /// The names that differ from another of the table's only in case. They match only exactly.
    pub twins: Vec<String>,
    /// By column, for a table whose log says how each is stored.
    pub(crate) fields: BTreeMap<String, FieldMapping>,
    /// The session's time zone, in which a time without an offset is read as an instant.
    pub zone: Option<String>,
}

impl ColumnMapping {
    /// `fields` are all of the table's, and not only those that a query reads.
    pub fn of(fields: &Fields) -> Self {
        let mut spellings = HashMap::<String, Vec<&String>>::new();
        for name in fields.iter().map(|field| field.name()) {
            spellings.entry(folded_name(name)).or_default().push(name);
        }
        let twins = spellings.into_values().filter(|names| names.len() > 1);
        let mut twins: Vec<String> = twins.flatten().cloned().collect();
        twins.sort_unstable();
        Self {
            twins,
            ..Self::default()
        }
    }

    /// The same, for a session with these settings.
    pub fn in_session(self, options: &ConfigOptions) -> Self {
        let zone = options.execution.time_zone.clone();
        Self { zone, ..self }
    }

    pub(crate) fn by_fields(fields: Vec<FieldMapping>) -> Self {
        Self {
            fields: (fields.into_iter().map(|field| (field.name.clone(), field))).collect(),
            ..Self::default()
        }
    }

    /// The position among `found` of what the table calls `name`. An exact match wins.
    pub fn find<'a>(
        &self,
        name: &str,
        found: impl Iterator<Item = &'a String> + Clone,
    ) -> Result<Option<usize>> {
        if let Some(exact) = found.clone().position(|other| other == name) {
            return Ok(Some(exact));
        }
        let mut alike = found
            .enumerate()
            .filter(|&(_, other)| same_name(other, name) && !self.twins.contains(other));
        let Some((position, first)) = alike.next() else {
            return Ok(None);
        };
        let mut twins = self.twins.iter();
        if let Some(twin) = twins.find(|&twin| twin != name && same_name(twin, name)) {
            return exec_err!(
                "{first} could be the table's {name} or its {twin}, which differ only in letter case"
            );
        }
        match alike.next() {
            Some((_, second)) => exec_err!(
                "the table's {name} could be {first} or {second}, which differ only in letter case"
            ),
            None => Ok(Some(position)),
        }
    }

    /// The same among `fields`.
    pub fn find_field(&self, name: &str, fields: &Fields) -> Result<Option<usize>> {
        self.find(name, fields.iter().map(|field| field.name()))
    }
}
