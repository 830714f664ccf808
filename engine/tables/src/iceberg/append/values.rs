//! Single values as manifests hold them.

use ::iceberg::spec::{Datum, PrimitiveType};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err, internal_err};

/// The value whose single-value serialization is `bytes`.
pub(super) fn datum(bytes: &[u8], of: &PrimitiveType) -> Result<Datum> {
    Datum::try_from_bytes(bytes, of.clone())
        .map_err(|error| internal_datafusion_err!("a value is no {of}: {}", error.message()))
}

/// A value of a stored column or of a partition field. `None` is NULL.
pub(super) fn datum_of(value: &ScalarValue, of: &PrimitiveType) -> Result<Option<Datum>> {
    use ScalarValue as S;
    let bytes = match value {
        _ if value.is_null() => return Ok(None),
        S::Boolean(Some(value)) => vec![u8::from(*value)],
        S::Int32(Some(value)) | S::Date32(Some(value)) => value.to_le_bytes().to_vec(),
        S::Int64(Some(value))
        | S::Time64Microsecond(Some(value))
        | S::TimestampMicrosecond(Some(value), _)
        | S::TimestampNanosecond(Some(value), _) => value.to_le_bytes().to_vec(),
        S::Float32(Some(value)) => value.to_le_bytes().to_vec(),
        S::Float64(Some(value)) => value.to_le_bytes().to_vec(),
        S::Decimal128(Some(value), ..) => value.to_be_bytes().to_vec(),
        S::Utf8View(Some(text)) => text.clone().into_bytes(),
        S::BinaryView(Some(bytes)) | S::FixedSizeBinary(_, Some(bytes)) => bytes.clone(),
        _ => return internal_err!("a value of {} is no {of}", value.data_type()),
    };
    datum(&bytes, of).map(Some)
}

/// The first `width` code points.
pub(super) fn text_prefix(text: &str, width: usize) -> &str {
    let end = text.char_indices().nth(width);
    end.map_or(text, |(end, _)| &text[..end])
}

/// The first `width` bytes.
pub(super) fn bytes_prefix(bytes: &[u8], width: usize) -> &[u8] {
    bytes.get(..width).unwrap_or(bytes)
}
