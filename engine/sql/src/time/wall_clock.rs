//! Dates and timestamps as whole seconds in 64 bits, which is several times faster than
//! nanoseconds in 128. It takes the usual batch: one offset, and years near ours.

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::{DataType, TimeUnit};

use super::calendar::SECOND;
use super::call::TimeCall;
use super::zone::Zone;

pub(super) const MINUTE_SECONDS: i64 = 60;
pub(super) const HOUR_SECONDS: i64 = 3600;
pub(super) const DAY_SECONDS: i64 = 86_400;

/// From 1697 to 2242, so that the first of such a year still fits in 64 bits of nanoseconds.
const REACH: i64 = 1 << 33;

pub(super) struct WallClock {
    /// Since 1970, rounded down. Any value for a NULL.
    pub(super) seconds: Vec<i64>,
    /// The seconds east of Greenwich.
    pub(super) offset: i64,
}

impl WallClock {
    /// What the clock shows for each row of an argument, if the batch is a usual one.
    pub(super) fn of(call: &TimeCall, arg: usize) -> Option<Self> {
        let array = &call.args[arg];
        let offset = match call.zone_of(arg) {
            Zone::Fixed(east) if east % SECOND == 0 && array.len() == call.rows => east / SECOND,
            _ => return None,
        };
        let seconds = match array.data_type() {
            DataType::Timestamp(TimeUnit::Second, _) => shown::<1>(array, offset),
            DataType::Timestamp(TimeUnit::Millisecond, _) => shown::<1_000>(array, offset),
            DataType::Timestamp(TimeUnit::Microsecond, _) => shown::<1_000_000>(array, offset),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => shown::<SECOND>(array, offset),
            DataType::Date32 => {
                let data = array.to_data();
                let days = data.buffer::<i32>(0)[..data.len()].iter();
                days.map(|&days| i64::from(days) * DAY_SECONDS).collect()
            }
            _ => return None,
        };
        let bits = |bits: u64, seconds: &i64| bits | seconds.wrapping_add(REACH) as u64;
        (seconds.iter().fold(0, bits) < 2 * REACH as u64).then_some(Self { seconds, offset })
    }
}

/// A divisor that the compiler knows becomes a multiplication.
fn shown<const PER_SECOND: i64>(array: &ArrayRef, offset: i64) -> Vec<i64> {
    let data = array.to_data();
    let ticks = data.buffer::<i64>(0)[..data.len()].iter();
    let seconds = |ticks: &i64| ticks.div_euclid(PER_SECOND).wrapping_add(offset);
    ticks.map(seconds).collect()
}
