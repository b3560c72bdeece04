//! One reading of the three files, checked and ready for handshakes.

use super::{Principal, Rank, TlsError, TlsFiles};
use crate::net::{Address, BoxError};
use regnal_core::Peer;
use std::{fmt::Display, fs::File, io, io::Read, path::Path, sync::Arc};
use tokio::{io::AsyncBufReadExt, net::TcpStream};
use tokio_rustls::rustls::client::danger::ServerCertVerifier;
use tokio_rustls::rustls::client::{Resumption, WebPkiServerVerifier};
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::{WebPkiClientVerifier, danger::ClientCertVerifier};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{self, AlertDescription, CertificateError, ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

/// Anything longer is some other file, given by mistake.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// A certificate, followed by those of any intermediate CAs.
pub(crate) type Chain = Vec<CertificateDer<'static>>;

/// What the files held.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Contents {
    ca: Vec<u8>,
    cert: Vec<u8>,
    key: Vec<u8>,
}

pub(crate) struct Keys {
    pub(super) contents: Contents,
    pub(super) holder: Principal,
    callers: Arc<dyn ClientCertVerifier>,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

fn blame<E: Display>(file: &Path) -> impl Fn(E) -> TlsError {
    |why| TlsError { file: file.into(), why: why.to_string() }
}

impl Contents {
    pub(super) fn read(files: &TlsFiles) -> Result<Contents, TlsError> {
        let read = |path: &Path| {
            let mut bytes = Vec::new();
            File::open(path)
                .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
                .map_err(blame(path))?;
            if bytes.len() as u64 > MAX_FILE_BYTES { Err(blame(path)("it is over 1 MiB")) } else { Ok(bytes) }
        };
        Ok(Contents { ca: read(&files.ca)?, cert: read(&files.cert)?, key: read(&files.key)? })
    }
}

impl Keys {
    /// Makes every check that the other end would, so that a mistake shows here and harms no connection.
    pub(super) fn new(files: &TlsFiles, contents: Contents, node: Option<&Peer>) -> Result<Keys, TlsError> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        for authority in certificates(&contents.ca).map_err(blame(&files.ca))? {
            roots.add(authority).map_err(blame(&files.ca))?;
        }
        let roots = Arc::new(roots);
        let callers = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        let callers = callers.build().map_err(blame(&files.ca))?;
        let servers = WebPkiServerVerifier::builder_with_provider(roots, provider.clone());
        let servers = servers.build().map_err(blame(&files.ca))?;

        let chain = certificates(&contents.cert).map_err(blame(&files.cert))?;
        let holder = Principal::of(&chain[0]).map_err(blame(&files.cert))?;
        verify_caller(&*callers, &chain).map_err(blame(&files.cert))?;
        if let Some(node) = node {
            holder.check_node(&node.name).map_err(blame(&files.cert))?;
            let host = node.address.parse().map_err(BoxError::from).and_then(|address| host_of(&address));
            let host = host.map_err(blame(&files.cert))?;
            let verified = servers.verify_server_cert(&chain[0], &chain[1..], &host, &[], UnixTime::now());
            verified.map_err(|error| explain(&error)).map_err(blame(&files.cert))?;
        }
        let key = PrivateKeyDer::from_pem_slice(&contents.key).map_err(|error| match error {
            pem::Error::NoItemsFound => "it holds no unencrypted private key in PEM form",
            // The parser's own words may quote the file.
            _ => "its PEM form is damaged",
        });
        let own =
            CertifiedKey::from_der(chain, key.map_err(blame(&files.key))?, &provider).map_err(|error| match error {
                rustls::Error::InconsistentKeys(_) => format!("it is not the key of {}", files.cert.display()),
                _ => error.to_string(),
            });
        let own = Arc::new(SingleCertAndKey::from(own.map_err(blame(&files.key))?));

