//! Finding the devices, and choosing the port and GID of a link.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use nearside_rpc::{Fabric, Link};
use sideway::ibverbs::device::{DeviceInfo, DeviceList, GetDeviceListErrorKind, TransportType};
use sideway::ibverbs::device_context::DeviceContext;

use super::cannot;
use super::link::VerbsLink;
use super::port::{Port, active_ports, has_address};

#[derive(Debug)]
pub(crate) struct Devices(Vec<Arc<DeviceContext>>);

impl Devices {
    pub(crate) fn open() -> io::Result<Devices> {
        let list = DeviceList::new().map_err(|error| {
            let code = match &error.0 {
                GetDeviceListErrorKind::Ibverbs(cause) => cause.raw_os_error(),
                _ => None,
            };
            match code {
                // What rdma-mummy-sys answers in place of a library that it could not load.
                Some(libc::EOPNOTSUPP) => io::Error::new(
                    io::ErrorKind::NotFound,
                    "RDMA needs libibverbs.so.1, which cannot be loaded",
                ),
                Some(libc::ENOSYS) => no_active_device(),
                _ => cannot("list the RDMA devices")(error),
            }
        })?;
        let (mut devices, mut refusal) = (Devices(Vec::new()), None);
        // RoCE counts as InfiniBand here. iWARP connects only through a connection manager.
        for device in &list {
            if device.transport_type() == TransportType::InfiniBand {
                match device.open() {
                    Ok(device) => devices.0.push(device),
                    Err(error) => refusal = Some(cannot("open the RDMA device")(error)),
                }
            }
        }
        if devices.ports(None).is_empty() {
            return Err(refusal.unwrap_or_else(no_active_device));
        }
        Ok(devices)
    }

    /// Asks anew each time, since ports and addresses come and go.
    fn ports(&self, local: Option<IpAddr>) -> Vec<Port> {
        let ports_of = |device| {
            active_ports(device, local)
                .inspect_err(|error| log::debug!("{} is left out: {error}", device.name()))
        };
        self.0.iter().flat_map(ports_of).flatten().collect()
    }
}

impl Fabric for Devices {
    fn describe(&self) -> String {
        let ports: Vec<_> = self.ports(None).iter().map(Port::describe).collect();
        if ports.is_empty() {
            return no_active_device().to_string();
        }
        ports.join(", ")
    }

    fn link(&self, local: Option<IpAddr>) -> io::Result<Arc<dyn Link>> {
        let ports = self.ports(local);
        let port = (ports.iter().find(|port| has_address(&port.gid, local)))
            .or(ports.first())
            .ok_or_else(no_active_device)?;
        Ok(Arc::new(VerbsLink::new(port)?))
    }
}

fn no_active_device() -> io::Error {
    io::Error::new(
        io::ErrorKind::NotFound,
        "this machine has no active RDMA device",
    )
}
