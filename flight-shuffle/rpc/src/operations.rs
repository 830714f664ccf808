//! What an operator asks of any server over plain HTTP: `/healthz` and `/metrics`.

use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

/// A page of Prometheus metrics, being written.
#[derive(Debug, Default)]
pub struct Metrics(String);

impl Metrics {
    /// Adds `nearside_NAME_total`, which only grows.
    pub fn counter(&mut self, name: &str, help: &str, value: impl fmt::Display) {
        self.add(&format!("{name}_total"), "counter", help, value);
    }

    /// Adds a counter for each name, help and value.
    pub fn counters(&mut self, counters: impl IntoIterator<Item = (String, &'static str, u64)>) {
        for (name, help, value) in counters {
            self.counter(&name, help, value);
        }
    }

    /// Adds `nearside_NAME`.
    pub fn gauge(&mut self, name: &str, help: &str, value: impl fmt::Display) {
        self.add(name, "gauge", help, value);
    }

    fn add(&mut self, name: &str, kind: &str, help: &str, value: impl fmt::Display) {
        let name = format!("nearside_{name}");
        // Writing to a string cannot fail.
        let _ = writeln!(
            self.0,
            "# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}"
        );
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The route `/metrics`, with what `report` adds at each request.
pub fn metrics_route(report: impl Fn(&mut Metrics) + Send + Sync + 'static) -> Router {
    let started = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    let report = Arc::new(report);
    let page = move || {
        let mut metrics = Metrics::default();
        metrics.gauge(
            "start_time_seconds",
            "When the server started",
            started.as_secs(),
        );
        report(&mut metrics);
        std::future::ready(([(CONTENT_TYPE, "text/plain; version=0.0.4")], metrics.0))
    };
    Router::new().route("/metrics", get(page))
}

/// A server that is draining accepts no connection, so any answer means that it is well.
pub(crate) fn health_route() -> Router {
    Router::new().route("/healthz", get(async || "ok\n"))
}
