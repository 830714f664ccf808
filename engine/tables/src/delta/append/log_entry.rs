//! Puts one version into a table's log, and finds out whether it got there.

use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::Bytes;
use datafusion::common::not_impl_datafusion_err;
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode};
use uuid::Uuid;

use crate::Location;
use crate::protocol::DELTA_LOG;
use crate::versioned::CommitError;

/// How often a store may say that a name is taken, and then have nothing under it.
const MAX_EMPTY_CONFLICTS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const MAX_PAUSE: Duration = Duration::from_secs(1);

/// Creates `version` of the table at `root`, unless another writer has. `entry` must be unlike any
/// other writer's.
pub(super) async fn create(
    store: &dyn ObjectStore,
    root: &Location,
    version: u64,
    entry: Bytes,
) -> Result<bool, CommitError> {
    let name = format!("{version:020}.json");
    let path = root.path.clone().join(DELTA_LOG).join(name.as_str());
    let mut conflicts = 0;
    loop {
        let put = store.put_opts(&path, entry.clone().into(), PutMode::Create.into());
        let Err(error) = put.await else {
            return Ok(true);
        };
        // A request may have worked although its answer was lost, and then conflicts with its own
        // retry. Only the entry tells whose it is.
        let found = match store.get(&path).await {
            Ok(found) => found.bytes().await,
            Err(error) => Err(error),
        };
        let is_absent = match found {
            Ok(found) => return Ok(found == entry),
            Err(error) => matches!(error, Error::NotFound { .. }),
        };
        return Err(match error {
            // S3 says so while another request for that name is under way.
            Error::AlreadyExists { .. } if conflicts < MAX_EMPTY_CONFLICTS => {
                pause(conflicts).await;
                conflicts += 1;
                continue;
            }
            Error::NotImplemented { .. } | Error::NotSupported { .. } => unconditional(root),
            // Over a network, a request that has failed may yet arrive.
            _ if is_absent
                && conflicts == 0
                && (root.local_path().is_some() || is_refusal(&error)) =>
            {
                CommitError::Refused(error.into())
            }
            _ => CommitError::Unknown(error.into()),
        });
    }
}

/// Some imitators of S3 ignore the condition of a put, so that one commit would replace another.
/// Trying it on a `file` that is not committed yet does no harm.
pub(super) async fn check_conditions(
    store: &dyn ObjectStore,
    root: &Location,
    file: &Path,
) -> Result<(), CommitError> {
    if !root.store.as_str().starts_with("s3") {
        return Ok(());
    }
    match store
        .put_opts(file, "-".into(), PutMode::Create.into())
        .await
    {
        Err(Error::AlreadyExists { .. }) => Ok(()),
        Ok(_) | Err(Error::NotImplemented { .. }) => Err(unconditional(root)),
        Err(error) => Err(CommitError::Refused(error.into())),
    }
}

fn unconditional(root: &Location) -> CommitError {
    CommitError::Refused(not_impl_datafusion_err!(
        "writing to {root}, whose store cannot create a file only if it is absent, \
         as a Delta commit must"
    ))
}

/// Whether the store has answered, and said no.
fn is_refusal(error: &Error) -> bool {
    use ErrorKind::{InvalidInput, NotFound, PermissionDenied, QuotaExceeded, Unsupported};
    match error {
        Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => true,
        Error::Generic { source, .. } => matches!(
            source.downcast_ref::<io::Error>().map(io::Error::kind),
            Some(InvalidInput | NotFound | PermissionDenied | QuotaExceeded | Unsupported)
        ),
        _ => false,
    }
}

/// For a random time that grows with the `failures`, so that writers fall out of step.
pub(super) async fn pause(failures: u32) {
    let longest = (FIRST_PAUSE * (1 << failures.min(16))).min(MAX_PAUSE);
    let random = Uuid::new_v4().as_bytes()[0];
    tokio::time::sleep(longest * u32::from(random) / 256).await;
}
