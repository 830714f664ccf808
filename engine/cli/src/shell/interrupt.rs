//! Ctrl-C as a flag. tokio's handler would also call the line editor's, which
//! would then interrupt the next prompt.

use std::sync::atomic::{AtomicBool, Ordering};

static PRESSED: AtomicBool = AtomicBool::new(false);

extern "C" fn note_signal(_signal: libc::c_int) {
    PRESSED.store(true, Ordering::Relaxed);
}

/// From now on Ctrl-C sets the flag instead of ending the process.
pub(super) fn catch() {
    let handler: extern "C" fn(libc::c_int) = note_signal;
    // SAFETY: the handler only stores to an atomic, which is safe within a signal.
    unsafe { libc::signal(libc::SIGINT, handler as libc::sighandler_t) };
}

/// Whether Ctrl-C was pressed since the last call.
pub(super) fn take() -> bool {
    PRESSED.swap(false, Ordering::Relaxed)
}
