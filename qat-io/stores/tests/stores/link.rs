//! How many downloads run at once, and which are repeated.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, StreamExt, stream};
use nearside_stores::{Link, Queue};
use object_store::{GetResult, GetResultPayload, ObjectMeta, Result};
use tokio::sync::{Semaphore, mpsc};

const S3_LATENCY: Duration = Duration::from_millis(30);

fn reply(pieces: &[&'static str]) -> Result<GetResult> {
    let pieces: Vec<_> = pieces.iter().map(|it| Ok(Bytes::from(*it))).collect();
    Ok(GetResult {
        payload: GetResultPayload::Stream(stream::iter(pieces).boxed()),
        meta: ObjectMeta {
            location: "a".into(),
            last_modified: Default::default(),
            size: 0,
            e_tag: None,
            version: None,
        },
        range: 0..0,
        attributes: Default::default(),
    })
}

#[tokio::test]
async fn a_body_is_put_together_and_may_not_be_too_long() {
    let link = Link::new(S3_LATENCY);
    let get = |length, pieces| link.download(length, None, move || async move { reply(pieces) });
    assert_eq!(get(3, &["a", "", "bc"]).await.unwrap(), "abc");
    assert_eq!(get(3, &["abc"]).await.unwrap(), "abc");
    assert!(get(3, &["abc", "d"]).await.is_err());
}

#[tokio::test]
async fn sizes_follow_the_measured_latency() {
    let link = Link::new(Duration::ZERO);
    let near = link.sizes();
    assert_eq!((near.gap, near.small_file), (32 << 10, 0));
    let late = || tokio::time::sleep(S3_LATENCY).map(|()| reply(&["a"]));
    link.download(1, None, late).await.unwrap();
    let far = link.sizes();
    assert!(far.gap > 100_000 && far.small_file > 1 << 20, "{far:?}");
    assert!(far.max_request > near.max_request && far.window > near.window);
}

#[tokio::test]
async fn requests_made_ahead_wait_for_room_and_others_do_not() {
    for (length, expected) in [(16 << 20, 8), (1000, 96)] {
        let (link, queue) = (Link::new(S3_LATENCY), Queue::default());
        let (gate, (started, mut starts)) =
            (Arc::new(Semaphore::new(0)), mpsc::unbounded_channel());
        let download = |queue| {
            let (gate, started) = (gate.clone(), started.clone());
            link.download(length, queue, move || {
                started.send(()).unwrap();
                gate.clone().acquire_owned().map(|_| reply(&[]))
            })
        };
        let ahead: Vec<_> = (0..100).map(|_| download(Some(queue.clone()))).collect();
        for _ in 0..expected {
            starts.recv().await;
        }
        let needed_now = link.download(1, None, || async { reply(&["a"]) });
        assert_eq!(needed_now.await.unwrap(), "a");
        assert!(starts.is_empty());
        gate.add_permits(1);
        try_join_all(ahead).await.unwrap();
    }
}

#[tokio::test]
async fn a_request_that_hangs_is_repeated_once_the_budget_allows() {
    let link = Link::new(Duration::ZERO);
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let hangs_at_first = move || -> BoxFuture<'static, _> {
        match counted.fetch_add(1, SeqCst) {
            0 => pending().boxed(),
            _ => async { reply(&["a"]) }.boxed(),
        }
    };
    let download = link.download(1, None, hangs_at_first);
    for _ in 0..50 {
        assert!(calls.load(SeqCst) <= 1);
        let other = link.download(1, None, || async { reply(&["b"]) });
        other.await.unwrap();
    }
    assert_eq!(download.await.unwrap(), "a");
    assert_eq!(calls.load(SeqCst), 2);
}

#[tokio::test]
async fn dropping_a_download_ends_its_request() {
    let (held, mut ended) = mpsc::channel::<()>(1);
    let hangs = move || {
        let _held = &held;
        pending::<Result<GetResult>>()
    };
    drop(Link::new(S3_LATENCY).download(1, None, hangs));
    assert_eq!(ended.recv().await, None);
}
