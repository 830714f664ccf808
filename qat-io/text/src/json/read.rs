//! JSON objects into Arrow columns, by their keys.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::{Fields, Schema};

use super::Table;
use super::nodes::Node;
use super::records::Records;
use super::tokens::{Kind, Value};
use crate::error::{Error, Problem, shown};
use crate::layout::BatchSize;
use crate::window::Window;

pub(crate) struct Reader {
    records: Records,
    columns: Members,
}

impl Reader {
    pub(crate) fn new(
        table: &Table,
        window: Window,
        part: Range<u64>,
        wanted: &Schema,
    ) -> Result<Self, Error> {
        let mut columns = Members::new(wanted.fields(), table)?;
        for field in &table.fields {
            columns.add_key(field.name(), None);
        }
        Ok(Self {
            records: Records::new(window, part.end, part != (0..u64::MAX)),
            columns,
        })
    }

    pub(crate) async fn next_columns(
        &mut self,
        size: &mut BatchSize,
    ) -> Result<Vec<ArrayRef>, Error> {
        let push = |object: Value| {
            self.columns.push(object)?;
            Ok(size.add(object.raw().len()))
        };
        self.records.each(push).await?;
        self.columns.finish()
    }
}

/// The columns of a table, or the fields of a struct.
pub(super) struct Members {
    nodes: Vec<Node>,
    /// For each node, the last object that had its key.
    filled_by: Vec<u64>,
    objects: u64,
    keys: Vec<Key>,
    positions: HashMap<String, usize>,
    first_key: usize,
    refuses_new_keys: bool,
}

struct Key {
    name: String,
    /// None if it is not wanted.
    node: Option<usize>,
    /// The key that followed it last time, which saves most look-ups.
    next: usize,
}

impl Members {
    pub(super) fn new(fields: &Fields, table: &Table) -> Result<Self, Error> {
        let mut members = Self {
            nodes: fields
                .iter()
                .map(|field| Node::new(field, table))
                .collect::<Result<_, _>>()?,
            filled_by: vec![0; fields.len()],
            objects: 0,
            keys: Vec::new(),
            positions: HashMap::new(),
            first_key: 0,
            refuses_new_keys: table.is_inferred,
        };
        for (node, field) in fields.iter().enumerate() {
            members.add_key(field.name(), Some(node));
        }
        Ok(members)
    }

    fn add_key(&mut self, name: &str, node: Option<usize>) {
        if !self.positions.contains_key(name) {
            self.positions.insert(name.to_owned(), self.keys.len());
            self.keys.push(Key {
                name: name.to_owned(),
                node,
                next: 0,
            });
        }
    }

    #[inline]
    fn find(&mut self, name: &str, previous: Option<usize>) -> Option<usize> {
        let expected = previous.map_or(self.first_key, |previous| self.keys[previous].next);
        if self.keys.get(expected).is_some_and(|key| key.name == name) {
            return Some(expected);
        }
        let found = *self.positions.get(name)?;
        *previous.map_or(&mut self.first_key, |previous| {
            &mut self.keys[previous].next
        }) = found;
        Some(found)
    }

    pub(super) fn push(&mut self, object: Value) -> Result<(), Problem> {
        self.objects += 1;
        let mut previous = None;
        for (name, value) in object.entries() {
            let name = name.text()?;
            let Some(key) = self.find(&name, previous) else {
                if self.refuses_new_keys && value.kind() != Kind::Null {
                    return Err(format!(
                        "the key {} was not in the sample; set OPTIONS (sample_size 'all'), or \
                         declare the columns",
                        shown(&name)
                    ));
                }
                continue;
            };
            previous = Some(key);
            let Some(node) = self.keys[key].node else {
                continue;
            };
            if std::mem::replace(&mut self.filled_by[node], self.objects) == self.objects {
                return Err(format!(
                    "the object has the key {} twice; remove one",
                    shown(&name)
                ));
            }
            self.nodes[node].push(value)?;
        }
        let nodes = self.nodes.iter_mut().zip(&self.filled_by);
        nodes
            .filter(|(_, by)| **by != self.objects)
            .try_for_each(|(node, _)| node.push_null())
    }

    pub(super) fn pad(&mut self) {
        self.nodes.iter_mut().for_each(Node::pad);
    }

    pub(super) fn finish(&mut self) -> Result<Vec<ArrayRef>, Error> {
        self.nodes.iter_mut().map(Node::finish).collect()
    }
}
