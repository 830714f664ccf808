//! A small bounded in-process map for what is costly to work out again.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;

use parking_lot::Mutex;

/// Keeps recently used values up to about twice a weight limit.
///
/// Values live in two generations. When the young one is full it becomes the
/// old one, and what nobody asked for in the meantime is dropped.
pub struct Memo<K, V> {
    limit: usize,
    generations: Mutex<Generations<K, V>>,
}

struct Generations<K, V> {
    young: HashMap<K, (V, usize)>,
    young_weight: usize,
    old: HashMap<K, (V, usize)>,
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// An empty memo whose generations each hold `limit` of weight.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            generations: Mutex::new(Generations {
                young: HashMap::new(),
                young_weight: 0,
                old: HashMap::new(),
            }),
        }
    }

    /// The value of `key`, if it is still remembered.
    pub fn get(&self, key: &K) -> Option<V> {
        self.generations.lock().get(key, self.limit)
    }

    /// The value of `key`, or a new default one of weight 1 that all callers then share.
    pub fn get_or_default(&self, key: K) -> V
    where
        V: Default,
    {
        let mut generations = self.generations.lock();
        generations.get(&key, self.limit).unwrap_or_else(|| {
            let value = V::default();
            generations.insert(key, value.clone(), 1, self.limit);
            value
        })
    }

    /// Remembers `value`.
    pub fn insert(&self, key: K, value: V, weight: usize) {
        self.generations
            .lock()
            .insert(key, value, weight, self.limit);
    }

    /// Forgets every value.
    pub fn clear(&self) {
        let mut generations = self.generations.lock();
        generations.young.clear();
        generations.old.clear();
        generations.young_weight = 0;
    }
}

impl<K: Eq + Hash, V: Clone> Generations<K, V> {
    fn get(&mut self, key: &K, limit: usize) -> Option<V> {
        if let Some((value, _)) = self.young.get(key) {
            return Some(value.clone());
        }
        let (key, (value, weight)) = self.old.remove_entry(key)?;
        self.insert(key, value.clone(), weight, limit);
        Some(value)
    }

    fn insert(&mut self, key: K, value: V, weight: usize, limit: usize) {
        if self.young_weight > limit {
            self.old = std::mem::take(&mut self.young);
            self.young_weight = 0;
        }
        self.young_weight += weight;
        self.young.insert(key, (value, weight));
    }
}

impl<K, V> fmt::Debug for Memo<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memo").finish_non_exhaustive()
    }
}
