use crate::ConfigError;
use crate::machine::Position;
use crate::store::StoreError;
use regnal_core::Index;
use std::{any::Any, sync::Arc};

/// Why a node did not start, or stopped by itself.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// A setting is wrong, or does not fit the store.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The store failed or is damaged.
    #[error(transparent)]
    Store(Arc<StoreError>),
    /// A committed entry means nothing to this program. Skipping it would make the replicas differ.
    #[error("entry {index} cannot be decoded, perhaps because a newer program wrote it: {cause}")]
    Undecodable {
        /// The entry.
        index: Index,
        /// What is wrong with it.
        cause: String,
    },
    /// The state machine panicked, or could not save or restore its state.
    #[error("the state machine failed at {at}: {cause}")]
    Machine {
        /// The command that it was applying, or the last that it had applied.
        at: Position,
        /// What happened.
        cause: String,
    },
    /// The cluster has no more use for this store.
    #[error("this node was removed from its cluster, or replaced; to join again it needs an empty data folder")]
    Retired,
    /// The store lacks entries that it had acknowledged.
    #[error(
        "this node lacks entries that it had acknowledged, so its data folder is an older copy; \
         move the folder aside and start it again, and it will heal from its peers"
    )]
    WentBack,
    /// Another process is the member of this name.
    #[error("a live member of the cluster is already called {0}")]
    NameTaken(Arc<str>),
    /// The cluster runs another state machine.
    #[error("the cluster runs the state machine {theirs:?}, and this node runs {ours:?}")]
    OtherMachine {
        /// The cluster's.
        theirs: Arc<str>,
        /// This node's.
        ours: Arc<str>,
    },
    /// The node's task or one of its threads could not start, or ended early.
    #[error("the node was interrupted: {0}")]
    Interrupted(String),
}

/// The message of a panic that was caught.
pub fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    text.unwrap_or("no message")
}

impl Fault {
    pub(crate) fn of_panic(at: Position, panic: &(dyn Any + Send)) -> Fault {
        Fault::Machine { at, cause: format!("it panicked: {}", panic_text(panic)) }
    }

    pub(crate) fn damaged(cause: impl ToString) -> Fault {
        StoreError::Damaged(cause.to_string()).into()
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Fault {
        Fault::Store(Arc::new(error))
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Fault {
        StoreError::from(error).into()
    }
}
