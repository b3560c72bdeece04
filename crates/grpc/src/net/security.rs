use super::Tls;
use std::net::SocketAddr;

/// How a node's connections are protected, both those it accepts and those it makes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Security {
    /// Plain text, on loopback addresses only.
    #[default]
    Loopback,
    /// Plain text anywhere. Whoever can reach the port can read and change everything.
    Insecure,
    /// Mutual TLS, with files from [`Tls::load_for_node`].
    Tls(Tls),
}

/// An address is not a loopback one, and neither TLS nor [`Security::Insecure`] was chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0} is not a loopback address, and plain text there needs the `insecure` option; better, set up TLS")]
pub struct PlainTextRefused(pub SocketAddr);

impl Security {
    pub(crate) fn permit(&self, address: SocketAddr) -> Result<(), PlainTextRefused> {
        match self {
            Security::Loopback if !address.ip().to_canonical().is_loopback() => Err(PlainTextRefused(address)),
            Security::Loopback | Security::Insecure | Security::Tls(_) => Ok(()),
        }
    }

    pub(crate) fn tls(&self) -> Option<&Tls> {
        if let Security::Tls(tls) = self { Some(tls) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_off_loopback_needs_insecure() {
        let cases = [("127.0.0.2:1", true), ("[::1]:1", true), ("[::ffff:127.0.0.1]:1", true)];
        for (address, is_loopback) in cases.into_iter().chain([("0.0.0.0:1", false), ("[::]:1", false)]) {
            let address = address.parse().unwrap();
            assert_eq!(Security::default().permit(address).is_ok(), is_loopback, "{address}");
            assert_eq!(Security::Insecure.permit(address), Ok(()));
        }
    }
}
