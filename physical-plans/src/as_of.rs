//! What a version clause names. SQL binds it, and a table's log resolves it.

use std::fmt;

use chrono::{DateTime, Utc};

/// An earlier state of a Delta or Iceberg table.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum AsOf {
    /// A Delta version, or the id of an Iceberg snapshot.
    Version(i64),
    /// An Iceberg branch or tag.
    Reference(String),
    /// The last commit at or before that time.
    Time(DateTime<Utc>),
}

impl fmt::Display for AsOf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Version(version) => write!(f, "version {version}"),
            Self::Reference(name) => write!(f, "version '{name}'"),
            Self::Time(time) => write!(f, "{time}"),
        }
    }
}
