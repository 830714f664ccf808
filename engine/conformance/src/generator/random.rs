//! Seeded choices.

use std::cell::RefCell;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

/// Draws through a shared reference, so that calls can nest.
pub(super) struct Random(RefCell<StdRng>);

impl Random {
    /// Each key has a stream of its own, so any query can be made without those before it.
    pub(super) fn new(key: [u64; 3]) -> Self {
        let mut seed = [0; 32];
        seed[..24].copy_from_slice(key.map(u64::to_le_bytes).as_flattened());
        Self(RefCell::new(StdRng::from_seed(seed)))
    }

    pub(super) fn below(&self, end: usize) -> usize {
        self.0.borrow_mut().random_range(0..end)
    }

    pub(super) fn percent(&self, chance: usize) -> bool {
        self.below(100) < chance
    }

    pub(super) fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub(super) fn any<T>(&self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let mut choices: Vec<_> = choices.into_iter().collect();
        (!choices.is_empty()).then(|| choices.swap_remove(self.below(choices.len())))
    }

    pub(super) fn weighted<T>(&self, choices: impl IntoIterator<Item = (usize, T)>) -> Option<T> {
        let choices: Vec<_> = choices.into_iter().collect();
        let total: usize = choices.iter().map(|(weight, _)| weight).sum();
        let (point, mut reached) = (self.below(total.max(1)), 0);
        let chosen = choices.into_iter().find(|(weight, _)| {
            reached += weight;
            point < reached
        });
        chosen.map(|(_, choice)| choice)
    }
}
