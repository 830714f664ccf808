//! The files of a version, kept in the columns in which the kernel gives them.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Array, Int64Array, MapArray, RecordBatch,
    StringArray, StructArray,
};
use datafusion::arrow::compute::{concat_batches, filter_record_batch};
use datafusion::common::{Result, ScalarValue};
use delta_kernel::engine::arrow_data::{ArrowEngineData, EngineDataArrowExt};
use delta_kernel::scan::{ScanMetadata, StatsOptions};
use delta_kernel::{Engine, EngineData, KernelError, KernelResult, SnapshotRef};
use nearside_physical_plans::Constants;

use super::deletes::LoggedVector;
use super::engine::LogEngine;
use super::kernel::Kernel;
use super::partition_values::partition_values;
use super::schema::Layout;
use super::spellings::Source;
use super::statistics::Statistics;

/// Smaller batches are merged. A larger one keeps its parsed statistics in later versions.
const RUN_FILES: usize = 4096;
/// How many columns the kernel gives for a file, before those with parsed statistics.
const FILE_COLUMNS: usize = 6;

#[derive(Debug)]
pub(super) struct Files {
    version: u64,
    pub(super) runs: Vec<Arc<Run>>,
}

/// Some thousands of files.
#[derive(Debug)]
pub(super) struct Run {
    layout: Arc<Layout>,
    /// What the kernel brings up to date. The other arrays are parts of it.
    batch: RecordBatch,
    paths: StringArray,
    sizes: Int64Array,
    modified: Int64Array,
    vectors: Vectors,
    pub(super) statistics: Arc<Statistics>,
}

#[derive(Debug)]
struct Vectors {
    all: StructArray,
    storage_types: StringArray,
    places: StringArray,
    offsets: Int32Array,
    sizes: Int32Array,
    cardinalities: Int64Array,
}

pub(super) struct LoggedFile<'a> {
    pub(super) path: &'a str,
    pub(super) size: u64,
    pub(super) modified: i64,
    pub(super) constants: Constants,
    pub(super) deletion_vector: Option<LoggedVector<'a>>,
}

/// A batch of the log, and which of its rows are the version's files.
type Replayed = (RecordBatch, BooleanArray);

impl Files {
    /// `earlier` are those of an earlier version of the same table with the same `layout`.
    pub(super) async fn read(
        kernel: &Kernel,
        snapshot: SnapshotRef,
        layout: Arc<Layout>,
        earlier: Option<Arc<Self>>,
    ) -> Result<Self> {
        let read = move |engine: &LogEngine| {
            let checkpoint = snapshot.log_segment().checkpoint_version;
            let earlier = earlier.filter(|it| checkpoint.is_none_or(|at| at <= it.version));
            let batches = match &earlier {
                Some(earlier) => earlier.replay_since(engine, &snapshot)?,
                None => replay(engine, &snapshot)?,
            };
            let reusable = earlier.as_ref().map_or(&[][..], |it| it.runs.as_slice());
            Ok(Self {
                version: snapshot.version(),
                runs: runs(batches, reusable, &layout)?,
            })
        };
        kernel.run(read).await
    }

    fn replay_since(
        &self,
        engine: &LogEngine,
        snapshot: &SnapshotRef,
    ) -> KernelResult<Vec<Replayed>> {
        let spellings = engine.spellings.clone();
        // The kernel takes these after it has read the new commits.
        let known = self.runs.clone().into_iter().rev().map(move |run| {
            let unified = spellings.unify(run.batch.clone(), Source::Checkpoint);
            let batch = unified.unwrap_or_else(|_| run.batch.clone());
            Box::new(ArrowEngineData::new(batch)) as Box<dyn EngineData>
        });
        let scan = snapshot.clone().scan_builder().without_row_transforms();
        let scan = scan.build()?;
        let batches = scan.scan_metadata_from(engine, self.version, known, None)?;
        batches.map(replayed).collect()
    }

    /// With room for the statistics, once they are parsed.
    pub(super) fn bytes(&self) -> usize {
        let runs = self.runs.iter();
        runs.map(|run| 2 * run.batch.get_array_memory_size()).sum()
    }
}

fn replay(engine: &dyn Engine, snapshot: &SnapshotRef) -> KernelResult<Vec<Replayed>> {
    let with = |statistics: StatsOptions| -> KernelResult<Vec<Replayed>> {
        let scan = snapshot.clone().scan_builder().without_row_transforms();
        let scan = scan.with_stats(statistics).build()?;
        scan.scan_metadata(engine)?.map(replayed).collect()
    };
    // The kernel turns a checkpoint's structs into JSON only if it also parses all JSON, which is
    // slow and fails on one bad value.
    if snapshot.table_properties().checkpoint_write_stats_as_json == Some(false)
        && let Ok(batches) = with(StatsOptions::all())
    {
        return Ok(batches);
    }
    with(StatsOptions::json_only())
}

