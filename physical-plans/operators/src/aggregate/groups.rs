//! What numbers the groups of an aggregate.

use arrow::array::ArrayRef;
use datafusion::common::Result;

/// Numbers the distinct keys from 0.
pub(super) trait Groups: Send {
    /// Gives each row its group. If these keys do not suit it returns false, has added no
    /// group, and is good only for [`Self::take_keys`].
    fn assign(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> Result<bool>;

    /// Whether the input seems to be in key order, and to have passed all groups but the last.
    fn is_behind(&self, _keys: &[ArrayRef]) -> bool {
        false
    }

    fn count(&self) -> usize;

    fn bytes(&self) -> usize;

    fn take_keys(self: Box<Self>) -> Result<Vec<ArrayRef>>;
}
