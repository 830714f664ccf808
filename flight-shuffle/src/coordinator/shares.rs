//! Divides a plan's leaves between the tasks of their stage.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion_distributed::DistributedLeafExec;
use nearside_operators::{Plan, SharedExec};
use nearside_physical_plans::{ParsedScan, PlannedScan, RowGroup, ScanSource, ShippedScan};
use xxhash_rust::xxh3::xxh3_64;

use super::placement;

pub(super) fn is_divisible(leaf: &Plan) -> bool {
    ScanSource::of(leaf.as_ref()).is_some() || leaf.is::<ParsedScan>() || leaf.is::<SharedExec>()
}

/// `leaf` with a share for the task on each of `workers`, if it [divides](is_divisible).
/// A parsed file of under `least_cut` bytes stays whole.
pub(super) fn divided(leaf: &Plan, workers: &[String], least_cut: u64) -> Result<Option<Plan>> {
    let (mut whole, mut shares) = (leaf.clone(), Vec::<Plan>::new());
    if let Some(source) = ScanSource::of(leaf.as_ref()) {
        for groups in row_groups(source.planned(), workers) {
            shares.push(Arc::new(ShippedScan::of(leaf.as_ref(), &groups)?));
        }
    } else if let Some(scan) = leaf.downcast_ref::<ParsedScan>() {
        for parts in file_parts(&scan.files().collect::<Vec<_>>(), workers, least_cut) {
            shares.push(Arc::new(scan.share(&parts)));
        }
    } else if let Some(shared) = leaf.downcast_ref::<SharedExec>() {
        for task in 0..workers.len() {
            shares.push(held_rows(leaf, shared, task, workers.len())?);
        }
        whole = held_rows(leaf, shared, 0, 1)?;
    } else {
        return Ok(None);
    }
    Ok(Some(Arc::new(DistributedLeafExec::try_new(whole, shares)?)))
}

/// They are placed as a whole table, so that pruning moves none.
fn row_groups(scan: &PlannedScan, workers: &[String]) -> Vec<Vec<RowGroup>> {
    let table: Vec<_> = scan
        .all_groups()
        .map(|group| (group.placement_key(), group.rows()))
        .collect();
    let owners = placement::owners(&table, workers);
    let owners: HashMap<u64, usize> = table.iter().map(|(key, _)| *key).zip(owners).collect();
    let mut shares = vec![vec![]; workers.len()];
    for group in scan.groups() {
        let owner = owners.get(&group.placement_key()).copied().unwrap_or(0);
        shares[owner].push(group.clone());
    }
    shares
}

/// Only a whole file is cached, so a file is cut only if it is larger than a worker's even share.
fn file_parts(
    files: &[(&str, u64)],
    workers: &[String],
    least_cut: u64,
) -> Vec<Vec<(usize, Range<u64>)>> {
    let count = workers.len() as u64;
    let even = files.iter().map(|(_, size)| size).sum::<u64>() / count;
    let (large, small): (Vec<usize>, Vec<usize>) =
        (0..files.len()).partition(|&file| files[file].1 > least_cut.max(even + even / 4));
    let key = |&file: &usize| (xxh3_64(files[file].0.as_bytes()), files[file].1 as usize);
    let owners = placement::owners(&small.iter().map(key).collect::<Vec<_>>(), workers);
    let mut shares = vec![vec![]; workers.len()];
    for (file, owner) in small.into_iter().zip(owners) {
        shares[owner].push((file, 0..files[file].1));
    }
    for file in large {
        let size = files[file].1;
        let step = size.div_ceil(count);
        for (share, start) in shares.iter_mut().zip((0..size).step_by(step as usize)) {
            share.push((file, start..size.min(start + step)));
        }
    }
    shares
}

/// The share of one `task` in the rows of a subplan that has run. In `EXPLAIN` it has not, and
/// stays what it is, which cannot be sent.
fn held_rows(leaf: &Plan, shared: &SharedExec, task: usize, tasks: usize) -> Result<Plan> {
    let source = shared.subplan().downcast_ref::<DataSourceExec>();
    let Some(rows) = source.and_then(|it| it.data_source().downcast_ref::<MemorySourceConfig>())
    else {
        return Ok(leaf.clone());
    };
    let count = leaf.output_partitioning().partition_count();
    let mut partitions = vec![vec![]; count];
    let batches = rows.partitions().iter().flatten().skip(task).step_by(tasks);
    for (at, batch) in batches.enumerate() {
        partitions[at % count].push(batch.clone());
    }
    let (schema, columns) = (rows.original_schema(), rows.projection().clone());
    Ok(MemorySourceConfig::try_new_exec(
        &partitions,
        schema,
        columns,
    )?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_has_one_worker_and_only_large_files_are_cut() {
        let files = [("a", 0), ("b", 1001), ("c", 7), ("d", 90), ("e", 95)];
        let shares = file_parts(&files, &["x", "y", "z"].map(String::from), 1);
        let mut parts = shares.concat();
        parts.sort_by_key(|(file, bytes)| (*file, bytes.start));
        let cut = [(1, 0..334), (1, 334..668), (1, 668..1001)];
        let whole = [(2, 0..7), (3, 0..90), (4, 0..95)];
        assert_eq!(parts, [&[(0, 0..0)][..], &cut, &whole].concat());
    }
}
