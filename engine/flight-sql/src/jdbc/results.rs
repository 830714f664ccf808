//! The driver describes a result by the schema that was announced, and reads it by that of the stream.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::Jdbc;

impl Jdbc {
    /// The schema in which to stream a result that was announced as `announced`.
    pub(crate) fn streamed(&self, announced: &Schema, session_zone: Option<&str>) -> SchemaRef {
        let zone = self.zone.as_deref().or(session_zone).unwrap_or("UTC");
        let is_in_utc = matches!(self.zone.as_deref(), Some("UTC" | "Etc/UTC" | "GMT"));
        let fields = announced.fields().iter().map(|field| {
            let data_type = match field.data_type() {
                // `getTimestamp` gives the right instant only if the column's zone is the JVM's.
                DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some(zone.into())),
                // It shifts these by the JVM's offset, but parses their text rightly in any zone.
                DataType::Timestamp(_, None) | DataType::Time32(_) | DataType::Time64(_)
                    if !is_in_utc =>
                {
                    DataType::Utf8
                }
                other => other.clone(),
            };
            Field::clone(field).with_data_type(data_type)
        });
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }
}
