//! HTTP/2 settings for bulk streams.

use std::time::Duration;

/// Keeps 10 Gbit/s flowing over a round trip of 13 ms.
pub(crate) const STREAM_WINDOW: u32 = 16 << 20;
/// Far above one stream's, so that unread streams do not stall their neighbours.
pub(crate) const CONNECTION_WINDOW: u32 = 1 << 30;
pub(crate) const FRAME_SIZE: u32 = 1 << 20;
/// A cancelled query drops a call for each task at once. With more than this
/// many still unread, the connection is closed under every other query too.
pub(crate) const CANCELLED_CALLS: usize = 1024;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const PING_INTERVAL: Duration = Duration::from_secs(10);
/// Long enough for a peer whose cores are all busy.
pub(crate) const PING_TIMEOUT: Duration = Duration::from_secs(20);
