//! The command's allocator, and how long it keeps freed memory.

use std::ffi::{c_int, c_long};
use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, for which the binding has no name.
const PURGE_DELAY: c_int = 15;
const STOCK_DELAY_MS: c_long = 1000;
const DELAY: Duration = Duration::from_secs(10);

// SAFETY: mimalloc's own declarations. Any thread may call them, with any argument.
unsafe extern "C" {
    safe fn mi_option_get(option: c_int) -> c_long;
    safe fn mi_option_set(option: c_int, value: c_long);
    safe fn mi_collect(force: bool);
}

/// By default mimalloc returns memory after a second. The kernel then clears it again for the
/// next row group or query, which takes up to a quarter of a scan. `MIMALLOC_PURGE_DELAY` still wins.
pub(crate) fn keep_freed_memory_longer() {
    if mi_option_get(PURGE_DELAY) != STOCK_DELAY_MS {
        return;
    }
    // It returns memory only when it is called, which an idle process would never do.
    let collector = std::thread::Builder::new().spawn(|| {
        // A thread that has never allocated has no heap, and collects nothing.
        std::hint::black_box(Box::new(0));
        loop {
            std::thread::sleep(DELAY);
            mi_collect(true);
        }
    });
    if collector.is_ok() {
        mi_option_set(PURGE_DELAY, DELAY.as_millis() as c_long);
    }
}
