//! One version of one file, for the crates that read it.

use std::error::Error;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use futures::stream::BoxStream;
use nearside_qat_io::Engine;
use object_store::{GetOptions, ObjectMeta, ObjectStore};

use crate::kind::FileKind;

pub(super) type Failure = Box<dyn Error + Send + Sync>;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch, Failure>>;

/// One version of one file.
#[derive(Clone)]
pub(super) struct StoredFile {
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) meta: ObjectMeta,
    /// Counts what `read` gives, for as long as the reader has it.
    pub(super) pool: Option<Arc<dyn MemoryPool>>,
    /// For ORC's zlib streams, if it has a device.
    #[allow(dead_code, reason = "only ORC takes it")]
    pub(super) engine: Option<Arc<dyn Engine>>,
}

struct Counted {
    bytes: Bytes,
    _memory: MemoryReservation,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl StoredFile {
    pub(super) async fn read(&self, range: Range<u64>) -> object_store::Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let options = GetOptions {
            range: Some(range.into()),
            if_match: self.version(),
            ..GetOptions::default()
        };
        let reply = self.store.get_opts(&self.meta.location, options).await?;
        nearside_stores::check_version(&self.meta, &reply.meta)?;
        Ok(self.counted(reply.bytes().await?))
    }

    pub(super) fn reservation(&self) -> Option<MemoryReservation> {
        // A stripe or a block cannot be read in part, so it is the operators that make room.
        let reader = MemoryConsumer::new("FileReader").with_can_spill(true);
        Some(reader.register(self.pool.as_ref()?))
    }

    pub(super) fn counted(&self, bytes: Bytes) -> Bytes {
        let Some(memory) = self.reservation() else {
            return bytes;
        };
        memory.grow(bytes.len());
        Bytes::from_owner(Counted {
            bytes,
            _memory: memory,
        })
    }

    /// A weak ETag never meets a condition.
    pub(super) fn version(&self) -> Option<String> {
        self.meta.e_tag.clone().filter(|tag| !tag.starts_with("W/"))
    }

    /// A failure of the store stays what it is, so that its kind is known.
    pub(super) fn unreadable(&self, kind: FileKind, cause: Failure) -> DataFusionError {
        let first: &(dyn Error + 'static) = &*cause;
        let mut causes = std::iter::successors(Some(first), |cause| (*cause).source());
        match causes.any(|cause| cause.is::<object_store::Error>()) {
            true => DataFusionError::External(cause),
            false => exec_datafusion_err!(
                "cannot read {} as {}: {cause}",
                self.meta.location,
                kind.extension().to_uppercase()
            ),
        }
    }
}
