//! Some partitions on disk, with a file for each feed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema};
use datafusion::common::Result;
use datafusion::execution::SpillFile;
use datafusion::physical_plan::SpillManager;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::block::Block;
use super::resources::Resources;
use crate::batch_of;

pub(super) type Blocks = BoxStream<'static, Result<Block>>;

/// Appends a batch, or finishes the file. DataFusion's type for an open file has no public name.
type Write = Box<dyn FnMut(Option<RecordBatch>) -> Result<Option<Arc<dyn SpillFile>>> + Send>;

struct OpenFile {
    manager: SpillManager,
    key_count: usize,
    write: Write,
}

impl OpenFile {
    fn new(block: &Block, resources: &Resources) -> Result<Self> {
        let field = |column: &ArrayRef| Field::new("", column.data_type().clone(), true);
        let schema = Arc::new(Schema::new(block.columns().map(field).collect::<Vec<_>>()));
        let context = &resources.context;
        let manager = SpillManager::new(context.runtime_env(), resources.spills.clone(), schema)
            .with_compression_type(context.session_config().spill_compression());
        let mut file = manager.create_in_progress_file("HashAggregate")?;
        let write = move |batch: Option<RecordBatch>| match batch {
            Some(batch) => file.append_batch(&batch).map(|_| None),
            None => file.finish(),
        };
        Ok(Self {
            manager,
            key_count: block.keys.len(),
            write: Box::new(write),
        })
    }
}

#[derive(Default)]
pub(super) struct Spill {
    files: BTreeMap<usize, OpenFile>,
    pub(super) rows: usize,
}

impl Spill {
    pub(super) fn append(&mut self, block: &Block, resources: &Resources) -> Result<()> {
        let file = match self.files.entry(block.feed) {
            Entry::Occupied(file) => file.into_mut(),
            Entry::Vacant(place) => place.insert(OpenFile::new(block, resources)?),
        };
        let columns = block.columns().cloned().collect();
        let batch = batch_of(file.manager.schema().clone(), columns, block.rows)?;
        (file.write)(Some(batch))?;
        self.rows += block.rows;
        Ok(())
    }

    /// Closes the files. Each is opened again when its turn comes.
    pub(super) fn into_blocks(self) -> Result<Blocks> {
        let mut closed = vec![];
        for (feed, mut open) in self.files {
            if let Some(file) = (open.write)(None)? {
                closed.push((feed, open.key_count, open.manager, file));
            }
        }
        let files = stream::iter(closed)
            .map(|(feed, key_count, manager, file)| read(feed, key_count, &manager, file));
        Ok(files.try_flatten().boxed())
    }
}

fn read(
    feed: usize,
    key_count: usize,
    manager: &SpillManager,
    file: Arc<dyn SpillFile>,
) -> Result<Blocks> {
    let batches = manager.read_spill_as_stream_unbuffered(file, None)?;
    let block = move |batch: RecordBatch| {
        Block::of_columns(feed, batch.num_rows(), batch.columns().to_vec(), key_count)
    };
    Ok(batches.map_ok(block).boxed())
}
