//! What an engine says to a storage node about a scan, and to a worker about its operators.

mod expression;
mod fragment;
mod functions;
mod mapping;
mod positions;
pub(crate) mod reduction;
mod reply;

pub(crate) use expression::{decode_physical, encode_physical};
pub use fragment::EncodedFragment;
pub(crate) use positions::{read_positions, write_positions};
pub use reply::NodeRequest;
pub(crate) use reply::{NodeReply, ReplyKind};
