//! The transport, the services and the client, over loopback.

mod client;
mod fleet;
mod generated;
#[cfg(target_os = "linux")]
mod overload;
mod pki;
mod port;
mod proxy;
mod tls;
mod transport;

/// Fails a test that would otherwise wait for ever.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(std::time::Duration::from_secs(30), future).await.expect("it did not happen")
}
