//! What two processes agree on, and what they refuse.

use std::path::Path;

use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::{FlightData, FlightDescriptor};
use futures::{TryStreamExt, stream};
use nearside_flight_shuffle::{Exchange, Transport};
use nearside_pmem_cache::Spool;

use crate::pair::{MIB, Pair, metric, numbers, plan_of};
use crate::suite::read_behind;
use crate::task::security;

#[test]
fn a_missing_device_is_an_error_only_if_it_was_asked_for() {
    let none = || Err(std::io::Error::other("there is no device"));
    let error = Exchange::new(
        security(),
        Transport::Rdma,
        Some(none),
        None,
        nearside_qat_io::software_engine(),
        &datafusion::execution::runtime_env::RuntimeEnv::default().memory_pool,
    )
    .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("rdma cannot be used: there is no device"),
        "{error}"
    );
    Exchange::new(
        security(),
        Transport::Auto,
        Some(none),
        None,
        nearside_qat_io::software_engine(),
        &datafusion::execution::runtime_env::RuntimeEnv::default().memory_pool,
    )
    .unwrap();
}

#[tokio::test]
async fn another_protocol_version_and_a_malformed_call_are_refused() {
    let pair = Pair::new(Transport::Tcp, Transport::Tcp, None).await;
    let channel = nearside_rpc::connect(
        pair.url.authority(),
        &security(),
        &tokio::runtime::Handle::current(),
    );
    let mut flight = FlightServiceClient::new(channel.unwrap());
    let ours = format!("4 (DataFusion {})", datafusion::DATAFUSION_VERSION);
    for (version, refusal) in [
        (
            "99",
            format!("speaks cluster protocol {ours} and its caller \"99\""),
        ),
        (&ours, "a call to a worker is malformed".to_owned()),
    ] {
        let call =
            FlightDescriptor::new_cmd([&[0x0a, version.len() as u8], version.as_bytes()].concat());
        let status = flight
            .do_exchange(stream::iter([FlightData::new().with_descriptor(call)]))
            .await
            .unwrap_err();
        assert!(status.message().contains(&refusal), "{status}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs an RDMA device and the feature rdma"]
async fn rdma_is_used_only_where_both_ends_have_it() {
    use Transport::{Auto, Rdma, Tcp};
    let sent = [numbers(0, MIB)];
    for (producer, consumer, by_rdma) in [
        (Auto, Auto, Some(true)),
        (Tcp, Auto, Some(false)),
        (Auto, Tcp, Some(false)),
        (Tcp, Rdma, None),
    ] {
        let pair = Pair::new(producer, consumer, None).await;
        let mut task = pair.start(plan_of(&sent)).await;
        match task.partitions.remove(0).try_collect::<Vec<_>>().await {
            Ok(received) => {
                assert!(received == sent[0]);
                assert_eq!(
                    Some(metric(&pair.consumer, "shuffle_rdma_bytes_total") > 0),
                    by_rdma
                );
            }
            Err(error) => assert!(
                by_rdma.is_none() && error.to_string().contains("no link to the worker"),
                "{error}"
            ),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs an RDMA device, a devdax device and the feature rdma"]
async fn rdma_reads_a_devdax_spool_where_it_lies() {
    let device = std::env::var("TEST_DAX_DEVICE").unwrap();
    let spool = Spool::open(Path::new(&device), 64 * MIB).unwrap();
    let pair = Pair::new(Transport::Rdma, Transport::Rdma, Some(spool)).await;
    read_behind(&pair, 11 * MIB).await;
    assert!(metric(&pair.producer, "spool_registered_bytes_total") > 10 * MIB);
}
