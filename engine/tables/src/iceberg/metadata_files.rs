//! Which of the metadata files in a folder is the current one.
//!
//! Only a catalog knows whether it committed a file. So the newest counts, unless another file
//! shows that the folder has more than one line of them.

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use object_store::{ObjectMeta, ObjectStoreExt};
use uuid::Uuid;

use super::error::parse_file;
use super::metadata::{METADATA, Metadata};
use crate::Location;
use crate::versioned::LogStorage;

pub(super) const HINT: &str = "version-hint.text";
pub(super) const SUFFIXES: [&str; 3] = [".gz.metadata.json", ".metadata.json", ".metadata.json.gz"];
/// More files than this that could be the current one are not read.
const MAX_CANDIDATES: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Naming {
    /// `v7`, which is committed by giving it this name.
    Hadoop(u64),
    /// `00007-` and a UUID.
    Catalog(u64),
    Other,
}

pub(super) fn name(file: &ObjectMeta) -> &str {
    file.location.filename().unwrap_or_default()
}

/// `None` unless it is the name of a metadata file.
pub(super) fn stem(name: &str) -> Option<&str> {
    SUFFIXES.iter().find_map(|it| name.strip_suffix(*it))
}

impl Naming {
    /// Of a file's name or stem.
    pub(super) fn of(name: &str) -> Self {
        let stem = stem(name).unwrap_or(name);
        let hadoop = stem.strip_prefix('v').and_then(|it| it.parse().ok());
        // A UUID alone, as a file has before it is renamed, may begin with a number too.
        let catalog = stem
            .split_once('-')
            .filter(|_| Uuid::try_parse(stem).is_err());
        let catalog = catalog.and_then(|(number, _)| number.parse().ok());
        (hadoop.map(Self::Hadoop).or(catalog.map(Self::Catalog))).unwrap_or(Self::Other)
    }

    fn number(self) -> Option<u64> {
        match self {
            Self::Hadoop(number) | Self::Catalog(number) => Some(number),
            Self::Other => None,
        }
    }
}

/// The stem that a version hint stands for.
pub(super) fn hinted_stem(hint: &str) -> String {
    let name = hint.rsplit('/').next().unwrap_or(hint);
    match name.parse::<u64>() {
        Ok(number) => format!("v{number}"),
        Err(_) => stem(name).unwrap_or(name).to_owned(),
    }
}

/// Parses `file`, which is in the store of `place`, unless this version of it is in memory.
pub(super) async fn read_metadata(
    storage: &LogStorage,
    place: &Location,
    file: &ObjectMeta,
) -> Result<Arc<Metadata>> {
    let location = place.at(file.location.clone());
    let store = storage.store(&location)?;
    let read = async {
        let bytes = store.objects().get(&location.path).await?.bytes().await?;
        parse_file(&location, METADATA, move || Metadata::parse(&bytes)).await
    };
    // A table that is made again has files of the same names.
    let Some(e_tag) = &file.e_tag else {
        return Ok(Arc::new(read.await?.0));
    };
    let version = format!("{location} {e_tag} {} {}", file.size, file.last_modified);
    storage.parsed(&["iceberg metadata", &version], read).await
}

/// The current one of `files`, which are the metadata files in `folder`.
pub(super) async fn current_file<'a>(
    storage: &LogStorage,
    folder: &Location,
    files: &[&'a ObjectMeta],
    hint: Option<&str>,
) -> Result<&'a ObjectMeta> {
    let hinted = hinted_file(folder, files, hint)?;
    let candidates = candidates(files, hinted);
    if candidates.is_empty() {
        return plan_err!("{folder} has no Iceberg metadata files");
    } else if candidates.len() > MAX_CANDIDATES {
        return ambiguous(folder, &candidates, "nothing orders them");
    }
    let mut read = vec![];
    for &file in &candidates {
        read.push((file, read_metadata(storage, folder, file).await?));
    }
    let (file, metadata) = match newest(&read, hinted) {
        Ok(newest) => newest,
        Err(cause) => return ambiguous(folder, &candidates, cause),
    };
    for stray in strays(files, &candidates, &metadata) {
        // It may be what a failed commit left, or be removed by now.
        let Ok(other) = read_metadata(storage, folder, stray).await else {
            continue;
        };
        if other.uuid != metadata.uuid && !other.uuid.is_empty() && hinted != Some(file) {
            return ambiguous(folder, &[file, stray], "they belong to different tables");
        } else if other.updated_ms > metadata.updated_ms {
            return ambiguous(
                folder,
                &[file, stray],
                "the lower version was written later",
            );
        }
    }
    Ok(file)
}

