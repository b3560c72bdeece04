//! Mutual TLS, with certificates that follow their files.

mod keys;
mod principal;

pub use principal::{Principal, Rank};

pub(crate) use keys::Chain;

use keys::{Contents, Keys};
use parking_lot::Mutex;
use regnal_core::Peer;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};
use std::{fmt, path::PathBuf, thread};
use tokio::sync::watch;

/// How often the files are read. Reading, unlike watching, also sees a swapped link or mount.
const RELOAD_INTERVAL: Duration = Duration::from_millis(500);

/// Where the PEM files for [`Tls`] are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsFiles {
    /// The certificates of the CAs to trust.
    pub ca: PathBuf,
    /// Our certificate, followed by those of any intermediate CAs.
    pub cert: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

/// A certificate, its key and the CAs to trust, for a node or a client. Clones are cheap and share them.
///
/// Changes to the files take effect within about a second. If the new ones are of no use, the old ones stay,
/// and a warning is logged.
#[derive(Clone)]
pub struct Tls(Arc<Shared>);

/// A file of a [`Tls`] is of no use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {why}", file.display())]
pub struct TlsError {
    file: PathBuf,
    why: String,
}

struct Shared {
    files: TlsFiles,
    node: Option<Peer>,
    keys: watch::Sender<Arc<Keys>>,
    /// Why the files are not in use. Its lock also keeps an older reading from replacing a newer one.
    failure: Mutex<Option<TlsError>>,
}

impl Tls {
    /// Reads the files of a client or an admin.
    pub fn load(files: TlsFiles) -> Result<Tls, TlsError> {
        Tls::start(files, None)
    }

    /// Reads the files of `node`. Its certificate, and each later one, must have its name and its address's host.
    pub fn load_for_node(files: TlsFiles, node: &Peer) -> Result<Tls, TlsError> {
        Tls::start(files, Some(node.clone()))
    }

    fn start(files: TlsFiles, node: Option<Peer>) -> Result<Tls, TlsError> {
        let keys = Keys::new(&files, Contents::read(&files)?, node.as_ref())?;
        let shared = Arc::new(Shared { files, node, keys: watch::Sender::new(keys.into()), failure: Mutex::default() });
        let weak = Arc::downgrade(&shared);
        // A thread of its own, since a disk that hangs must not hold up heartbeats.
        thread::Builder::new().name("regnal-tls".into()).spawn(move || follow_files(&weak)).map_err(|error| {
            TlsError { file: shared.files.cert.clone(), why: format!("no thread can start to reload it: {error}") }
        })?;
        Ok(Tls(shared))
    }

    /// Reads the files now, without waiting for that to happen by itself.
    pub fn reload(&self) -> Result<(), TlsError> {
        self.0.adopt(&mut self.0.failure.lock(), Contents::read(&self.0.files))
    }

    /// The holder of the certificate that is in use.
    pub fn holder(&self) -> Principal {
        self.keys().holder.clone()
    }

    pub(crate) fn keys(&self) -> Arc<Keys> {
        self.0.keys.borrow().clone()
    }

    /// Changes each time that new files are taken into use.
    pub(crate) fn renewals(&self) -> watch::Receiver<Arc<Keys>> {
        self.0.keys.subscribe()
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tls").field(&self.0.files).finish()
    }
}

impl Shared {
    fn adopt(&self, failure: &mut Option<TlsError>, read: Result<Contents, TlsError>) -> Result<(), TlsError> {
        let result = read.and_then(|contents| {
            if contents != self.keys.borrow().contents {
                let keys = Keys::new(&self.files, contents, self.node.as_ref())?;
                tracing::info!("reloaded the TLS files of {}", keys.holder);
                self.keys.send_replace(keys.into());
            }
            Ok(())
        });
        // The cause may quote the time, so it is no sign of a new mistake.
        if let Err(error) = &result
            && failure.as_ref().is_none_or(|known| known.file != error.file)
        {
            tracing::warn!("keeping the TLS files that were loaded before: {error}");
        }
        *failure = result.clone().err();
        result
    }

    fn record_metrics(&self, is_failing: bool) {
        let Principal { name, expires, .. } = self.keys.borrow().holder.clone();
        let (labels, expires) = ([("holder", name.to_string())], expires.duration_since(SystemTime::UNIX_EPOCH));
        metrics::gauge!(description: "When the certificate in use expires", "regnal_tls_expiry_timestamp_seconds", &labels)
            .set(expires.unwrap_or_default());
        metrics::gauge!(description: "1 while the TLS files are of no use", "regnal_tls_reload_failing", &labels)
            .set(u8::from(is_failing));
    }
}

fn follow_files(shared: &Weak<Shared>) {
    let mut earlier = None;
    while let Some(shared) = shared.upgrade() {
        let mut failure = shared.failure.lock();
        let read = Contents::read(&shared.files);
        // Only what is seen twice: a bundle of CAs that is half written may be valid, and lack one.
        if earlier.replace(read.clone()).as_ref() == Some(&read) {
            let _ = shared.adopt(&mut failure, read);
        } else {
            failure.take_if(|_| read.is_ok());
        }
        shared.record_metrics(failure.is_some());
        drop(failure);
        drop(shared);
        thread::sleep(RELOAD_INTERVAL);
    }
}
