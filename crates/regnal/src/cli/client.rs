use super::tls::TlsArgs;
use crate::config::value;
use crate::grpc::{StatusError, Tls, fetch_status_with};
use crate::{Client, ClientOptions, Endpoints, Interface, Status};
use std::time::Duration;

/// How long a program that is done waits to free its session, which would expire anyway.
const FAREWELL: Duration = Duration::from_millis(250);

/// The flags of a command that calls a cluster. Add them with `#[command(flatten)]`.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct ClientArgs {
    /// Some nodes of the cluster
    #[arg(long, env = "REGNAL_ENDPOINTS", value_name = "HOST:PORT,...")]
    pub endpoints: Endpoints,
    /// How long to try
    #[arg(long, env = "REGNAL_TIMEOUT", value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    pub timeout: Duration,
    #[command(flatten)]
    tls: TlsArgs,
}

impl ClientArgs {
    /// What `--tls-ca`, `--tls-cert` and `--tls-key` name, if they were given.
    pub fn tls(&self) -> Option<&Tls> {
        self.tls.0.as_ref()
    }

    /// The options of a client with these flags.
    pub fn options(&self) -> ClientOptions {
        ClientOptions { timeout: self.timeout, tls: self.tls().cloned(), ..ClientOptions::default() }
    }

    /// Asks the node at `endpoint` for its status.
    pub async fn status(&self, endpoint: &str) -> Result<Status, StatusError> {
        fetch_status_with(endpoint, self.timeout, self.tls()).await
    }

    /// Runs `calls` with a client of these endpoints, and then frees its session.
    pub async fn with_client<M: Interface, T>(&self, calls: impl AsyncFnOnce(&Client<M>) -> T) -> T {
        let client = Client::with_options(self.endpoints.clone(), self.options());
        let result = calls(&client).await;
        let _ = tokio::time::timeout(FAREWELL, client.close()).await;
        result
    }
}

/// Reads a duration above zero, such as `300ms` or `2s`. It serves as a clap `value_parser`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    value::parse(text).and_then(|it: Duration| if it.is_zero() { Err("it must not be zero".into()) } else { Ok(it) })
}
