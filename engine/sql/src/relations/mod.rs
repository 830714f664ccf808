//! Rewrites of whole relations, for the binder and for unnesting.

pub(crate) mod nested_keys;
pub(crate) mod numbering;
pub(crate) mod order;
pub(crate) mod repetition;
pub(crate) mod sets;
pub(crate) mod single_row;
