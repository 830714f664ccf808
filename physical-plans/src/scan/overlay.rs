//! What a table's log lays over a file's stored rows: constant columns and deleted rows.
//! It goes with the file to storage nodes and workers, which never read a log.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};
use datafusion_proto::protobuf;
use prost::Message;
use roaring::RoaringBitmap;

use super::logged::Constants;

/// Empty for a file that was found by listing a folder.
#[derive(Debug, Clone, Default)]
pub(super) struct Overlay {
    pub(super) constants: Constants,
    /// By their positions in the file.
    pub(super) deleted: Option<Arc<RoaringBitmap>>,
}

#[derive(Clone, PartialEq, Message)]
struct OverlayMessage {
    #[prost(message, repeated, tag = "1")]
    constants: Vec<ConstantMessage>,
    /// A portable Roaring bitmap, or empty.
    #[prost(bytes = "vec", tag = "2")]
    deleted: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct ConstantMessage {
    #[prost(string, tag = "1")]
    column: String,
    #[prost(message, required, tag = "2")]
    value: protobuf::ScalarValue,
}

impl Overlay {
    /// The positions of the deleted ones among `rows`, in order.
    pub(super) fn deleted_in(&self, rows: Range<u64>) -> impl Iterator<Item = u32> {
        let within = self.deleted.as_deref().zip(narrowed(rows));
        within.into_iter().flat_map(|(all, rows)| all.range(rows))
    }

    pub(super) fn deleted_count(&self, rows: Range<u64>) -> usize {
        let within = self.deleted.as_deref().zip(narrowed(rows));
        within.map_or(0, |(all, rows)| all.range_cardinality(rows) as usize)
    }

    /// With only the deleted rows that lie in `parts`, which ascend.
    pub(super) fn encode(&self, parts: impl Iterator<Item = Range<u64>>) -> Result<Bytes> {
        let mut message = OverlayMessage::default();
        for (column, value) in &self.constants {
            let (column, value) = (column.clone(), value.try_into()?);
            message.constants.push(ConstantMessage { column, value });
        }
        let mut deleted: RoaringBitmap = parts.flat_map(|rows| self.deleted_in(rows)).collect();
        if !deleted.is_empty() {
            deleted.optimize();
            deleted.serialize_into(&mut message.deleted)?;
        }
        Ok(message.encode_to_vec().into())
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let malformed = || exec_datafusion_err!("a file's constants or deleted rows are malformed");
        let message = OverlayMessage::decode(bytes).map_err(|_| malformed())?;
        let constant = |it: ConstantMessage| Ok((it.column, ScalarValue::try_from(&it.value)?));
        let constants = message.constants.into_iter().map(constant);
        let deleted = Some(message.deleted.as_slice()).filter(|bytes| !bytes.is_empty());
        let deleted = deleted.map(RoaringBitmap::deserialize_from).transpose();
        Ok(Self {
            constants: constants.collect::<Result<_>>()?,
            deleted: deleted.map_err(|_| malformed())?.map(Arc::new),
        })
    }
}

/// The part of `rows` that a bitmap can hold, if there is any.
fn narrowed(rows: Range<u64>) -> Option<std::ops::RangeInclusive<u32>> {
    let last = rows.end.checked_sub(1).filter(|last| *last >= rows.start)?;
    Some(u32::try_from(rows.start).ok()?..=u32::try_from(last).unwrap_or(u32::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_rows_of_the_parts_travel() {
        let overlay = Overlay {
            constants: vec![("k".to_owned(), ScalarValue::Date32(None))],
            deleted: Some(Arc::new([0, 9, 10, 19, 20, 35, u32::MAX].into())),
        };
        let sent = overlay.encode([10..20, 20..20, 30..1 << 40].into_iter());
        let received = Overlay::decode(&sent.unwrap()).unwrap();
        assert_eq!(received.constants, overlay.constants);
        let rows: Vec<u32> = received.deleted_in(0..u64::MAX).collect();
        assert_eq!(rows, [10, 19, 35, u32::MAX]);
        assert_eq!(received.deleted_count(1 << 32..1 << 33), 0);
        assert!(
            Overlay::default()
                .encode([].into_iter())
                .unwrap()
                .is_empty()
        );
        assert!(Overlay::decode(&[0x12, 2, 1, 2]).is_err());
    }
}
