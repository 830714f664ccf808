//! Finding the devices, and choosing the port and GID of a link.

use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use nearside_rpc::{Fabric, Link};
use sideway::ibverbs::address::{GidEntry, GidType};
use sideway::ibverbs::device::{DeviceInfo, DeviceList, GetDeviceListErrorKind, TransportType};
use sideway::ibverbs::device_context::{DeviceContext, PortAttr, PortState};

use super::cannot;
use super::link::VerbsLink;

#[derive(Debug)]
pub(crate) struct Devices(Vec<Arc<DeviceContext>>);

/// An active port, with one of its GIDs.
pub(super) struct Port {
    pub(super) device: Arc<DeviceContext>,
    pub(super) number: u8,
    pub(super) attributes: PortAttr,
    pub(super) gid: GidEntry,
}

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

impl Port {
    fn describe(&self) -> String {
        let address = match self.gid.gid_type() {
            GidType::InfiniBand => format!("InfiniBand, LID {}", self.attributes.lid()),
            GidType::RoceV1 => format!("RoCEv1, {}", address_of(&self.gid)),
            GidType::RoceV2 => format!("RoCEv2, {}", address_of(&self.gid)),
        };
        format!("{} port {} ({address})", self.device.name(), self.number)
    }
}

/// Each with the GID that suits `local` best.
fn active_ports(device: &Arc<DeviceContext>, local: Option<IpAddr>) -> io::Result<Vec<Port>> {
    let limits = device.query_device().map_err(cannot("query the device"))?;
    // Before the GID table, where sideway panics at a port that cannot be queried.
    let ports = (1..=limits.phys_port_cnt())
        .map(|number| device.query_port(number).map(|port| (number, port)))
        .collect::<Result<Vec<_>, _>>()
        .map_err(cannot("query a port"))?;
    let gids = device.query_gid_table().map_err(cannot("list the GIDs"))?;
    let with_best_gid = |(number, attributes)| {
        let gid = *gids
            .iter()
            .filter(|gid| gid.port_num() == u32::from(number) && !gid.gid().is_zero())
            .filter(|gid| u8::try_from(gid.gid_index()).is_ok())
            .min_by_key(|gid| unsuitability(gid, local))?;
        Some(Port {
            device: Arc::clone(device),
            number,
            attributes,
            gid,
        })
    };
    Ok(ports
        .into_iter()
        .filter(|(_, port)| port.port_state() == PortState::Active)
        .filter_map(with_best_gid)
        .collect())
}

/// Failing the address itself, prefers what can be routed and what the peer is likeliest to choose.
fn unsuitability(gid: &GidEntry, local: Option<IpAddr>) -> [bool; 4] {
    [
        !has_address(gid, local),
        gid.gid_type() == GidType::RoceV1,
        gid.gid_type() != GidType::InfiniBand && gid.gid().is_unicast_link_local(),
        address_of(gid).is_ipv6(),
    ]
}

fn has_address(gid: &GidEntry, local: Option<IpAddr>) -> bool {
    local.is_some_and(|local| local.to_canonical() == address_of(gid))
}

fn address_of(gid: &GidEntry) -> IpAddr {
    Ipv6Addr::from(gid.gid()).to_canonical()
}

fn no_active_device() -> io::Error {
    io::Error::new(
        io::ErrorKind::NotFound,
        "this machine has no active RDMA device",
    )
}
