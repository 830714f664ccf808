//! The lock that lets one process at a time change a pool. Readers never take it.

use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use super::Pool;
use super::header::Word;
use crate::error::WithPath;
use crate::medium::os;
use crate::{Error, Result};

const WRITER_BYTE: u64 = 0;
/// Held while waiting for the writer's byte, so that a busy writer cannot take every turn.
const NEXT_WRITER_BYTE: u64 = 1;
/// A process that was suspended while it held a lock must not hang the others.
const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct WriteLock<'a>(&'a Pool);

impl Pool {
    /// Excludes other handles. The threads of one handle must take turns by other means.
    pub(crate) fn lock(&self) -> Result<WriteLock<'_>> {
        let lock_byte = |byte| wait_for_lock(&self.path, || os::try_lock_byte(&self.file, byte));
        lock_byte(NEXT_WRITER_BYTE)?;
        let locked = lock_byte(WRITER_BYTE);
        os::unlock_byte(&self.file, NEXT_WRITER_BYTE);
        locked?;
        if self.word(Word::Writing).swap(1, SeqCst) != 0 {
            // The last writer died, perhaps between a change and its announcement.
            self.journal().invalidate();
            self.word(Word::LabelsVersion).fetch_add(1, SeqCst);
        }
        Ok(WriteLock(self))
    }
}

impl Drop for WriteLock<'_> {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.0.word(Word::Writing).store(0, SeqCst);
        }
        os::unlock_byte(&self.0.file, WRITER_BYTE);
    }
}

pub(crate) fn wait_for_lock(path: &Path, try_lock: impl Fn() -> io::Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !try_lock().context("lock", path)? {
        if start.elapsed() > PATIENCE {
            return Err(Error::Busy {
                path: path.to_owned(),
            });
        }
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
