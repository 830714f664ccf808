//! The credit that bounds what a call has in flight.

use super::frame::Frame;

/// How many bytes each lane of a call may have in flight. Both ends work it out alike.
#[derive(Clone, Copy)]
pub(super) struct Window(pub(super) u32);

impl Window {
    pub(super) const CALL_BYTES: u32 = 8 << 20;
    pub(super) const MIN_LANE_BYTES: u32 = 512 << 10;

    pub(super) fn of(lanes: usize) -> Self {
        Self((Self::CALL_BYTES / lanes.max(1) as u32).max(Self::MIN_LANE_BYTES))
    }

    /// At most half, so that any frame can go while the receiver withholds a quarter.
    pub(super) fn cost(self, frame: &Frame) -> u32 {
        frame.bytes().min(self.0 as usize / 2) as u32
    }

    pub(super) fn is_worth_returning(self, credit: u32) -> bool {
        credit >= self.0 / 4
    }
}
