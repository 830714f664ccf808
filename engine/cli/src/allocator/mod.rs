//! The command's allocator, and how long it keeps freed memory.

mod middle_sizes;

use std::ffi::{c_int, c_long};
use std::time::{Duration, Instant};

#[global_allocator]
static ALLOCATOR: middle_sizes::Allocator = middle_sizes::Allocator;

/// `mi_option_purge_delay`, for which the binding has no name.
const PURGE_DELAY: c_int = 15;
const BUILTIN_DELAY_MS: c_long = 1000;
const DELAY: Duration = Duration::from_secs(10);
/// A process that is busy for a quarter of a core would soon ask for the memory again.
const BUSY_DELAY: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// More than one thread can get new pages at.
const BYTES_PER_MICROSECOND: u64 = 2 << 10;
/// Up to this, the heap may fill the whole limit, of which the program's own needs are a good part.
const SMALL_LIMIT: u64 = 512 << 20;
/// With no more than this for each thread, there is no room for mimalloc's largest pages.
const TIGHT_THREAD_BYTES: u64 = 256 << 20;

// SAFETY: mimalloc's own declarations. Any thread may call them, with any argument.
unsafe extern "C" {
    safe fn mi_option_get(option: c_int) -> c_long;
    safe fn mi_option_set(option: c_int, value: c_long);
    safe fn mi_collect(force: bool);
}

/// By default mimalloc returns memory after a second. The kernel then clears it again for the next
/// row group or query, which takes up to a quarter of a scan. So it is kept longer, while the heap
/// is well within `memory_limit`. `MIMALLOC_PURGE_DELAY` turns this off.
///
/// An empty page goes back to its arena at once, so this thread's `mi_collect` returns the pages
/// that any thread has freed.
pub(crate) fn keep_freed_memory(memory_limit: u64, threads: usize) {
    if memory_limit <= SMALL_LIMIT.max(TIGHT_THREAD_BYTES.saturating_mul(threads as u64)) {
        middle_sizes::give_to_glibc(threads);
    }
    if mi_option_get(PURGE_DELAY) != BUILTIN_DELAY_MS || heap_bytes().is_none() {
        return;
    }
    let most = (memory_limit / 4 * 3).max(memory_limit.min(SMALL_LIMIT));
    let watcher = std::thread::Builder::new().spawn(move || {
        let (mut returned, mut room) = (Instant::now(), most);
        let mut looked = (returned, processor_time());
        let may_switch = memory_limit <= SMALL_LIMIT && has_huge_pages();
        loop {
            // It looks again before the threads can have filled the room that is left.
            let filled = room / BYTES_PER_MICROSECOND / threads.max(1) as u64;
            std::thread::sleep(Duration::from_micros(filled).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
            room = heap_bytes().map_or(0, |bytes| most.saturating_sub(bytes));
            // A touch of one returned byte brings back 2 MiB, which a small limit has no room for.
            if may_switch && has_huge_pages() != (room > most / 4) {
                allow_huge_pages(room > most / 4);
            }
            let mut is_idle = false;
            if looked.0.elapsed() > DELAY {
                is_idle = processor_time().saturating_sub(looked.1) < DELAY / 4;
                looked = (Instant::now(), processor_time());
            }
            // mimalloc returns memory only when it is called, which an idle process never does.
            if room == 0 || is_idle || returned.elapsed() > BUSY_DELAY {
                mi_collect(true);
                middle_sizes::return_freed();
                returned = Instant::now();
            }
        }
    });
    if watcher.is_ok() {
        mi_option_set(PURGE_DELAY, BUSY_DELAY.as_millis() as c_long);
    }
}

fn processor_time() -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the call only writes `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(target_os = "linux")]
fn has_huge_pages() -> bool {
    // SAFETY: the call only reads a flag.
    unsafe { libc::prctl(libc::PR_GET_THP_DISABLE, 0_usize, 0_usize, 0_usize, 0_usize) == 0 }
}

#[cfg(target_os = "linux")]
fn allow_huge_pages(is_allowed: bool) {
    let is_disabled = usize::from(!is_allowed);
    // SAFETY: the call only sets a flag, for the pages that are touched from now on.
    unsafe {
        libc::prctl(
            libc::PR_SET_THP_DISABLE,
            is_disabled,
            0_usize,
            0_usize,
            0_usize,
        )
    };
}

#[cfg(not(target_os = "linux"))]
fn has_huge_pages() -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
fn allow_huge_pages(_: bool) {}

/// Without mapped files, such as the cache.
fn heap_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
}
