//! The choice between RDMA and TCP.

use std::io;
use std::str::FromStr;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, config_err};
use nearside_rpc::{Fabric, Security};

/// How the bodies of batches travel between processes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// RDMA between each pair of processes whose devices reach each other and that use no TLS. Otherwise TCP.
    #[default]
    Auto,
    /// RDMA, whose bodies go in the clear even with TLS. A missing device or a peer that it cannot reach is an error.
    Rdma,
    /// TCP alone, inside TLS if that is on.
    Tcp,
}

impl FromStr for Transport {
    type Err = DataFusionError;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "rdma" => Ok(Self::Rdma),
            "tcp" => Ok(Self::Tcp),
            _ => config_err!("the transport is auto, rdma or tcp, not '{text}'"),
        }
    }
}

/// Finds this machine's RDMA devices, as `nearside_rdma::open` does.
pub type OpenFabric = fn() -> io::Result<Arc<dyn Fabric>>;

impl Transport {
    /// The devices that it would use, or why it uses none.
    pub fn fabric(
        self,
        open: Option<OpenFabric>,
        security: &Security,
    ) -> Result<Arc<dyn Fabric>, String> {
        match (self, open) {
            (Self::Tcp, _) => Err("the transport is set to tcp".to_owned()),
            (_, None) => Err("this program was given no RDMA support".to_owned()),
            (Self::Auto, _) if security.has_tls() => Err(
                "TLS is on, and RDMA would go around it; --transport rdma allows that".to_owned(),
            ),
            (_, Some(open)) => open().map_err(|error| error.to_string()),
        }
    }
}
