//! The commits of a Delta table and their times.
//!
//! As in Spark, a commit's time is its in-commit timestamp if the table has those. Otherwise it is
//! its file's time, or a millisecond after the commit before it if that is later.

use chrono::{DateTime, Utc};
use datafusion::common::{Result, plan_err};
use delta_kernel::Snapshot;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use serde_json::{Map, Value};

use super::kernel::Kernel;
use super::listing::LogFile;
use crate::versioned::Commit;

/// Most writers put `commitInfo` first, and a commit can be large.
const HEAD_BYTES: u64 = 64 << 10;
const CONCURRENT_READS: usize = 16;

type CommitInfo = Map<String, Value>;

/// The commits that the log still has, the oldest first.
struct Commits {
    /// Those that go by their files' times, with those in milliseconds.
    filed: Vec<(LogFile, i64)>,
    /// The later ones, which have in-commit timestamps.
    stamped: Vec<LogFile>,
}

async fn commits(kernel: &Kernel, newest: &Snapshot) -> Result<Commits> {
    let properties = newest.table_properties();
    let first_stamped = match properties.enable_in_commit_timestamps {
        Some(true) => (properties.in_commit_timestamp_enablement_version).unwrap_or(0),
        _ => u64::MAX,
    };
    let (mut filed, mut stamped, mut millis) = (vec![], vec![], i64::MIN);
    for file in kernel.list(0, newest.version()).await? {
        if !file.is_commit() || file.version > newest.version() {
            continue;
        }
        if file.version >= first_stamped {
            stamped.push(file);
        } else {
            millis = file.meta.last_modified.timestamp_millis().max(millis + 1);
            filed.push((file, millis));
        }
    }
    Ok(Commits { filed, stamped })
}

/// It is empty if the writer recorded nothing.
async fn commit_info(kernel: &Kernel, commit: &LogFile) -> Result<CommitInfo> {
    let (path, size) = (&commit.meta.location, commit.meta.size);
    let store = kernel
        .storage()
        .store(&kernel.root().location.at(path.clone()))?;
    let mut end = 0;
    while end < size {
        end = if end == 0 { size.min(HEAD_BYTES) } else { size };
        let bytes = store.objects().get_range(path, 0..end).await?;
        if let Some(info) = String::from_utf8_lossy(&bytes).lines().find_map(info_in) {
            return Ok(info);
        }
    }
    Ok(CommitInfo::new())
}

fn info_in(line: &str) -> Option<CommitInfo> {
    line.contains("\"commitInfo\"").then_some(())?;
    let action: Value = serde_json::from_str(line).ok()?;
    action["commitInfo"].as_object().cloned()
}

fn timestamp_in(kernel: &Kernel, commit: &LogFile, info: &CommitInfo) -> Result<i64> {
    let missing = || format!("commit {} has no in-commit timestamp", commit.version);
    let millis = info.get("inCommitTimestamp").and_then(Value::as_i64);
    millis.ok_or_else(|| kernel.unreadable(&missing()))
}

fn time_of(kernel: &Kernel, millis: i64) -> Result<DateTime<Utc>> {
    DateTime::from_timestamp_millis(millis)
        .ok_or_else(|| kernel.unreadable("the time of a commit is out of range"))
}

/// The last version that was committed at or before `time`.
pub(super) async fn version_at(
    kernel: &Kernel,
    newest: &Snapshot,
    time: DateTime<Utc>,
) -> Result<u64> {
    let Commits { filed, stamped } = commits(kernel, newest).await?;
    let wanted = time.timestamp_millis();
    let (mut low, mut high, mut next) = (0, stamped.len(), None);
    while low < high {
        let middle = usize::midpoint(low, high);
        let info = commit_info(kernel, &stamped[middle]).await?;
        let millis = timestamp_in(kernel, &stamped[middle], &info)?;
        if millis <= wanted {
            low = middle + 1;
        } else {
            (high, next) = (middle, Some(millis));
        }
    }
    let last_filed = filed.iter().rfind(|(_, millis)| *millis <= wanted);
    if let Some(commit) = stamped[..low].last().or(last_filed.map(|(file, _)| file)) {
        return Ok(commit.version);
    }
    let table = &kernel.root().location;
    match filed.first().map(|(_, millis)| *millis).or(next) {
        Some(first) => plan_err!(
            "{table} has no version as of {time}; the first commit in its log is from {}",
            time_of(kernel, first)?
        ),
        None => plan_err!("{table} has no version as of {time}; its log has only a checkpoint"),
    }
}

pub(super) async fn history(kernel: &Kernel, newest: &Snapshot) -> Result<Vec<Commit>> {
    let Commits { filed, stamped } = commits(kernel, newest).await?;
    let mut rows = vec![];
    for (file, millis) in filed {
        rows.push(row(kernel, file, Some(millis)));
    }
    for file in stamped {
        rows.push(row(kernel, file, None));
    }
    let rows = stream::iter(rows).buffered(CONCURRENT_READS).boxed();
    rows.try_collect().await
}

async fn row(kernel: &Kernel, commit: LogFile, file_time: Option<i64>) -> Result<Commit> {
    let mut info = commit_info(kernel, &commit).await?;
    let millis = file_time.map_or_else(|| timestamp_in(kernel, &commit, &info), Ok)?;
    let version = i64::try_from(commit.version);
    let version = version.map_err(|_| kernel.unreadable("a version is out of range"))?;
    let operation = info.remove("operation");
    Ok(Commit {
        version,
        time: time_of(kernel, millis)?,
        parent: (version > 0).then_some(version - 1),
        operation: operation.and_then(|it| it.as_str().map(str::to_owned)),
        details: (!info.is_empty()).then(|| Value::Object(info).to_string()),
    })
}
