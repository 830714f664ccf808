//! Sleeping until a read completes, or until another thread rings.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use rdma_mummy_sys::{
    ibv_ack_cq_events, ibv_get_cq_event, ibv_req_notify_cq, ibv_wc_status, ibv_wc_status_str,
};
use sideway::ibverbs::completion::{
    BasicCompletionQueue, CompletionChannel, CompletionQueue, PollCompletionQueueError,
};
use sideway::ibverbs::device_context::DeviceContext;

use super::cannot;

#[derive(Debug)]
pub(super) struct Completions {
    queue: Arc<BasicCompletionQueue>,
    channel: Arc<CompletionChannel>,
    bell: File,
}

impl Completions {
    pub(super) fn new(device: &Arc<DeviceContext>, depth: u32) -> io::Result<Completions> {
        let channel = device.create_comp_channel();
        let channel = channel.map_err(cannot("make an RDMA completion channel"))?;
        let queue = device
            .create_cq_builder()
            .setup_cqe(depth)
            .setup_comp_channel(&channel, 0)
            .build()
            .map_err(cannot("make an RDMA completion queue"))?;
        // SAFETY: the call takes no pointer.
        let bell = check(unsafe { libc::eventfd(0, libc::EFD_CLOEXEC) })?;
        let completions = Completions {
            queue,
            channel,
            // SAFETY: the descriptor is open, and nothing else owns it.
            bell: unsafe { File::from_raw_fd(bell) },
        };
        completions.request_event()?;
        Ok(completions)
    }

    pub(super) fn queue(&self) -> Arc<BasicCompletionQueue> {
        Arc::clone(&self.queue)
    }

    /// Ends the current or next [`wait`](Self::wait).
    pub(super) fn ring(&self) {
        // Only an overflow of its 64-bit counter could fail this.
        let _ = (&self.bell).write(&1u64.to_ne_bytes());
    }

    /// Sleeps until something happens, and returns how many reads have
    /// completed since the last call. For one thread only.
    pub(super) fn wait(&self, timeout: Option<Duration>) -> io::Result<usize> {
        let mut watched =
            [self.channel.as_raw_fd(), self.bell.as_raw_fd()].map(|fd| libc::pollfd {
                fd,
                events: libc::POLLIN,
                revents: 0,
            });
        let timeout = timeout.map_or(-1, |timeout| timeout.as_millis() as libc::c_int);
        // SAFETY: `watched` has two entries, and outlives the call.
        if let Err(error) = check(unsafe { libc::poll(watched.as_mut_ptr(), 2, timeout) })
            && error.kind() != io::ErrorKind::Interrupted
        {
            return Err(error);
        }
        let [has_event, has_rung] = watched.map(|watched| watched.revents != 0);
        if has_rung {
            (&self.bell).read_exact(&mut [0; 8])?;
        }
        if has_event {
            self.take_event()?;
            // Before the queue is drained, or a completion in between would wake nobody.
            self.request_event()?;
        }
        self.drain()
    }

    fn request_event(&self) -> io::Result<()> {
        // SAFETY: the queue lives as long as `self`.
        match unsafe { ibv_req_notify_cq(self.queue.cq().as_ptr(), 0) } {
            0 => Ok(()),
            code => Err(io::Error::from_raw_os_error(code)),
        }
    }

    fn take_event(&self) -> io::Result<()> {
        let (mut queue, mut context) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the channel lives as long as `self`, and the call fills the two pointers.
        check(unsafe {
            ibv_get_cq_event(
                self.channel.comp_channel().as_ptr(),
                &mut queue,
                &mut context,
            )
        })?;
        // SAFETY: `queue` is ours, and has this one event to acknowledge.
        unsafe { ibv_ack_cq_events(queue, 1) };
        Ok(())
    }

    fn drain(&self) -> io::Result<usize> {
        let mut completions = match self.queue.start_poll() {
            Err(PollCompletionQueueError::CompletionQueueEmpty) => return Ok(0),
            polled => polled.map_err(cannot("poll for RDMA completions"))?,
        };
        completions.try_fold(0, |count, completion| match completion.status() {
            ibv_wc_status::IBV_WC_SUCCESS => Ok(count + 1),
            status => Err(failed_read(status)),
        })
    }
}

fn failed_read(status: ibv_wc_status::Type) -> io::Error {
    // SAFETY: libibverbs, which is loaded, has a static string for any status.
    let reason = unsafe { CStr::from_ptr(ibv_wc_status_str(status)) }.to_string_lossy();
    let kind = match status {
        ibv_wc_status::IBV_WC_RETRY_EXC_ERR => io::ErrorKind::TimedOut,
        ibv_wc_status::IBV_WC_REM_ACCESS_ERR => io::ErrorKind::PermissionDenied,
        _ => io::ErrorKind::Other,
    };
    io::Error::new(kind, format!("an RDMA read failed: {reason}"))
}

fn check(status: libc::c_int) -> io::Result<libc::c_int> {
    if status < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(status)
}
