//! The settings of a node's gRPC port.

use super::Config;
use crate::grpc::{PortLimits, Security, Tls, TlsFiles};
use crate::{ConfigError, Peer};
use regnal_replica::MAX_PACKET_BYTES;
use std::path::PathBuf;

impl Config {
    pub(crate) fn security(&self, me: &Peer) -> Result<Security, ConfigError> {
        let files = tls_files(self.tls_ca.clone(), self.tls_cert.clone(), self.tls_key.clone())?;
        match (files, self.insecure == Some(true)) {
            (None, false) => Ok(Security::Loopback),
            (None, true) => Ok(Security::Insecure),
            (Some(files), false) => {
                Tls::load_for_node(files, me).map(Security::Tls).map_err(|it| ConfigError(it.to_string()))
            }
            (Some(_), true) => {
                Err(ConfigError("`insecure` contradicts `tls_cert`: a port has TLS or plain text".into()))
            }
        }
    }

    /// The limits on callers, with defaults for those that are not set.
    pub fn port_limits(&self) -> Result<PortLimits, ConfigError> {
        let default = PortLimits::default();
        let max_connections = self.max_connections.unwrap_or(default.max_connections);
        let bytes = self.max_client_bytes.map(|size| size.0.try_into().unwrap_or(usize::MAX));
        let max_client_bytes = bytes.unwrap_or(default.max_client_bytes);
        if max_connections == 0 {
            return Err(ConfigError("max_connections must not be zero".into()));
        }
        // In whole mebibytes. With less, the largest response could never be sent.
        if max_client_bytes >> 20 < MAX_PACKET_BYTES >> 20 {
            return Err(ConfigError(format!("max_client_bytes must be at least {} MiB", MAX_PACKET_BYTES >> 20)));
        }
        Ok(PortLimits { max_connections, max_client_bytes, ..default })
    }
}

/// All three or none, since a forgotten one must not mean plain text.
pub(crate) fn tls_files(
    ca: Option<PathBuf>,
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
) -> Result<Option<TlsFiles>, ConfigError> {
    let lacking = match (ca, cert, key) {
        (None, None, None) => return Ok(None),
        (Some(ca), Some(cert), Some(key)) => return Ok(Some(TlsFiles { ca, cert, key })),
        (None, ..) => "ca",
        (_, None, _) => "cert",
        (.., None) => "key",
    };
    let variable = lacking.to_ascii_uppercase();
    Err(ConfigError(format!("TLS needs `tls_{lacking}` too: give --tls-{lacking} or REGNAL_TLS_{variable}")))
}
