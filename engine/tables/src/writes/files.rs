//! The files that a statement has open, within its share of the memory limit.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::JoinSet;
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool};
use nearside_operators::row_bytes;
use nearside_qat_io::GZIP_PART_BYTES;
use nearside_stores::growing_parts_bytes;
use object_store::buffered::BufWriter;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use uuid::Uuid;

use super::destination::{Destination, NewFile, Spread};
use super::encoder::{Encoded, Encoding, FileLayout};

const SHARE_WITHOUT_LIMIT: usize = 2 << 30;
/// Enough for row groups of a good size, and for some parts on their way.
const BYTES_PER_FILE: usize = 128 << 20;
const MAX_OPEN_FILES: usize = 64;
/// However short memory is, a smaller row group is not worth having.
const MIN_ROW_GROUP_BYTES: usize = 4 << 20;
/// Each thread has a few batches waiting.
const BYTES_PER_THREAD: usize = 8 << 20;
const MAX_PARTS_AT_ONCE: usize = 8;
/// S3 takes no smaller part.
const MIN_PART_BYTES: usize = 5 << 20;
const MIN_LOCAL_PART_BYTES: usize = 1 << 20;

/// Writes the files of one statement.
pub(crate) struct Writer {
    destination: Arc<dyn Destination>,
    pub(super) layout: Arc<FileLayout>,
    store: Arc<dyn ObjectStore>,
    pool: Arc<dyn MemoryPool>,
    id: Uuid,
    extension: String,
    pub(crate) most_open: usize,
    /// For each open file: half for its encoder, and half for its upload.
    bytes_per_file: usize,
    pub(super) threads: usize,
    part_bytes: usize,
    rows_per_file: usize,
    files: AtomicUsize,
    rows: AtomicUsize,
}

impl Writer {
    pub(crate) fn new(
        destination: Arc<dyn Destination>,
        layout: Arc<FileLayout>,
        extension: &str,
        store: Arc<dyn ObjectStore>,
        context: &TaskContext,
    ) -> Self {
        let pool = context.memory_pool().clone();
        let share = match pool.memory_limit() {
            MemoryLimit::Finite(limit) => limit / 4,
            _ => SHARE_WITHOUT_LIMIT,
        };
        let settings = &context.session_config().options().execution;
        let (wanted, rows_per_file) = (
            settings.minimum_parallel_output_files.get(),
            settings.soft_max_rows_per_output_file.get(),
        );
        let (wanted, rows_per_file) = match destination.spread() {
            Spread::OneFile => (1, usize::MAX),
            Spread::Folder => (wanted, rows_per_file),
            Spread::Partitions => (MAX_OPEN_FILES, rows_per_file),
        };
        let most_open = wanted.min(share / BYTES_PER_FILE).max(1);
        let threads = (share / most_open / BYTES_PER_THREAD).min(settings.target_partitions);
        let least = match destination.is_local() {
            true => MIN_LOCAL_PART_BYTES,
            false => MIN_PART_BYTES,
        };
        let part_bytes = (share / most_open / 4).max(least);
        Self {
            destination,
            layout,
            store,
            pool,
            id: Uuid::new_v4(),
            extension: extension.to_owned(),
            most_open,
            bytes_per_file: share / most_open,
            threads: threads.max(1),
            part_bytes: part_bytes.min(settings.objectstore_writer_buffer_size.max(1)),
            rows_per_file,
            files: AtomicUsize::new(0),
            rows: AtomicUsize::new(0),
        }
    }

    /// How many have been handed to files.
    pub(crate) fn rows(&self) -> usize {
        self.rows.load(Relaxed)
    }

    fn next_file(&self, folders: &str) -> Result<NewFile> {
        let (id, number) = (self.id.simple(), self.files.fetch_add(1, Relaxed));
        let name = format!("{id}_{number}.{}", self.extension);
        self.destination.new_file(folders, &name)
    }

