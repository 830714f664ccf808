//! The rights of a connection.

use crate::{Error, Result};

/// The rights of a [connection](crate::Nearside::connection).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Queries, its own settings and temporary views.
    ReadOnly,
    /// Also tables and views that others see, and writing files.
    ReadWrite,
    /// Also loading WebAssembly modules, as functions or tasks.
    Administrator,
}

impl Access {
    pub(crate) fn check_writing(self, what: &str) -> Result<()> {
        match self {
            Self::ReadWrite | Self::Administrator => Ok(()),
            Self::ReadOnly => Err(Error::denied(format!(
                "{what} needs write access, and this user is read-only"
            ))),
        }
    }

    pub(crate) fn check_loading(self) -> Result<()> {
        match self {
            Self::Administrator => Ok(()),
            Self::ReadOnly | Self::ReadWrite => Err(Error::denied(
                "only an administrator may load a module or drop its function",
            )),
        }
    }
}
