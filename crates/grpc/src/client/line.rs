//! One connection to a node, after its handshake.

use crate::generated::admin_service_client::AdminServiceClient;
use crate::generated::client_service_client::ClientServiceClient;
use crate::handshake;
use crate::net::{self, Address, Connection, Dialer, MAX_MESSAGE_BYTES};
use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use regnal_replica::wire::proto::{self, Outcome, request::Kind};
use regnal_replica::{Cause, ClusterId, Request, Response, wire::Convert};
use std::task::{Context, Poll};
use std::{fmt::Display, time::Duration};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Status, Streaming};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Line {
    pub(super) cluster: ClusterId,
    connection: Connection,
    /// Its owner bounds what is sent and unanswered.
    attempts: mpsc::UnboundedSender<proto::Attempt>,
    outcomes: Streaming<Outcome>,
    admin_calls: FuturesUnordered<BoxFuture<'static, Result<Outcome, Status>>>,
}

pub(super) fn unreachable(address: &Address, why: impl Display) -> Cause {
    Cause::Unreachable(format!("{address}: {why}"))
}

impl Line {
    pub(super) async fn open(address: Address, dialer: Dialer, machine: &'static str) -> Result<Line, Cause> {
        let connection = dialer.connect(&address).await;
        let connection = connection.map_err(|error| unreachable(&address, net::root_cause(&*error)))?;
        let (attempts, body) = mpsc::unbounded_channel();
        let mut request = tonic::Request::new(UnboundedReceiverStream::new(body));
        handshake::introduce_client(request.metadata_mut(), machine);
        let mut client =
            ClientServiceClient::new(connection.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let response = match tokio::time::timeout(HANDSHAKE_TIMEOUT, client.attempts(request)).await {
            Ok(Ok(response)) => response,
            Ok(Err(status)) if status.code() == Code::FailedPrecondition => {
                return Err(Cause::Invalid(format!("{address}: {}", status.message())));
            }
            Ok(Err(status)) => return Err(unreachable(&address, dialer.explain(&status))),
            Err(_) => return Err(unreachable(&address, "it accepted the connection and did not answer")),
        };
        let cluster = handshake::cluster_of_node(response.metadata()).ok_or(Cause::NotJoined)?;
        Ok(Line {
            cluster,
            connection,
            attempts,
            outcomes: response.into_inner(),
            admin_calls: FuturesUnordered::new(),
        })
    }

    pub(super) fn send(&mut self, id: u64, request: &Request) {
        let outcome = move |result| admin_response(result).map(|response| Outcome { id, response: Some(response) });
        let admin = || AdminServiceClient::new(self.connection.channel.clone());
        match request.to_proto().kind.expect("every request has a kind") {
            // If the stream has ended, the outcomes will say so.
            Kind::Operation(operation) => drop(self.attempts.send(proto::Attempt { id, operation: Some(operation) })),
            Kind::Change(change) => {
                let mut admin = admin();
                self.admin_calls.push(Box::pin(async move { outcome(admin.change(change).await) }));
            }
            Kind::Transfer(transfer) => {
                let mut admin = admin();
                self.admin_calls.push(Box::pin(async move { outcome(admin.transfer(transfer).await) }));
            }
        }
    }

    /// The next outcome, or why there will be no more.
    pub(super) fn poll_outcome(&mut self, context: &mut Context<'_>) -> Poll<Result<Outcome, String>> {
        let next = match self.admin_calls.poll_next_unpin(context) {
            Poll::Ready(Some(outcome)) => Some(outcome),
            _ => std::task::ready!(self.outcomes.poll_next_unpin(context)),
        };
        Poll::Ready(match next {
            Some(outcome) => outcome.map_err(|status| net::root_cause(&status)),
            None => Err("it closed the connection".to_owned()),
        })
    }
}

/// A call that was turned away at the port never reached the node.
fn admin_response(result: Result<tonic::Response<proto::Response>, Status>) -> Result<proto::Response, Status> {
    match result {
        Err(status) if status.code() == Code::PermissionDenied => {
            Ok(Response::Refused(Cause::Invalid(status.message().into())).to_proto())
        }
        result => result.map(tonic::Response::into_inner),
    }
}
