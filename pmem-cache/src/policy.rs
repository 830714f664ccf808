//! Admission, ageing and the choice of victims. These decide and change nothing.

use std::ops::Range;

use crate::pool::records::{Descriptor, RecordId};
use crate::space::Space;

/// A value is cut into more extents than about this only as a last resort. Finer
/// cuts interleave entries, until no eviction frees a useful hole.
const PREFERRED_EXTENTS: u64 = 8;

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
pub(crate) struct QueuePlacement {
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
) -> Option<QueuePlacement> {
    let bytes: u64 = pieces.iter().sum();
    let mut candidates = Vec::new();
    let extents = loop {
        let mut find_room = |smallest| {
            space
                .find_room(pieces, smallest)
                .filter(|extents| extents.len() <= free_records)
        };
        if let Some(extents) = find_room(bytes / PREFERRED_EXTENTS) {
            break Some(extents);
        }
        let Some(candidate) = evictable.next() else {
            break find_room(0);
        };
        space.give_back_all(candidate.extents());
        free_records += candidate.chain.len();
        candidates.push(candidate);
    };

    // Candidates that are not in the way can stay. A few small ones go anyway,
    // or every later search would have to pass them.
    let wanted = extents.as_deref().unwrap_or_default();
    let mut allowance = bytes / 16;
    let mut victims = Vec::new();
    space.take_all(wanted.iter().cloned());
    for candidate in candidates {
        if candidate.bytes() <= allowance {
            allowance -= candidate.bytes();
            victims.push(candidate);
        } else if free_records >= wanted.len() + candidate.chain.len()
            && space.take_all(candidate.extents())
        {
            free_records -= candidate.chain.len();
        } else {
            victims.push(candidate);
        }
    }
    space.give_back_all(wanted.iter().cloned());
    space.take_all(victims.iter().flat_map(|victim| victim.extents()));
    Some(QueuePlacement {
        extents: extents?,
        victims: victims.iter().map(|victim| victim.id).collect(),
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::Key;
    use crate::key::LabelId;
    use crate::pool::layout::{LINE, PoolLayout};

    fn entry(id: RecordId, extents: impl IntoIterator<Item = Range<u64>>) -> Descriptor {
        Descriptor {
            sequence: id.into(),
            key: Key([0, 0]),
            label: LabelId(0),
            pinned: false,
            retired: false,
            value_checksum: 0,
            id,
            chain: extents.into_iter().map(|extent| (id, extent)).collect(),
        }
    }

    /// A full region of ten entries, of 100 bytes each, in the given order.
    fn ten_entries(order: [RecordId; 10]) -> (Space, Vec<Descriptor>) {
        let at = |id: RecordId| entry(id, Some(u64::from(id) * 100..u64::from(id + 1) * 100));
        (Space::new(0..0), order.map(at).into())
    }

    #[test]
    fn one_more_lookup_displaces_nothing() {
        assert!((0..255).all(|resident| !displaces(resident + 1, resident)));
        assert!(displaces(2, 0) && displaces(3, 1) && displaces(30, 16));
        assert!(!displaces(255, u32::MAX));
    }

    #[test]
    fn small_pieces_take_the_coldest_entries_wherever_they_lie() {
        let (mut space, entries) = ten_entries([0, 2, 4, 6, 8, 1, 3, 5, 7, 9]);
        let placement = place(&mut space, 0, &[100, 60, 40], entries.iter()).unwrap();
        assert_eq!(placement.extents, [0..100, 200..300]);
        assert_eq!(placement.victims, [0, 2]);
        assert_eq!(space, Space::new(0..0));
    }

    #[test]
    fn a_large_piece_evicts_only_what_is_in_its_way() {
        let (mut space, entries) = ten_entries([0, 2, 4, 6, 8, 5, 1, 3, 7, 9]);
        let placement = place(&mut space, 0, &[300], entries.iter()).unwrap();
        assert_eq!(placement.victims, [4, 6, 5]);
        assert_eq!(space, Space::new(0..0));
    }

    #[test]
    fn a_value_that_cannot_fit_evicts_nothing() {
        let (mut space, entries) = ten_entries([0, 2, 4, 6, 8, 1, 3, 5, 7, 9]);
        assert!(place(&mut space, 0, &[101], entries[..5].iter()).is_none());
        assert_eq!(space, Space::new(0..0));
    }

    #[test]
    fn an_entry_is_evicted_for_its_record_alone() {
        let mut space = Space::new(1000..2000);
        let (_, entries) = ten_entries([0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
        assert_eq!(
            place(&mut space, 0, &[500], entries.iter())
                .unwrap()
                .victims,
            [0]
        );
    }

    /// From 1 KiB to 64 MiB, in parts of 8 KiB to 512 KiB and now and then 8 MiB.
    fn random_pieces(rng: &mut StdRng) -> Vec<u64> {
        let mut rest = rng.random_range(10.0..=26.0f64).exp2() as u64;
        let part = if rng.random_ratio(1, 100) {
            8 << 20
        } else {
            rng.random_range(13.0..=19.0f64).exp2() as u64
        };
        let mut pieces = vec![(8 * (2 + rest / part)).next_multiple_of(LINE)];
        while rest > 0 {
            pieces.push(rest.min(part).next_multiple_of(LINE));
            rest = rest.saturating_sub(part);
        }
        pieces
    }

    #[test]
    fn long_churn_keeps_a_pool_95_percent_used() {
        let mut rng = StdRng::seed_from_u64(7);
        let layout = PoolLayout::new(8 << 30).unwrap();
        let mut space = Space::new(layout.data.clone());
        let mut free_records = (layout.size / 8192) as usize;
        // By the time at which each falls out of favour, which is unrelated to its place.
        let mut resident = BTreeMap::<(u32, RecordId), Descriptor>::new();
        let mut expiry = Vec::new();
        let (mut used, mut least_used) = (0, u64::MAX);
        for id in 0..15_000 {
            let pieces = random_pieces(&mut rng);
            let placement = place(&mut space, free_records, &pieces, resident.values()).unwrap();
            for victim in placement.victims {
                let victim = resident.remove(&(expiry[victim as usize], victim)).unwrap();
                space.give_back_all(victim.extents());
                free_records += victim.chain.len();
                used -= victim.bytes();
            }
            let added = entry(id, placement.extents);
            assert!(space.take_all(added.extents()));
            assert_eq!(added.bytes(), pieces.iter().sum::<u64>());
            free_records -= added.chain.len();
            used += added.bytes();
            expiry.push(id + rng.random_range(0..2500));
            resident.insert((expiry[id as usize], id), added);
            if id > 3000 {
                least_used = least_used.min(used);
            }
        }
        let share = least_used as f64 / layout.size as f64;
        assert!(share >= 0.95, "at its lowest the pool was {share:.3} used");
    }
}
