//! What an engine says to a storage node about a scan, and to a worker about its operators.

mod answer;
mod expression;
mod fragment;
mod functions;
mod positions;

pub use answer::Question;
pub(crate) use answer::{Answer, Wanted};
pub(crate) use expression::{decode_physical, encode_physical};
pub use fragment::EncodedFragment;
pub(crate) use positions::{read_positions, write_positions};
