//! A table that is found by its folder or by one metadata file, without a catalog.

use std::sync::Arc;

use datafusion::common::Result;
use futures::TryStreamExt;
use futures::future::try_join_all;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::metadata::Metadata;
use super::metadata_files::{
    HINT, Naming, SUFFIXES, current_file, hinted_stem, name, read_metadata, stem,
};
use crate::Location;
use crate::versioned::LogStorage;

const KNOWN: [&str; 1] = ["iceberg current file"];

#[derive(Debug)]
pub(super) struct Folder {
    pub(super) storage: LogStorage,
    /// The table's folder, or a metadata file.
    pub(super) location: Location,
}

/// The last outcome. It holds for as long as each span has these files.
struct Known {
    current: ObjectMeta,
    spans: Vec<(Span, Vec<ObjectMeta>)>,
}

/// The paths between two, without either.
#[derive(Default)]
struct Span {
    after: Option<Path>,
    before: Option<Path>,
}

impl Folder {
    pub(super) fn is_known(&self) -> bool {
        self.storage.recall::<Known>(&KNOWN).is_some()
    }

    /// The current metadata, and its file.
    pub(super) async fn current(&self) -> Result<(Arc<Metadata>, Location)> {
        let file = self.current_file().await?;
        let metadata = read_metadata(&self.storage, &self.location, &file).await?;
        Ok((metadata, self.location.at(file.location)))
    }

    async fn current_file(&self) -> Result<ObjectMeta> {
        let (storage, path) = (&self.storage, &self.location.path);
        if path
            .filename()
            .is_some_and(|it| it.ends_with(".json") || it.ends_with(".json.gz"))
        {
            let store = storage.store(&self.location)?;
            let file = store.objects().head(path).await?;
            return Ok(self.remember(file, vec![]));
        }
        let folder = self.location.at(path.clone().join("metadata"));
        let store = storage.store(&folder)?;
        let store = store.objects().as_ref();
        if let Some(known) = storage.recall::<Known>(&KNOWN)
            && is_unchanged(store, &folder.path, &known).await?
        {
            return Ok(known.current.clone());
        }

        // A writer changes the hint last, so the listing that follows has its file.
        let hint = read_hint(store, &folder.path).await?;
        let hint_of_web = hint
            .as_ref()
            .filter(|_| folder.store.as_str().starts_with("http"));
        let listed = match hint_of_web {
            Some(hint) => follow_hint(store, &folder.path, hint).await?,
            None => list(store, &folder.path, &Span::default()).await?,
        };
        let files: Vec<_> = listed.iter().filter(|file| name(file) != HINT).collect();
        let current = current_file(storage, &folder, &files, hint.as_deref()).await?;
        let mut spans = vec![];
        if hint_of_web.is_none() {
            for span in spans_to_watch(&folder, Naming::of(name(current))) {
                let files = listed.iter().filter(|file| span.has(&file.location));
                let files: Vec<_> = files.cloned().collect();
                spans.push((span, files));
            }
        }
        Ok(self.remember(current.clone(), spans))
    }

    fn remember(&self, current: ObjectMeta, spans: Vec<(Span, Vec<ObjectMeta>)>) -> ObjectMeta {
        let files = 1 + spans.iter().map(|(_, files)| files.len()).sum::<usize>();
        let known = Known {
            current: current.clone(),
            spans,
        };
        self.storage.remember(&KNOWN, Arc::new(known), 300 * files);
        current
    }
}

impl Span {
    fn has(&self, path: &Path) -> bool {
        self.after.as_ref().is_none_or(|after| after < path)
            && self.before.as_ref().is_none_or(|before| path < before)
    }
}

/// Where a commit or a new table would show. A store that lists in order gives each span in one
/// request, however many manifests lie between them.
fn spans_to_watch(folder: &Location, current: Naming) -> Vec<Span> {
    let store = folder.store.as_str();
    let is_ordered = ["s3", "gs", "az", "abfs"].iter().any(|it| store.starts_with(it))
        // S3's directory buckets are not.
        && !store.contains("--x-s3");
    let at = |name: &str| Some(folder.path.clone().join(name));
    let (this, next, rest) = match current {
        Naming::Hadoop(it) if is_ordered => {
            (format!("v{it}"), format!("v{}", it.saturating_add(1)), "ve")
        }
        Naming::Catalog(it) if is_ordered => (
            format!("{it:05}"),
            format!("{:05}", it.saturating_add(1)),
            "v",
        ),
        _ => return vec![Span::default()],
    };
    // The next version sorts first if it has a digit more.
    let (low, high) = if this < next {
        (this, next)
    } else {
        (next, this)
    };
    let spans = [
        (None, at("00001.z")),
        (at(&low), at(&format!("{high}.z"))),
        (at(rest), None),
    ];
    Vec::from(spans.map(|(after, before)| Span { after, before }))
}

async fn is_unchanged(store: &dyn ObjectStore, folder: &Path, known: &Known) -> Result<bool> {
    let spans = known.spans.iter();
    let lists: Vec<_> = spans.map(|(span, _)| list(store, folder, span)).collect();
    let lists = try_join_all(lists).await?;
    let mut pairs = known.spans.iter().zip(&lists);
    Ok(!lists.is_empty() && pairs.all(|((_, then), now)| then == now))
}

/// The metadata files and the version hint in `span`, in order.
async fn list(store: &dyn ObjectStore, folder: &Path, span: &Span) -> Result<Vec<ObjectMeta>> {
    let mut objects = match &span.after {
        Some(after) => store.list_with_offset(Some(folder), after),
        None => store.list(Some(folder)),
    };
    let mut files = vec![];
    while let Some(file) = objects.try_next().await? {
        if span
            .before
            .as_ref()
            .is_some_and(|end| file.location >= *end)
        {
            break;
        }
        let is_wanted = name(&file) == HINT || stem(name(&file)).is_some();
        let is_hidden = name(&file).starts_with('.');
        if is_wanted && !is_hidden && file.location.parent().as_ref() == Some(folder) {
            files.push(file);
        }
    }
    files.sort_by(|a, b| a.location.cmp(&b.location));
    Ok(files)
}

fn unless_missing<T>(outcome: object_store::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

/// It is missing or empty for a moment while a writer replaces it.
async fn read_hint(store: &dyn ObjectStore, folder: &Path) -> Result<Option<String>> {
    let Some(file) = unless_missing(store.get(&folder.clone().join(HINT)).await)? else {
        return Ok(None);
    };
    let bytes = file.bytes().await?;
    let text = String::from_utf8_lossy(&bytes);
    let hint = text.trim_matches(|it: char| it.is_whitespace() || it == '\u{feff}');
    Ok((!hint.is_empty()).then(|| hint.to_owned()))
}

/// The hint's file and the versions after it. A web server may have no listings.
async fn follow_hint(
    store: &dyn ObjectStore,
    folder: &Path,
    hint: &str,
) -> Result<Vec<ObjectMeta>> {
    let (mut stem, mut files) = (hinted_stem(hint), vec![]);
    loop {
        let mut found = None;
        for suffix in SUFFIXES {
            if found.is_none() {
                let path = folder.clone().join(format!("{stem}{suffix}"));
                found = unless_missing(store.head(&path).await)?;
            }
        }
        let Some(file) = found else {
            return Ok(files);
        };
        files.push(file);
        match Naming::of(&stem) {
            Naming::Hadoop(it) if it < u64::MAX => stem = format!("v{}", it + 1),
            _ => return Ok(files),
        }
    }
}
