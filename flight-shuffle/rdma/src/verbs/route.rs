//! Asks the kernel's connection manager how packets to a peer must be marked.

use std::ffi::{CStr, c_int};
use std::net::IpAddr;
use std::{io, mem, ptr};

use rdma_mummy_sys::{
    ibv_get_device_name, ibv_qp_attr, ibv_qp_state, rdma_cm_id, rdma_create_id, rdma_destroy_id,
    rdma_init_qp_attr, rdma_port_space, rdma_resolve_addr, rdma_resolve_route,
};

const TIMEOUT_MILLISECONDS: c_int = 2000;

/// The default is what a fabric has that nobody has divided or given classes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Route {
    /// Where the port's table has the partition key.
    pub(super) partition_key_index: u16,
    pub(super) service_level: u8,
    pub(super) traffic_class: u8,
}

/// Has no channel of events, so its calls wait for their outcome.
struct Identifier(*mut rdma_cm_id);

impl Drop for Identifier {
    fn drop(&mut self) {
        // SAFETY: `rdma_create_id` made it, and nothing uses it after this.
        unsafe { rdma_destroy_id(self.0) };
    }
}

impl Route {
    /// The route between two addresses. It is an error if it does not leave by `port` of `device`.
    pub(super) fn resolve(from: IpAddr, to: IpAddr, device: &str, port: u8) -> io::Result<Route> {
        if from.is_unspecified() || to.is_unspecified() {
            return Err(io::Error::other("an end has no IP address"));
        }
        let mut id = ptr::null_mut();
        let space = rdma_port_space::RDMA_PS_TCP;
        // SAFETY: `id` is writable, and neither a channel nor a context is needed.
        check(unsafe { rdma_create_id(ptr::null_mut(), &mut id, ptr::null_mut(), space) })?;
        let id = Identifier(id);
        let [mut from, mut to] = [from, to].map(socket_address);
        let (from, to) = ((&raw mut from).cast(), (&raw mut to).cast());
        // SAFETY: the identifier and the addresses outlive the calls. Once the route is resolved,
        // the identifier has a device, and owns the paths. Zeros are valid attributes.
        unsafe {
            check(rdma_resolve_addr(id.0, from, to, TIMEOUT_MILLISECONDS))?;
            check(rdma_resolve_route(id.0, TIMEOUT_MILLISECONDS))?;
            let name = CStr::from_ptr(ibv_get_device_name((*(*id.0).verbs).device));
            if name.to_bytes() != device.as_bytes() || (*id.0).port_num != port {
                return Err(io::Error::other("it leaves by another port"));
            }
            let path = (*id.0).route.path_rec.as_ref();
            let path = path.ok_or_else(|| io::Error::other("it has no path"))?;
            let mut initial: ibv_qp_attr = mem::zeroed();
            initial.qp_state = ibv_qp_state::IBV_QPS_INIT;
            check(rdma_init_qp_attr(id.0, &mut initial, &mut 0))?;
            Ok(Route {
                partition_key_index: initial.pkey_index,
                service_level: path.sl,
                traffic_class: path.traffic_class,
            })
        }
    }
}

fn socket_address(address: IpAddr) -> libc::sockaddr_storage {
    // SAFETY: zeros are a valid address, and the storage has the size and alignment of every kind.
    unsafe {
        let mut storage: libc::sockaddr_storage = mem::zeroed();
        match address {
            IpAddr::V4(address) => {
                let socket = &mut *(&raw mut storage).cast::<libc::sockaddr_in>();
                socket.sin_family = libc::AF_INET as _;
                socket.sin_addr.s_addr = u32::from_ne_bytes(address.octets());
            }
            IpAddr::V6(address) => {
                let socket = &mut *(&raw mut storage).cast::<libc::sockaddr_in6>();
                socket.sin6_family = libc::AF_INET6 as _;
                socket.sin6_addr.s6_addr = address.octets();
            }
        }
        storage
    }
}

fn check(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
