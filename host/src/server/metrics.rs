//! What `/metrics` reports. Every label comes from a closed set.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::domain::Code;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    requests: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram>,
    refusals: Family<Labels, Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        let seconds = Family::<_, _>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.001, 4.0, 8))
        });
        Self {
            requests: Family::default(),
            seconds,
            refusals: Family::default(),
        }
    }

    pub fn count_request(&self, route: &str, status: StatusCode, time: Duration) {
        self.requests
            .get_or_create(&vec![
                ("route", route.into()),
                ("status", status.as_str().into()),
            ])
            .inc();
        self.seconds
            .get_or_create(&vec![("route", route.into())])
            .observe(time.as_secs_f64());
    }

    pub fn count_refusal(&self, code: Code) {
        self.refusals
            .get_or_create(&vec![("code", code.to_string())])
            .inc();
    }

    pub fn render(&self, census: [Vec<(String, i64)>; 2], differing_peers: u32) -> Response {
        let mut registry = Registry::with_prefix("hcx");
        let mut text = String::new();
        registry.register("http_requests", "Requests answered", self.requests.clone());
        registry.register(
            "http_request_seconds",
            "Time to answer",
            self.seconds.clone(),
        );
        registry.register(
            "refusals",
            "Calls refused, by error code",
            self.refusals.clone(),
        );
        for (name, counts) in ["missions", "tasks"].into_iter().zip(census) {
            let gauges = Family::<Labels, Gauge>::default();
            counts.into_iter().for_each(|(state, count)| {
                _ = gauges.get_or_create(&vec![("state", state)]).set(count)
            });
            registry.register(name, "How many are in each state", gauges);
        }
        registry.register(
            "differing_peers",
            "Servers on the same database whose settings differ",
            ConstGauge::new(i64::from(differing_peers)),
        );
        // Writing to memory cannot fail.
        _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        (
            [(
                "content-type",
                "application/openmetrics-text; version=1.0.0; charset=utf-8",
            )],
            text,
        )
            .into_response()
    }
}
