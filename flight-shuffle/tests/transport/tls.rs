//! RDMA is outside TLS, so with TLS it is used only if it was asked for by name.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::execution::runtime_env::RuntimeEnv;
use futures::TryStreamExt;
use nearside_flight_shuffle::{Exchange, OpenFabric, Transport};
use nearside_rpc::{Fabric, Link, Security};

use crate::pair::{MIB, Pair, numbers, plan_of};
use crate::task::{security, start_worker_with};

static LINKS_TRIED: AtomicUsize = AtomicUsize::new(0);

/// A device that counts how often it is asked for a link.
#[derive(Debug)]
struct Counting;

impl Fabric for Counting {
    fn describe(&self) -> String {
        "a mock".to_owned()
    }

    fn link(&self, _: Option<IpAddr>) -> io::Result<Arc<dyn Link>> {
        LINKS_TRIED.fetch_add(1, Relaxed);
        Err(io::Error::other("it is a mock"))
    }
}

const OPEN: Option<OpenFabric> = Some(|| Ok(Arc::new(Counting)));

#[tokio::test(flavor = "multi_thread")]
async fn with_tls_only_the_transport_rdma_asks_for_a_link() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
    let server = security().with_identity(certificate.clone().into(), key.into());
    let tls = server.clone().with_authority(certificate.into());
    // An end that only serves accepts no link either.
    assert!(Transport::Auto.fabric(OPEN, &server).is_err());

    for (security, transport, links) in [
        (security(), Transport::Auto, 1),
        (tls.clone(), Transport::Auto, 0),
        (tls, Transport::Rdma, 1),
    ] {
        let end = |security: &Security| {
            let (engine, memory) = (
                nearside_qat_io::software_engine(),
                RuntimeEnv::default().memory_pool,
            );
            Exchange::new(security.clone(), transport, OPEN, None, engine, &memory).unwrap()
        };
        let (producer, consumer) = (end(&security), end(&security));
        let (server, url) = start_worker_with("127.0.0.1", producer.clone(), security).await;
        let pair = Pair {
            producer,
            consumer,
            server: Some(server),
            url,
        };
        let mut task = pair.start(plan_of(&[numbers(0, MIB)])).await;
        let received = task.partitions.remove(0).try_collect::<Vec<_>>().await;
        assert_eq!(received.is_ok(), transport == Transport::Auto);
        assert_eq!(LINKS_TRIED.swap(0, Relaxed), links);
    }
}
