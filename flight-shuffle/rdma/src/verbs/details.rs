//! What the two ends of a link tell each other.

use std::io;
use std::net::{IpAddr, Ipv6Addr};

use bytes::{Buf, BufMut};
use sideway::ibverbs::address::{Gid, GidType};
use sideway::ibverbs::device_context::Mtu;

const VERSION: u8 = 2;
const ENCODED_BYTES: usize = 50;
/// Queue pair and packet numbers have 24 bits.
pub(super) const LARGEST_NUMBER: u32 = (1 << 24) - 1;

#[derive(Clone, Copy, Debug)]
pub(super) struct Details {
    pub(super) protocol: GidType,
    pub(super) mtu: Mtu,
    /// How many reads this end can serve at once.
    pub(super) served_reads: u8,
    pub(super) queue_pair: u32,
    pub(super) first_packet: u32,
    pub(super) largest_message: u32,
    pub(super) lid: u16,
    pub(super) gid: Gid,
    /// What routes to it are asked for by. Unspecified if it has none.
    pub(super) address: IpAddr,
}

impl Details {
    pub(super) fn encode(&self) -> Vec<u8> {
        let (protocol, mtu) = (self.protocol as u8, self.mtu as u8);
        let mut bytes = vec![VERSION, protocol, mtu, self.served_reads];
        bytes.put_u32(self.queue_pair);
        bytes.put_u32(self.first_packet);
        bytes.put_u32(self.largest_message);
        bytes.put_u16(self.lid);
        bytes.put_slice(&self.gid.raw);
        bytes.put_u128(match self.address {
            IpAddr::V4(address) => address.to_ipv6_mapped().into(),
            IpAddr::V6(address) => address.into(),
        });
        bytes
    }

    /// Reads the details of a peer, and checks that this end can reach it.
    pub(super) fn decode_peer(&self, mut bytes: &[u8]) -> io::Result<Details> {
        let version = bytes.first().copied().unwrap_or(VERSION);
        require(version == VERSION, "are of another version")?;
        require(bytes.len() == ENCODED_BYTES, "have the wrong length")?;
        let [_, protocol, mtu, served_reads] = bytes.get_u32().to_be_bytes();
        require(
            protocol == self.protocol as u8,
            "are for another of InfiniBand, RoCEv1 and RoCEv2",
        )?;
        let mtus = Mtu::Mtu256 as u8..=Mtu::Mtu4096 as u8;
        require(mtus.contains(&mtu), "have an unknown MTU")?;
        let peer = Details {
            protocol: self.protocol,
            mtu: u32::from(mtu).into(),
            served_reads,
            queue_pair: bytes.get_u32(),
            first_packet: bytes.get_u32(),
            largest_message: bytes.get_u32(),
            lid: bytes.get_u16(),
            gid: Ipv6Addr::from(bytes.get_u128()).into(),
            address: Ipv6Addr::from(bytes.get_u128()).to_canonical(),
        };
        // Queue pairs 0 and 1 manage the subnet, and the last stands for multicast.
        require(
            (2..LARGEST_NUMBER).contains(&peer.queue_pair) && peer.first_packet <= LARGEST_NUMBER,
            "have an impossible queue pair or packet number",
        )?;
        require(
            peer.served_reads > 0 && peer.largest_message >= 256,
            "allow no reads",
        )?;
        require(peer.is_unicast(), "do not name one port")?;
        require(
            peer.is_ipv4() == self.is_ipv4(),
            "are for another version of IP",
        )?;
        Ok(peer)
    }

    fn is_unicast(&self) -> bool {
        const FIRST_MULTICAST_LID: u16 = 0xc000;
        let address = Ipv6Addr::from(self.gid).to_canonical();
        let has_lid = (1..FIRST_MULTICAST_LID).contains(&self.lid);
        !address.is_unspecified()
            && !address.is_multicast()
            && (has_lid || self.protocol != GidType::InfiniBand)
    }

    fn is_ipv4(&self) -> bool {
        Ipv6Addr::from(self.gid).to_ipv4_mapped().is_some()
    }
}

fn require(holds: bool, otherwise: &str) -> io::Result<()> {
    if holds {
        return Ok(());
    }
    let message = format!("the peer's RDMA details {otherwise}");
    Err(io::Error::new(io::ErrorKind::InvalidData, message))
}
