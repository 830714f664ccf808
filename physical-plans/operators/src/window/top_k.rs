//! Drops rows that cannot be among the first of their partition.
//!
//! It may let others through, so the window and the filter above it stay. Each partition has a bound,
//! which drops most rows on one comparison. Whenever the rest have doubled, they are ranked, which
//! drops more and tightens the bounds.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortColumn, concat, filter_record_batch};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use futures::{StreamExt, TryStreamExt, stream};

use super::batches::{columns, compacted, sort_columns};
use super::function::Ranking;
use super::numbering::Numbering;
use super::order::{SortKeys, prefixes};
use super::run::MAX_BATCH_BYTES;
use crate::leaf::BatchStream;
use crate::{Plan, Stage, output_stream};

/// Fewer new candidates are not worth ranking.
const MIN_BATCHES: usize = 8;
const MIN_BYTES: usize = 64 << 20;
/// After this many batches it gives up, if it has dropped under a fifth of their rows.
const TRIAL_BATCHES: usize = 128;
/// With more candidates it passes them on and starts again, since ranking does not yield to the runtime.
const MAX_ROWS: usize = 1 << 23;

#[derive(Debug)]
pub(super) struct PartitionTopK {
    pub(super) ranking: Ranking,
    /// The greatest rank that is wanted. It is at least 1.
    pub(super) limit: usize,
    pub(super) partition_by: Vec<Arc<dyn PhysicalExpr>>,
    pub(super) key_types: Vec<DataType>,
    pub(super) order_by: Vec<PhysicalSortExpr>,
}

impl fmt::Display for PartitionTopK {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<String> = self.partition_by.iter().map(ToString::to_string).collect();
        let order: Vec<String> = self.order_by.iter().map(ToString::to_string).collect();
        let (keys, order) = (keys.join(", "), order.join(", "));
        write!(f, "{:?} <= {}", self.ranking, self.limit)?;
        write!(f, ", partition_by=[{keys}], order_by=[{order}]")
    }
}

impl Stage for PartitionTopK {
    const NAME: &'static str = "PartitionTopKExec";
    const KEEPS_ROWS: bool = false;

    fn execute(
        self: Arc<Self>,
        input: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let reader = Reader {
            top_k: self,
            batch_size: context.session_config().batch_size(),
            reservation: MemoryConsumer::new(format!("{}[{partition}]", Self::NAME))
                .with_can_spill(true)
                .register(context.memory_pool()),
            input: Some(input.execute(partition, context)?.boxed()),
        };
        let steps = stream::try_unfold(reader, |mut reader| async move {
            let output = reader.step().await?;
            Result::<_>::Ok(output.map(|output| (output, reader)))
        });
        Ok(output_stream(input.schema(), steps.try_flatten()))
    }
}

struct Reader {
    top_k: Arc<PartitionTopK>,
    batch_size: usize,
    reservation: MemoryReservation,
    /// Until it has ended.
    input: Option<BatchStream>,
}

impl Reader {
    /// Reads for as long as the candidates fit, and gives them in their order.
    async fn step(&mut self) -> Result<Option<BatchStream>> {
        let Some(mut input) = self.input.take() else {
            return Ok(None);
        };
        let mut best = Candidates::new(self.top_k.clone())?;
        let (mut seen, mut ranked_rows, mut ranked_bytes) = (0, 0, 0);
        while let Some(batch) = input.try_next().await? {
            seen += batch.num_rows();
            best.add(batch)?;
            let is_due = best.rows > 2 * ranked_rows + MIN_BATCHES * self.batch_size
                || best.bytes() > 2 * ranked_bytes + MIN_BYTES;
            let fits = best.rows <= MAX_ROWS
                && best.bytes() <= MAX_BATCH_BYTES
                && self.reservation.try_resize(best.bytes()).is_ok();
            if fits && !is_due {
                continue;
            }
            best.prune()?;
            (ranked_rows, ranked_bytes) = (best.rows, best.bytes());
            if seen / TRIAL_BATCHES > self.batch_size && best.rows > seen / 5 * 4 {
                self.reservation.free();
                return Ok(Some(best.into_stream().chain(input).boxed()));
            }
            if !fits {
                self.reservation.free();
                self.input = Some(input);
                return Ok(Some(best.into_stream()));
            }
        }
        best.prune()?;
        // The sort or window above reserves these rows as it takes them.
        self.reservation.free();
        Ok(Some(best.into_stream()))
    }
}

/// Rows, with the number of each one's partition and the prefix of its sort keys.
struct Held {
    batch: RecordBatch,
    groups: Vec<u32>,
    prefixes: Vec<u64>,
}

impl Held {
    fn within(self, bounds: &[u64]) -> Result<Self> {
        let is_within = |row: usize| self.prefixes[row] <= bounds[self.groups[row] as usize];
        let kept = BooleanBuffer::collect_bool(self.groups.len(), is_within);
        self.only(kept)
    }

    fn only(self, kept: BooleanBuffer) -> Result<Self> {
        if kept.count_set_bits() == kept.len() {
            return Ok(self);
        }
        Ok(Self {
            groups: kept.set_indices().map(|row| self.groups[row]).collect(),
            prefixes: kept.set_indices().map(|row| self.prefixes[row]).collect(),
            batch: filter_record_batch(&self.batch, &BooleanArray::new(kept, None))?,
        })
    }
}

