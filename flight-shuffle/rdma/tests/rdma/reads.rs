//! Reads that succeed.

use std::net::Ipv4Addr;
use std::sync::Arc;

use tokio::runtime::Builder;

use crate::support::{KIB, MIB, address, body, connect, fabric, link, pair, read, wait};

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_bodies_arrive_whole_and_aligned_in_both_directions() {
    let (one, other) = pair();
    for bytes in [0, 1, 63, 16 * KIB, 256 * KIB, 256 * KIB + 1, 4 * MIB] {
        let body = body(bytes, bytes + 3).slice(3..);
        let (copied, in_place) = (one.expose_copy(&body), other.expose_in_place(&body));
        for (reader, exposed) in [(&other, copied.unwrap()), (&one, in_place.unwrap())] {
            let received = read(&**reader, exposed.remote).unwrap();
            assert!(received == body, "{bytes} bytes");
            assert_eq!(received.as_ptr().addr() % 64, 0);
        }
    }
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_a_body_larger_than_the_pool_is_read_in_pieces() {
    let (producer, consumer) = pair();
    let body = body(0, 20 * MIB + 1);
    assert!(producer.expose_copy(&body).is_none());
    let exposed = producer.expose_in_place(&body).unwrap();
    assert!(read(&*consumer, exposed.remote).unwrap() == body);
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_many_tasks_read_more_than_the_queue_holds() {
    let (producer, consumer) = pair();
    let runtime = Builder::new_multi_thread().build().unwrap();
    let task = |task: usize| {
        let (producer, consumer) = (Arc::clone(&producer), Arc::clone(&consumer));
        runtime.spawn(async move {
            let start = |number| {
                let body = body(number, number * 7919 % (40 * KIB));
                let exposed = producer.expose_copy(&body).unwrap();
                (consumer.read(exposed.remote), exposed, body)
            };
            let reads: Vec<_> = (task * 30..(task + 1) * 30).map(start).collect();
            for (read, _exposed, body) in reads.into_iter().rev() {
                assert!(read.await.unwrap() == body);
            }
        })
    };
    for task in Vec::from_iter((0..12).map(task)) {
        runtime.block_on(task).unwrap();
    }
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_dropped_and_unpolled_reads_disturb_no_other() {
    let (producer, consumer) = pair();
    let bodies = [body(0, 2 * MIB), body(1, 300 * KIB)];
    let [large, small] = bodies
        .each_ref()
        .map(|body| producer.expose_copy(body).unwrap());
    let unpolled = consumer.read(large.remote);
    for _ in 0..3 {
        let before = consumer.read(small.remote);
        let dropped: Vec<_> = (0..20).map(|_| consumer.read(large.remote)).collect();
        assert!(wait(before).unwrap() == bodies[1]);
        drop(dropped);
    }
    assert!(read(&*consumer, small.remote).unwrap() == bodies[1]);
    assert!(wait(unpolled).unwrap() == bodies[0]);
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_a_lease_and_a_read_outlive_their_links() {
    let (producer, consumer) = pair();
    let body = body(0, MIB);
    let exposed = producer.expose_copy(&body).unwrap();
    drop(producer);
    let read = consumer.read(exposed.remote);
    drop(consumer);
    assert!(wait(read).unwrap() == body);
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_an_address_that_no_device_has_gets_the_best_gid() {
    let fabric = fabric();
    let description = fabric.describe();
    let expected = format!("(RoCEv2, {})", address());
    assert!(description.contains(&expected), "{description}");
    for local in [None, Some(Ipv4Addr::LOCALHOST.into())] {
        let [producer, consumer] = [local, Some(address())].map(|at| fabric.link(at).unwrap());
        connect(&*producer, &*consumer);
        let exposed = producer.expose_copy(b"a body").unwrap();
        assert_eq!(read(&*consumer, exposed.remote).unwrap(), "a body");
    }
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_the_peers_smaller_limits_hold() {
    let [producer, consumer] = [(); 2].map(|()| link());
    for (link, peer) in [(&producer, &consumer), (&consumer, &producer)] {
        // An MTU of 256, one read at a time, and messages of 1000 bytes.
        let mut details = peer.details();
        details[2..4].copy_from_slice(&[1, 1]);
        details[12..16].copy_from_slice(&1000u32.to_be_bytes());
        link.connect(&details).unwrap();
    }
    let body = body(0, 100 * KIB);
    let exposed = producer.expose_copy(&body).unwrap();
    assert!(read(&*consumer, exposed.remote).unwrap() == body);
}
