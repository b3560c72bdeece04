use crate::calls::{self, CallLimits, Caller};
use crate::driver::{self, Event, Mailbox, Parts, Workers};
use crate::reception::Reception;
use crate::transport::Transport;
use crate::{Backup, Clock, RawNode, ReadError, Start, Subscription, WriteError};
use regnal_core::{Index, Moment};
use regnal_replica::machine::{Interface, Machine};
use regnal_replica::store::LogStore;
use regnal_replica::{Applier, Batch, Change, Config, Entropy, Fault, Freshness, Operation, Replica, Response, Status};
use std::time::Duration;
use std::{fmt, sync::Arc};
use tokio::sync::{Semaphore, watch};

/// A running member of a cluster that replicates the machine `M`.
///
/// Clones are cheap and share the node, which shuts down when the last is dropped. Concurrent calls are
/// batched, so make many at once. Dropping a call's future does not take a write back.
pub struct Node<M> {
    caller: Caller<M>,
    raw: Arc<RawNode>,
}

impl<M: Interface + Machine> Node<M> {
    /// Starts a node on any store and transport. It founds, resumes or rejoins its cluster, as the store
    /// and the peers require. `machine` must be in its first state, which is the same on every node.
    ///
    /// This returns once the store is read, without waiting for other nodes. Calls wait for them.
    pub async fn start_with(
        config: Config,
        machine: M,
        store: impl LogStore,
        transport: impl Transport,
    ) -> Result<Node<M>, Fault> {
        let (tuning, spec, mailbox) = (config.tuning, machine.spec(), Arc::new(Mailbox::default()));
        let (replica, workers) = open(config, Box::new(machine), Box::new(store), mailbox.clone()).await?;
        let (caller, dispatcher) = calls::pair(CallLimits {
            call_timeout: tuning.call_timeout,
            // The replica answers every attempt.
            attempt_timeout: Duration::MAX,
            max_command_bytes: tuning.max_command_bytes,
            max_pending_bytes: tuning.max_pending_bytes,
        });
        let ((status_sender, status), (result_sender, result)) =
            (watch::channel(replica.status()), watch::channel(None));
        let reception = Arc::new(Reception::new(mailbox.clone(), status.clone()));
        let mut transport = Box::new(transport);
        transport.start(reception.clone());
        let raw = RawNode {
            mailbox: mailbox.clone(),
            reception,
            backups: Semaphore::new(1).into(),
            spec,
            max_command_bytes: tuning.max_command_bytes,
            status,
            result,
        };
        let drain_timeout = tuning.raft.silence_limit() * 2;
        let parts = Parts { replica, clock: Clock::start(), mailbox, dispatcher, transport, workers, drain_timeout };
        tokio::spawn(async move { result_sender.send_replace(Some(driver::run(parts, status_sender).await)) });
        Ok(Node { caller, raw: raw.into() })
    }
}

async fn open(
    config: Config,
    machine: Box<dyn Machine>,
    mut store: Box<dyn LogStore>,
    mailbox: Arc<Mailbox>,
) -> Result<(Replica, Workers), Fault> {
    let seed = getrandom::u64().map_err(|error| Fault::Interrupted(format!("there is no randomness: {error}")))?;
    let wall = crate::clock::wall();
    let opening = tokio::task::spawn_blocking(move || {
        let mut applier = Applier::new(machine, store.snapshots());
        let name = config.me().name.clone();
        let replica = Replica::start(config, &mut *store, &mut applier, Entropy { seed, wall }, Moment(0))?;
        Ok((replica, Workers::start(&name, mailbox, store, applier)?))
    });
    opening.await.map_err(|error| Fault::Interrupted(error.to_string()))?
}

impl<M: Interface> Node<M> {
    /// Applies a command, on whichever node this is, and gives its reply once a majority has synced it.
    /// However often the library has to retry, it is applied at most once.
    pub fn write(&self, command: M::Command) -> impl Future<Output = Result<M::Reply, WriteError>> {
        self.caller.write(command)
    }

    /// Like [`write`](Self::write), for a caller that retries by itself. For ten minutes by default, a
    /// write with the same key, on any node, gets the first one's reply and is not applied again.
    pub async fn write_keyed(&self, key: &[u8], command: M::Command) -> Result<M::Reply, WriteError> {
        self.caller.write_keyed(key, command).await
    }

    /// Answers a query from a state that has every write acknowledged before this call.
    pub fn read(&self, query: M::Query) -> impl Future<Output = Result<M::Answer, ReadError>> {
        self.caller.read(query)
    }

    /// Answers a query from whatever this node has applied, even if it is cut off. It is not linearizable.
    pub fn read_stale(&self, query: M::Query) -> impl Future<Output = Result<M::Answer, ReadError>> {
        self.caller.read_stale(query)
    }

    /// Follows the commands that this node applies: each once, in the order that is the same everywhere.
    pub async fn subscribe(&self, start: Start) -> Result<Subscription<M>, ReadError> {
        self.caller.subscribe(start).await
    }
}

impl<M> Node<M> {
    /// The same node, with another limit on how long each call may take.
    pub fn with_timeout(&self, timeout: Duration) -> Node<M> {
        Node { caller: self.caller.with_timeout(timeout), raw: self.raw.clone() }
    }

    /// Changes the membership, and waits until the change is committed.
    pub async fn change_members(&self, change: Change) -> Result<(), WriteError> {
        self.caller.change_members(change).await
    }

    /// Hands leadership to the voter called `name`, and waits until it leads.
    pub async fn transfer_leadership(&self, name: &str) -> Result<(), WriteError> {
        self.caller.transfer_leadership(name).await
    }

    /// Begins a backup that covers every write acknowledged before this call. Writes go on meanwhile.
    pub async fn backup(&self) -> Result<Backup, ReadError> {
        match self.caller.call(Operation::Read(Batch::default(), Freshness::Linearizable)).await {
            Response::Answers { .. } => self.raw.export(),
            failure => Err(ReadError::of(&failure)),
        }
    }

    /// Saves this node's state now, so that a restart replays no log. Gives the last entry that is covered.
    pub async fn snapshot(&self) -> Result<Index, ReadError> {
        self.raw.snapshot().await
    }

    /// Its status now, or as it was when it stopped.
    pub async fn status(&self) -> Status {
        self.raw.status().await
    }

    /// Its status, which is sent on each change of role, term, leader or membership, and soon after its
    /// indexes move. The watch closes when the node stops.
    pub fn watch_status(&self) -> watch::Receiver<Status> {
        self.raw.watch_status()
    }

    /// Lets calls that are under way finish, hands leadership over, and stops.
    pub async fn shutdown(&self) -> Result<(), Fault> {
        self.caller.close();
        self.stopped().await
    }

    /// Stops at once, as in a crash. Nothing that was acknowledged is lost.
    pub async fn abort(&self) -> Result<(), Fault> {
        self.raw.mailbox.post(Event::Abort);
        self.stopped().await
    }

    /// Waits until the node has stopped and freed its store and address, and says why it did.
    pub async fn stopped(&self) -> Result<(), Fault> {
        self.raw.stopped().await
    }

    /// The node in terms of bytes, for a server.
    pub fn raw(&self) -> &RawNode {
        &self.raw
    }
}

impl<M> Clone for Node<M> {
    fn clone(&self) -> Self {
        Node { caller: self.caller.clone(), raw: self.raw.clone() }
    }
}

impl<M> fmt::Debug for Node<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Node({})", self.raw.status.borrow().name)
    }
}
