//! Has the catalog take a snapshot exactly once, among other writers and with answers that get lost.

use std::collections::HashMap;
use std::iter::successors;
use std::time::Duration;

use ::iceberg::spec::{MAIN_BRANCH, Snapshot, SnapshotReference, SnapshotRetention, TableMetadata};
use ::iceberg::{TableRequirement, TableUpdate};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err, not_impl_err};
use serde::Deserialize;

use super::columns::check_evolution;
use super::committer::Committer;
use super::snapshot::{NewSnapshot, random};
use crate::iceberg::source::LoadedTable;
use crate::versioned::CommitError;

/// Each is another writer's commit, so this many writers that race all get through.
const MOST_CONFLICTS: u32 = 100;
/// Failures that no other writer's commit explains.
const MOST_FAILURES: u32 = 5;
/// Stands for the schema, the spec or the sort order that the same request adds.
const LAST_ADDED: i32 = -1;
const DEFAULT_RETENTION: SnapshotRetention = SnapshotRetention::Branch {
    min_snapshots_to_keep: None,
    max_snapshot_age_ms: None,
    max_ref_age_ms: None,
};

/// Fails if the table must not get plain files.
pub(super) fn check_unencrypted(table: &TableMetadata) -> Result<()> {
    let has_key = table.properties().contains_key("encryption.key-id");
    match has_key || table.encryption_keys_iter().next().is_some() {
        true => not_impl_err!("writing to an encrypted Iceberg table"),
        false => Ok(()),
    }
}

/// Fails unless files that were written for `began` are right for `now`.
fn check_changes(began: &TableMetadata, now: &TableMetadata) -> Result<()> {
    let changed =
        |how: &str| exec_err!("the table {how} while the rows were written; none was added");
    if now.uuid() != began.uuid() {
        return changed("was replaced");
    }
    if now.format_version() != began.format_version() {
        return changed("got another format version");
    }
    // A table may have files of any of its specs.
    let spec = now.partition_spec_by_id(began.default_partition_spec_id());
    if spec != Some(began.default_partition_spec()) {
        return changed("lost its partition spec");
    }
    check_unencrypted(now)?;
    let (written, now) = (began.current_schema(), now.current_schema());
    check_evolution(written.as_struct().fields(), now.as_struct().fields())
}

/// Adds `snapshot`, whose files were written for `began`, to the table's main branch.
pub(super) async fn append(
    catalog: &dyn Committer,
    began: &TableMetadata,
    mut snapshot: NewSnapshot,
) -> Result<(), CommitError> {
    let mut open = vec![];
    match try_append(catalog, began, &mut snapshot, &mut open).await {
        Ok(list) => {
            snapshot.clean_up(&[list.as_str()]).await;
            Ok(())
        }
        Err(error) => {
            let lists: Vec<_> = open.iter().map(|it| it.snapshot.manifest_list()).collect();
            snapshot.clean_up(&lists).await;
            Err(match open.is_empty() {
                true => CommitError::Refused(error),
                false => CommitError::Unknown(error),
            })
        }
    }
}

/// A request that the catalog may have carried out.
struct Attempt {
    snapshot: Snapshot,
    /// Without an answer it may still be on its way.
    is_answered: bool,
}

/// Gives the manifest list that the table took. A request only holds while the branch is at its
/// parent, and all have one snapshot id, so at most one can succeed.
async fn try_append(
    catalog: &dyn Committer,
    began: &TableMetadata,
    snapshot: &mut NewSnapshot,
    open: &mut Vec<Attempt>,
) -> Result<String> {
    let (mut conflicts, mut failures) = (0, 0);
    // The state that the last request was for, and why it failed.
    let mut last: Option<((Option<i64>, i64), DataFusionError)> = None;
    loop {
        let table = match catalog.load().await {
            Err(_) if !open.is_empty() && failures < MOST_FAILURES => {
                failures += 1;
                pause(failures).await;
                continue;
            }
            table => table?,
        };
        let now = table.metadata.as_ref();
        // After a conflict too: a proxy may have sent the request twice.
        if let Some(ours) = now.snapshot_by_id(snapshot.id) {
            return Ok(ours.manifest_list().to_owned());
        }
        open.retain(|attempt| !attempt.is_answered && !was_overtaken(&attempt.snapshot, now));
        let head = now.current_snapshot_id();
        if (open.iter()).any(|attempt| attempt.snapshot.parent_snapshot_id() != head) {
            return exec_err!("the catalog's answer was lost, and the history has changed since");
        }
        let state = (head, now.last_sequence_number());
        if let Some((before, error)) = last.take() {
            match before == state {
                true => failures += 1,
                false => conflicts += 1,
            }
            if failures >= MOST_FAILURES || conflicts >= MOST_CONFLICTS {
                return Err(error);
            }
        }
        check_changes(began, now)?;

        let requirements = vec![
            TableRequirement::UuidMatch { uuid: now.uuid() },
            TableRequirement::RefSnapshotIdMatch {
                r#ref: MAIN_BRANCH.to_owned(),
                snapshot_id: head,
            },
            TableRequirement::CurrentSchemaIdMatch {
                current_schema_id: now.current_schema_id(),
            },
            TableRequirement::DefaultSpecIdMatch {
                default_spec_id: now.default_partition_spec_id(),
            },
        ];
        let sent = snapshot.on_top_of(&table).await?;
        let updates = adding(&sent, main_retention(&table)?).to_vec();
        let (is_answered, error) = match catalog.update(requirements, updates).await {
            Ok(true) => return Ok(sent.manifest_list().to_owned()),
            Ok(false) => {
                let error = exec_datafusion_err!(
                    "the catalog kept reporting conflicts with other writers; no row was added"
                );
                (true, error)
            }
            Err(CommitError::Refused(error)) if open.is_empty() => return Err(error),
            // Perhaps because an earlier request has arrived.
            Err(CommitError::Refused(error)) => (true, error),
            Err(CommitError::Unknown(error)) => (false, error),
        };
        open.push(Attempt {
            snapshot: sent,
            is_answered,
        });
        last = Some((state, error));
        pause(conflicts + failures).await;
    }
}

