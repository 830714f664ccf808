//! Admission, ageing and the choice of victims. These decide and change nothing.

use std::ops::Range;

use crate::pool::records::{Descriptor, RecordId};
use crate::space::Space;

/// Whether a value with demand `candidate` may evict one with demand `resident`.
///
/// A lead of one is not enough. A scan has it over an idle entry, and in a loop
/// each key has it over the keys that the loop is about to reach.
pub(crate) fn displaces(candidate: u32, resident: u32) -> bool {
    candidate > resident.saturating_add(1 + resident / 4)
}

/// The number of lookups after which all demand is halved: eight for each entry
/// that a full pool would have.
pub(crate) fn ageing_period(capacity: u64, entries: u64, used: u64) -> u64 {
    const ASSUMED_ENTRY_BYTES: u64 = 256 << 10;
    let mean_entry_bytes = used
        .checked_div(entries)
        .unwrap_or(ASSUMED_ENTRY_BYTES)
        .max(8 << 10);
    (8 * (capacity / mean_entry_bytes)).max(1024)
}

/// The free bytes that a typical value could have: small holes fit few parts.
pub(crate) fn usable_room(space: &Space) -> u64 {
    const LARGE_PART: u64 = 512 << 10;
    space
        .bytes_in_holes_of(LARGE_PART)
        .max(space.largest_hole())
}

/// Where a value goes, and which entries must leave first.
#[derive(Debug)]
pub(crate) struct Placement {
    pub(crate) extents: Vec<Range<u64>>,
    pub(crate) victims: Vec<RecordId>,
}

/// Places `pieces` at the cost of as few of `evictable`, coldest first, as it
/// takes. Each extent needs a record. `space` is left as it was found.
pub(crate) fn place<'a>(
    space: &mut Space,
    mut free_records: usize,
    pieces: &[u64],
    mut evictable: impl Iterator<Item = &'a Descriptor>,
) -> Option<Placement> {
    let mut candidates = Vec::new();
    let extents = loop {
        match space.find_room(pieces) {
            Some(extents) if extents.len() <= free_records => break Some(extents),
            _ => {}
        }
        let Some(candidate) = evictable.next() else {
            break None;
        };
        space.give_back_all(candidate.extents());
        free_records += candidate.chain.len();
        candidates.push(candidate);
    };

    // A large piece may see many candidates before it finds a run. Those that
    // are not in its way can stay.
    let wanted = extents.as_deref().unwrap_or_default();
    space.take_all(wanted.iter().cloned());
    let mut victims = Vec::new();
    for candidate in candidates.into_iter().rev() {
        if free_records >= wanted.len() + candidate.chain.len()
            && space.take_all(candidate.extents())
        {
            free_records -= candidate.chain.len();
        } else {
            victims.push(candidate);
        }
    }
    space.give_back_all(wanted.iter().cloned());
    space.take_all(victims.iter().flat_map(|victim| victim.extents()));
    Some(Placement {
        extents: extents?,
        victims: victims.iter().map(|victim| victim.id).collect(),
    })
}
