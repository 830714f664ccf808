//! What an engine says to a storage node about a scan, and to a worker about its operators.

mod answer;
mod expression;
mod fragment;
mod functions;
mod operators;
mod positions;

pub use answer::Question;
pub(crate) use answer::{Answer, Wanted, joined};
pub(crate) use expression::{decode_physical, encode_physical};
pub use fragment::EncodedFragment;
pub use operators::OperatorCodec;
pub(crate) use positions::{read_positions, write_positions};
