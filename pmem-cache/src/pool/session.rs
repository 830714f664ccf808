//! Which entries each process is reading, so that no writer reuses their bytes.
//!
//! A session owns a row of counters in the pool and a lock on one byte of the
//! file. Holding an entry is an increment, with no system call. A row counts
//! only while its byte is locked, so the kernel ends a dead process's holds.
//!
//! A reader increments and then checks that the entry is live. A writer retires
//! the entry and then checks the counters. At least one sees the other.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::Pool;
use super::header::Word;
use super::layout::SESSIONS;
use super::records::RecordId;
use crate::error::WithPath;
use crate::medium::os;
use crate::space::length;
use crate::{Error, Result};

const FIRST_SESSION_BYTE: u64 = 64;

pub(crate) struct PoolSession {
    pool: Pool,
    number: u64,
}

impl PoolSession {
    pub(crate) fn begin(pool: Pool) -> Result<PoolSession> {
        for number in 0..SESSIONS {
            if os::try_lock_byte(&pool.file, FIRST_SESSION_BYTE + number)
                .context("lock", &pool.path)?
            {
                let session = PoolSession { pool, number };
                session.reset_row()?;
                return Ok(session);
            }
        }
        Err(Error::TooManyProcesses { path: pool.path })
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.pool
    }

    pub(crate) fn is_alone(&self) -> bool {
        !self.is_another_alive(0..SESSIONS)
    }

    pub(crate) fn hold(&self, record: RecordId) {
        self.counter(self.number, record).fetch_add(1, SeqCst);
    }

    pub(crate) fn release(&self, record: RecordId) {
        self.counter(self.number, record).fetch_sub(1, SeqCst);
    }

    /// Whether anyone may be reading `record`. Records share counters, so this errs towards yes.
    pub(crate) fn is_held(&self, record: RecordId) -> bool {
        let sessions = self
            .pool
            .word(Word::SessionsInUse)
            .load(SeqCst)
            .min(SESSIONS);
        (0..sessions).any(|number| {
            self.counter(number, record).load(SeqCst) != 0
                && (number == self.number || self.is_another_alive(number..number + 1))
        })
    }

    fn is_another_alive(&self, numbers: Range<u64>) -> bool {
        os::is_locked_elsewhere(
            &self.pool.file,
            FIRST_SESSION_BYTE + numbers.start..FIRST_SESSION_BYTE + numbers.end,
        )
    }

    fn reset_row(&self) -> Result<()> {
        let row = self.row(self.number);
        self.pool.allocate_blocks(row.clone())?;
        // Storing only where needed leaves the pages clean.
        for counter in self.pool.half_words(row) {
            if counter.load(SeqCst) != 0 {
                counter.store(0, SeqCst);
            }
        }
        self.pool
            .word(Word::SessionsInUse)
            .fetch_max(self.number + 1, SeqCst);
        Ok(())
    }

    fn row(&self, number: u64) -> Range<u64> {
        let holds = &self.pool.layout.holds;
        let bytes = length(holds) / SESSIONS;
        holds.start + number * bytes..holds.start + (number + 1) * bytes
    }

    fn counter(&self, number: u64, record: RecordId) -> &AtomicU32 {
        let row = self.pool.half_words(self.row(number));
        &row[record as usize % row.len()]
    }
}

impl Drop for PoolSession {
    // Closing the file is not enough while a forked child still shares it.
    fn drop(&mut self) {
        os::unlock_byte(&self.pool.file, FIRST_SESSION_BYTE + self.number);
    }
}
