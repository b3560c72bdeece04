//! Puts a node together from its settings, a store and a transport.

#[cfg(feature = "grpc")]
mod port;

use crate::store::LogStore;
use crate::transport::Transport;
use crate::{Config, ConfigError, Fault, Interface, Machine, Node, Tuning};
use std::{fmt, marker::PhantomData, path::PathBuf};

type Wrapper = Box<dyn FnOnce(Box<dyn Transport>) -> Box<dyn Transport> + Send>;
/// What is left to do once the node runs.
type Finish<M> = Box<dyn FnOnce(&Node<M>) + Send>;

/// Begins to set up a node, which by default keeps its data in RocksDB and speaks gRPC.
pub fn builder<M>(config: Config) -> Builder<M> {
    Builder {
        config,
        tune: Box::new(|_| {}),
        store: None,
        transport: None,
        wrap: Box::new(|transport| transport),
        #[cfg(feature = "grpc")]
        port: port::Port::default(),
        machine: PhantomData,
    }
}

/// A node that has not started yet. See [`builder`].
#[must_use = "nothing happens until `start`"]
pub struct Builder<M> {
    config: Config,
    tune: Box<dyn FnOnce(&mut Tuning) + Send>,
    store: Option<Box<dyn LogStore>>,
    transport: Option<Box<dyn Transport>>,
    wrap: Wrapper,
    #[cfg(feature = "grpc")]
    port: port::Port<M>,
    machine: PhantomData<fn() -> M>,
}

/// Why a node did not start. It holds no port and no folder.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// A setting is missing, malformed or contradicts another.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// It cannot listen, as when its port is in use.
    #[cfg(feature = "grpc")]
    #[error(transparent)]
    Listen(crate::grpc::BindError),
    /// Its store is in use, damaged or someone else's, or cannot be read.
    #[error("cannot start{}: {fault}", folder.as_ref().map(|it| format!(" from {}", it.display())).unwrap_or_default())]
    Data {
        /// The data folder, unless the store was passed in.
        folder: Option<PathBuf>,
        /// What is wrong.
        fault: Fault,
    },
}

impl<M: Interface + Machine> Builder<M> {
    /// Uses this store, and no data folder.
    pub fn store(self, store: impl LogStore) -> Self {
        Builder { store: Some(Box::new(store)), ..self }
    }

    /// Uses this transport, and no port. The peers' addresses mean whatever it takes them to mean.
    pub fn transport(self, transport: impl Transport) -> Self {
        Builder { transport: Some(Box::new(transport)), ..self }
    }

    /// Puts something around the transport, to watch or disturb its packets. A later wrapper goes outside.
    pub fn wrap_transport<T: Transport>(self, wrap: impl FnOnce(Box<dyn Transport>) -> T + Send + 'static) -> Self {
        let inner = self.wrap;
        Builder { wrap: Box::new(|transport| Box::new(wrap(inner(transport)))), ..self }
    }

    /// Has the last word on the timeouts and limits, including those that [`Config`] leaves out.
    pub fn tune(self, tune: impl FnOnce(&mut Tuning) + Send + 'static) -> Self {
        let earlier = self.tune;
        let tune = Box::new(|tuning: &mut Tuning| {
            earlier(tuning);
            tune(tuning);
        });
        Builder { tune, ..self }
    }

    /// Starts the node, which founds, resumes or rejoins its cluster. `machine` must be in its first state,
    /// which is the same on every node.
    ///
    /// This returns once the store is read, without waiting for other nodes. Calls wait for them.
    pub async fn start(self, machine: M) -> Result<Node<M>, StartError> {
        let Prepared { config, store, folder, transport, finish } =
            match tokio::task::spawn_blocking(|| self.prepare()).await {
                Ok(prepared) => prepared?,
                Err(error) => std::panic::resume_unwind(error.into_panic()),
            };
        let started = Node::start_with(config, machine, store, transport).await;
        let node = started.map_err(|fault| StartError::Data { folder, fault })?;
        finish(&node);
        Ok(node)
    }

    /// The disk comes last, so that a wrong setting or a port in use leaves no folder behind.
    fn prepare(self) -> Result<Prepared<M>, StartError> {
        let settings = self.config.load()?;
        let mut config = settings.resolve()?;
        (self.tune)(&mut config.tuning);
        config.tuning.validate()?;
        let (transport, finish): (_, Finish<M>) = match self.transport {
            #[cfg(feature = "grpc")]
            Some(_) if self.port.is_wanted(&settings) => {
                return Err(ConfigError("`listen`, TLS, a listener and services need the gRPC transport".into()).into());
            }
            Some(transport) => (transport, Box::new(|_| {})),
            #[cfg(feature = "grpc")]
            None => self.port.open(&settings, &config)?,
            #[cfg(not(feature = "grpc"))]
            None => return Err(ConfigError("pass a transport, or turn on the `grpc` feature".into()).into()),
        };
        let (store, folder) = match self.store {
            Some(store) => (store, None),
            None => (open_store(&settings)?, settings.data),
        };
        Ok(Prepared { config, store, folder, transport: (self.wrap)(transport), finish })
    }
}

struct Prepared<M> {
    config: regnal_replica::Config,
    store: Box<dyn LogStore>,
    folder: Option<PathBuf>,
    transport: Box<dyn Transport>,
    finish: Finish<M>,
}

#[cfg(feature = "rocksdb")]
fn open_store(settings: &Config) -> Result<Box<dyn LogStore>, StartError> {
    let folder = settings.data.as_ref().ok_or_else(|| crate::config::missing("data"))?;
    match crate::store::RocksStore::open(folder) {
        Ok(store) => Ok(Box::new(store)),
        Err(error) => Err(StartError::Data { folder: Some(folder.clone()), fault: error.into() }),
    }
}

#[cfg(not(feature = "rocksdb"))]
fn open_store(_: &Config) -> Result<Box<dyn LogStore>, StartError> {
    Err(ConfigError("pass a store, or turn on the `rocksdb` feature".into()).into())
}

impl<M> fmt::Debug for Builder<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("config", &self.config).finish_non_exhaustive()
    }
}
