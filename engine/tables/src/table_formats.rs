//! Tells a Delta or Iceberg table by what lies at its location, and opens it.

use std::sync::Arc;

use datafusion::common::{Result, not_impl_err};
use nearside_physical_plans::LakeTable;
use object_store::ObjectStoreExt;
use serde::Deserialize;
use serde::de::IgnoredAny;

#[cfg(feature = "delta")]
use crate::delta::DeltaLog;
#[cfg(feature = "iceberg")]
use crate::iceberg::IcebergLog;
use crate::kind::without_gz;
use crate::protocol::{Governed, Protocol, is_iceberg_metadata};
use crate::versioned::{TableLog, VersionedTable};
use crate::{Lake, Location};

/// A larger JSON file is data, whatever its name.
const MAX_METADATA_BYTES: u64 = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TableFormat {
    Delta,
    Iceberg,
}

/// With their names in `STORED AS`.
pub(crate) const TABLE_FORMATS: [(&str, TableFormat); 2] = [
    ("DELTA", TableFormat::Delta),
    ("ICEBERG", TableFormat::Iceberg),
];

/// What every Iceberg metadata file has.
#[derive(Deserialize)]
struct IcebergMetadata {
    #[serde(rename = "format-version")]
    _version: u8,
    #[serde(rename = "last-column-id")]
    _last_column: IgnoredAny,
}

impl Lake {
    /// The format that this process has read `location` in before.
    pub(crate) fn known_format(self: &Arc<Self>, location: &Location) -> Option<TableFormat> {
        let is_known = |format: &TableFormat| {
            (self.log(*format, location)).is_some_and(|(_, is_known)| is_known)
        };
        TABLE_FORMATS.map(|it| it.1).into_iter().find(is_known)
    }

    /// The format whose log is in the folder `location`. A table with both logs is read as Delta.
    pub(crate) async fn format_in(&self, location: &Location) -> Result<Option<TableFormat>> {
        if location.glob.is_some() {
            return Ok(None);
        }
        let store = self.stores.store(&location.store)?;
        let log = Governed::table_format_in(store.objects().as_ref(), &location.path).await?;
        Ok(log.map(|log| match log.protocol {
            Protocol::Delta => TableFormat::Delta,
            _ => TableFormat::Iceberg,
        }))
    }

    /// Whether `location` is an Iceberg metadata file, and not JSON data.
    pub(crate) async fn is_iceberg_file(&self, location: &Location) -> Result<bool> {
        let name = location.path.filename().unwrap_or_default();
        if location.glob.is_some() || !without_gz(name).unwrap_or(name).ends_with("metadata.json") {
            return Ok(false);
        }
        if is_iceberg_metadata(name) {
            return Ok(true);
        }
        let store = self.stores.store(&location.store)?;
        // Reading it as JSON then says what is wrong.
        Ok(match store.objects().get(&location.path).await {
            Ok(file) if file.meta.size <= MAX_METADATA_BYTES => {
                serde_json::from_slice::<IcebergMetadata>(&file.bytes().await?).is_ok()
            }
            _ => false,
        })
    }

    /// The newest version of the table at `location`.
    pub(crate) async fn table_in(
        self: &Arc<Self>,
        format: TableFormat,
        location: &Location,
    ) -> Result<LakeTable> {
        if location.glob.is_some() {
            return not_impl_err!("a pattern of {format:?} tables; name one table's folder");
        }
        match self.log(format, location) {
            Some((log, _)) => VersionedTable::open(self.clone(), log, None).await,
            None => not_impl_err!("{format:?} tables such as {location}, in this build"),
        }
    }

    /// With whether it has been read before. `None` if the build lacks the format.
    fn log(
        self: &Arc<Self>,
        format: TableFormat,
        location: &Location,
    ) -> Option<(Arc<dyn TableLog>, bool)> {
        match (format, location) {
            #[cfg(feature = "delta")]
            (TableFormat::Delta, location) => {
                let log = Arc::new(DeltaLog::new(self.clone(), location.clone()));
                Some((log.clone(), log.is_known()))
            }
            #[cfg(feature = "iceberg")]
            (TableFormat::Iceberg, location) => {
                let log = Arc::new(IcebergLog::at(self.clone(), location.clone()));
                Some((log.clone(), log.is_known()))
            }
            #[cfg(not(all(feature = "delta", feature = "iceberg")))]
            _ => None,
        }
    }
}
