//! The table of entries. An entry is a chain of 64-byte records, one for each
//! of its extents, and exists from the moment its first record's tag is stored.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Pool;
use super::header::Word;
use super::layout::{LINE, PAGE};
use crate::key::LabelId;
use crate::space::length;
use crate::{Key, Result};

pub(crate) type RecordId = u32;

// The words of a record.
const TAG: usize = 0;
const KEY_LOW: usize = 1;
const KEY_HIGH: usize = 2;
const VALUE_CHECKSUM: usize = 3;
const LABEL_AND_KIND: usize = 4;
const OFFSET: usize = 5;
const NEXT_AND_LINES: usize = 6;
const CHAIN_CHECKSUM: usize = 7;

// The low 16 bits of a tag: patterns that damage is unlikely to produce.
const CACHED: u16 = 0xcac4;
const PINNED: u16 = 0x917e;
const RETIRED: u16 = 0x7e71;

const END_OF_CHAIN: RecordId = RecordId::MAX;
/// How many records are initialised at a time.
const GROWTH: u32 = 1024;

/// An entry as the table describes it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Descriptor {
    /// Unique in the pool, and higher for a newer entry.
    pub(crate) sequence: u64,
    pub(crate) key: Key,
    pub(crate) label: LabelId,
    pub(crate) pinned: bool,
    /// Removed, but its bytes may still have readers.
    pub(crate) retired: bool,
    pub(crate) value_checksum: u64,
    /// The first record.
    pub(crate) id: RecordId,
    /// Empty for a pinned entry whose records are damaged.
    pub(crate) chain: Vec<(RecordId, Range<u64>)>,
}

impl Descriptor {
    pub(crate) fn extents(&self) -> impl Iterator<Item = Range<u64>> {
        self.chain.iter().map(|(_, extent)| extent.clone())
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = RecordId> {
        [self.id]
            .into_iter()
            .chain(self.chain.iter().skip(1).map(|(id, _)| *id))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.extents().map(|extent| length(&extent)).sum()
    }

    pub(crate) fn has_damaged_records(&self) -> bool {
        self.chain.is_empty()
    }

    fn kind(&self) -> u16 {
        if self.pinned { PINNED } else { CACHED }
    }

    fn chain_checksum(&self) -> u64 {
        let [low, high] = self.key.0;
        let head = [
            self.sequence,
            low,
            high,
            self.value_checksum,
            self.label.0,
            self.kind().into(),
        ];
        let seed = xxh3_64_with_seed(head.map(u64::to_le_bytes).as_flattened(), 0);
        self.chain.iter().fold(seed, |seed, (id, extent)| {
            let link = [u64::from(*id), extent.start, extent.end];
            xxh3_64_with_seed(link.map(u64::to_le_bytes).as_flattened(), seed)
        })
    }
}

/// Anyone may read. The methods that store need the write lock.
pub(crate) struct Records<'a>(&'a Pool);

impl Pool {
    pub(crate) fn records(&self) -> Records<'_> {
        Records(self)
    }
}

