//! The objects that a task may read: those under one path, as they were when it began.

use std::sync::Arc;

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

use crate::error::quoted;
use crate::{Error, Result};

/// Bounds the copy that a read makes outside the module's memory.
const MAX_READ_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub(crate) struct Objects {
    store: Arc<dyn ObjectStore>,
    /// By their names below the path, in order.
    listed: Vec<(String, ObjectMeta)>,
}

impl Objects {
    /// The object at `path`, or those below it. As in a table, names that begin with `.` or `_` are left out.
    pub(crate) async fn under(store: Arc<dyn ObjectStore>, path: &Path) -> Result<Self> {
        if let Some(name) = path.filename() {
            match store.head(path).await {
                Ok(object) => {
                    let listed = vec![(name.to_owned(), object)];
                    return Ok(Self { store, listed });
                }
                Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let visible = |object: ObjectMeta| {
            let name = Path::from_iter(object.location.prefix_match(path)?);
            let is_hidden = name
                .parts()
                .any(|part| part.as_ref().starts_with(['.', '_']));
            (!is_hidden).then(|| (String::from(name), object))
        };
        let found: Vec<_> = store.list(Some(path)).try_collect().await?;
        let mut listed: Vec<_> = found.into_iter().filter_map(visible).collect();
        if listed.is_empty() {
            let (path, source) = (path.to_string(), "it holds no object".into());
            return Err(object_store::Error::NotFound { path, source }.into());
        }
        listed.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(Self { store, listed })
    }

    pub(crate) fn count(&self) -> u32 {
        u32::try_from(self.listed.len()).unwrap_or(u32::MAX)
    }

    pub(crate) fn get(&self, number: u32) -> Result<&(String, ObjectMeta)> {
        self.listed.get(number as usize).ok_or_else(|| {
            let (number, count) = (number.cast_signed(), self.count());
            Error::Failed(format!(
                "tried to read object {number}, outside its path, which holds {count}"
            ))
        })
    }

    pub(crate) fn find(&self, name: &[u8]) -> Result<Option<u32>> {
        let climbs = name.split(|byte| *byte == b'/').any(|part| part == b"..");
        if climbs || name.starts_with(b"/") {
            let name = quoted(name);
            return Err(Error::Failed(format!(
                "tried to open {name}, outside its path"
            )));
        }
        let found = self
            .listed
            .binary_search_by(|(known, _)| known.as_bytes().cmp(name));
        Ok(found.ok().map(|number| number as u32))
    }

    /// Fills `place` as far as the object goes, and returns how far that is.
    pub(crate) async fn read(&self, number: u32, offset: u64, place: &mut [u8]) -> Result<usize> {
        let (name, object) = self.get(number)?;
        let length = object.size.saturating_sub(offset).min(place.len() as u64) as usize;
        let mut start = offset;
        for piece in place[..length].chunks_mut(MAX_READ_BYTES) {
            let end = start + piece.len() as u64;
            let options = GetOptions {
                range: Some((start..end).into()),
                if_match: object.e_tag.clone(),
                ..GetOptions::default()
            };
            let found = self.store.get_opts(&object.location, options).await?;
            let bytes = found.bytes().await?;
            if bytes.len() != piece.len() {
                return Err(Error::Failed(format!(
                    "read {name}, which was cut short meanwhile; run the query again"
                )));
            }
            piece.copy_from_slice(&bytes);
            start = end;
        }
        Ok(length)
    }
}
