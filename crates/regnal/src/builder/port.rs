//! A node's gRPC port, and what is served on it.

use super::{Builder, Finish, StartError};
use crate::grpc::{BindError, GrpcTransport, PlainTextRefused, Routes, Security, check_peer};
use crate::transport::Transport;
use crate::{Config, ConfigError, Node};
use std::net::{SocketAddr, TcpListener};

type MakeRoutes<M> = Box<dyn FnOnce(&Node<M>) -> Routes + Send>;

pub(super) struct Port<M> {
    listener: Option<TcpListener>,
    services: Option<MakeRoutes<M>>,
    descriptors: Vec<&'static [u8]>,
}

impl<M> Default for Port<M> {
    fn default() -> Self {
        Port { listener: None, services: None, descriptors: Vec::new() }
    }
}

impl<M> Builder<M> {
    /// Listens on a socket that is already bound, whatever the settings say.
    pub fn listener(mut self, listener: TcpListener) -> Self {
        self.port.listener = Some(listener);
        self
    }

    /// Serves your own tonic services on the node's port, in place of any given before.
    ///
    /// A service that holds a clone of the node keeps it running, so stop it with [`Node::shutdown`].
    pub fn services(mut self, services: impl FnOnce(&Node<M>) -> Routes + Send + 'static) -> Self {
        self.port.services = Some(Box::new(services));
        self
    }

    /// Describes your own services to tools that use gRPC reflection, given an encoded `FileDescriptorSet`.
    pub fn reflect(mut self, descriptors: &'static [u8]) -> Self {
        self.port.descriptors.push(descriptors);
        self
    }
}

impl<M: 'static> Port<M> {
    pub(super) fn is_wanted(&self, settings: &Config) -> bool {
        let wants_tls = settings.tls_ca.is_some() || settings.tls_cert.is_some() || settings.tls_key.is_some();
        self.listener.is_some() || self.services.is_some() || settings.listen.is_some() || wants_tls
    }

    pub(super) fn open(
        self,
        settings: &Config,
        config: &regnal_replica::Config,
    ) -> Result<(Box<dyn Transport>, Finish<M>), StartError> {
        let (security, limits) = (settings.security(config.me())?, settings.port_limits()?);
        check_peers(config, &security)?;
        let (key, address) = settings.listen.as_deref().map_or(("peers", &*config.me().address), |it| ("listen", it));
        let bound = match self.listener {
            Some(listener) => GrpcTransport::from_listener(listener, security),
            None => GrpcTransport::bind(address, security),
        };
        let transport = bound.map_err(|error| match error {
            BindError::Address(_) => ConfigError(format!("{key}: {error}")).into(),
            BindError::PlainText(_) => ConfigError(format!("cannot listen: {error}")).into(),
            _ => StartError::Listen(error),
        })?;
        let services = transport.services().reflect(&self.descriptors).map_err(|it| ConfigError(it.to_string()))?;
        let (address, name) = (transport.local_addr(), config.me().name.clone());
        let finish = move |node: &Node<M>| {
            services.serve(node.raw(), self.services.map(|own| own(node)).unwrap_or_default());
            tracing::info!(node = %name, "listening on {address}");
        };
        Ok((Box::new(transport.with_limits(limits)), Box::new(finish)))
    }
}

/// A peer that could never be reached would otherwise show only as a cluster that does not form.
fn check_peers(config: &regnal_replica::Config, security: &Security) -> Result<(), ConfigError> {
    for peer in config.peers() {
        check_peer(peer).map_err(|error| ConfigError(format!("peers: {error}")))?;
        if let (Security::Loopback, Ok(address)) = (security, peer.address.parse::<SocketAddr>())
            && !address.ip().to_canonical().is_loopback()
        {
            return Err(ConfigError(format!("peers: {}", PlainTextRefused(address))));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_off_loopback_needs_insecure() {
        let config = regnal_replica::Config::new("a", "a=[::1]:1,b=192.0.2.1:1".parse().unwrap()).unwrap();
        assert!(check_peers(&config, &Security::Loopback).unwrap_err().0.contains("needs the `insecure` option"));
        assert_eq!(check_peers(&config, &Security::Insecure), Ok(()));
    }
}
