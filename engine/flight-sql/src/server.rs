//! Starts and stops the server.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use axum::middleware::from_fn;
use datafusion::common::runtime::SpawnedTask;
use nearside::{Nearside, Security};
use nearside_operators::Levels;
use nearside_stores::io_runtime;
use tonic::service::Routes;

use crate::credentials::introducing;
use crate::runner::{Limits, Runner};
use crate::service::FlightSqlHandler;
use crate::sessions::Sessions;
use crate::shared::ServerState;
use crate::{Error, Users, pages};

/// A statement's text, or one batch of its parameters.
const MAX_REQUEST_BYTES: usize = 4 << 20;
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

/// A running Flight SQL server. It stops when dropped.
#[derive(Debug)]
pub struct Server {
    server: nearside_rpc::Server,
    root: Nearside,
    _sweeper: SpawnedTask<()>,
}

impl Server {
    /// Serves the tables of `root`, which should be confined. Queries run on `levels`.
    ///
    /// `security`'s token signs in read-only. With no token and no users, anyone may read.
    pub async fn start(
        root: Nearside,
        address: &str,
        security: Security,
        users: Users,
        limits: &Limits,
        levels: Arc<Levels>,
    ) -> Result<Self, Error> {
        let shared = Arc::new(ServerState {
            sessions: Sessions::new(
                root.clone(),
                security.clone(),
                users,
                limits.session_timeout,
            ),
            runner: Runner::new(levels, limits),
            root: root.clone(),
        });
        let flight = FlightServiceServer::new(FlightSqlHandler(shared.clone()));
        let routes = Routes::new(flight.max_decoding_message_size(MAX_REQUEST_BYTES));
        let router = routes
            .into_axum_router()
            .layer(from_fn(introducing))
            .merge(pages::routes(&shared));
        let (address, has_sign_in) = (address.to_owned(), shared.sessions.has_sign_in());

        let starting = async move {
            let server =
                nearside_rpc::Server::start_open(&address, &security, router, has_sign_in).await?;
            let _sweeper = SpawnedTask::spawn(async move {
                loop {
                    tokio::time::sleep(SWEEP_INTERVAL).await;
                    shared.sessions.sweep();
                }
            });
            Ok::<_, nearside_rpc::Error>(Self {
                server,
                root,
                _sweeper,
            })
        };
        let started = io_runtime().map_err(Error::new)?.spawn(starting).await;
        started.map_err(Error::new)?.map_err(Error::new)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// Takes no more calls, and finishes those in progress and the cache's fills.
    pub async fn shutdown(self) {
        self.server.shutdown().await;
        self.root.close().await;
    }
}
