//! Which of a location's files are in its table, as the commit protocols there have it.

use std::collections::HashSet;

use datafusion::common::{DataFusionError, Result, exec_err, plan_datafusion_err, plan_err};
use futures::future::try_join;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use crate::Location;
use crate::commit_logs::{files_outside_jobs, stream_files};
use crate::folder_filter::FolderFilter;
use crate::objects::{FileSearch, Found, Listed, REQUESTS_AT_ONCE, folders_above};
use crate::pending_write::files_to_ignore;
use crate::protocol::{Governed, Protocol};

/// A listing is repeated if a write may have moved on while it ran.
const MAX_LISTINGS: usize = 8;

/// How much of a table is listed.
#[derive(Clone, Copy)]
pub(crate) enum Extent<'a> {
    All,
    Matching(&'a FolderFilter),
    /// All, unless there are more files than this in partition folders.
    SampleBeyond(usize),
}

impl FileSearch<'_> {
    /// A name with an extension is tried as a file first, and any other as a folder.
    /// No protocol applies to a file that is named itself.
    pub(crate) async fn members(&self, extent: Extent<'_>) -> Result<Found> {
        let (store, location) = (self.store.objects().as_ref(), self.location);
        let may_be_file = location.glob.is_none() && location.path.filename().is_some();
        let file_first = may_be_file && (self.is_web() || location.path.extension().is_some());
        if file_first && let Some(file) = self.as_file().await? {
            return Ok(file);
        }
        self.check_behind_links().await?;
        let mut pending = HashSet::<Path>::new();
        for _ in 0..MAX_LISTINGS {
            let above = Governed::above(store, &location.path);
            let (mut found, above) = try_join(self.listed(extent), above).await?;
            if found.files.is_empty()
                && may_be_file
                && !file_first
                && let Some(file) = self.as_file().await?
            {
                return Ok(file);
            }
            found.governed.extend(above);
            self.forget_unrelated(&mut found);
            // An overwrite's marker changes from the new files to the old ones, so a listing
            // counts only if the markers said the same before it and after it.
            match self.pending_files(&found).await? {
                Some(files) if files == pending => {
                    self.keep_committed(&mut found, extent, files).await?;
                    return Ok(found);
                }
                Some(files) => pending = files,
                None => {}
            }
        }
        exec_err!("{location} was written to during each of {MAX_LISTINGS} listings; try again")
    }

    /// A link may lead into a table whose record is not above the link itself.
    async fn check_behind_links(&self) -> Result<()> {
        let location = self.location;
        let real = location.real_path().filter(|real| *real != location.path);
        let Some(real) = real.filter(|_| location.local_path().is_some_and(|it| it.is_dir()))
        else {
            return Ok(());
        };
        let store = self.store.objects().as_ref();
        let mut above = Governed::above(store, &real).await?;
        let seen = Governed::above(store, &location.path).await?;
        above.retain(|it| {
            real.prefix_matches(&it.folder)
                && seen.iter().all(|other| other.protocol != it.protocol)
        });
        match above.first() {
            Some(Governed { folder, protocol }) => plan_err!(
                "{location} is a link into {}, which is {}; name that folder instead",
                location.at(folder.clone()),
                protocol.description()
            ),
            None => Ok(()),
        }
    }

    /// A web server has no folders.
    fn is_web(&self) -> bool {
        self.location.store.as_str().starts_with("http")
    }

    async fn as_file(&self) -> Result<Option<Found>> {
        // In an object store, an empty object may mark a folder of the same name.
        let has_markers = !self.is_web() && self.location.local_path().is_none();
        let file = self.head(&self.location.path).await?;
        let file = file.filter(|meta| meta.size > 0 || !has_markers);
        Ok(file.map(|meta| Found {
            files: vec![(meta, vec![])],
            ..Found::default()
        }))
    }

    async fn head(&self, path: &Path) -> Result<Option<ObjectMeta>> {
        match self.store.objects().head(path).await {
            Ok(meta) => Ok(Some(meta)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    async fn listed(&self, extent: Extent<'_>) -> Result<Found> {
        let most = match extent {
            Extent::Matching(filter) if self.location.glob.is_none() => {
                return self.matching(filter).await;
            }
            Extent::SampleBeyond(most) => most,
            _ => usize::MAX,
        };
        match self.unless_partitioned_beyond(most).await? {
            Some(all) => Ok(all),
            None => self.sample().await,
        }
    }

    /// A listing also passes hidden folders, and those that a pattern does not match.
    fn forget_unrelated(&self, found: &mut Found) {
        if found.governed.is_empty() {
            return;
        }
        let files = found.files.iter();
        let with_files: HashSet<&str> = files
            .flat_map(|(meta, _)| folders_above(&meta.location))
            .collect();
        found.governed.retain(|Governed { folder, .. }| {
            let name: &str = folder.as_ref();
            with_files.contains(name)
                || (self.location.glob.is_none() && self.location.path.prefix_matches(folder))
        });
    }

    /// What the markers of unfinished writes hide. `None` if one has vanished.
    async fn pending_files(&self, found: &Found) -> Result<Option<HashSet<Path>>> {
        let mut pending = HashSet::new();
        for governed in &found.governed {
            if let Protocol::PendingWrite(marker) = &governed.protocol {
                match files_to_ignore(self.store.objects().as_ref(), marker).await? {
                    Some(files) => pending.extend(files),
                    None => return Ok(None),
                }
            }
        }
        Ok(Some(pending))
    }

    async fn keep_committed(
        &self,
        found: &mut Found,
        extent: Extent<'_>,
        mut ignored: HashSet<Path>,
    ) -> Result<()> {
        let (store, mut job_markers) = (self.store.objects().as_ref(), HashSet::new());
        for governed in found.governed.clone() {
            match governed.protocol {
                Protocol::Delta | Protocol::Iceberg | Protocol::Hudi | Protocol::HiveAcid => {
                    return Err(refusal(self.location, &governed));
                }
                Protocol::SparkStream => {
                    let output = self.location.at(governed.folder);
                    self.keep_logged(&output, found, extent).await?;
                }
                Protocol::DatabricksJob(marker) => job_markers.extend([marker]),
                Protocol::PendingWrite(_) => {}
            }
        }
        if !job_markers.is_empty() {
            let outside = files_outside_jobs(store, self.location, job_markers, &found.files);
            ignored.extend(outside.await?);
        }
        found
            .files
            .retain(|(meta, _)| !ignored.contains(&meta.location));
        Ok(())
    }

    async fn keep_logged(
        &self,
        output: &Location,
        found: &mut Found,
        extent: Extent<'_>,
    ) -> Result<()> {
        let mut logged = stream_files(self.store.objects().as_ref(), output).await?;
        found.files.retain(|(meta, _)| {
            !meta.location.prefix_matches(&output.path) || logged.remove(&meta.location)
        });
        // The log is newer than the listing, which may have only a part of the latest batch.
        logged.retain(|file| {
            self.admit(file).is_some_and(|values| match extent {
                Extent::Matching(filter) => filter.keeps(&values),
                _ => found.folders.is_empty(),
            })
        });
        let unlisted = stream::iter(logged).map(|file| self.logged_file(file, output));
        let mut unlisted = unlisted.buffer_unordered(REQUESTS_AT_ONCE).boxed();
        while let Some(file) = unlisted.try_next().await? {
            found.files.extend(file);
        }
        Ok(())
    }

    async fn logged_file(&self, file: Path, output: &Location) -> Result<Option<Listed>> {
        let Some(meta) = self.head(&file).await? else {
            let file = output.at(file);
            return plan_err!(
                "{file} is missing, and _spark_metadata has it in the table {output}"
            );
        };
        Ok(Some(meta)
            .filter(|meta| meta.size > 0)
            .zip(self.admit(&file)))
    }
}

/// For files that only their table's own record can choose among.
pub(crate) fn refusal(named: &Location, governed: &Governed) -> DataFusionError {
    let advice = match governed.protocol {
        Protocol::Delta | Protocol::Iceberg => {
            "name that folder alone, in quotes or with no columns declared, to read it by its log"
        }
        _ => "export it as plain Parquet to read it",
    };
    plan_datafusion_err!(
        "{} is {}, whose files include deleted rows; {advice}",
        named.at(governed.folder.clone()),
        governed.protocol.description()
    )
}