        let (versions, supported) = (&[&rustls::version::TLS13], "aws-lc-rs supports TLS 1.3");
        let server = ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(versions);
        let server = server.expect(supported).with_client_cert_verifier(callers.clone());
        let mut server = server.with_cert_resolver(own.clone());
        let client = ClientConfig::builder_with_provider(provider).with_protocol_versions(versions);
        let mut client = client.expect(supported).with_webpki_verifier(servers).with_client_cert_resolver(own);
        (server.alpn_protocols, client.alpn_protocols) = (vec![b"h2".into()], vec![b"h2".into()]);
        // A resumed session would skip the check of a certificate that has since expired.
        (server.send_tls13_tickets, client.resumption) = (0, Resumption::disabled());
        Ok(Keys { contents, holder, callers, acceptor: Arc::new(server).into(), connector: Arc::new(client).into() })
    }

    /// The handshake of a node that was called.
    pub(crate) async fn accept(&self, tcp: TcpStream) -> io::Result<(server::TlsStream<TcpStream>, Principal, Chain)> {
        let stream = self.acceptor.accept(tcp).await.map_err(explain_io)?;
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
        Ok((stream, holder_of(&chain).map_err(io::Error::other)?, chain))
    }

    /// The handshake of a caller. Only a node may answer, with a certificate for the host that was dialled.
    pub(crate) async fn connect(
        &self,
        tcp: TcpStream,
        address: &Address,
    ) -> Result<(client::TlsStream<TcpStream>, Principal), BoxError> {
        let mut stream = self.connector.connect(host_of(address)?, tcp).await.map_err(explain_io)?;
        let holder = holder_of(stream.get_ref().1.peer_certificates().unwrap_or_default())?;
        holder.check_rank(Rank::Node)?;
        // In TLS 1.3 the verdict on our certificate comes only now. Writing first would often lose it to a reset.
        stream.fill_buf().await.map_err(explain_io)?;
        Ok((stream, holder))
    }

    /// Whether a caller that was let in would be let in now.
    pub(crate) fn verify(&self, chain: &Chain) -> Result<(), String> {
        verify_caller(&*self.callers, chain)
    }
}

fn certificates(text: &[u8]) -> Result<Chain, &'static str> {
    let chain: Chain =
        CertificateDer::pem_slice_iter(text).collect::<Result<_, _>>().map_err(|_| "its PEM form is damaged")?;
    if chain.is_empty() { Err("it holds no certificate in PEM form") } else { Ok(chain) }
}

fn holder_of(chain: &[CertificateDer]) -> Result<Principal, String> {
    Principal::of(chain.first().ok_or("it showed no certificate")?)
}

fn verify_caller(verifier: &dyn ClientCertVerifier, chain: &Chain) -> Result<(), String> {
    verifier.verify_client_cert(&chain[0], &chain[1..], UnixTime::now()).map(drop).map_err(|error| explain(&error))
}

fn host_of(address: &Address) -> Result<ServerName<'static>, BoxError> {
    Ok(ServerName::try_from(address.host().to_owned())?)
}

fn explain_io(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(inner) => io::Error::other(explain(inner)),
        None => error,
    }
}

/// The usual mistakes, in an operator's words.
fn explain(error: &rustls::Error) -> String {
    use {AlertDescription as Alert, CertificateError as Bad, rustls::Error as Tls};
    match error {
        Tls::InvalidCertificate(Bad::UnknownIssuer | Bad::BadSignature) => {
            "the certificate is not signed by a CA that is trusted here".into()
        }
        Tls::InvalidCertificate(why) => format!("the certificate cannot be used: {why}"),
        Tls::AlertReceived(Alert::UnknownCA | Alert::DecryptError) => "it does not trust our certificate's CA".into(),
        Tls::AlertReceived(Alert::CertificateExpired) => "it finds our certificate expired, or not yet valid".into(),
        Tls::NoCertificatesPresented => "it showed no certificate".into(),
        Tls::InvalidMessage(rustls::InvalidMessage::InvalidContentType) => "it does not speak TLS".into(),
        _ => format!("TLS failed: {error}"),
    }
}
