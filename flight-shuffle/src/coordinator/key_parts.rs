//! The parts of key filters that one round's tasks have sent.

use std::collections::HashMap;

use bytes::Bytes;
use datafusion::common::Result;
use nearside_physical_plans::KeySlot;
use parking_lot::Mutex;

/// A slot outlives the round, so it is given its parts only when they are all there.
#[derive(Default)]
pub(super) struct KeyParts(Mutex<HashMap<usize, (Vec<Bytes>, usize)>>);

impl KeyParts {
    /// `part` makes up `shares` of the filter's `all_shares`. Without one there will be no filter.
    pub(super) fn add(
        &self,
        slot: &KeySlot,
        part: Option<Bytes>,
        shares: usize,
        all_shares: usize,
    ) -> Result<()> {
        let Some(part) = part else {
            return slot.add_part(None, all_shares);
        };
        let mut slots = self.0.lock();
        let (parts, gathered) = slots.entry(slot.number()).or_default();
        parts.push(part);
        *gathered += shares;
        if *gathered != all_shares {
            return Ok(());
        }
        let parts = std::mem::take(parts);
        drop(slots);
        (parts.iter()).try_for_each(|part| slot.add_part(Some(part), parts.len()))
    }
}
