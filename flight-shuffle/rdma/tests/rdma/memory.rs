//! What is registered, how much of it, and for how long.

use std::time::{Duration, Instant};
use std::{fs, iter, thread};

use nearside_pmem_cache::{Medium, Spool};

use crate::support::{KIB, MIB, body, in_its_own_process, pair, read, setting};

fn pinned_bytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmPin:"));
    let kibibytes = line.unwrap().split_whitespace().nth(1).unwrap();
    kibibytes.parse::<usize>().unwrap() * KIB
}

fn descriptors_threads_and_pinned_bytes() -> [usize; 3] {
    let count = |folder| fs::read_dir(folder).unwrap().count();
    [
        count("/proc/self/fd"),
        count("/proc/self/task"),
        pinned_bytes(),
    ]
}

fn become_an_ordinary_user(lockable_bytes: usize) {
    const NOBODY: libc::uid_t = 65534;
    let limit = libc::rlimit {
        rlim_cur: lockable_bytes as _,
        rlim_max: lockable_bytes as _,
    };
    // SAFETY: `limit` outlives the call.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_MEMLOCK, &limit) }, 0);
    // SAFETY: the call takes no pointer.
    assert_eq!(unsafe { libc::setuid(NOBODY) }, 0, "this needs root");
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_a_full_pool_has_room_again_when_a_lease_ends() {
    let (producer, consumer) = pair();
    let (old, new) = (body(0, MIB), body(1, MIB));
    let mut held: Vec<_> = iter::from_fn(|| producer.expose_copy(&old)).collect();
    assert_eq!(held.len(), 16);
    drop(held.remove(5));
    assert!(producer.expose_copy(&body(2, MIB + 1)).is_none());
    held.insert(5, producer.expose_copy(&new).unwrap());
    for (index, body) in [(4, &old), (5, &new), (6, &old)] {
        assert!(read(&*consumer, held[index].remote).unwrap() == body);
    }
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_pools_come_at_first_use_and_everything_goes_with_the_link() {
    in_its_own_process(|| {
        let wait_for = |is_done: &dyn Fn([usize; 3]) -> bool| {
            let start = Instant::now();
            while let now = descriptors_threads_and_pinned_bytes()
                && !is_done(now)
            {
                assert!(start.elapsed() < Duration::from_secs(30), "{now:?}");
                thread::sleep(Duration::from_millis(20));
            }
        };
        // From the first route on, librdmacm keeps the device open for the whole process.
        let fresh = descriptors_threads_and_pinned_bytes();
        drop(pair());
        wait_for(&|now| now[1..] == fresh[1..]);
        let before = descriptors_threads_and_pinned_bytes();

        let (producer, consumer) = pair();
        assert_eq!(pinned_bytes(), 0);
        let exposed = producer.expose_copy(&body(0, 4 * MIB)).unwrap();
        assert_eq!(pinned_bytes(), 16 * MIB);
        read(&*consumer, exposed.remote).unwrap();
        assert_eq!(pinned_bytes(), 32 * MIB);

        let in_place = producer.expose_in_place(&body(0, MIB)).unwrap();
        let abandoned = consumer.read(exposed.remote);
        drop((producer, consumer, abandoned, exposed, in_place));
        wait_for(&|now| now == before);
    });
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_an_ordinary_user_serves_five_peers_within_8_mib() {
    in_its_own_process(|| {
        become_an_ordinary_user(8 * MIB);
        let body = body(0, MIB);
        let serve = |_| {
            let (producer, consumer) = pair();
            let exposed = producer.expose_copy(&body).unwrap();
            assert!(producer.expose_copy(b"more").is_none());
            assert!(read(&*consumer, exposed.remote).unwrap() == body);
            (producer, consumer)
        };
        let _peers: Vec<_> = (0..5).map(serve).collect();
        assert_eq!(pinned_bytes(), 5 * (MIB + 512 * KIB));
    });
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_pools_shrink_and_then_fail_as_lockable_memory_runs_out() {
    in_its_own_process(|| {
        become_an_ordinary_user(8 * MIB);
        let (producer, _consumer) = pair();
        let large = body(0, 3 * MIB);
        let in_place = producer.expose_in_place(&large).unwrap();
        assert!(producer.expose_in_place(&large).is_none());

        let small = body(1, 64 * KIB);
        let expose = || {
            let (producer, consumer) = pair();
            Some((producer.expose_copy(&small)?, consumer))
        };
        let held: Vec<_> = iter::from_fn(expose).collect();
        assert!(pinned_bytes() > 8 * MIB - 64 * KIB);
        let refusal = read(&*held[0].1, held[0].0.remote).unwrap_err();
        assert!(refusal.to_string().contains("ulimit -l"), "{refusal}");

        assert!(producer.expose_copy(&small).is_none());
        drop(in_place);
        thread::sleep(Duration::from_millis(1100));
        assert!(producer.expose_copy(&small).is_some());
        let (exposed, consumer) = held.last().unwrap();
        assert!(read(&**consumer, exposed.remote).unwrap() == small);
    });
}

#[test]
#[ignore = "needs an RDMA device and a blank devdax device in TEST_DAX_DEVICE, as in .ci/guest"]
fn rdma_a_spool_on_devdax_is_read_in_place() {
    let spool = Spool::open(setting("TEST_DAX_DEVICE").as_ref(), 16 << 20).unwrap();
    let (producer, consumer) = pair();
    let bodies = [body(0, 100), body(1, 3 * MIB + 5)];
    let expose = |body| {
        let stored = spool.put(body).unwrap();
        let exposed = producer.expose_in_place(&stored).unwrap();
        assert_eq!(exposed.remote.address, stored.as_ptr() as u64);
        exposed
    };
    let exposed: Vec<_> = bodies.iter().map(|body| expose(body)).collect();
    assert!(spool.used_bytes() > 3 << 20);
    for (exposed, body) in iter::zip(exposed, &bodies) {
        assert!(read(&*consumer, exposed.remote).unwrap() == body);
    }
    assert_eq!(spool.used_bytes(), 0);
}

#[test]
#[ignore = "needs an RDMA device and a DAX file system in TEST_DAX_DIR, as in .ci/guest"]
fn rdma_a_spool_on_fsdax_is_refused_once_and_copied() {
    let spool = Spool::open(setting("TEST_DAX_DIR").as_ref(), 16 << 20).unwrap();
    assert_eq!(spool.medium(), Medium::Dax);
    let (producer, consumer) = pair();
    let body = body(0, MIB);
    let stored = spool.put(&body).unwrap();
    assert!(producer.expose_in_place(&body).is_some());
    assert!(producer.expose_in_place(&stored).is_none());
    assert!(producer.expose_in_place(&body).is_none());
    let exposed = producer.expose_copy(&stored).unwrap();
    assert!(read(&*consumer, exposed.remote).unwrap() == body);
}
