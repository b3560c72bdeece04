use super::Failure;
use crate::Config;
use metrics_exporter_prometheus::PrometheusBuilder;
use std::net::{SocketAddr, ToSocketAddrs};

/// In seconds: from a fast disk's sync to a call's timeout.
const BUCKETS: [f64; 16] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

/// The flags of a command that runs a node: its [`Config`], and where to serve metrics.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(about = None, long_about = None)]
pub struct ServeArgs {
    /// Serves metrics for Prometheus there, in plain HTTP, to anyone who asks
    #[arg(long, env = "REGNAL_METRICS", value_name = "HOST:PORT", value_parser = parse_address)]
    metrics: Option<SocketAddr>,
    #[command(flatten)]
    config: Config,
}

impl ServeArgs {
    /// Serves metrics if that was asked for, and gives the settings of the node, which is to start next.
    pub fn prepare(self) -> Result<Config, Failure> {
        if let Some(address) = self.metrics {
            let exporter = PrometheusBuilder::new().with_http_listener(address).set_buckets(&BUCKETS);
            let installed = exporter.and_then(PrometheusBuilder::install);
            installed.map_err(|error| Failure::new(format!("cannot serve metrics on {address}: {error}")))?;
            tracing::info!("serving metrics at http://{address}/metrics");
        }
        Ok(self.config)
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let found = text.trim().to_socket_addrs().map_err(|error| format!("give one like 127.0.0.1:9001: {error}"));
    found?.next().ok_or("the name has no IP address".into())
}
