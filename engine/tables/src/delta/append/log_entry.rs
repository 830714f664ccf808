//! Puts one version into a table's log, and finds out whether it got there.

use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::Bytes;
use datafusion::common::not_impl_datafusion_err;
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, PutPayload};
use uuid::Uuid;

use crate::Location;
use crate::protocol::DELTA_LOG;
use crate::versioned::CommitError;

/// How often a request may fail, and leave nothing under its name.
const MAX_RETRIES: u32 = 8;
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
    let mut retries = 0;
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
        let is_refused = root.local_path().is_some() || is_refusal(&error);
        let may_pass = match error {
            Error::NotImplemented { .. } | Error::NotSupported { .. } => {
                return Err(unconditional(root));
            }
            // S3 says so while another request for that name is under way.
            Error::AlreadyExists { .. } => true,
            _ => is_absent && !is_refused,
        };
        if !may_pass || retries == MAX_RETRIES {
            // Over a network, a request that has failed may yet arrive.
            return Err(match is_absent && is_refused && retries == 0 {
                true => CommitError::Refused(error.into()),
                false => CommitError::Unknown(error.into()),
            });
        }
        // If it does, only one of the two creates the entry.
        pause(retries).await;
        retries += 1;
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
    let mut retries = 0;
    loop {
        // It has no body, since a server that refuses one unread may reset the connection.
        let put = store.put_opts(file, PutPayload::new(), PutMode::Create.into());
        match put.await {
            Err(Error::AlreadyExists { .. }) => return Ok(()),
            Ok(_) | Err(Error::NotImplemented { .. }) => return Err(unconditional(root)),
            Err(error) if is_refusal(&error) || retries == MAX_RETRIES => {
                return Err(CommitError::Refused(error.into()));
            }
            Err(_) => pause(retries).await,
        }
        retries += 1;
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
