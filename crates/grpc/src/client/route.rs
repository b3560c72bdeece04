//! The way to one node. It gives each attempt exactly one response, and sends none twice.

use super::line::{Line, unreachable};
use crate::net::{Address, Dialer};
use futures_util::future::BoxFuture;
use regnal_core::Moment;
use regnal_node::calls::Dispatcher;
use regnal_replica::wire::{Convert, proto::Outcome};
use regnal_replica::{Attempt, Cause, ClusterId, Request, Response};
use std::task::{Context, Poll};
use std::{collections::BTreeMap, mem, time::Duration};

/// Retries pile up on a node that has stalled, so they need a bound of their own.
const MAX_UNANSWERED_BYTES: usize = 128 << 20;

pub(super) struct Route {
    address: Address,
    dialer: Dialer,
    machine: &'static str,
    state: State,
    /// By id, with their weights.
    unanswered: BTreeMap<u64, (Attempt, usize)>,
    weight: usize,
    last_id: u64,
    /// Since when a response has been owed and none has come.
    quiet_since: Moment,
}

enum State {
    Closed,
    /// Requests wait for the handshake, so that they are certainly not applied if it fails.
    Opening(BoxFuture<'static, Result<Line, Cause>>, Vec<(u64, Request)>),
    Open(Box<Line>),
}

impl Route {
    pub(super) fn new(address: Address, dialer: Dialer, machine: &'static str) -> Route {
        let (state, unanswered) = (State::Closed, BTreeMap::new());
        Route { address, dialer, machine, state, unanswered, weight: 0, last_id: 0, quiet_since: Moment::default() }
    }

    pub(super) fn send(&mut self, attempt: Attempt, request: Request, now: Moment) -> Result<(), Cause> {
        if self.weight >= MAX_UNANSWERED_BYTES {
            return Err(Cause::Overloaded);
        }
        if self.unanswered.is_empty() {
            self.quiet_since = now;
        }
        self.last_id += 1;
        self.weight += request.weight();
        self.unanswered.insert(self.last_id, (attempt, request.weight()));
        match &mut self.state {
            State::Open(line) => line.send(self.last_id, &request),
            State::Opening(_, waiting) => waiting.push((self.last_id, request)),
            State::Closed => {
                let opening = Box::pin(Line::open(self.address.clone(), self.dialer.clone(), self.machine));
                self.state = State::Opening(opening, vec![(self.last_id, request)]);
            }
        }
        Ok(())
    }

    /// Gives `dispatcher` the responses that have come, and says whether there were any.
    /// `cluster` is the first that served this client, by any route.
    pub(super) fn poll(
        &mut self,
        context: &mut Context<'_>,
        now: Moment,
        cluster: &mut Option<ClusterId>,
        dispatcher: &mut Dispatcher,
    ) -> bool {
        let owed = self.unanswered.len();
        self.close_if_foreign(*cluster, dispatcher);
        if let State::Opening(opening, waiting) = &mut self.state
            && let Poll::Ready(opened) = opening.as_mut().poll(context)
        {
            match opened.and_then(|line| check_cluster(&line, *cluster, &self.address).map(|()| line)) {
                Ok(mut line) => {
                    waiting.iter().for_each(|(id, request)| line.send(*id, request));
                    (self.state, self.quiet_since) = (State::Open(Box::new(line)), now);
                }
                Err(cause) => self.close(&Response::Refused(cause), dispatcher),
            }
        }
        while let State::Open(line) = &mut self.state
            && let Poll::Ready(outcome) = line.poll_outcome(context)
        {
            self.quiet_since = now;
            let theirs = line.cluster;
            match outcome.and_then(|outcome| self.match_up(outcome)) {
                Ok((attempt, response)) => {
                    *cluster = cluster.or(is_service(&response).then_some(theirs));
                    dispatcher.handle_response(attempt, response);
                }
                Err(why) => self.close(&Response::Lost(unreachable(&self.address, why)), dispatcher),
            }
        }
        self.unanswered.len() < owed
    }

    /// Drops a connection that has owed a response for `patience`, since a new one may fare better.
    pub(super) fn close_if_stalled(&mut self, now: Moment, patience: Duration, dispatcher: &mut Dispatcher) {
        let is_owing = matches!(self.state, State::Open(_)) && !self.unanswered.is_empty();
        if is_owing && now.since(self.quiet_since) >= patience {
            self.close(&Response::Lost(Cause::TimedOut), dispatcher);
        }
    }

    /// Drops a connection that was made before another cluster served this client.
    pub(super) fn close_if_foreign(&mut self, cluster: Option<ClusterId>, dispatcher: &mut Dispatcher) {
        if let State::Open(line) = &self.state
            && let Err(cause) = check_cluster(line, cluster, &self.address)
        {
            self.close(&Response::Lost(cause), dispatcher);
        }
    }

    fn match_up(&mut self, Outcome { id, response }: Outcome) -> Result<(Attempt, Response), String> {
        let response = Response::from_proto(response.unwrap_or_default()).map_err(|error| error.to_string())?;
        let (attempt, weight) = self.unanswered.remove(&id).ok_or("it answered what was not asked")?;
        self.weight -= weight;
        Ok((attempt, response))
    }

    fn close(&mut self, response: &Response, dispatcher: &mut Dispatcher) {
        (self.state, self.weight) = (State::Closed, 0);
        for (attempt, _) in mem::take(&mut self.unanswered).into_values() {
            dispatcher.handle_response(attempt, response.clone());
        }
    }
}

/// Whether `response` gives the client something that holds in one cluster only. What is left of an old
/// cluster may still take connections, and must not bind a client by that.
fn is_service(response: &Response) -> bool {
    match response {
        Response::Refused(cause) | Response::Lost(cause) => matches!(cause, Cause::Outdated(_)),
        _ => true,
    }
}

/// In another cluster, this client's session id would name someone else's session.
fn check_cluster(line: &Line, cluster: Option<ClusterId>, address: &Address) -> Result<(), Cause> {
    let (ours, theirs) = (cluster.unwrap_or(line.cluster), line.cluster);
    if ours == theirs {
        Ok(())
    } else {
        Err(unreachable(address, format_args!("it belongs to cluster {theirs}, and this client to {ours}")))
    }
}
