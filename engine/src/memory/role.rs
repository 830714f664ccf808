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
