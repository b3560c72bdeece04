//! Plain gRPC connections, set up alike for every system.

use anyhow::Result;
use tonic::transport::{Channel, Endpoint};

/// Wide enough that flow control holds nobody up.
pub(crate) const WINDOW_BYTES: u32 = 64 << 20;

pub(crate) async fn connect(address: &str) -> Result<Channel> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))?;
    Ok(endpoint.initial_stream_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES).connect().await?)
}
