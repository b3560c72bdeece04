use crate::Tls;
use crate::generated::admin_service_client::AdminServiceClient;
use crate::net::{self, BoxError, Dialer};
use regnal_replica::Status;
use regnal_replica::wire::{Convert, proto};
use std::time::Duration;

/// A node's status could not be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no status from {endpoint}: {cause}")]
pub struct StatusError {
    /// The endpoint, as it was given.
    pub endpoint: String,
    /// What went wrong.
    pub cause: String,
}

/// Asks the node at `endpoint` for its status, whichever machine it runs. It needs no leader.
pub async fn fetch_status(endpoint: &str, timeout: Duration) -> Result<Status, StatusError> {
    fetch_status_with(endpoint, timeout, None).await
}

/// Like [`fetch_status`], over TLS if `tls` is given.
pub async fn fetch_status_with(endpoint: &str, timeout: Duration, tls: Option<&Tls>) -> Result<Status, StatusError> {
    let fetched = tokio::time::timeout(timeout, ask(endpoint, tls)).await;
    let fetched = fetched.unwrap_or_else(|_| Err(format!("no answer came in {timeout:?}").into()));
    fetched.map_err(|error| StatusError { endpoint: endpoint.to_owned(), cause: net::root_cause(&*error) })
}

async fn ask(endpoint: &str, tls: Option<&Tls>) -> Result<Status, BoxError> {
    let dialer = Dialer::for_client(tls);
    let connection = dialer.connect(&endpoint.parse()?).await?;
    let status = AdminServiceClient::new(connection.channel.clone()).get_status(proto::Empty {}).await;
    Ok(Status::from_proto(status.map_err(|status| dialer.explain(&status))?.into_inner())?)
}
