//! The command's allocator, and how long it keeps freed memory.

use std::ffi::{c_int, c_long};
use std::time::{Duration, Instant};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, for which the binding has no name.
const PURGE_DELAY: c_int = 15;
const BUILTIN_DELAY_MS: c_long = 1000;
const DELAY: Duration = Duration::from_secs(10);
const WATCH_PAUSE: Duration = Duration::from_millis(100);

// SAFETY: mimalloc's own declarations. Any thread may call them, with any argument.
unsafe extern "C" {
    safe fn mi_option_get(option: c_int) -> c_long;
    safe fn mi_option_set(option: c_int, value: c_long);
    safe fn mi_collect(force: bool);
}

/// By default mimalloc returns memory after a second. The kernel then clears it again for the next
/// row group or query, which takes up to a quarter of a scan. So it is kept longer, while the heap
/// is under three quarters of `memory_limit`. `MIMALLOC_PURGE_DELAY` turns this off.
pub(crate) fn keep_freed_memory(memory_limit: u64) {
    if mi_option_get(PURGE_DELAY) != BUILTIN_DELAY_MS || heap_bytes().is_none() {
        return;
    }
    let watcher = std::thread::Builder::new().spawn(move || {
        let mut returned = Instant::now();
        loop {
            std::thread::sleep(WATCH_PAUSE);
            let is_tight = heap_bytes().is_none_or(|bytes| bytes > memory_limit / 4 * 3);
            // mimalloc returns memory only when it is called, which an idle process never does.
            if is_tight || returned.elapsed() > DELAY {
                mi_collect(true);
                returned = Instant::now();
            }
        }
    });
    if watcher.is_ok() {
        mi_option_set(PURGE_DELAY, DELAY.as_millis() as c_long);
    }
}

/// Without mapped files, such as the cache.
fn heap_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
}
