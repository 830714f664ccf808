//! Drops rows that cannot be among the first of their partition.
//!
//! It may let others through, so the window and the filter above it stay. Each partition has a bound,
//! which drops most rows on one comparison. Whenever the rest have doubled, they are ranked, which
//! drops more and tightens the bounds.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortColumn, filter_record_batch, interleave};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use futures::{StreamExt, TryStreamExt, stream};

use super::batches::{columns, compacted, sliced, sort_columns};
use super::function::Ranking;
use super::numbering::Numbering;
use super::order::{SortKeys, prefixes};
use super::run::{MAX_BATCH_BYTES, MAX_ROWS_AT_ONCE};
use crate::leaf::BatchStream;
use crate::{Memory, Plan, Stage, output_stream, yield_if_due};

/// Fewer new candidates are not worth ranking.
const MIN_BATCHES: usize = 8;
const MIN_BYTES: usize = 64 << 20;
/// After this many batches it gives up, if it has dropped under a fifth of their rows.
const TRIAL_BATCHES: usize = 128;
/// With more candidates it passes them on and starts again.
const MAX_ROWS: usize = 1 << 23;
/// Candidates are ranked in slabs of whole partitions, of about so many batches each.
const BATCHES_IN_SLAB: usize = 16;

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
        let batch_size = context.session_config().batch_size();
        let batches = input.execute(partition, context.clone())?.boxed();
        let reader = Reader {
            top_k: self,
            batch_size,
            input: Some(sliced(batches, batch_size)),
            context,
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
    context: Arc<TaskContext>,
    /// Until it has ended.
    input: Option<BatchStream>,
}

impl Reader {
    /// Reads for as long as the candidates fit, and gives them in their order.
    async fn step(&mut self) -> Result<Option<BatchStream>> {
        let Some(mut input) = self.input.take() else {
            return Ok(None);
        };
        let mut best = Candidates::new(self.top_k.clone(), self.batch_size)?;
        let memory = Memory::new(PartitionTopK::NAME, &self.context);
        let (mut seen, mut ranked_rows, mut ranked_bytes) = (0, 0, 0);
        while let Some(batch) = input.try_next().await? {
            seen += batch.num_rows();
            best.add(batch)?;
            let is_due = best.rows > 2 * ranked_rows + MIN_BATCHES * self.batch_size
                || best.bytes() > 2 * ranked_bytes + MIN_BYTES;
            let fits = best.rows <= MAX_ROWS
                && best.bytes() <= MAX_BATCH_BYTES
                && memory.try_resize(best.bytes());
            if fits && !is_due {
                continue;
            }
            best.prune().await?;
            (ranked_rows, ranked_bytes) = (best.rows, best.bytes());
            if seen / TRIAL_BATCHES > self.batch_size && best.rows > seen / 5 * 4 {
                return Ok(Some(best.into_stream(memory).chain(input).boxed()));
            }
            if !fits {
                self.input = Some(input);
                return Ok(Some(best.into_stream(memory)));
            }
        }
        best.prune().await?;
        Ok(Some(best.into_stream(memory)))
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
    slab_rows: usize,
    numbering: Numbering,
    /// For each partition. A row with a greater prefix has too many before it.
    bounds: Vec<u64>,
    held: Vec<Held>,
    rows: usize,
    memory: RecordBatchMemoryCounter,
}

impl Candidates {
    fn new(top_k: Arc<PartitionTopK>, batch_size: usize) -> Result<Self> {
        Ok(Self {
            slab_rows: batch_size
                .saturating_mul(BATCHES_IN_SLAB)
                .min(MAX_ROWS_AT_ONCE),
            numbering: Numbering::new(&top_k.key_types)?,
            top_k,
            bounds: vec![],
            held: vec![],
            rows: 0,
            memory: RecordBatchMemoryCounter::new(),
        })
    }

