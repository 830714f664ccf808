//! A reliable-connected queue pair, alone in its protection domain.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::{Arc, OnceLock};

use nearside_rpc::RemoteBody;
use parking_lot::Mutex;
use sideway::ibverbs::AccessFlags;
use sideway::ibverbs::address::AddressHandleAttribute;
use sideway::ibverbs::device::DeviceInfo;
use sideway::ibverbs::protection_domain::ProtectionDomain;
use sideway::ibverbs::queue_pair::{
    BasicQueuePair, PostSendGuard, QueuePair as _, QueuePairAttribute, QueuePairState,
    SetScatterGatherEntry, WorkRequestFlags,
};

use super::cannot;
use super::completions::Completions;
use super::details::{Details, LARGEST_NUMBER};
use super::port::Port;
use super::route::Route;

const DEPTH: i32 = 64;
/// 4.096 µs × 2¹⁷ is half a second, so with the retries a dead peer shows after about four.
const ACK_TIMEOUT_EXPONENT: u8 = 17;
const RETRIES: u8 = 7;
const HOP_LIMIT: u8 = 64;

#[derive(Debug)]
pub(super) struct QueuePair {
    raw: Mutex<BasicQueuePair>,
    pub(super) domain: Arc<ProtectionDomain>,
    pub(super) completions: Completions,
    /// How many reads may be posted and not yet completed.
    pub(super) depth: usize,
    pub(super) local: Details,
    peer: OnceLock<(Details, Option<Route>)>,
    device: String,
    port: u8,
    gid_index: u8,
    /// How many reads the device can have on the wire.
    issued_reads: u8,
}

impl QueuePair {
    pub(super) fn new(port: &Port) -> io::Result<QueuePair> {
        let device = &port.device;
        let limits = device.query_device();
        let limits = limits.map_err(cannot("query the RDMA device"))?;
        let depth = DEPTH.min(limits.max_qp_wr()).min(limits.max_cqe()).max(1);
        let domain = device.alloc_pd();
        let domain = domain.map_err(cannot("make an RDMA protection domain"))?;
        let completions = Completions::new(device, depth as u32)?;
        let raw = domain
            .create_qp_builder()
            .setup_max_send_wr(depth as u32)
            .setup_max_recv_wr(1)
            .setup_send_cq(completions.queue())
            .setup_recv_cq(completions.queue())
            .build()
            .map_err(cannot("make an RDMA queue pair"))?;
        let local = Details {
            protocol: port.gid.gid_type(),
            mtu: port.attributes.active_mtu(),
            served_reads: limits.max_qp_rd_atom().clamp(0, DEPTH) as u8,
            queue_pair: raw.qp_number(),
            // Random, so that late packets for an earlier owner of the number do not fit.
            first_packet: RandomState::new().hash_one(()) as u32 & LARGEST_NUMBER,
            largest_message: port.attributes.attr.max_msg_sz,
            lid: port.attributes.lid(),
            gid: port.gid.gid(),
            address: port.address,
        };
        Ok(QueuePair {
            raw: Mutex::new(raw),
            domain,
            completions,
            depth: depth as usize,
            local,
            peer: OnceLock::new(),
            device: device.name(),
            port: port.number,
            gid_index: port.gid.gid_index() as u8,
            issued_reads: limits.max_qp_init_rd_atom().clamp(0, DEPTH) as u8,
        })
    }

    pub(super) fn connect(&self, peer: Details) -> io::Result<()> {
        let mut raw = self.raw.lock();
        if self.peer.get().is_some() {
            return Err(io::Error::other("the RDMA link is already connected"));
        }
        let found = Route::resolve(self.local.address, peer.address, &self.device, self.port)
            .inspect_err(|error| {
                let peer = peer.address;
                log::info!("RDMA to {peer} takes the default partition and service level, as its route is not known: {error}");
            })
            .ok();
        let route = found.unwrap_or_default();
        raw.modify(
            QueuePairAttribute::new()
                .setup_state(QueuePairState::Init)
                .setup_pkey_index(route.partition_key_index)
                .setup_port(self.port)
                .setup_access_flags(AccessFlags::RemoteRead),
        )
        .map_err(cannot("prepare an RDMA queue pair"))?;
        // RoCE ignores the LID. Some InfiniBand ports need the GID, and all accept it.
        let mut path = AddressHandleAttribute::new();
        path.setup_port(self.port)
            .setup_dest_lid(peer.lid)
            .setup_service_level(route.service_level)
            .setup_grh(&peer.gid, 0, self.gid_index, HOP_LIMIT, route.traffic_class);
        raw.modify(
            QueuePairAttribute::new()
                .setup_state(QueuePairState::ReadyToReceive)
                .setup_address_vector(&path)
                .setup_path_mtu(self.local.mtu.min(peer.mtu))
                .setup_dest_qp_num(peer.queue_pair)
                .setup_rq_psn(peer.first_packet)
                .setup_max_dest_read_atomic(self.local.served_reads)
                .setup_min_rnr_timer(0),
        )
        .map_err(cannot("reach the RDMA peer"))?;
        raw.modify(
            QueuePairAttribute::new()
                .setup_state(QueuePairState::ReadyToSend)
                .setup_sq_psn(self.local.first_packet)
                .setup_max_read_atomic(self.issued_reads.min(peer.served_reads))
                .setup_timeout(ACK_TIMEOUT_EXPONENT)
                .setup_retry_cnt(RETRIES)
                .setup_rnr_retry(0),
        )
        .map_err(cannot("start the RDMA link"))?;
        self.peer.get_or_init(|| (peer, found));
        Ok(())
    }

    /// The most that both ends allow in one read.
    pub(super) fn largest_read(&self) -> io::Result<usize> {
        let (peer, _) = self.peer.get().ok_or_else(|| {
            io::Error::new(
                io::ErrorKind::NotConnected,
                "the RDMA link is not connected",
            )
        })?;
        Ok(self.local.largest_message.min(peer.largest_message) as usize)
    }

    /// Starts to read `source`, of at most [`largest_read`](Self::largest_read)
    /// bytes. Reads complete in the order in which they were posted.
    ///
    /// # Safety
    ///
    /// `target` has room for it in the region with `local_key`. Nobody uses that
    /// room until the read completes or the region is deregistered.
    pub(super) unsafe fn post_read(
        &self,
        source: RemoteBody,
        target: *mut u8,
        local_key: u32,
    ) -> io::Result<()> {
        let mut raw = self.raw.lock();
        let mut batch = raw.start_post_send();
        let read = batch
            .construct_wr(0, WorkRequestFlags::Signaled)
            .setup_read(source.key, source.address);
        // SAFETY: the caller leaves the target to the device.
        unsafe { read.setup_sge(local_key, target as u64, source.length as u32) };
        batch.post().map_err(cannot("start an RDMA read"))
    }

    /// Makes the device give up the reads that are under way.
    pub(super) fn abort(&self) {
        let mut failed = QueuePairAttribute::new();
        failed.setup_state(QueuePairState::Error);
        if let Err(error) = self.raw.lock().modify(&failed) {
            log::debug!("a failed RDMA queue pair was not stopped: {error}");
        }
    }
}
