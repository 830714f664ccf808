//! Registered memory, and how the limit on locked memory is shared out.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::{fs, io};

use memmap2::{Advice, MmapMut, MmapRaw};
use sideway::ibverbs::AccessFlags;
use sideway::ibverbs::memory_region::{MemoryRegion, RegisterMemoryRegionErrorKind};
use sideway::ibverbs::protection_domain::ProtectionDomain;

const LARGEST_POOL: usize = 16 << 20;
const SMALLEST_POOL: usize = 64 << 10;

/// Memory of our own that stays registered.
#[derive(Debug)]
pub(super) struct BufferPool {
    // Declared first, so that the device loses the memory before it is unmapped.
    pub(super) region: Arc<MemoryRegion>,
    memory: MmapRaw,
}

impl BufferPool {
    /// Takes at most an eighth of the limit, since a process has several peers.
    pub(super) fn for_exposing(domain: &Arc<ProtectionDomain>) -> io::Result<BufferPool> {
        // Without write access the kernel might pin pages that our first store replaces.
        let access = AccessFlags::LocalWrite | AccessFlags::RemoteRead;
        BufferPool::at_most(lock_limit() / 8, domain, access)
    }

    /// Takes half as much, since a body need not fit it.
    pub(super) fn for_receiving(domain: &Arc<ProtectionDomain>) -> io::Result<BufferPool> {
        BufferPool::at_most(lock_limit() / 16, domain, AccessFlags::LocalWrite)
    }

    pub(super) fn len(&self) -> usize {
        self.memory.len()
    }

    pub(super) fn at(&self, offset: usize) -> *mut u8 {
        self.memory.as_mut_ptr().wrapping_add(offset)
    }

    fn at_most(
        share: usize,
        domain: &Arc<ProtectionDomain>,
        access: AccessFlags,
    ) -> io::Result<BufferPool> {
        let mut bytes = 1 << share.clamp(SMALLEST_POOL, LARGEST_POOL).ilog2();
        loop {
            match BufferPool::exactly(bytes, domain, access) {
                Ok(pool) => return Ok(pool),
                Err(_) if bytes > SMALLEST_POOL => bytes /= 2,
                Err(error) => {
                    let message = format!("cannot lock memory for RDMA (see `ulimit -l`): {error}");
                    return Err(io::Error::new(error.kind(), message));
                }
            }
        }
    }

    fn exactly(
        bytes: usize,
        domain: &Arc<ProtectionDomain>,
        access: AccessFlags,
    ) -> io::Result<BufferPool> {
        let memory = MmapRaw::from(MmapMut::map_anon(bytes)?);
        // Before Linux 5.12, a fork could leave the device with the child's copy of a page.
        memory.advise(Advice::DontFork)?;
        // SAFETY: the pool keeps the memory for longer than the region.
        let region = unsafe { register(domain, memory.as_ptr(), bytes, access) }?;
        Ok(BufferPool { region, memory })
    }
}

/// # Safety
///
/// The memory stays mapped, and may be used as `access` says, until the result is dropped.
pub(super) unsafe fn register(
    domain: &Arc<ProtectionDomain>,
    start: *const u8,
    bytes: usize,
    access: AccessFlags,
) -> io::Result<Arc<MemoryRegion>> {
    // SAFETY: the caller vouches for the memory.
    unsafe { domain.reg_mr(start as usize, bytes, access) }.map_err(|error| match error.0 {
        RegisterMemoryRegionErrorKind::Ibverbs(cause) => cause,
        other => io::Error::other(other.to_string()),
    })
}

static BYTES_IN_PLACE: AtomicUsize = AtomicUsize::new(0);

/// Leave to register a body in place. Together they get half of the limit, so
/// that they do not starve the pool of a link that has yet to receive.
#[derive(Debug)]
pub(super) struct LockedBudget(usize);

impl LockedBudget {
    pub(super) fn take(bytes: usize) -> Option<LockedBudget> {
        let limit = lock_limit() / 2;
        let add = |taken: usize| taken.checked_add(bytes).filter(|sum| *sum <= limit);
        BYTES_IN_PLACE.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(LockedBudget(bytes))
    }
}

impl Drop for LockedBudget {
    fn drop(&mut self) {
        BYTES_IN_PLACE.fetch_sub(self.0, Relaxed);
    }
}

/// How many bytes this process may register in all.
fn lock_limit() -> usize {
    static IS_EXEMPT: LazyLock<bool> = LazyLock::new(|| has_cap_ipc_lock().unwrap_or(false));
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the call fills `limit`, which outlives it.
    if *IS_EXEMPT || unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) } != 0 {
        return usize::MAX;
    }
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
}

fn has_cap_ipc_lock() -> Option<bool> {
    const CAP_IPC_LOCK: u64 = 1 << 14;
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let effective = status
        .lines()
        .find_map(|line| line.strip_prefix("CapEff:"))?;
    Some(u64::from_str_radix(effective.trim(), 16).ok()? & CAP_IPC_LOCK != 0)
}