    /// With what it takes to rank them, and for the tables to grow.
    fn bytes(&self) -> usize {
        let tables = self.numbering.bytes() + size_of_val(&self.bounds[..]);
        self.memory.memory_usage() + 2 * tables + 64 * self.rows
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

    async fn prune(&mut self) -> Result<()> {
        let (mut all, is_first_only) = (vec![], self.top_k.limit == 1);
        for held in std::mem::take(&mut self.held) {
            all.push(if is_first_only {
                held.within(&self.bounds)?
            } else {
                held
            });
            yield_if_due().await;
        }
        (self.rows, self.memory) = (0, RecordBatchMemoryCounter::new());
        let rows: usize = all.iter().map(|held| held.groups.len()).sum();
        // For the first rank the bounds are exact already, and only ties are left to drop.
        let has_few_ties = is_first_only && rows <= self.bounds.len() / 4 * 5;
        let mut winners = vec![];
        for held in &all {
            let mut marks = BooleanBufferBuilder::new(held.groups.len());
            marks.append_n(held.groups.len(), has_few_ties);
            winners.push(marks);
        }
        if rows > 0 && !has_few_ties {
            self.rank(&all, rows, &mut winners).await?;
        }
        for (held, mut winners) in all.into_iter().zip(winners) {
            let mut held = held.only(winners.finish())?;
            held.batch = compacted(&held.batch)?;
            self.hold(held);
            yield_if_due().await;
        }
        Ok(())
    }

    /// Marks the rows whose rank may be within the limit, and tightens the bounds.
    async fn rank(
        &mut self,
        all: &[Held],
        rows: usize,
        winners: &mut [BooleanBufferBuilder],
    ) -> Result<()> {
        let bits = rows.div_ceil(self.slab_rows).next_power_of_two().ilog2();
        let (mut slabs, mut keys) = (vec![vec![]; 1 << bits], vec![]);
        for (at, held) in all.iter().enumerate() {
            for (row, &group) in held.groups.iter().enumerate() {
                slabs[group as usize & ((1 << bits) - 1)].push((at, row));
            }
            keys.push(sort_columns(&self.top_k.order_by, &held.batch)?);
            yield_if_due().await;
        }
        // A row that has too many before it among some of its partition's rows has so among all.
        let most = 2 * self.slab_rows;
        for places in slabs.iter().flat_map(|slab| slab.chunks(most)) {
            self.rank_slab(all, &keys, places, bits, winners)?;
            yield_if_due().await;
        }
        Ok(())
    }

    /// The rows at `places` of `all` are of partitions whose numbers have the same low `bits`.
    fn rank_slab(
        &mut self,
        all: &[Held],
        keys: &[Vec<SortColumn>],
        places: &[(usize, usize)],
        bits: u32,
        winners: &mut [BooleanBufferBuilder],
    ) -> Result<()> {
        let mut own = vec![];
        for (at, key) in self.top_k.order_by.iter().enumerate() {
            let parts: Vec<&dyn Array> = keys.iter().map(|it| it[at].values.as_ref()).collect();
            own.push(SortColumn {
                values: interleave(&parts, places)?,
                options: Some(key.options),
            });
        }
        let group = |&(at, row): &(usize, usize)| all[at].groups[row] >> bits;
        let groups: Vec<u32> = places.iter().map(group).collect();
        let keys = SortKeys::new(&own, places.len())?;
        let (order, ends) = keys.order(&groups, (self.bounds.len() >> bits) + 1);
        let (ranking, limit) = (self.top_k.ranking, self.top_k.limit);
        for ends in ends.windows(2) {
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
                let (at, row) = places[row as usize];
                winners[at].set_bit(row, true);
                let next_rank = match ranking {
                    Ranking::DenseRank => rank + 1,
                    Ranking::Rank | Ranking::RowNumber => place + 2,
                };
                if next_rank > limit {
                    let bound = &mut self.bounds[all[at].groups[row] as usize];
                    *bound = all[at].prefixes[row].min(*bound);
                }
            }
        }
        Ok(())
    }

    /// `memory` is given back as the batches are taken.
    fn into_stream(self, memory: Memory) -> BatchStream {
        let (bytes, count) = (self.memory.memory_usage(), self.held.len());
        memory.resize(bytes);
        let batches: Vec<RecordBatch> = self.held.into_iter().map(|held| held.batch).collect();
        let taken = stream::iter(batches).enumerate().map(move |(at, batch)| {
            memory.resize(bytes / count * (count - 1 - at));
            Ok(batch)
        });
        taken.boxed()
    }
}