fn replayed(batch: KernelResult<ScanMetadata>) -> KernelResult<Replayed> {
    let (data, mut is_live) = batch?.scan_files.into_parts();
    let batch = data.try_into_record_batch()?;
    is_live.resize(batch.num_rows(), true);
    let columns: Vec<usize> = (0..FILE_COLUMNS).collect();
    Ok((batch.project(&columns)?, is_live.into()))
}

/// `batches` begin with the newest commit.
fn runs(
    batches: Vec<Replayed>,
    reusable: &[Arc<Run>],
    layout: &Arc<Layout>,
) -> KernelResult<Vec<Arc<Run>>> {
    let merged = |batches: Vec<RecordBatch>| -> KernelResult<Arc<Run>> {
        let batch = concat_batches(batches[0].schema_ref(), &batches)?;
        Ok(Arc::new(Run::new(batch, layout)?))
    };
    let (mut runs, mut waiting, mut files) = (vec![], Vec::<RecordBatch>::new(), 0);
    for (batch, is_live) in batches.into_iter().rev() {
        let paths: StringArray = column(batch.column_by_name("path"))?;
        let same = (reusable.iter()).find(|run| run.paths.offsets().ptr_eq(paths.offsets()));
        if let Some(same) = same
            && paths.len() >= RUN_FILES
            && is_live.true_count() == paths.len()
        {
            runs.push(same.clone());
            continue;
        }
        // A checkpoint's writer chooses the names within a map.
        let differs = |last: &RecordBatch| last.schema_ref() != batch.schema_ref();
        if files >= RUN_FILES || waiting.last().is_some_and(differs) {
            runs.push(merged(std::mem::take(&mut waiting))?);
            files = 0;
        }
        if is_live.true_count() > 0 {
            files += is_live.true_count();
            waiting.push(filter_record_batch(&batch, &is_live)?);
        }
    }
    if !waiting.is_empty() {
        runs.push(merged(waiting)?);
    }
    Ok(runs)
}

fn column<T: Array + Clone + 'static>(array: Option<&ArrayRef>) -> KernelResult<T> {
    let typed = array.and_then(|array| array.as_any().downcast_ref::<T>());
    (typed.cloned())
        .ok_or_else(|| KernelError::generic("an add action has a field of a wrong type"))
}

impl Run {
    fn new(batch: RecordBatch, layout: &Arc<Layout>) -> KernelResult<Self> {
        let sizes: Int64Array = column(batch.column_by_name("size"))?;
        if sizes.iter().any(|size| size.is_none_or(|size| size < 0)) {
            return Err(KernelError::generic("an add action has no valid size"));
        }
        let constants = batch.column_by_name("fileConstantValues");
        let constants = constants.and_then(|it| it.as_struct_opt());
        let texts: MapArray =
            column(constants.and_then(|it| it.column_by_name("partitionValues")))?;
        let partitions = partition_values(&texts, layout).map_err(KernelError::Generic)?;
        let json = column(batch.column_by_name("stats"))?;
        let all: StructArray = column(batch.column_by_name("deletionVector"))?;
        Ok(Self {
            layout: layout.clone(),
            paths: column(batch.column_by_name("path"))?,
            sizes,
            modified: column(batch.column_by_name("modificationTime"))?,
            vectors: Vectors {
                storage_types: column(all.column_by_name("storageType"))?,
                places: column(all.column_by_name("pathOrInlineDv"))?,
                offsets: column(all.column_by_name("offset"))?,
                sizes: column(all.column_by_name("sizeInBytes"))?,
                cardinalities: column(all.column_by_name("cardinality"))?,
                all,
            },
            statistics: Arc::new(Statistics::new(layout.clone(), json, partitions)),
            batch,
        })
    }

    pub(super) fn file(&self, index: usize) -> Result<LoggedFile<'_>> {
        let mut constants = vec![];
        for (column, values) in &self.statistics.partitions {
            let name = self.layout.field(*column).name().clone();
            constants.push((name, ScalarValue::try_from_array(values, index)?));
        }
        let vectors = &self.vectors;
        Ok(LoggedFile {
            path: self.paths.value(index),
            size: self.sizes.value(index).unsigned_abs(),
            modified: self.modified.value(index),
            constants,
            deletion_vector: vectors.all.is_valid(index).then(|| LoggedVector {
                storage_type: vectors.storage_types.value(index),
                place: vectors.places.value(index),
                offset: (vectors.offsets.is_valid(index)).then(|| vectors.offsets.value(index)),
                size: vectors.sizes.value(index),
                cardinality: vectors.cardinalities.value(index),
            }),
        })
    }
}
