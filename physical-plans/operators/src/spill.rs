//! Batches on disk, each of which can be read on its own, by any thread and any number of times.
//!
//! A file has no name, so the system frees it however the process ends. Reads and writes block:
//! they are of one batch, and mostly meet only the page cache.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::CompressionType;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, internal_datafusion_err};
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::{SpillFile, SpillWriter, TaskContext};
use datafusion::physical_plan::metrics::SpillMetrics;

use crate::{batch_of, compacted, row_bytes};

/// A file is freed when all its batches are, so a long spill is cut into several.
const FILE_BYTES: u64 = 1 << 30;
const WRITE_BUFFER_BYTES: usize = 64 << 10;

/// Writes batches of any schemas to one file, so that a thousand partitions need no more files
/// than one. It opens none until the first write.
pub struct Spill {
    disk: Arc<DiskManager>,
    compression: Option<CompressionType>,
    metrics: SpillMetrics,
    open: Option<OpenFile>,
}

struct OpenFile {
    file: Arc<NamelessFile>,
    writer: BufWriter<Box<dyn SpillWriter>>,
    length: u64,
}

/// A temporary file that the system frees however the process ends.
pub struct NamelessFile {
    /// Reads what has been written and flushed.
    pub reader: File,
    /// Counts against the disk manager's limit.
    _accounted: Arc<dyn SpillFile>,
}

impl NamelessFile {
    /// An empty file in the temporary folder, and its only writer.
    pub fn create(disk: &Arc<DiskManager>) -> Result<(Self, Box<dyn SpillWriter>)> {
        let file = disk.create_tmp_file("spilling").map_err(unusable)?;
        let writer = file.open_writer()?;
        let path = (file.path())
            .ok_or_else(|| exec_datafusion_err!("Nearside can spill only to local files"))?;
        let reader = File::open(path)?;
        std::fs::remove_file(path)?;
        let nameless = Self {
            reader,
            _accounted: file,
        };
        Ok((nameless, writer))
    }
}

/// A batch on disk.
#[derive(Clone)]
pub struct SpilledBatch {
    file: Arc<NamelessFile>,
    schema: SchemaRef,
    start: u64,
    stored_bytes: usize,
    bytes: usize,
    rows: usize,
}

impl Spill {
    /// In the query's temporary folder.
    pub fn new(context: &TaskContext, metrics: SpillMetrics) -> Self {
        Self {
            disk: context.runtime_env().disk_manager.clone(),
            compression: context.session_config().spill_compression().into(),
            metrics,
            open: None,
        }
    }

    /// Writes only the batch's own rows. Each write has a cost of its own, which a batch of 32 KiB
    /// or more hides.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<SpilledBatch> {
        // A file is not written again after a failure, which leaves its length unknown.
        let mut open = match self.open.take().filter(|open| open.length < FILE_BYTES) {
            Some(open) => open,
            None => self.create()?,
        };
        let (start, batch) = (open.length, compacted(batch)?);
        let options = IpcWriteOptions::default().try_with_compression(self.compression)?;
        let mut writer =
            StreamWriter::try_new_with_options(&mut open, batch.schema_ref(), options)?;
        writer.write(&batch)?;
        writer.finish()?;
        open.writer.flush()?;
        let stored_bytes = (open.length - start) as usize;
        let spilled = SpilledBatch {
            file: open.file.clone(),
            schema: batch.schema(),
            start,
            stored_bytes,
            bytes: match self.compression {
                Some(_) => row_bytes(&batch),
                None => stored_bytes,
            },
            rows: batch.num_rows(),
        };
        self.open = Some(open);
        self.metrics.spilled_bytes.add(stored_bytes);
        self.metrics.spilled_rows.add(spilled.rows);
        Ok(spilled)
    }

    fn create(&self) -> Result<OpenFile> {
        let (file, writer) = NamelessFile::create(&self.disk)?;
        self.metrics.spill_file_count.add(1);
        Ok(OpenFile {
            file: Arc::new(file),
            writer: BufWriter::with_capacity(WRITE_BUFFER_BYTES, writer),
            length: 0,
        })
    }
}

