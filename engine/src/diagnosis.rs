//! What Nearside would use on this machine, and why.

use nearside_qat_io::{Codec, open_engine};

use crate::Builder;

/// One choice between hardware and its fallback.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Finding {
    /// `cache`, `decompressor`, `transport` or, for a cache with several pools, `numa`.
    pub part: &'static str,
    /// What would be used.
    pub choice: String,
    /// Why.
    pub reason: String,
}

impl Builder {
    /// Looks at the machine without creating or changing anything.
    pub fn diagnose(&self) -> Vec<Finding> {
        let finding = |part, choice: &str, reason: &str| Finding {
            part,
            choice: choice.into(),
            reason: reason.into(),
        };
        let cache = match self.pool_dir() {
            Ok(dir) => {
                let probe = nearside_pmem_cache::probe(&dir);
                finding("cache", &probe.medium.to_string(), &probe.reason)
            }
            Err(error) => finding("cache", "none", &error.to_string()),
        };
        let decompressor = match (open_engine(self.codec), self.codec) {
            (Err(error), _) => finding("decompressor", "none", &error.to_string()),
            (Ok(engine), Codec::Auto) => {
                let reason = open_engine(Codec::Qat).map_or_else(
                    |error| error.to_string(),
                    |_| "there is a QAT device".to_owned(),
                );
                finding("decompressor", engine.name(), &reason)
            }
            (Ok(engine), codec) => finding(
                "decompressor",
                engine.name(),
                &format!("the codec is set to {codec}"),
            ),
        };
        #[cfg(feature = "cluster")]
        let transport = match (self.cluster.transport).fabric(self.cluster.rdma, &self.security) {
            Ok(fabric) => finding("transport", "rdma", &fabric.describe()),
            Err(reason) if self.cluster.transport == crate::Transport::Rdma => {
                finding("transport", "none", &reason)
            }
            Err(reason) => finding("transport", "tcp", &reason),
        };
        #[cfg(not(feature = "cluster"))]
        let transport = finding("transport", "none", "this build has no cluster");
        let mut findings = vec![cache, decompressor, transport];
        if let (Ok(first), false) = (self.pool_dir(), self.extra_cache_dirs.is_empty()) {
            let dirs = [&[first][..], &self.extra_cache_dirs[..]].concat();
            findings.push(match nearside_pmem_cache::numa_nodes(&dirs) {
                Ok(nodes) => {
                    let places: Vec<_> = (dirs.iter().zip(nodes))
                        .map(|(dir, node)| format!("{} is on node {}", dir.display(), node.id()))
                        .collect();
                    finding("numa", "by node", &places.join(", "))
                }
                Err(reason) => finding("numa", "none", &reason),
            });
        }
        findings
    }
}
