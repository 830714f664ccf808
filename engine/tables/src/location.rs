//! Where a table is: a file, a folder or a pattern, in some store.

use std::fmt;
use std::path::{Component, PathBuf};

use datafusion::common::{Result, plan_datafusion_err};
use datafusion::execution::object_store::ObjectStoreUrl;
use glob::{MatchOptions, Pattern};
use object_store::path::Path;
use percent_encoding::percent_decode_str;
use url::Url;

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Says whether a local path stands for itself, wildcards and all.
pub(crate) type IsLiteral = fn(&std::path::Path) -> bool;

/// Once it exists, a source takes it as it stands too. A new name with `*` or `?` is a mistake.
pub(crate) fn is_literal_target(path: &std::path::Path) -> bool {
    let mut new = path.ancestors().take_while(|path| !path.exists());
    new.all(|path| {
        let name = path.file_name().unwrap_or_default();
        !name.to_string_lossy().contains(['*', '?'])
    })
}

/// A file, a folder or a pattern, in some store.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    /// The store.
    pub store: ObjectStoreUrl,
    /// Up to the first segment with a wildcard.
    pub path: Path,
    /// The rest.
    pub glob: Option<Pattern>,
}

impl Location {
    /// Keys are taken as written, as the AWS tools take them: only `file://` and web URLs have escapes.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_as(text, std::path::Path::exists)
    }

    pub(crate) fn parse_as(text: &str, is_literal: IsLiteral) -> Result<Self> {
        Self::parse_with(text, |path| {
            let path = without_parents(path).map_err(|error| {
                plan_datafusion_err!("'{text}' is not a valid location: {error}")
            })?;
            let is_literal = is_literal(&path);
            Ok((path, is_literal))
        })
    }

    /// A URL or a path as a table's log has it, where no character is a wildcard or an escape.
    #[cfg(any(feature = "delta", feature = "iceberg"))]
    pub(crate) fn from_log(text: &str) -> Result<Self> {
        let invalid = |cause: &str| plan_datafusion_err!("a table's log names '{text}', {cause}");
        let (store, path) = match (text.strip_prefix("file:"), text.split_once("://")) {
            (None, Some((scheme, rest))) => {
                let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
                let scheme = match scheme {
                    "s3a" | "s3n" => "s3",
                    other => other,
                };
                if scheme.starts_with("http") {
                    return Self::parse(text);
                }
                let root = Self::parse(&format!("{scheme}://{authority}"))?;
                (root.store, path.to_owned())
            }
            (url, _) => {
                let path = url.map_or(text, |it| it.strip_prefix("//localhost").unwrap_or(it));
                if path.starts_with("//") && !path.starts_with("///") {
                    return Err(invalid("which is on another machine"));
                }
                let path = std::path::absolute(path).map_err(|_| invalid("which is no path"))?;
                let path = path.to_string_lossy().trim_start_matches('/').to_owned();
                (ObjectStoreUrl::local_filesystem(), path)
            }
        };
        let path = Path::parse(path).map_err(|_| {
            invalid("whose path has `//`, a part that is `.` or `..`, or a control character")
        })?;
        let glob = None;
        Ok(Self { store, path, glob })
    }

    /// Only `resolve` asks the file system. It rids an absolute path of `..`, and says whether
    /// it names something as it stands, wildcards and all.
    pub(crate) fn parse_with(
        text: &str,
        resolve: impl FnOnce(&std::path::Path) -> Result<(PathBuf, bool)>,
    ) -> Result<Self> {
        let invalid = |cause: &dyn fmt::Display| {
            plan_datafusion_err!("'{text}' is not a valid location: {cause}")
        };
        let (store, path, literal) = match text.split_once("://") {
            Some((scheme, rest)) if !(scheme == "file" && rest.starts_with('/')) => {
                let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
                // In `abfss://container@account...` it is no credential.
                if authority.contains('@')
                    && (!scheme.starts_with("abfs") || authority.contains(':'))
                {
                    return Err(plan_datafusion_err!(
                        "a location must not hold credentials; use the store's variables or the configuration file"
                    ));
                }
                let is_web = scheme.starts_with("http");
                if is_web && rest.contains('?') {
                    return Err(plan_datafusion_err!(
                        "a web address cannot have a query, as a presigned one has; use the store's own URL"
                    ));
                }
                let path = match is_web {
                    true => percent_decode_str(path).decode_utf8_lossy(),
                    false => path.into(),
                };
                let store = ObjectStoreUrl::parse(format!("{scheme}://{authority}"));
                (
                    store.map_err(|_| invalid(&"its host or bucket is malformed"))?,
                    path.into_owned(),
                    is_web,
                )
            }
            file_url => {
                let written = file_url.map_or(text.into(), |(_, path)| {
                    percent_decode_str(path).decode_utf8_lossy()
                });
                let path = absolute(&written).map_err(|error| invalid(&error))?;
                let (path, is_literal) = resolve(&path)?;
                (
                    ObjectStoreUrl::local_filesystem(),
                    path.to_string_lossy().into_owned(),
                    is_literal,
                )
            }
        };

        let first_wildcard = path.find(WILDCARDS).filter(|_| !literal);
        let split = first_wildcard.map(|at| path[..at].rfind('/').map_or(0, |slash| slash + 1));
        let (prefix, pattern) = path.split_at(split.unwrap_or(path.len()));
        let glob = split.map(|_| Pattern::new(pattern.trim_end_matches('/')));
        Ok(Self {
            store,
            path: Path::parse(prefix).map_err(|_| {
                invalid(&"its path has `//`, a part that is `.` or `..`, or a control character")
            })?,
            glob: glob.transpose().map_err(|error| invalid(&error.msg))?,
        })
    }

    pub(crate) fn at(&self, path: Path) -> Self {
        Self {
            store: self.store.clone(),
            path,
            glob: None,
        }
    }

    /// Its path as DataFusion reads it back, whatever characters it has.
    pub(crate) fn url(&self, is_folder: bool) -> Url {
        let mut url = AsRef::<Url>::as_ref(&self.store).clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(self.path.parts());
            if is_folder {
                segments.push("");
            }
        }
        url
    }

    /// Where it is, if it is on this machine.
    pub fn local_path(&self) -> Option<PathBuf> {
        (self.store == ObjectStoreUrl::local_filesystem()).then(|| format!("/{}", self.path).into())
    }

    /// Its path without symbolic links, if it is local and exists.
    pub(crate) fn real_path(&self) -> Option<Path> {
        Path::from_filesystem_path(self.local_path()?).ok()
    }

    /// The segments of `file` below this location. `None` unless the pattern,
    /// if there is one, matches the file or a folder that it is in.
    pub(crate) fn segments_below(&self, file: &Path) -> Option<Vec<String>> {
        let segments: Vec<String> = file
            .prefix_match(&self.path)?
            .map(|part| part.as_ref().to_owned())
            .collect();
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        let matches = |glob: &Pattern| {
            (1..=segments.len()).any(|n| glob.matches_with(&segments[..n].join("/"), options))
        };
        self.glob.as_ref().is_none_or(matches).then_some(segments)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let store = if self.local_path().is_some() {
            "/"
        } else {
            self.store.as_str()
        };
        write!(f, "{store}{}", self.path)?;
        match &self.glob {
            Some(glob) if self.path.as_ref().is_empty() => write!(f, "{glob}"),
            Some(glob) => write!(f, "/{glob}"),
            None => Ok(()),
        }
    }
}

fn absolute(path: &str) -> std::io::Result<PathBuf> {
    let in_home = path
        .strip_prefix("~/")
        .or((path == "~").then_some(""))
        .and_then(|rest| Some(dirs::home_dir()?.join(rest)));
    std::path::absolute(in_home.unwrap_or_else(|| path.into()))
}

fn without_parents(path: &std::path::Path) -> std::io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        resolved.push(component);
        // Only the file system knows where `..` leads after a link.
        if component == Component::ParentDir {
            resolved = resolved.canonicalize()?;
        }
    }
    Ok(resolved)
}
