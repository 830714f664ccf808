//! What a consumer of memory is. DataFusion tells only by its name.

use datafusion::execution::memory_pool::MemoryConsumer;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ConsumerRole {
    /// Gathers a sort's rows, and spills them when it is refused.
    Sorter,
    /// Merges a sort's runs, fewer at a time when it is refused.
    SortMerge,
    /// Any other that spills, such as an aggregate.
    Spiller,
    /// Not counted: it counts a buffer once for each batch that shares it, and would starve sorts.
    Repartition,
    /// Not counted: it holds a batch of each partition, which the sorts below have counted.
    PartitionMerge,
    /// Never refused: it holds a few row groups however large its file, and sorts make room.
    Writer,
    Unspillable,
}

impl ConsumerRole {
    pub(super) fn of(consumer: &MemoryConsumer) -> Self {
        match consumer.name() {
            name if name.starts_with("ExternalSorterMerge") => Self::SortMerge,
            name if name.starts_with("ExternalSorter") => Self::Sorter,
            name if name.starts_with("RepartitionExec") => Self::Repartition,
            name if name.starts_with("SortPreservingMerge") => Self::PartitionMerge,
            name if name.starts_with("ParquetSink") => Self::Writer,
            _ if consumer.can_spill() => Self::Spiller,
            _ => Self::Unspillable,
        }
    }

    pub(super) fn is_part_of_sort(self) -> bool {
        matches!(self, Self::Sorter | Self::SortMerge)
    }

    pub(super) fn spills(self) -> bool {
        self.is_part_of_sort() || self == Self::Spiller
    }
}

#[cfg(test)]
mod tests {
    use std::fmt;
    use std::sync::Arc;

    use datafusion::common::Result;
    use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};
    use datafusion::execution::runtime_env::RuntimeEnvBuilder;
    use datafusion::prelude::{SessionConfig, SessionContext};
    use parking_lot::Mutex;

    use super::ConsumerRole::*;
    use super::*;

    #[derive(Debug, Default)]
    struct SeenRoles(Mutex<Vec<ConsumerRole>>);

    impl fmt::Display for SeenRoles {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(self.name())
        }
    }

    impl MemoryPool for SeenRoles {
        fn name(&self) -> &str {
            "seen roles"
        }
        fn register(&self, consumer: &MemoryConsumer) {
            self.0.lock().push(ConsumerRole::of(consumer));
        }
        fn grow(&self, _: &MemoryReservation, _: usize) {}
        fn shrink(&self, _: &MemoryReservation, _: usize) {}
        fn try_grow(&self, _: &MemoryReservation, _: usize) -> Result<()> {
            Ok(())
        }
        fn reserved(&self) -> usize {
            0
        }
    }

    /// Fails on the upgrade that renames a consumer.
    #[tokio::test]
    async fn datafusion_still_has_a_consumer_of_each_name() {
        let (seen, folder) = (Arc::new(SeenRoles::default()), tempfile::tempdir().unwrap());
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(seen.clone());
        let config = SessionConfig::new().with_target_partitions(2);
        let session = SessionContext::new_with_config_rt(config, runtime.build_arc().unwrap());
        let copy = format!(
            "COPY (SELECT value % 7 AS k, count(*) FROM range(100000) GROUP BY k ORDER BY k) TO '{}'",
            folder.path().join("t.parquet").display()
        );
        session.sql(&copy).await.unwrap().collect().await.unwrap();
        for role in [
            Sorter,
            SortMerge,
            Spiller,
            Repartition,
            PartitionMerge,
            Writer,
        ] {
            assert!(seen.0.lock().contains(&role), "{role:?} in {seen:?}");
        }
    }
}
