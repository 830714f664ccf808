//! Which NUMA node a pool is on, and running a thread there while it uses the pool.

use std::collections::BTreeMap;
use std::fs;
use std::marker::PhantomData;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{self, Path};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::medium::os::{self, Affinity};
use crate::{Medium, probe};

/// The CPUs of each node that has any.
type Topology = BTreeMap<u32, Vec<usize>>;

/// A NUMA node that has one of a cache's pools.
#[derive(Debug)]
pub struct NumaNode {
    id: u32,
    cpus: Vec<usize>,
    local_bytes: AtomicU64,
    remote_bytes: AtomicU64,
}

/// Keeps the thread that made it on a node, until it is dropped.
#[must_use]
pub struct OnNode<'a> {
    node: &'a NumaNode,
    /// `None` if the thread may not run there, or could run nowhere else.
    before: Option<Affinity>,
    _of_one_thread: PhantomData<*const ()>,
}

impl NumaNode {
    /// The kernel's number for it.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Moves this thread to those of the node's CPUs that it may use, if there are any.
    pub fn enter(&self) -> OnNode<'_> {
        OnNode {
            node: self,
            before: Affinity::narrow_to(&self.cpus),
            _of_one_thread: PhantomData,
        }
    }

    /// The bytes of its pools that this process has read on its CPUs.
    pub fn local_bytes(&self) -> u64 {
        self.local_bytes.load(Relaxed)
    }

    /// Those that it has read on other CPUs.
    pub fn remote_bytes(&self) -> u64 {
        self.remote_bytes.load(Relaxed)
    }
}

impl OnNode<'_> {
    /// Counts bytes that have just been read, by the CPU that the kernel says this thread is on.
    pub fn count(&self, bytes: u64) {
        let node = self.node;
        let counter = match os::current_cpu().is_some_and(|cpu| node.cpus.contains(&cpu)) {
            true => &node.local_bytes,
            false => &node.remote_bytes,
        };
        counter.fetch_add(bytes, Relaxed);
    }
}

impl Drop for OnNode<'_> {
    fn drop(&mut self) {
        if let Some(before) = &self.before {
            before.apply();
        }
    }
}

/// The node of the pool in each of `dirs`, or why scans would not follow them. Creates nothing.
pub fn numa_nodes(dirs: &[impl AsRef<Path>]) -> Result<Vec<Arc<NumaNode>>, String> {
    let found = dirs.iter().map(|dir| (dir.as_ref(), node_of(dir.as_ref())));
    assign(&topology(), found)
}

fn assign<'a>(
    topology: &Topology,
    pools: impl Iterator<Item = (&'a Path, Option<u32>)>,
) -> Result<Vec<Arc<NumaNode>>, String> {
    if topology.len() < 2 {
        return Err("this machine has one NUMA node".to_owned());
    }
    let mut nodes: Vec<Arc<NumaNode>> = vec![];
    for (dir, id) in pools {
        let Some((&id, cpus)) = id.and_then(|id| topology.get_key_value(&id)) else {
            let dir = dir.display();
            return Err(format!("{dir} is not the persistent memory of one node"));
        };
        let known = nodes.iter().find(|node| node.id == id).cloned();
        nodes.push(known.unwrap_or_else(|| {
            Arc::new(NumaNode {
                id,
                cpus: cpus.clone(),
                local_bytes: AtomicU64::new(0),
                remote_bytes: AtomicU64::new(0),
            })
        }));
    }
    // The cores of a node without a pool would scan nothing.
    match (topology.keys()).find(|&&id| nodes.iter().all(|node| node.id != id)) {
        Some(id) => Err(format!("NUMA node {id} has no pool")),
        None => Ok(nodes),
    }
}

fn topology() -> Topology {
    let list = |name: &str| {
        let text = fs::read_to_string(format!("/sys/devices/system/node/{name}"));
        parse_list(&text.ok()?)
    };
    let with_cpus = |id: usize| Some((id as u32, list(&format!("node{id}/cpulist"))?));
    let ids = list("has_cpu").unwrap_or_default();
    ids.into_iter().filter_map(with_cpus).collect()
}

/// Reads a list such as `0-3,8`.
fn parse_list(text: &str) -> Option<Vec<usize>> {
    let mut numbers = vec![];
    for range in text.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        numbers.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(numbers)
}

/// An ordinary file has no node, since its pages lie wherever the kernel has cached them.
fn node_of(dir: &Path) -> Option<u32> {
    (probe(dir).medium == Medium::Dax).then_some(())?;
    let dir = path::absolute(dir).ok()?;
    let metadata = dir.ancestors().find_map(|it| fs::metadata(it).ok())?;
    let (kind, device) = match metadata.file_type().is_char_device() {
        true => ("char", metadata.rdev() as libc::dev_t),
        false => ("block", metadata.dev() as libc::dev_t),
    };
    let (major, minor) = (libc::major(device), libc::minor(device));
    let device = fs::canonicalize(format!("/sys/dev/{kind}/{major}:{minor}")).ok()?;
    // A partition and a disk leave it to their namespace. An unknown node is -1.
    let read = |device: &Path| fs::read_to_string(device.join("numa_node")).ok();
    device.ancestors().find_map(read)?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assigned(nodes: u32, pools: &[Option<u32>]) -> Result<Vec<u32>, String> {
        let topology = (0..nodes).map(|id| (id, vec![id as usize])).collect();
        let nodes = assign(&topology, pools.iter().map(|id| (Path::new("/p"), *id)))?;
        Ok(nodes.iter().map(|node| node.id).collect())
    }

    #[test]
    fn scans_follow_the_pools_only_if_each_of_several_nodes_has_one() {
        assert_eq!(assigned(2, &[Some(1), Some(0), Some(1)]), Ok(vec![1, 0, 1]));
        for (nodes, pools, reason) in [
            (1, [Some(0), Some(0)], "one NUMA node"),
            (3, [Some(0), Some(1)], "node 2 has no pool"),
            (2, [Some(0), None], "/p is not"),
            (2, [Some(0), Some(2)], "/p is not"),
        ] {
            assert!(assigned(nodes, &pools).unwrap_err().contains(reason));
        }
    }

    #[test]
    fn a_list_has_numbers_and_ranges() {
        assert_eq!(parse_list("0-2,8,10-11\n"), Some(vec![0, 1, 2, 8, 10, 11]));
        assert_eq!(parse_list("\n"), None);
    }
}