struct Candidates {
    top_k: Arc<PartitionTopK>,
    numbering: Numbering,
    /// For each partition. A row with a greater prefix has too many before it.
    bounds: Vec<u64>,
    held: Vec<Held>,
    rows: usize,
    memory: RecordBatchMemoryCounter,
}

impl Candidates {
    fn new(top_k: Arc<PartitionTopK>) -> Result<Self> {
        Ok(Self {
            numbering: Numbering::new(&top_k.key_types)?,
            top_k,
            bounds: vec![],
            held: vec![],
            rows: 0,
            memory: RecordBatchMemoryCounter::new(),
        })
    }

    /// With what it takes to rank them.
    fn bytes(&self) -> usize {
        let tables = self.numbering.bytes() + size_of_val(&self.bounds[..]);
        self.memory.memory_usage() + tables + 64 * self.rows
    }

    fn add(&mut self, batch: RecordBatch) -> Result<()> {
        let keys = columns(&self.top_k.partition_by, &batch)?;
        let groups = self.numbering.numbers(&keys, batch.num_rows())?;
        self.bounds.resize(self.numbering.count(), u64::MAX);
        let prefixes = match self.top_k.order_by.first() {
            Some(key) => prefixes(&key.evaluate_to_sort_column(&batch)?),
            None => vec![0; batch.num_rows()],
        };
        if self.top_k.limit == 1 {
            for (&group, &prefix) in groups.iter().zip(&prefixes) {
                let bound = &mut self.bounds[group as usize];
                *bound = prefix.min(*bound);
            }
        }
        let new = Held {
            batch,
            groups,
            prefixes,
        };
        self.hold(new.within(&self.bounds)?);
        Ok(())
    }

    fn hold(&mut self, held: Held) {
        if !held.groups.is_empty() {
            self.rows += held.groups.len();
            self.memory.count_batch(&held.batch);
            self.held.push(held);
        }
    }

    fn prune(&mut self) -> Result<()> {
        let mut all = std::mem::take(&mut self.held);
        (self.rows, self.memory) = (0, RecordBatchMemoryCounter::new());
        let is_first_only = self.top_k.limit == 1;
        if is_first_only {
            let within = all.into_iter().map(|held| held.within(&self.bounds));
            all = within.collect::<Result<_>>()?;
        }
        let rows: usize = all.iter().map(|held| held.groups.len()).sum();
        // For the first rank the bounds are exact already, and only ties are left to drop.
        let has_few_ties = is_first_only && rows <= self.bounds.len() / 4 * 5;
        let winners = match rows == 0 || has_few_ties {
            true => BooleanBuffer::new_set(rows),
            false => self.rank(&all)?,
        };
        let mut start = 0;
        for held in all {
            let length = held.groups.len();
            let mut held = held.only(winners.slice(start, length))?;
            held.batch = compacted(&held.batch)?;
            self.hold(held);
            start += length;
        }
        Ok(())
    }

    /// Marks the rows whose rank is within the limit, and tightens the bounds.
    fn rank(&mut self, all: &[Held]) -> Result<BooleanBuffer> {
        let (mut groups, mut prefixes, mut keys) = (Vec::<u32>::new(), Vec::<u64>::new(), vec![]);
        for held in all {
            groups.extend_from_slice(&held.groups);
            prefixes.extend_from_slice(&held.prefixes);
            keys.push(sort_columns(&self.top_k.order_by, &held.batch)?);
        }
        let mut whole = vec![];
        for (at, key) in self.top_k.order_by.iter().enumerate() {
            let parts: Vec<&dyn Array> = keys.iter().map(|it| it[at].values.as_ref()).collect();
            whole.push(SortColumn {
                values: concat(&parts)?,
                options: Some(key.options),
            });
        }
        let keys = SortKeys::new(&whole, groups.len())?;
        let (order, ends) = keys.order(&groups, self.bounds.len());
        let mut winners = BooleanBufferBuilder::new(groups.len());
        winners.append_n(groups.len(), false);
        let (ranking, limit) = (self.top_k.ranking, self.top_k.limit);
        for (bound, ends) in self.bounds.iter_mut().zip(ends.windows(2)) {
            let rows = &order[ends[0] as usize..ends[1] as usize];
            let mut rank = 0;
            for (place, &row) in rows.iter().enumerate() {
                let is_peer = || place > 0 && keys.compare(rows[place - 1], row).is_eq();
                rank = match ranking {
                    Ranking::Rank | Ranking::DenseRank if is_peer() => rank,
                    Ranking::DenseRank => rank + 1,
                    Ranking::Rank | Ranking::RowNumber => place + 1,
                };
                if rank > limit {
                    break;
                }
                winners.set_bit(row as usize, true);
                let next_rank = match ranking {
                    Ranking::DenseRank => rank + 1,
                    Ranking::Rank | Ranking::RowNumber => place + 2,
                };
                if next_rank > limit {
                    *bound = prefixes[row as usize];
                }
            }
        }
        Ok(winners.finish())
    }

    fn into_stream(self) -> BatchStream {
        stream::iter(self.held).map(|held| Ok(held.batch)).boxed()
    }
}
