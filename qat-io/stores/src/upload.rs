//! A multipart upload with several owners, which never completes with a part missing.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{FutureExt, future};
use object_store::path::Path;
use object_store::{Error, MultipartUpload, PutPayload, PutResult, Result, UploadPart};
use parking_lot::Mutex;

use crate::error::store_error;

/// A multipart upload that several tasks can add parts to.
#[derive(Debug)]
pub struct SharedUpload {
    /// The object that is being written.
    pub location: Path,
    /// Taken out while it completes, and for good when it is aborted.
    upload: Mutex<Option<Box<dyn MultipartUpload>>>,
    /// Parts that are running, failed, or were dropped.
    missing_parts: Arc<AtomicUsize>,
}

impl SharedUpload {
    /// Takes over `upload`, which writes to `location`.
    pub fn new(upload: Box<dyn MultipartUpload>, location: Path) -> Self {
        Self {
            location,
            upload: Mutex::new(Some(upload)),
            missing_parts: Arc::default(),
        }
    }

    /// Starts the next part.
    pub fn put_part(&self, data: PutPayload) -> UploadPart {
        match self.upload.lock().as_mut() {
            Some(upload) => self.required(upload.put_part(data)),
            None => future::err(self.ended()).boxed(),
        }
    }

    /// Lets the upload complete only after `work` has succeeded.
    pub fn required(&self, work: UploadPart) -> UploadPart {
        let missing_parts = Arc::clone(&self.missing_parts);
        missing_parts.fetch_add(1, Ordering::SeqCst);
        Box::pin(async move {
            work.await?;
            missing_parts.fetch_sub(1, Ordering::SeqCst);
            Ok(())
        })
    }

    /// Fails unless the upload is open and has all its parts.
    pub fn check_parts(&self) -> Result<()> {
        if self.upload.lock().is_none() {
            return Err(self.ended());
        }
        if self.missing_parts.load(Ordering::SeqCst) > 0 {
            let message = format!(
                "cannot write {}: a part of it was not uploaded",
                self.location
            );
            return Err(store_error(ErrorKind::Other, message));
        }
        Ok(())
    }

    /// Makes the object appear, unless a part is missing.
    pub async fn complete(&self) -> Result<PutResult> {
        self.check_parts()?;
        let mut upload = self.upload.lock().take().ok_or_else(|| self.ended())?;
        let result = upload.complete().await;
        // Kept, to be aborted after a failure, and because a local one holds its new folders.
        *self.upload.lock() = Some(upload);
        result
    }

    /// Discards the parts. Does nothing the second time.
    pub async fn abort(&self) -> Result<()> {
        let upload = self.upload.lock().take();
        match upload {
            Some(mut upload) => upload.abort().await,
            None => Ok(()),
        }
    }

    /// Lets go of a completed upload.
    pub(crate) fn release(&self) {
        self.upload.lock().take();
    }

    fn ended(&self) -> Error {
        let message = format!("cannot write {}: its upload has ended", self.location);
        store_error(ErrorKind::Other, message)
    }
}