fn hinted_file<'a>(
    folder: &Location,
    files: &[&'a ObjectMeta],
    hint: Option<&str>,
) -> Result<Option<&'a ObjectMeta>> {
    let Some(hint) = hint else {
        return Ok(None);
    };
    let wanted = hinted_stem(hint);
    let is_hinted =
        |stem: &str| stem == wanted || stem == hint || stem.strip_prefix('v') == Some(hint);
    let mut named = files.to_vec();
    named.retain(|file| stem(name(file)).is_some_and(is_hinted));
    let hinted = named.first().copied().filter(|_| named.len() == 1);
    let numbers = files.iter().filter_map(|it| Naming::of(name(it)).number());
    // A hint may lag so far that its file has expired.
    let lags =
        (Naming::of(&wanted).number().zip(numbers.max())).is_some_and(|(it, last)| it <= last);
    if named.is_empty() && !lags {
        return plan_err!("{folder}/{HINT} names the version '{hint}', which has no metadata file");
    }
    Ok(hinted)
}

/// The highest versions of each naming, and the files without a number that the hint leaves in question.
fn candidates<'a>(files: &[&'a ObjectMeta], hinted: Option<&ObjectMeta>) -> Vec<&'a ObjectMeta> {
    let namings = || files.iter().map(|file| Naming::of(name(file)));
    let hadoop = namings().filter(|it| matches!(it, Naming::Hadoop(_))).max();
    let catalog = namings()
        .filter(|it| matches!(it, Naming::Catalog(_)))
        .max();
    let mut candidates = files.to_vec();
    candidates.retain(|&file| match Naming::of(name(file)) {
        Naming::Other => hinted.is_none_or(|hinted| hinted == file),
        naming => [hadoop, catalog].contains(&Some(naming)),
    });
    candidates
}

type Parsed<'a> = (&'a ObjectMeta, Arc<Metadata>);

/// The one that the others lead to or that the hint decides for, or else why there is none.
fn newest<'a>(
    candidates: &[Parsed<'a>],
    hinted: Option<&ObjectMeta>,
) -> Result<Parsed<'a>, &'static str> {
    let mut heads = candidates.to_vec();
    heads.retain(|(file, _)| {
        let mut others = candidates.iter().filter(|(other, _)| other != file);
        !others.any(|(_, other)| other.ancestors.contains(name(file)))
    });
    let naming = |file: &ObjectMeta| Naming::of(name(file));
    if let Some((file, metadata)) = heads.iter().find(|(file, _)| Some(*file) == hinted)
        && (heads.iter()).all(|(other, its)| {
            naming(other) == naming(file) || its.updated_ms <= metadata.updated_ms
        })
    {
        return Ok((*file, metadata.clone()));
    }
    match heads.as_slice() {
        [(file, _)] if naming(file) == Naming::Other && candidates.len() > 1 => {
            Err("the last has no version number")
        }
        [only] => Ok(only.clone()),
        [(_, first), rest @ ..] if rest.iter().any(|(_, other)| other.uuid != first.uuid) => {
            Err("they belong to different tables")
        }
        _ => Err("none of them follows from all the others"),
    }
}

/// Of the files that `current` does not list as its ancestors, those that would show another line.
fn strays<'a>(
    files: &[&'a ObjectMeta],
    candidates: &[&'a ObjectMeta],
    current: &Metadata,
) -> Vec<&'a ObjectMeta> {
    let mut strays = files.to_vec();
    strays.retain(|file| {
        matches!(Naming::of(name(file)), Naming::Catalog(_))
            && !candidates.contains(file)
            && !current.ancestors.contains(name(file))
    });
    strays.sort_by_key(|file| Naming::of(name(file)));
    let last_written = strays.iter().max_by_key(|file| file.last_modified);
    // Two tables both begin with version 0.
    let lowest = strays.iter().take(2);
    let telling = strays.last().into_iter().chain(last_written).chain(lowest);
    telling.copied().collect()
}

fn ambiguous<T>(folder: &Location, files: &[&ObjectMeta], cause: &str) -> Result<T> {
    let mut names: Vec<&str> = files
        .iter()
        .take(MAX_CANDIDATES)
        .map(|it| name(it))
        .collect();
    if files.len() > MAX_CANDIDATES {
        names.push("others");
    }
    plan_err!(
        "the current metadata file in {folder} is ambiguous: it may be {}, and {cause}; query one of these files, or attach the table's catalog",
        names.join(" or ")
    )
}