    async fn write(
        self: Arc<Self>,
        file: NewFile,
        mut batches: Receiver<RecordBatch>,
    ) -> Result<()> {
        let NewFile { path, mut watcher } = file;
        let mut encoder = self.layout.encoder(&path, self.threads)?;
        let half = self.bytes_per_file / 2;
        let parts = (half / self.part_bytes).clamp(2, MAX_PARTS_AT_ONCE + 1);
        let upload = BufWriter::with_capacity(self.store.clone(), path, self.part_bytes)
            .with_max_concurrency(parts - 1);
        let mut upload: Box<dyn AsyncWrite + Send + Unpin> = match &self.layout.encoding {
            Encoding::Text(_, compression, level) => {
                compression.convert_async_writer_with_level(upload, *level)?
            }
            _ => Box::new(upload),
        };
        let memory = MemoryConsumer::new("FileWriter").with_can_spill(true);
        let memory = memory.register(&self.pool);
        let most_buffered =
            parts * self.part_bytes + usize::from(self.layout.is_gzip) * GZIP_PART_BYTES;
        let (mut written, mut is_short) = (0_usize, false);
        loop {
            let mut waiting = vec![];
            if batches.recv_many(&mut waiting, self.threads).await == 0 {
                break;
            }
            if let Some(watcher) = &mut watcher {
                waiting.iter().try_for_each(|batch| watcher.add(batch))?;
            }
            // As many again may be in the channel.
            let queued = 2 * waiting.iter().map(row_bytes).sum::<usize>();
            let most_bytes = if is_short { 0 } else { half }.max(MIN_ROW_GROUP_BYTES);
            let (same, encoded) = encoder.write(waiting, most_bytes).await?;
            encoder = same;
            written += encoded.size();
            let held = queued
                + encoder.memory_size()
                + written.min(most_buffered)
                + growing_parts_bytes(written as u64) as usize;
            // The memory is in use already. A refusal only asks for less from now on.
            is_short = memory.try_resize(held + encoded.size()).is_err();
            memory.resize(held + encoded.size());
            self.send(encoded, &mut upload).await?;
            memory.resize(held);
        }
        let end = encoder.finish().await?;
        if let (Some(watcher), Some(tail)) = (watcher, end.pieces.last()) {
            watcher.end((written + end.size()) as u64, tail)?;
        }
        self.send(end, &mut upload).await?;
        Ok(upload.shutdown().await?)
    }

    async fn send(
        &self,
        encoded: Encoded,
        upload: &mut Box<dyn AsyncWrite + Send + Unpin>,
    ) -> Result<()> {
        for (path, bytes) in encoded.beside {
            self.store.put(&path, bytes.into()).await?;
        }
        for piece in encoded.pieces {
            // The upload takes whatever it is given at once, and waits only before it takes more.
            for part in piece.chunks(self.part_bytes) {
                upload.write_all(part).await?;
            }
        }
        Ok(())
    }
}

/// Files that are being written, each by a task of its own.
pub(crate) struct Files {
    writer: Arc<Writer>,
    /// With how many rows each has, by its folders and a number.
    open: HashMap<(String, usize), (Sender<RecordBatch>, usize)>,
    tasks: JoinSet<Result<()>>,
}

impl Files {
    pub(crate) fn new(writer: Arc<Writer>) -> Self {
        Self {
            writer,
            open: HashMap::new(),
            tasks: JoinSet::new(),
        }
    }

    pub(super) fn is_open(&self, folders: &str) -> bool {
        self.open.contains_key(&(folders.to_owned(), 0))
    }

    pub(super) fn is_full(&self) -> bool {
        self.open.len() >= self.writer.most_open
    }

    /// Adds `batch` to one of the files in `folders`, which it opens if need be.
    pub(crate) async fn write(
        &mut self,
        folders: &str,
        number: usize,
        batch: RecordBatch,
    ) -> Result<()> {
        let key = (folders.to_owned(), number);
        let (sender, earlier) = match self.open.remove(&key) {
            Some(file) => file,
            None => (self.start(folders).await?, 0),
        };
        let rows = batch.num_rows();
        if sender.send(batch).await.is_err() {
            self.finish().await?;
            return internal_err!("a file's writer has ended early");
        }
        self.writer.rows.fetch_add(rows, Relaxed);
        if earlier + rows < self.writer.rows_per_file {
            self.open.insert(key, (sender, earlier + rows));
        }
        Ok(())
    }

    async fn start(&mut self, folders: &str) -> Result<Sender<RecordBatch>> {
        // Files that were closed hold their memory until they have been sent.
        while self.tasks.len() > self.writer.most_open
            && let Some(outcome) = self.tasks.join_next().await
        {
            outcome.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??;
        }
        let (sender, batches) = channel(self.writer.threads);
        let file = self.writer.next_file(folders)?;
        self.tasks.spawn(self.writer.clone().write(file, batches));
        Ok(sender)
    }

    pub(super) fn close(&mut self) {
        self.open.clear();
    }

    pub(crate) async fn finish(&mut self) -> Result<()> {
        self.close();
        while let Some(outcome) = self.tasks.join_next().await {
            outcome.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??;
        }
        Ok(())
    }
}
