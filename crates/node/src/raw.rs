use crate::driver::{Event, Mailbox};
use crate::reception::Reception;
use regnal_replica::machine::Spec;
use regnal_replica::{Cause, Fault, Request, Response, Status};
use std::sync::Arc;
use tokio::sync::{Semaphore, oneshot, watch};

/// A node in terms of bytes, for servers that take requests from remote clients. Holding one does not
/// keep the node running.
#[derive(Clone, Debug)]
pub struct RawNode {
    pub(crate) mailbox: Arc<Mailbox>,
    /// Has one permit, for the backup under way.
    pub(crate) backups: Arc<Semaphore>,
    pub(crate) reception: Arc<Reception>,
    pub(crate) spec: Spec,
    pub(crate) max_command_bytes: usize,
    pub(crate) status: watch::Receiver<Status>,
    pub(crate) result: watch::Receiver<Option<Result<(), Fault>>>,
}

impl RawNode {
    /// The name of its state machine.
    pub fn machine(&self) -> &'static str {
        self.spec.name
    }

    /// Hands over one attempt at once, and gives a future of its response.
    pub fn attempt(&self, request: Request) -> impl Future<Output = Response> + Send + use<> {
        let (sender, receiver) = oneshot::channel();
        // Checked on the caller's task, so that a large bad request delays nobody else.
        let refusal = match request.check(&self.spec, self.max_command_bytes) {
            Ok(()) => self.mailbox.post(Event::Attempt(request, sender)).map(|_| Cause::Stopped),
            Err(cause) => Some(cause),
        };
        async move {
            match refusal {
                Some(cause) => Response::Refused(cause),
                None => receiver.await.unwrap_or(Response::Lost(Cause::Stopped)),
            }
        }
    }

    /// Its status now, or as it was when it stopped.
    pub async fn status(&self) -> Status {
        let (sender, receiver) = oneshot::channel();
        self.mailbox.post(Event::Status(sender));
        let status = receiver.await.unwrap_or_else(|_| self.status.borrow().clone());
        Status { peer_errors: self.reception.peer_errors(), ..status }
    }

    /// Its status, which is sent on each change of role, term, leader or membership, and soon after its
    /// indexes move. The watch closes when the node stops.
    pub fn watch_status(&self) -> watch::Receiver<Status> {
        self.status.clone()
    }

    /// Waits until the node has stopped and freed its store and address, and says why it did.
    pub async fn stopped(&self) -> Result<(), Fault> {
        let result = self.result.clone().wait_for(Option::is_some).await.ok().and_then(|result| result.clone());
        result.unwrap_or_else(|| Err(Fault::Interrupted("its task panicked, or its runtime was shut down".into())))
    }
}
