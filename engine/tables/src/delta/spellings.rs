//! Gives each file one spelling, since the kernel matches a `remove` with an `add` by its text.
//!
//! A file keeps the spelling that its newest action has. A checkpoint that Nearside writes then
//! has no path that the table's other writers have not seen.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, StructArray};
use datafusion::arrow::error::ArrowError;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;

use super::paths::TableRoot;

/// Of one replay of a log, which goes from the newest commit to the checkpoint.
#[derive(Debug)]
pub(super) struct Spellings {
    root: Arc<TableRoot>,
    /// By [`Self::key`].
    first: Mutex<HashMap<String, String>>,
}

/// Whether the replay has older actions still to come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Commit,
    Checkpoint,
}

impl Spellings {
    pub(super) fn new(root: Arc<TableRoot>) -> Self {
        let first = Mutex::default();
        Self { root, first }
    }

    /// `batch` has `add` and `remove` actions, or the columns of one of them.
    pub(super) fn unify(
        &self,
        batch: RecordBatch,
        source: Source,
    ) -> Result<RecordBatch, ArrowError> {
        let changed = self.of_struct(&StructArray::from(batch.clone()), source)?;
        Ok(changed.map_or(batch, RecordBatch::from))
    }

    /// `None` if no path changes.
    fn of_struct(
        &self,
        actions: &StructArray,
        source: Source,
    ) -> Result<Option<StructArray>, ArrowError> {
        let (fields, mut columns, nulls) = actions.clone().into_parts();
        let mut has_changed = false;
        for (field, column) in fields.iter().zip(&mut columns) {
            let changed = match (field.name().as_str(), column.as_struct_opt()) {
                ("add" | "remove", Some(action)) => {
                    (self.of_struct(action, source)?).map(|it| Arc::new(it) as ArrayRef)
                }
                ("path", None) => {
                    (column.as_string_opt::<i32>()).and_then(|paths| self.of_paths(paths, source))
                }
                _ => None,
            };
            if let Some(changed) = changed {
                (*column, has_changed) = (changed, true);
            }
        }
        let changed = has_changed.then(|| StructArray::try_new(fields, columns, nulls));
        changed.transpose()
    }

    fn of_paths(&self, paths: &StringArray, source: Source) -> Option<ArrayRef> {
        let (mut first, mut differs) = (self.first.lock(), false);
        if first.is_empty() && source == Source::Checkpoint {
            return None;
        }
        for path in paths.iter().flatten() {
            let key = self.key(path);
            if let Some(known) = first.get(&*key) {
                differs |= known != path;
            } else if source == Source::Commit {
                first.insert(key.into_owned(), path.to_owned());
            }
        }
        if !differs {
            return None;
        }
        let unified = paths.iter().map(|path| {
            let path = path?;
            Some(first.get(&*self.key(path)).map_or(path, String::as_str))
        });
        Some(Arc::new(unified.collect::<StringArray>()))
    }

    /// The file's path from the table's folder, or its location if it lies elsewhere.
    fn key<'a>(&self, path: &'a str) -> Cow<'a, str> {
        let plain = percent_decode_str(path).decode_utf8_lossy();
        if !plain.starts_with('/') && !plain.contains(':') && !plain.contains("./") {
            return plain;
        }
        // Reading the file says what is wrong with its path.
        let Ok(file) = self.root.resolve(path) else {
            return plain;
        };
        let table = &self.root.location;
        Cow::Owned(match table.segments_below(&file.path) {
            Some(segments) if file.store == table.store => segments.join("/"),
            _ => file.to_string(),
        })
    }
}
