//! The node's end of a client's stream.

use super::attempt;
use crate::generated::client_service_server::ClientService;
use crate::handshake;
use futures_util::future::BoxFuture;
use futures_util::stream::{BoxStream, FuturesUnordered, Stream, StreamExt};
use regnal_node::RawNode;
use regnal_replica::wire::proto::{Attempt, Outcome, request::Kind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

/// A small request can have a large response, so their number needs a bound as well as their bytes.
const MAX_ATTEMPTS: usize = 32;
const MAX_ATTEMPT_BYTES: usize = 32 << 20;

pub(super) struct Clients {
    pub(super) node: RawNode,
    pub(super) closing: CancellationToken,
}

/// Attempts are read only while outcomes are asked for, so a client that does not read is not heard.
pub(super) struct Outcomes {
    node: RawNode,
    /// Until the client ends them, or the node closes.
    attempts: Option<BoxStream<'static, Result<Attempt, Status>>>,
    under_way: FuturesUnordered<BoxFuture<'static, (usize, Outcome)>>,
    weight: usize,
}

#[tonic::async_trait]
impl ClientService for Clients {
    type AttemptsStream = Outcomes;

    async fn attempts(&self, request: Request<Streaming<Attempt>>) -> Result<Response<Outcomes>, Status> {
        let knows_machine = handshake::check_client(request.metadata(), self.node.machine())?;
        let cluster = self.node.watch_status().borrow().cluster;
        let refusal = || Status::failed_precondition("a client that names no state machine cannot write or read");
        let attempts = request.into_inner().map(move |attempt| if knows_machine { attempt } else { Err(refusal()) });
        let attempts = Some(attempts.take_until(self.closing.child_token().cancelled_owned()).boxed());
        let outcomes = Outcomes { node: self.node.clone(), attempts, under_way: FuturesUnordered::new(), weight: 0 };
        let mut response = Response::new(outcomes);
        handshake::introduce_node(response.metadata_mut(), cluster);
        Ok(response)
    }
}

impl Outcomes {
    fn admit(&mut self, context: &mut Context<'_>) -> Result<(), Status> {
        while self.under_way.len() < MAX_ATTEMPTS
            && self.weight < MAX_ATTEMPT_BYTES
            && let Some(attempts) = &mut self.attempts
            && let Poll::Ready(next) = attempts.poll_next_unpin(context)
        {
            let Some(Attempt { id, operation }) = next.transpose()? else {
                self.attempts = None;
                break;
            };
            let (weight, response) = attempt(&self.node, operation.map(Kind::Operation));
            self.weight += weight;
            self.under_way.push(Box::pin(async move { (weight, Outcome { id, response: Some(response.await) }) }));
        }
        Ok(())
    }
}

impl Stream for Outcomes {
    type Item = Result<Outcome, Status>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.admit(context)?;
        match ready!(self.under_way.poll_next_unpin(context)) {
            Some((weight, outcome)) => {
                self.weight -= weight;
                Poll::Ready(Some(Ok(outcome)))
            }
            None if self.attempts.is_some() => Poll::Pending,
            None => Poll::Ready(None),
        }
    }
}
