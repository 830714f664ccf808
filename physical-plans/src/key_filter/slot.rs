//! Where a key filter meets the scans that wait for it, in one process or across several.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use datafusion::common::Result;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{KeyFilter, KeyUnion};

/// Where a key filter will appear. Scans that use it wait here.
///
/// On a cluster each task of the build side sends its keys to the coordinator's
/// slot, and that slot's filter goes to a slot of each task that scans.
#[derive(Debug)]
pub struct KeySlot {
    number: usize,
    /// `None` while it is being built, and `Some(None)` if there will be none.
    outcome: watch::Sender<Option<Option<Arc<KeyFilter>>>>,
    parts: Mutex<KeyUnion>,
    /// One copy for all the tasks that it goes to.
    encoded: OnceLock<Bytes>,
}

impl KeySlot {
    /// An empty slot, shown in plans as `#number`.
    pub fn new(number: usize) -> Arc<Self> {
        Arc::new(Self {
            number,
            outcome: watch::Sender::new(None),
            parts: Mutex::default(),
            encoded: OnceLock::new(),
        })
    }

    /// No other slot of the plan has it.
    pub fn number(&self) -> usize {
        self.number
    }

    pub(super) fn fill(&self, filter: Option<KeyFilter>) {
        self.outcome.send_replace(Some(filter.map(Arc::new)));
    }

    pub(crate) async fn wait(&self) -> Option<Arc<KeyFilter>> {
        let mut outcome = self.outcome.subscribe();
        outcome.wait_for(Option::is_some).await.ok()?.clone()?
    }

    /// Adds the keys of one of `tasks` tasks. If any has none to give, there will be no filter.
    pub fn add_part(&self, part: Option<&[u8]>, tasks: usize) -> Result<()> {
        let mut parts = self.parts.lock();
        let Some(part) = part else {
            self.fill(None);
            return Ok(());
        };
        parts.add(part)?;
        if parts.parts() == tasks {
            self.fill(Some(std::mem::take(&mut *parts).into_filter()?));
        }
        Ok(())
    }

    /// Waits for the filter, and gives it in the form that [`Self::receive`] takes.
    pub async fn encoded(&self) -> Option<Bytes> {
        let filter = self.wait().await?;
        Some(self.encoded.get_or_init(|| filter.to_bytes()).clone())
    }

    /// Fills the slot with another process's filter, or with none.
    pub fn receive(&self, filter: Option<&[u8]>) -> Result<()> {
        self.fill(filter.map(KeyFilter::from_bytes).transpose()?);
        Ok(())
    }
}
