//! The rows that a deletion vector takes out of a Delta table's file.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::{Result, exec_err};
use delta_kernel::Engine;
use delta_kernel::actions::deletion_vector::{DeletionVectorDescriptor, DeletionVectorStorageType};
use nearside_physical_plans::{Constants, DataFile, Deletes};
use roaring::RoaringBitmap;

use super::kernel::Kernel;
use crate::Location;
use crate::versioned::{deletion_vector, positions_of};

/// A deletion vector as the log has it.
pub(super) struct LoggedVector<'a> {
    pub(super) storage_type: &'a str,
    /// Names its file, or is the vector itself.
    pub(super) place: &'a str,
    pub(super) offset: Option<i32>,
    pub(super) size: i32,
    pub(super) cardinality: i64,
}

#[derive(Debug)]
pub(super) struct DeletionVector {
    kernel: Kernel,
    tag: String,
    descriptor: DeletionVectorDescriptor,
    /// `None` if it is inline.
    file: Option<Location>,
    rows: u64,
}

impl DeletionVector {
    /// `None` if it deletes nothing. `tag` is the table's.
    pub(super) fn of(
        kernel: &Kernel,
        tag: &str,
        logged: &LoggedVector<'_>,
    ) -> Result<Option<Arc<dyn Deletes>>> {
        let rows = match u64::try_from(logged.cardinality) {
            Ok(0) => return Ok(None),
            Ok(rows) => rows,
            Err(_) => return Err(kernel.unreadable("a deletion vector has a negative cardinality")),
        };
        let descriptor = DeletionVectorDescriptor {
            storage_type: logged.storage_type.parse().map_err(|_| {
                kernel.unsupported(&format!(
                    "deletion vectors of type '{}'",
                    logged.storage_type
                ))
            })?,
            path_or_inline_dv: logged.place.to_owned(),
            offset: logged.offset,
            size_in_bytes: logged.size,
            cardinality: logged.cardinality,
        };
        let root = kernel.root();
        let file = if descriptor.storage_type == DeletionVectorStorageType::PersistedAbsolute {
            Some(root.resolve(logged.place)?)
        } else {
            let url = descriptor.absolute_path(&root.url);
            let url = url.map_err(|error| kernel.error(error))?;
            url.map(|url| root.locate(&url)).transpose()?
        };
        if let Some(file) = &file {
            kernel.storage().store(file)?;
        }
        Ok(Some(Arc::new(Self {
            kernel: kernel.clone(),
            tag: tag.to_owned(),
            descriptor,
            file,
            rows,
        })))
    }

    async fn inline(&self) -> Result<RoaringBitmap> {
        let (descriptor, root) = (self.descriptor.clone(), self.kernel.root().url.clone());
        let read =
            (self.kernel).run(move |engine| descriptor.read(engine.storage_handler(), &root));
        positions_of(&read.await?, &self.kernel.storage().table)
    }

    async fn stored(&self, file: &Location) -> Result<RoaringBitmap> {
        let (storage, name) = (self.kernel.storage(), file.to_string());
        // Many vectors share a file, so it is fetched once and whole.
        let fetch = async {
            let bytes = storage.read(file, &self.tag, None).await?;
            let size = bytes.len();
            Result::<_>::Ok((bytes, size))
        };
        let key = ["deletion vectors", self.tag.as_str(), name.as_str()];
        let bytes: Arc<Bytes> = storage.parsed(&key, fetch).await?;
        if let Some(version) = bytes.first().filter(|version| **version != 1) {
            return exec_err!("{name} has deletion vectors in format {version}; Nearside reads 1");
        }
        let blob = || {
            let start = usize::try_from(self.descriptor.offset.unwrap_or(1)).ok()?;
            let size = usize::try_from(self.descriptor.size_in_bytes).ok()?;
            // Its length comes before it, and a checksum after it.
            bytes.get(start..start + size + 8)
        };
        deletion_vector(blob().unwrap_or_default(), &name)
    }
}

#[async_trait]
impl Deletes for DeletionVector {
    fn count(&self) -> Option<u64> {
        Some(self.rows)
    }

    async fn positions(&self, _: &Arc<DataFile>, _: &Constants) -> Result<Arc<RoaringBitmap>> {
        let decode = async {
            let positions = match &self.file {
                Some(file) => self.stored(file).await?,
                None => self.inline().await?,
            };
            let bytes = positions.serialized_size();
            Result::<_>::Ok((positions, bytes))
        };
        let offset = self.descriptor.offset.unwrap_or(1).to_string();
        let place = self.descriptor.path_or_inline_dv.as_str();
        let key = ["deletion vector", self.tag.as_str(), place, offset.as_str()];
        let positions = self.kernel.storage().parsed(&key, decode).await?;
        if positions.len() != self.rows {
            return Err(self.kernel.unreadable(&format!(
                "it says that a deletion vector deletes {} rows, but it deletes {}",
                self.rows,
                positions.len()
            )));
        }
        Ok(positions)
    }
}