/// Whether another snapshot took the place that `ours` asked for. That the table lacks ours does
/// not show it: it may have been expired.
fn was_overtaken(ours: &Snapshot, table: &TableMetadata) -> bool {
    let ancestors = successors(table.current_snapshot(), |snapshot| {
        table.snapshot_by_id(snapshot.parent_snapshot_id()?)
    });
    let mut ancestors = ancestors.take(table.snapshots().len());
    ancestors.any(|other| other.parent_snapshot_id() == ours.parent_snapshot_id())
}

/// Creates the table that `staged` describes, with `snapshot` in it.
pub(super) async fn create(
    catalog: &dyn Committer,
    staged: &LoadedTable,
    mut snapshot: Option<NewSnapshot>,
) -> Result<(), CommitError> {
    let first = match &mut snapshot {
        Some(snapshot) => snapshot.on_top_of(staged).await.map(Some),
        None => Ok(None),
    };
    let created = match first {
        Ok(first) => try_create(catalog, staged, first.as_ref()).await,
        Err(error) => Err(CommitError::Refused(error)),
    };
    if let (Err(CommitError::Refused(_)), Some(snapshot)) = (&created, &snapshot) {
        snapshot.clean_up(&[]).await;
    }
    created
}

async fn try_create(
    catalog: &dyn Committer,
    staged: &LoadedTable,
    first: Option<&Snapshot>,
) -> Result<(), CommitError> {
    let mut updates = defining(&staged.metadata);
    if let Some(first) = first {
        updates.extend(adding(first, DEFAULT_RETENTION));
    }
    let is_ours = |table: &TableMetadata| match first {
        Some(first) if table.snapshot_by_id(first.snapshot_id()).is_some() => true,
        _ => table.uuid() == staged.metadata.uuid(),
    };
    let exists = || exec_datafusion_err!("another writer has created {}", staged.storage.table);
    let (mut failures, mut is_open) = (0, false);
    loop {
        let requirements = vec![TableRequirement::NotExist];
        let error = match catalog.update(requirements, updates.clone()).await {
            Ok(true) => return Ok(()),
            Ok(false) => exists(),
            Err(CommitError::Refused(error)) => error,
            Err(CommitError::Unknown(error)) => {
                is_open = true;
                error
            }
        };
        failures += 1;
        match catalog.load().await {
            Ok(table) if is_ours(&table.metadata) => return Ok(()),
            Ok(_) => return Err(CommitError::Refused(exists())),
            Err(_) if !is_open => return Err(CommitError::Refused(error)),
            Err(_) if failures >= MOST_FAILURES => return Err(CommitError::Unknown(error)),
            Err(_) => pause(failures).await,
        }
    }
}

/// What makes `table` out of nothing. A catalog keeps no record of a staged table.
fn defining(table: &TableMetadata) -> Vec<TableUpdate> {
    let spec = table.default_partition_spec().as_ref().clone();
    vec![
        TableUpdate::AssignUuid { uuid: table.uuid() },
        TableUpdate::UpgradeFormatVersion {
            format_version: table.format_version(),
        },
        TableUpdate::AddSchema {
            schema: table.current_schema().as_ref().clone(),
        },
        TableUpdate::SetCurrentSchema {
            schema_id: LAST_ADDED,
        },
        TableUpdate::AddSpec {
            spec: spec.into_unbound(),
        },
        TableUpdate::SetDefaultSpec {
            spec_id: LAST_ADDED,
        },
        TableUpdate::AddSortOrder {
            sort_order: table.default_sort_order().as_ref().clone(),
        },
        TableUpdate::SetDefaultSortOrder {
            sort_order_id: LAST_ADDED.into(),
        },
        TableUpdate::SetLocation {
            location: table.location().to_owned(),
        },
        TableUpdate::SetProperties {
            updates: table.properties().clone(),
        },
    ]
}

/// Setting a branch replaces its retention, which the library hides, and drops in format version 1.
fn main_retention(table: &LoadedTable) -> Result<SnapshotRetention> {
    #[derive(Deserialize)]
    struct Refs {
        refs: Option<HashMap<String, SnapshotReference>>,
    }

    let parsed = serde_json::from_slice::<Refs>(&table.json)
        .map_err(|error| exec_datafusion_err!("cannot read the table's branches: {error}"))?;
    let main = parsed.refs.and_then(|mut refs| refs.remove(MAIN_BRANCH));
    Ok(main.map_or(DEFAULT_RETENTION, |main| main.retention))
}

fn adding(snapshot: &Snapshot, retention: SnapshotRetention) -> [TableUpdate; 2] {
    [
        TableUpdate::AddSnapshot {
            snapshot: snapshot.clone(),
        },
        TableUpdate::SetSnapshotRef {
            ref_name: MAIN_BRANCH.to_owned(),
            reference: SnapshotReference::new(snapshot.snapshot_id(), retention),
        },
    ]
}

/// Up to 1.3 seconds, at random so that writers who met do not meet again.
async fn pause(earlier: u32) {
    let longest: u64 = 20 << earlier.min(6);
    tokio::time::sleep(Duration::from_millis(
        longest / 4 + random() % (longest / 4 * 3),
    ))
    .await;
}
