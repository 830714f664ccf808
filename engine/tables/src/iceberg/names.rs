//! The names that columns have in data files without field ids.

use std::collections::{BTreeMap, HashMap, HashSet};

use ::iceberg::spec::{MappedField, NestedField, NestedFieldRef};
use nearside_physical_plans::folded_name;
use serde_json::Value;

use super::error::Failure;
use super::schema::fields_of;

/// By field id.
#[derive(Debug, Default)]
pub(super) struct StoredNames {
    own: HashMap<i32, Vec<String>>,
    /// Those that another field has had too.
    shared: HashMap<i32, Vec<String>>,
}

/// The fields that have had a name, by their parent's id and that name. Each has its spelling.
type Bearers = BTreeMap<(Option<i32>, String), BTreeMap<i32, String>>;

impl StoredNames {
    /// Those of the name mapping. Without one, a file may have been written with any of `schemas`,
    /// so a field has each of its names that no other has had.
    pub(super) fn new(
        mapping: Option<&str>,
        schemas: &BTreeMap<i32, Vec<NestedFieldRef>>,
    ) -> Result<Self, Failure> {
        if let Some(mapping) = mapping {
            let names = Self::mapped(mapping);
            return names.map_err(|cause| format!("its name mapping is not valid: {cause}").into());
        }
        let (mut names, mut bearers) = (Self::default(), Bearers::new());
        for columns in schemas.values() {
            add_bearers(None, columns, &mut bearers);
        }
        for fields in bearers.into_values() {
            let kind = match fields.len() {
                1 => &mut names.own,
                _ => &mut names.shared,
            };
            for (id, name) in fields {
                kind.entry(id).or_default().push(name);
            }
        }
        Ok(names)
    }

    fn mapped(mapping: &str) -> serde_json::Result<Self> {
        let mapping: Value = serde_json::from_str(mapping)?;
        // Some tools wrap the list as a schema wraps its fields.
        let list = mapping.get("fields").unwrap_or(&mapping).clone();
        let list: Vec<MappedField> = serde_json::from_value(list)?;
        let mut pending: Vec<&MappedField> = list.iter().collect();
        let mut names = Self::default();
        while let Some(field) = pending.pop() {
            let own = field.field_id().map(|id| (id, field.names().to_vec()));
            names.own.extend(own);
            pending.extend(field.fields().iter().map(|inner| &**inner));
        }
        Ok(names)
    }

    pub(super) fn shared_by(&self, field: &NestedField) -> Vec<String> {
        self.shared.get(&field.id).cloned().unwrap_or_default()
    }

    /// Its present name comes first, for a file that has several of them.
    pub(super) fn of(&self, field: &NestedField) -> Vec<String> {
        let mut names = self.own.get(&field.id).cloned().unwrap_or_default();
        names.sort_by_key(|name| *name != field.name);
        names
    }
}

fn add_bearers(parent: Option<i32>, fields: &[NestedFieldRef], bearers: &mut Bearers) {
    let mut seen = HashSet::new();
    let folded = fields.iter().map(|field| folded_name(&field.name));
    let twins: HashSet<String> = folded.filter(|name| !seen.insert(name.clone())).collect();
    for field in fields {
        // A file's names match in any letter case, unless only the case tells two fields apart.
        let name = Some(folded_name(&field.name)).filter(|name| !twins.contains(name));
        let name = name.unwrap_or_else(|| field.name.clone());
        let others = bearers.entry((parent, name)).or_default();
        others.insert(field.id, field.name.clone());
        add_bearers(Some(field.id), &fields_of(&field.field_type), bearers);
    }
}