impl Records<'_> {
    pub(crate) const MAX_SEQUENCE: u64 = (1 << 48) - 1;

    pub(crate) fn capacity(&self) -> u32 {
        (length(&self.0.layout.records) / LINE) as u32
    }

    /// The count is stored in both halves of its word. If they differ, any record may be in use.
    pub(crate) fn in_use(&self) -> u32 {
        let word = self.0.word(Word::RecordsInUse).load(SeqCst);
        let (count, copy) = (word as u32, (word >> 32) as u32);
        if count == copy {
            count.min(self.capacity())
        } else {
            self.capacity()
        }
    }

    pub(crate) fn grow(&self) -> Result<()> {
        let old = self.in_use();
        let new = (old + GROWTH).min(self.capacity());
        let added = self.span(old..new);
        self.0.allocate_blocks(added.clone())?;
        // A power cut may have kept these records and lost the count.
        (old..new).for_each(|id| self.words(id)[TAG].store(0, SeqCst));
        self.0.mapping.persist_if_cheap(added);
        self.0
            .word(Word::RecordsInUse)
            .store(u64::from(new) << 32 | u64::from(new), SeqCst);
        self.0
            .mapping
            .persist_if_cheap(Word::RecordsInUse as u64..Word::RecordsInUse as u64 + 8);
        Ok(())
    }

    /// The entry that starts at `id`, if there is one.
    pub(crate) fn read(&self, id: RecordId) -> Option<Descriptor> {
        let tag = self.tag(id).filter(|tag| *tag != 0)?;
        let word = |index: usize| self.words(id)[index].load(SeqCst);
        let (state, kind) = (tag as u16, word(LABEL_AND_KIND) as u16);
        let mut entry = Descriptor {
            sequence: tag >> 16,
            key: Key([word(KEY_LOW), word(KEY_HIGH)]),
            label: LabelId(word(LABEL_AND_KIND) >> 16),
            pinned: kind == PINNED || state == PINNED,
            retired: state == RETIRED,
            value_checksum: word(VALUE_CHECKSUM),
            id,
            chain: self.read_chain(id).unwrap_or_default(),
        };
        let intact = kind == entry.kind()
            && (state == kind || entry.retired)
            && word(CHAIN_CHECKSUM) == entry.chain_checksum();
        if !intact {
            entry.chain.clear();
        }
        // The loss of an only copy must be reported, so its remains are kept.
        let worth_keeping = intact || (entry.pinned && !entry.retired);
        (worth_keeping && self.tag(id) == Some(tag)).then_some(entry)
    }

    pub(crate) fn is_live(&self, entry: &Descriptor) -> bool {
        self.tag(entry.id)
            .is_some_and(|tag| tag != 0 && tag >> 16 == entry.sequence && tag as u16 != RETIRED)
    }

    /// Stores all of `entry` but its tag, in free records.
    pub(crate) fn prepare(&self, entry: &Descriptor) {
        let following = entry.records().skip(1).chain([END_OF_CHAIN]);
        for ((id, extent), next) in entry.chain.iter().zip(following) {
            let mut words = [0; 8];
            words[OFFSET] = extent.start;
            words[NEXT_AND_LINES] = u64::from(next) << 32 | (length(extent) / LINE);
            if *id == entry.id {
                [words[KEY_LOW], words[KEY_HIGH]] = entry.key.0;
                words[VALUE_CHECKSUM] = entry.value_checksum;
                words[LABEL_AND_KIND] = entry.label.0 << 16 | u64::from(entry.kind());
                words[CHAIN_CHECKSUM] = entry.chain_checksum();
            }
            for (word, value) in self.words(*id).iter().zip(words) {
                word.store(value, SeqCst);
            }
            self.0.mapping.persist_if_cheap(self.span(*id..id + 1));
        }
    }

    pub(crate) fn commit(&self, entry: &Descriptor) {
        self.set_tag(entry.id, entry.sequence << 16 | u64::from(entry.kind()));
    }

    pub(crate) fn retire(&self, entry: &Descriptor) {
        self.set_tag(entry.id, entry.sequence << 16 | u64::from(RETIRED));
    }

    /// Erases whatever starts at `id`.
    pub(crate) fn erase(&self, id: RecordId) {
        if self.tag(id).is_some_and(|tag| tag != 0) {
            self.set_tag(id, 0);
        }
    }

    /// Makes every change to the table so far survive a power cut.
    pub(crate) fn persist(&self) -> Result<()> {
        self.0.persist(0..PAGE)?;
        self.0.persist(self.span(0..self.in_use()))
    }

    fn read_chain(&self, mut id: RecordId) -> Option<Vec<(RecordId, Range<u64>)>> {
        let data = &self.0.layout.data;
        let mut chain = Vec::with_capacity(1);
        // Damage can make a chain circular. Brent's method notices within two laps.
        let mut landmark = END_OF_CHAIN;
        while id != END_OF_CHAIN {
            if id >= self.in_use() || id == landmark {
                return None;
            }
            let [offset, link] =
                [OFFSET, NEXT_AND_LINES].map(|word| self.words(id)[word].load(SeqCst));
            let extent = offset..offset.checked_add(u64::from(link as u32) * LINE)?;
            if extent.is_empty()
                || !offset.is_multiple_of(LINE)
                || offset < data.start
                || extent.end > data.end
            {
                return None;
            }
            chain.push((id, extent));
            if chain.len().is_power_of_two() {
                landmark = id;
            }
            id = (link >> 32) as RecordId;
        }
        Some(chain)
    }

    fn tag(&self, id: RecordId) -> Option<u64> {
        (id < self.in_use()).then(|| self.words(id)[TAG].load(SeqCst))
    }

    fn set_tag(&self, id: RecordId, tag: u64) {
        self.words(id)[TAG].store(tag, SeqCst);
        self.0.mapping.persist_if_cheap(self.span(id..id + 1));
        self.0.journal().append(id);
    }

    fn words(&self, id: RecordId) -> &[AtomicU64] {
        self.0.words(self.span(id..id + 1))
    }

    fn span(&self, ids: Range<RecordId>) -> Range<u64> {
        let offset = |id| self.0.layout.records.start + u64::from(id) * LINE;
        offset(ids.start)..offset(ids.end)
    }
}
