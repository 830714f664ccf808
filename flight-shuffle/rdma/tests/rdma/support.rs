//! Connected links, bodies that can be told apart, and child processes.

use std::net::IpAddr;
use std::process::Command;
use std::sync::Arc;
use std::{env, io, thread};

use bytes::Bytes;
use nearside_rpc::{Fabric, Link, RemoteBody};
use tokio::runtime::Builder;

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;

pub(crate) fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} must be set, as in .ci/guest"))
}

pub(crate) fn address() -> IpAddr {
    setting("TEST_RDMA_ADDRESS").parse().unwrap()
}

pub(crate) fn fabric() -> Arc<dyn Fabric> {
    nearside_rdma::open().unwrap()
}

pub(crate) fn link() -> Arc<dyn Link> {
    fabric().link(Some(address())).unwrap()
}

pub(crate) fn connect(one: &dyn Link, other: &dyn Link) {
    one.connect(&other.details()).unwrap();
    other.connect(&one.details()).unwrap();
}

pub(crate) fn pair() -> (Arc<dyn Link>, Arc<dyn Link>) {
    let (one, other) = (link(), link());
    connect(&*one, &*other);
    (one, other)
}

/// Its period is a prime, so a piece that lands in the wrong place shows.
pub(crate) fn body(number: usize, bytes: usize) -> Bytes {
    let period: Vec<_> = (0..4099)
        .map(|index: usize| ((index + number * 4099).wrapping_mul(0x9e37_79b9) >> 16) as u8)
        .collect();
    Bytes::from(period.repeat(bytes / period.len() + 1)).slice(..bytes)
}

/// On a runtime that ends with the call.
pub(crate) fn wait<T>(future: impl Future<Output = T>) -> T {
    let runtime = Builder::new_current_thread().build().unwrap();
    runtime.block_on(future)
}

pub(crate) fn read(link: &dyn Link, remote: RemoteBody) -> io::Result<Bytes> {
    wait(link.read(remote))
}

pub(crate) fn is_child() -> bool {
    env::var_os("TEST_CHILD").is_some()
}

/// Runs the calling test again, in a process where [`is_child`] holds.
pub(crate) fn this_test() -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .arg(thread::current().name().unwrap())
        .args(["--exact", "--include-ignored", "--nocapture"])
        .env("TEST_CHILD", "1");
    command
}

pub(crate) fn passes(test: &mut Command) {
    let output = test.output().unwrap();
    let [report, errors] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(
        report.contains("ok. 1 passed") && errors.is_empty(),
        "{report}{errors}"
    );
}

/// For a test that measures or limits its whole process.
pub(crate) fn in_its_own_process(test: impl FnOnce()) {
    if is_child() {
        test();
    } else {
        passes(&mut this_test());
    }
}
