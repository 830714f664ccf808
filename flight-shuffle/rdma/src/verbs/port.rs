//! A device's port, and the address by which a peer reaches it.

use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use sideway::ibverbs::address::{GidEntry, GidType};
use sideway::ibverbs::device::DeviceInfo;
use sideway::ibverbs::device_context::{DeviceContext, PortAttr, PortState};

use super::cannot;

/// An active port, with one of its GIDs.
pub(super) struct Port {
    pub(super) device: Arc<DeviceContext>,
    pub(super) number: u8,
    pub(super) attributes: PortAttr,
    pub(super) gid: GidEntry,
    /// A RoCE GID is an IP address. On InfiniBand it is that of IPoIB, if the caller's is that.
    pub(super) address: IpAddr,
}

impl Port {
    pub(super) fn describe(&self) -> String {
        let address = match self.gid.gid_type() {
            GidType::InfiniBand => format!("InfiniBand, LID {}", self.attributes.lid()),
            GidType::RoceV1 => format!("RoCEv1, {}", address_of(&self.gid)),
            GidType::RoceV2 => format!("RoCEv2, {}", address_of(&self.gid)),
        };
        format!("{} port {} ({address})", self.device.name(), self.number)
    }
}

/// Each with the GID that suits `local` best.
pub(super) fn active_ports(
    device: &Arc<DeviceContext>,
    local: Option<IpAddr>,
) -> io::Result<Vec<Port>> {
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
        let address = match gid.gid_type() {
            GidType::InfiniBand => local.unwrap_or(Ipv6Addr::UNSPECIFIED.into()).to_canonical(),
            _ => address_of(&gid),
        };
        Some(Port {
            address,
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
pub(super) fn unsuitability(gid: &GidEntry, local: Option<IpAddr>) -> [bool; 4] {
    [
        !has_address(gid, local),
        gid.gid_type() == GidType::RoceV1,
        gid.gid_type() != GidType::InfiniBand && gid.gid().is_unicast_link_local(),
        address_of(gid).is_ipv6(),
    ]
}

pub(super) fn has_address(gid: &GidEntry, local: Option<IpAddr>) -> bool {
    local.is_some_and(|local| local.to_canonical() == address_of(gid))
}

pub(super) fn address_of(gid: &GidEntry) -> IpAddr {
    Ipv6Addr::from(gid.gid()).to_canonical()
}
