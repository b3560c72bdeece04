//! Events in words.

use regnal_clock::Stamp;
use regnal_core::{Body, Membership, Message, Payload};
use regnal_replica::store::Write;
use regnal_replica::{Allegiance, Content, Done, FileDone, Input, Packet, Report, Request, Response};
use std::{fmt, time::Duration};

/// One event of a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// The virtual time.
    pub at: Duration,
    /// Where it happened, and the Lamport clock there.
    pub stamp: Stamp<String>,
    /// What happened.
    pub text: String,
}

pub(crate) type Tracer<'a> = Option<&'a mut dyn FnMut(Line)>;

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>11.6}s {:>10} {:<6} {}", self.at.as_secs_f64(), self.stamp.counter.0, self.stamp.node, self.text)
    }
}

/// The start of some bytes.
pub(crate) fn hex(bytes: &[u8]) -> String {
    let start: String = bytes.iter().take(24).map(|byte| format!("{byte:02x}")).collect();
    format!("0x{start}{}", if bytes.len() > 24 { "…" } else { "" })
}

pub(crate) fn input(input: &Input) -> String {
    match input {
        Input::Packet(received) => format!("< {}/{} {}", received.from.name, received.from.address, packet(received)),
        Input::Request(caller, asked) | Input::CheckedRequest(caller, asked) => {
            format!("request {}: {}", caller.0, request(asked))
        }
        Input::Synced(number) => format!("synced #{}", number.0),
        Input::Loaded(load, entries) => format!("loaded {} entries from {}", entries.len(), load.first),
        Input::Done(Done::Applied { through, .. }) => format!("applied through {through}"),
        Input::Done(Done::Answered(_, answered)) => response(answered),
        Input::FileDone(FileDone::Saved(snapshot)) => format!("saved a snapshot at {}", snapshot.checkpoint.last),
        Input::FileDone(FileDone::Read { offset, .. }) => format!("read the chunk at {offset}"),
        other => format!("{other:?}"),
    }
}

pub(crate) fn packet(packet: &Packet) -> String {
    match &packet.content {
        Content::Raft(Message { term, body }) => format!("term {term} {}", message(body)),
        Content::Hello { .. } => format!("hello, as {}", packet.from.id),
        Content::Greeting { report, .. } => match &**report {
            Report::Empty(promise) => format!("empty, promised {:?}", promise.as_ref().map(|promise| promise.ballot.0)),
            Report::Member { charter, .. } => format!("member of {}", charter.id),
            other => format!("{other:?}"),
        },
        Content::Call(name) => format!("is {name} there?"),
        Content::Propose { proposal, .. } => format!("found on ballot {}", proposal.ballot.0),
        Content::Forward { ticket, request: asked, .. } => format!("forward {}: {}", ticket.number, request(asked)),
        Content::Answer { ticket, response: answer } => format!("answer {}: {}", ticket.number, response(answer)),
        Content::Fetch { file, offset, .. } => format!("fetch file {} at {offset}", file.number.0),
        Content::Chunk { file, offset, .. } => format!("chunk of file {} at {offset}/{}", file.number.0, file.length),
    }
}

fn message(body: &Body) -> String {
    match body {
        Body::PreVote { last } => format!("pre-vote, last {last}"),
        Body::Vote { last, ordered } => format!("{}vote, last {last}", if *ordered { "ordered " } else { "" }),
        Body::Append { run, commit } => format!("append after {} to {}, commit {commit}", run.anchor(), run.last()),
        Body::Accepted { matched } => format!("accepted {matched}"),
        Body::Rejected { anchor, hint } => format!("rejected {anchor}, try {hint}"),
        Body::Heartbeat { round, commit, .. } => format!("heartbeat {}, commit {commit}", round.0),
        Body::HeartbeatReply { round } => format!("heard {}", round.0),
        Body::Offer(snapshot) => format!("offer file {} at {}", snapshot.file.number.0, snapshot.checkpoint.last),
        Body::Campaign { last } => format!("take over, last {last}"),
        other => format!("{other:?}"),
    }
}

fn request(request: &Request) -> String {
    match request {
        Request::Write(batch) => format!("write {:?} #{}, floor {}", batch.session, batch.sequence.0, batch.floor.0),
        Request::Read { freshness, .. } => format!("read ({freshness:?})"),
        other => format!("{other:?}"),
    }
}

pub(crate) fn response(response: &Response) -> String {
    match response {
        Response::Replies(replies) => format!("replies {}", hex(replies.bytes())),
        Response::Answers { at, answers } => format!("answers {} at {at}", hex(answers.bytes())),
        other => format!("{other:?}"),
    }
}

pub(crate) fn write(Write { identity, ceiling, snapshot, log }: &Write) -> String {
    let identity = identity.as_ref().map(|identity| match &identity.allegiance {
        Allegiance::Empty(None) => format!("id {}", identity.id),
        Allegiance::Empty(Some(promise)) => format!("promise {}", promise.ballot.0),
        Allegiance::Member(charter) => format!("member of {}", charter.id),
        Allegiance::Retired(_) | Allegiance::WentBack(_) => "barred".into(),
    });
    let vote = |state: regnal_core::HardState| state.vote.map_or("nobody".into(), |id| id.to_string());
    let parts = [
        identity,
        ceiling.map(|ceiling| format!("ceiling {ceiling}")),
        snapshot.as_ref().map(|snapshot| format!("snapshot at {}", snapshot.checkpoint.last)),
        log.hard_state.map(|state| format!("term {} for {}, commit {}", state.term, vote(state), state.commit)),
        log.start.map(|start| format!("{start:?}")),
        log.entries
            .first()
            .zip(log.entries.last())
            .map(|(first, last)| format!("{} to {}", first.position, last.position)),
    ];
    let memberships = log.entries.iter().filter_map(|entry| match &entry.payload {
        Payload::Membership(members) => Some(format!("{} is {}", entry.position, membership(members))),
        _ => None,
    });
    parts.into_iter().flatten().chain(memberships).collect::<Vec<_>>().join("; ")
}

pub(crate) fn membership(membership: &Membership) -> String {
    let seats = membership.seats.iter().map(|seat| {
        let heir = if seat.replaces.is_some() { " heir" } else { "" };
        format!("{}/{} {}{heir}", seat.member.name, seat.member.address, seat.standing)
    });
    let invited = membership.invited.iter().map(|peer| format!("{}/{} invited", peer.name, peer.address));
    format!("[{}]", seats.chain(invited).collect::<Vec<_>>().join(", "))
}
