//! Calls from another process.

mod any_machine;
mod backup;
mod driver;
mod endpoints;
mod line;
mod route;
mod status;

pub use any_machine::AnyMachine;
pub use backup::{fetch_backup, take_snapshot};
pub use endpoints::Endpoints;
pub use status::{StatusError, fetch_status, fetch_status_with};

use crate::{BadAddress, Tls, net::Dialer};
use regnal_node::calls::{self, CallLimits, Caller};
use regnal_node::{ReadError, Start, Subscription, WriteError};
use regnal_replica::{Change, MAX_COMMAND_BYTES, machine::Interface};
use route::Route;
use std::{fmt, time::Duration};
use tokio_util::sync::CancellationToken;

/// Calls a cluster that replicates the machine `M`, with the same guarantees as calls on a node.
///
/// It connects when first used, and moves to the next endpoint when one fails, stalls or has no leader.
/// Clones are cheap and share one session. Concurrent calls are batched, so make many at once.
pub struct Client<M> {
    caller: Caller<M>,
    finished: CancellationToken,
}

/// A client's timeouts, limits and certificate.
#[derive(Clone, Debug)]
pub struct ClientOptions {
    /// How long a call may take. The default is 5 s.
    pub timeout: Duration,
    /// How long a node may take to answer before the next one is asked. The default is 1 s, and a client
    /// uses at most half its `timeout`.
    pub attempt_timeout: Duration,
    /// The most bytes of calls that may be under way. More are refused. The default is 64 MiB.
    pub max_pending_bytes: usize,
    /// For nodes that use TLS. The default is plain text.
    pub tls: Option<Tls>,
}

impl Default for ClientOptions {
    fn default() -> ClientOptions {
        ClientOptions {
            timeout: Duration::from_secs(5),
            attempt_timeout: Duration::from_secs(1),
            max_pending_bytes: 64 << 20,
            tls: None,
        }
    }
}

impl<M: Interface> Client<M> {
    /// A client of the nodes at `endpoints`, which are written as for [`Endpoints`].
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn new(endpoints: &str) -> Result<Client<M>, BadAddress> {
        Ok(Client::with_options(endpoints.parse()?, ClientOptions::default()))
    }

    /// Like [`new`](Self::new), with TLS, or other timeouts and limits.
    pub fn with_options(endpoints: Endpoints, options: ClientOptions) -> Client<M> {
        let ClientOptions { timeout, attempt_timeout, max_pending_bytes, tls } = options;
        let (caller, dispatcher) = calls::pair(CallLimits {
            call_timeout: timeout,
            attempt_timeout: attempt_timeout.min(timeout / 2).max(Duration::from_millis(1)),
            // The nodes know their own limit.
            max_command_bytes: MAX_COMMAND_BYTES,
            max_pending_bytes,
        });
        let dialer = Dialer::for_client(tls.as_ref());
        let routes =
            endpoints.into_addresses().map(|address| Route::new(address, dialer.clone(), M::MACHINE)).collect();
        let finished = CancellationToken::new();
        let finish = finished.clone().drop_guard();
        tokio::spawn(async move {
            driver::run(dispatcher, routes, timeout.max(attempt_timeout)).await;
            drop(finish);
        });
        Client { caller, finished }
    }

    /// Applies a command, and gives its reply once a majority has synced it. However often the library
    /// has to retry, it is applied at most once.
    pub fn write(&self, command: M::Command) -> impl Future<Output = Result<M::Reply, WriteError>> {
        self.caller.write(command)
    }

    /// Like [`write`](Self::write), for a caller that retries by itself. For ten minutes by default, a
    /// write with the same key, from any client, gets the first one's reply and is not applied again.
    pub async fn write_keyed(&self, key: &[u8], command: M::Command) -> Result<M::Reply, WriteError> {
        self.caller.write_keyed(key, command).await
    }

    /// Answers a query from a state that has every write acknowledged before this call.
    pub fn read(&self, query: M::Query) -> impl Future<Output = Result<M::Answer, ReadError>> {
        self.caller.read(query)
    }

    /// Answers a query from whatever some node has applied, even one that is cut off. It is not linearizable.
    pub fn read_stale(&self, query: M::Query) -> impl Future<Output = Result<M::Answer, ReadError>> {
        self.caller.read_stale(query)
    }

    /// Follows the applied commands: each once, in the order that is the same everywhere, from whichever
    /// node can be reached.
    pub async fn subscribe(&self, start: Start) -> Result<Subscription<M>, ReadError> {
        self.caller.subscribe(start).await
    }
}

impl<M> Client<M> {
    /// The same client, with another limit on how long each call may take.
    pub fn with_timeout(&self, timeout: Duration) -> Client<M> {
        Client { caller: self.caller.with_timeout(timeout), finished: self.finished.clone() }
    }

    /// Changes the membership, and waits until the change is committed.
    pub async fn change_members(&self, change: Change) -> Result<(), WriteError> {
        self.caller.change_members(change).await
    }

    /// Hands leadership to the voter called `name`, and waits until it leads.
    pub async fn transfer_leadership(&self, name: &str) -> Result<(), WriteError> {
        self.caller.transfer_leadership(name).await
    }

    /// Refuses later calls on every clone, lets those under way finish, and frees the session in the
    /// cluster. Dropping the last clone does the same without waiting.
    pub async fn close(&self) {
        self.caller.close();
        self.finished.cancelled().await;
    }
}

impl<M> Clone for Client<M> {
    fn clone(&self) -> Self {
        Client { caller: self.caller.clone(), finished: self.finished.clone() }
    }
}

impl<M> fmt::Debug for Client<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
