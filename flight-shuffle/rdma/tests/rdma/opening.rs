//! Machines and builds that have no RDMA.

#[test]
#[cfg(not(feature = "rdma"))]
fn a_build_without_the_feature_names_it() {
    let refusal = nearside_rdma::open().unwrap_err();
    assert_eq!(refusal.kind(), std::io::ErrorKind::Unsupported);
    assert!(refusal.to_string().contains("--features rdma"));
}

#[test]
#[cfg(feature = "rdma")]
fn opening_names_a_port_or_says_why_there_is_none() {
    match nearside_rdma::open() {
        Ok(fabric) => assert!(fabric.describe().contains(" port ")),
        Err(refusal) => assert!(refusal.to_string().contains("RDMA"), "{refusal}"),
    }
}

#[test]
#[cfg(feature = "rdma")]
fn a_library_that_cannot_be_loaded_is_a_silent_error() {
    use crate::support::{is_child, passes, this_test};

    if is_child() {
        let refusal = nearside_rdma::open().unwrap_err().to_string();
        return assert!(refusal.contains("libibverbs.so.1"), "{refusal}");
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("libibverbs.so.1"), "").unwrap();
    passes(this_test().env("LD_LIBRARY_PATH", folder.path()));
}