/// The system's error would name a file that nobody has heard of.
fn unusable(error: DataFusionError) -> DataFusionError {
    let DataFusionError::IoError(cause) = error else {
        return error;
    };
    let kind = cause.kind();
    let message = format!(
        "the query must spill, and the folder for that takes no file ({kind}); \
         name another with --temp-dir, or raise --memory-limit"
    );
    io::Error::new(kind, message).into()
}

impl Write for OpenFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.writer.write(bytes)?;
        self.length += written as u64;
        Ok(written)
    }

    /// Arrow flushes after each message, and one flush for the batch is enough.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpilledBatch {
    /// Its number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The memory that it takes once read.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// All its columns share one allocation, which any of them keeps alive.
    pub fn read(&self) -> Result<RecordBatch> {
        // Of this type for the alignment of decimals and views, which would else be copied.
        let mut words = vec![0_i128; self.stored_bytes.div_ceil(size_of::<i128>())];
        // SAFETY: the words take at least so many bytes, and any bytes are valid for them.
        let bytes =
            unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), self.stored_bytes) };
        self.file.reader.read_exact_at(bytes, self.start)?;
        let mut buffer = Buffer::from_vec(words).slice_with_length(0, self.stored_bytes);
        // SAFETY: this process wrote the bytes from valid arrays, to a file that has no name.
        let mut decoder = unsafe { StreamDecoder::new().with_skip_validation(true) };
        let batch = decoder.decode(&mut buffer)?;
        let batch = batch.ok_or_else(|| internal_datafusion_err!("a spilled batch is cut off"))?;
        batch_of(self.schema.clone(), batch.columns().to_vec(), self.rows)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{
        ArrayRef, DictionaryArray, Int64Array, ListBuilder, NullArray, StringViewArray,
        StringViewBuilder,
    };
    use arrow::datatypes::{Int32Type, Schema};
    use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;

    use super::*;

    fn spill(context: &TaskContext) -> Spill {
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        Spill::new(context, metrics)
    }

    fn wide_batch() -> RecordBatch {
        let texts: Vec<_> = (0..5000).map(|n| format!("{n:>40}")).collect();
        let mut lists = ListBuilder::new(StringViewBuilder::new());
        for text in &texts {
            lists.append_value([Some(text), None]);
        }
        let coded: DictionaryArray<Int32Type> = texts.iter().map(String::as_str).collect();
        let columns: [ArrayRef; 5] = [
            Arc::new(Int64Array::from_iter(
                (0..5000).map(|n| (n % 3 > 0).then_some(n)),
            )),
            Arc::new(StringViewArray::from_iter_values(&texts)),
            Arc::new(lists.finish()),
            Arc::new(coded),
            Arc::new(NullArray::new(5000)),
        ];
        RecordBatch::try_from_iter(columns.map(|column| ("c", column))).unwrap()
    }

    #[test]
    fn batches_come_back_in_any_order_and_take_only_their_own_bytes() {
        let (context, whole) = (TaskContext::default(), wide_batch());
        let no_columns = batch_of(Arc::new(Schema::empty()), vec![], 7).unwrap();
        let batches = [whole.slice(4001, 10), whole.slice(9, 0), no_columns, whole];
        let mut spill = spill(&context);
        let spilled: Vec<_> = batches.iter().map(|it| spill.write(it).unwrap()).collect();
        drop(spill);
        assert!(spilled[0].bytes() < 5000, "{}", spilled[0].bytes());
        for (spilled, batch) in spilled.iter().zip(&batches).rev() {
            assert_eq!(&spilled.read().unwrap(), batch);
        }
    }

    #[test]
    fn a_file_has_no_name_and_counts_until_its_last_batch_is_dropped() {
        let context = TaskContext::default();
        let disk = context.runtime_env().disk_manager.clone();
        let spilled = spill(&context).write(&wide_batch()).unwrap();
        let folder = std::fs::read_dir(&disk.temp_dir_paths()[0]).unwrap();
        assert_eq!(folder.count(), 0);
        assert_eq!(disk.used_disk_space(), spilled.bytes() as u64);
        drop(spilled);
        assert_eq!(disk.used_disk_space(), 0);
    }
}
