//! Two files of a large partitioned table, to stand for the rest until a query's filters are known.

use datafusion::common::Result;

use crate::objects::{FileSearch, Found};
use crate::protocol::{Governed, ICEBERG_LOG};

impl FileSearch<'_> {
    /// What lies on the ways down to the first folder, and to the one that is likely the latest.
    pub(crate) async fn sample(&self) -> Result<Found> {
        let mut found = Found::default();
        let top = self.note_all(self.inside(&self.location.path).await?, &mut found);
        if top.iter().any(|it| it.filename() == Some(ICEBERG_LOG)) {
            let (store, folder) = (self.store.objects().as_ref(), &self.location.path);
            (found.governed).extend(Governed::table_format_in(store, folder).await?);
        }
        for is_first in [true, false] {
            let mut folders = top.clone();
            loop {
                let next = match is_first {
                    true => folders.iter().min(),
                    // Length first, so that 10 comes after 9.
                    false => folders.iter().max_by_key(|it| (it.as_ref().len(), *it)),
                };
                let Some(next) = next else { break };
                let inside = self.inside(next).await?;
                let values = folders.iter().map(|folder| self.values_of(folder));
                found.folders.extend(values);
                folders = self.note_all(inside, &mut found);
            }
        }
        Ok(found)
    }
}

impl Found {
    /// Keeps the first file, and the latest in the last folder.
    pub(crate) fn keep_two_files(&mut self) {
        let last = self.files.last().map(|(_, values)| values);
        let in_last = self.files.iter().filter(|(_, values)| Some(values) == last);
        let latest = in_last.max_by_key(|(meta, _)| meta.last_modified).cloned();
        self.files.truncate(1);
        self.files.extend(latest);
    }
}
