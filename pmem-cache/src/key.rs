//! How a value is named, and under which heading it is counted.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3Default;

/// The name of a value. A key that is offered must always name the same bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Key(pub(crate) [u64; 2]);

impl Key {
    /// A 128-bit hash of `fields`. Their boundaries count: `["ab", "c"]` is not `["a", "bc"]`.
    pub fn of(fields: &[&[u8]]) -> Key {
        let mut hasher = Xxh3Default::new();
        for field in fields {
            hasher.update(&(field.len() as u64).to_le_bytes());
            hasher.update(field);
        }
        let hash = hasher.digest128();
        Key([hash as u64, (hash >> 64) as u64])
    }

    /// Which of so many pools has it.
    pub(crate) fn pool(self, pools: usize) -> usize {
        (self.0[1] % pools as u64) as usize
    }

    /// The nearest key that `pool` has.
    pub(crate) fn in_pool(self, pool: usize, pools: usize) -> Key {
        let first = self.0[1] - self.pool(pools) as u64;
        Key([self.0[0], first.wrapping_add(pool as u64)])
    }
}

/// In hexadecimal.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:016x}", self.0[0], self.0[1])
    }
}

/// The heading under which entries are counted and removed, such as a table and a column.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label(Arc<KeyNames>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct KeyNames {
    group: Box<str>,
    member: Box<str>,
    id: LabelId,
}

/// A 48-bit hash of a label, by which records refer to it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub(crate) struct LabelId(pub(crate) u64);

impl Label {
    /// The label of `member` within `group`.
    pub fn new(group: &str, member: &str) -> Label {
        let Key([hash, _]) = Key::of(&[group.as_bytes(), member.as_bytes()]);
        Label(Arc::new(KeyNames {
            group: group.into(),
            member: member.into(),
            id: LabelId(hash >> 16),
        }))
    }

    /// The wider name, such as a table.
    pub fn group(&self) -> &str {
        &self.0.group
    }

    /// The narrower name, such as a column.
    pub fn member(&self) -> &str {
        &self.0.member
    }

    pub(crate) fn id(&self) -> LabelId {
        self.0.id
    }
}

impl Hash for Label {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl fmt::Debug for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Label")
            .field(&self.group())
            .field(&self.member())
            .finish()
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.group(), self.member())
    }
}
