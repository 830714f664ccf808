//! Bad details, bad keys and dead peers.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::process::Stdio;
use std::time::{Duration, Instant};

use nearside_rpc::{Link, RemoteBody};

use crate::support::{
    KIB, MIB, body, connect, is_child, link, pair, read, setting, this_test, wait,
};

fn fails_soon(link: &dyn Link, remote: RemoteBody) -> io::Error {
    let start = Instant::now();
    let [first, second] = [(); 2].map(|()| link.read(remote));
    let error = wait(first).map(|body| body.len()).unwrap_err();
    assert_eq!(wait(second).unwrap_err().to_string(), error.to_string());
    assert!(start.elapsed() < Duration::from_secs(20));
    error
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_bad_details_are_refused_and_do_no_harm() {
    let (one, other) = (link(), link());
    let good = other.details();
    let changed = |at: usize, bytes: &[u8]| {
        let mut details = good.clone();
        details[at..][..bytes.len()].copy_from_slice(bytes);
        details
    };
    for (details, reason) in [
        (Vec::new(), "length"),
        (good[..20].to_vec(), "length"),
        ([&good[..], &[0]].concat(), "length"),
        (changed(0, &[1]), "another version"),
        (changed(1, &[0]), "InfiniBand"),
        (changed(2, &[9]), "MTU"),
        (changed(3, &[0]), "no reads"),
        (changed(4, &[0, 0, 0, 1]), "queue pair"),
        (changed(8, &[1]), "packet number"),
        (changed(12, &[0; 4]), "no reads"),
        (changed(18, &[0; 16]), "one port"),
    ] {
        let refusal = one.connect(&details).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::InvalidData);
        assert!(refusal.to_string().contains(reason), "{refusal}");
    }
    connect(&*one, &*other);
    let refusal = one.connect(&good).unwrap_err();
    assert!(refusal.to_string().contains("already connected"));
    let exposed = other.expose_copy(b"a body").unwrap();
    assert_eq!(read(&*one, exposed.remote).unwrap(), "a body");
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_a_read_before_connecting_fails() {
    let link = link();
    let exposed = link.expose_copy(b"a body").unwrap();
    let error = fails_soon(&*link, exposed.remote);
    assert_eq!(error.kind(), ErrorKind::NotConnected);
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_a_wrong_key_or_length_fails_every_later_read() {
    let mistakes: [fn(&mut RemoteBody); 3] = [
        |remote| remote.key ^= 1,
        |remote| remote.length += 1,
        |remote| remote.length = u64::MAX / 2,
    ];
    for mistake in mistakes {
        let (producer, consumer) = pair();
        let exposed = producer
            .expose_in_place(&body(0, 2 * KIB).slice(..KIB))
            .unwrap();
        assert!(read(&*consumer, exposed.remote).is_ok());
        let mut wrong = exposed.remote;
        mistake(&mut wrong);
        let error = fails_soon(&*consumer, wrong);
        let later = fails_soon(&*consumer, exposed.remote);
        assert_eq!(later.to_string(), error.to_string());
    }
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_a_key_holds_only_on_its_link_and_during_its_lease() {
    let [(producer, consumer), (_other_producer, other_consumer)] = [pair(), pair()];
    let exposed = producer.expose_in_place(&body(0, KIB)).unwrap();
    let remote = exposed.remote;
    fails_soon(&*other_consumer, remote);
    assert!(read(&*consumer, remote).is_ok());
    drop(exposed);
    fails_soon(&*consumer, remote);
}

#[test]
#[ignore = "needs an RDMA device at TEST_RDMA_ADDRESS, as in .ci/guest"]
fn rdma_another_process_is_read_until_it_is_killed() {
    const MARK: &str = "exposed: ";
    let (link, body) = (link(), body(0, MIB));
    if is_child() {
        link.connect(&parse(&setting("TEST_PEER"))).unwrap();
        let exposed = link.expose_copy(&body).unwrap();
        let RemoteBody { address, key, .. } = exposed.remote;
        println!("{MARK}{address};{key};{:?}", link.details());
        io::stdin().read_to_end(&mut Vec::new()).unwrap();
        panic!("the child was not killed");
    }
    let mut child = this_test()
        .env("TEST_PEER", format!("{:?}", link.details()))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
    let line = output.find_map(|line| Some(line.unwrap().split_once(MARK)?.1.to_owned()));
    let fields: Vec<_> = line.as_ref().unwrap().split(';').collect();
    link.connect(&parse(fields[2])).unwrap();
    let remote = RemoteBody {
        address: fields[0].parse().unwrap(),
        length: body.len() as u64,
        key: fields[1].parse().unwrap(),
    };
    let received = read(&*link, remote);
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(received.unwrap() == body);
    assert_eq!(fails_soon(&*link, remote).kind(), ErrorKind::TimedOut);
}

fn parse(list: &str) -> Vec<u8> {
    let numbers = list.trim_matches(['[', ']']).split(", ");
    numbers.map(|number| number.parse().unwrap()).collect()
}
