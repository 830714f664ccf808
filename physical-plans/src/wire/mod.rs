//! What an engine and a storage node say to each other about a scan.

mod answer;
mod expression;
mod fragment;
mod positions;

pub use answer::Question;
pub(crate) use answer::{Answer, Wanted};
pub(crate) use expression::{decode_physical, encode_physical};
pub use fragment::EncodedFragment;
pub(crate) use positions::{read_positions, write_positions};
