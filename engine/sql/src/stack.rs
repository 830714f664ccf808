//! Room for recursion over a statement's tree.

/// Runs `work` with enough stack for one more level.
pub(crate) fn grow<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(512 << 10, 4 << 20, work)
}
