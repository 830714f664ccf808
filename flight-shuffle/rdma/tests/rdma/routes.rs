//! What a link takes from its route. Soft-RoCE has only the default partition.

use nearside_rpc::Link;

use crate::support::{connect, fabric, link, read, setting};

fn carries_a_body(producer: &dyn Link, consumer: &dyn Link) {
    let exposed = producer.expose_copy(b"a body").unwrap();
    assert_eq!(read(consumer, exposed.remote).unwrap(), "a body");
}

#[test]
#[ignore = "needs an RDMA device with the addresses of .ci/guest"]
fn rdma_the_service_level_is_that_of_the_route() {
    for (address, level) in [("TEST_RDMA_ADDRESS", 0), ("TEST_RDMA_VLAN_ADDRESS", 3)] {
        let address = setting(address).parse().ok();
        let [one, other] = [(); 2].map(|()| fabric().link(address).unwrap());
        connect(&*one, &*other);
        let route = format!("Some(Route {{ partition_key_index: 0, service_level: {level},");
        assert!(format!("{one:?}").contains(&route), "{one:?}");
        carries_a_body(&*one, &*other);
    }
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_a_peer_without_an_ip_address_is_reached_by_the_defaults() {
    let (one, other) = (link(), link());
    let mut details = other.details();
    details.last_chunk_mut::<16>().unwrap().fill(0);
    one.connect(&details).unwrap();
    other.connect(&one.details()).unwrap();
    assert!(!format!("{one:?}").contains("Route"));
    carries_a_body(&*one, &*other);
}
