//! Packets between nodes.

use super::check::{self, index, name, number, present, required};
use super::{Convert, List, WIRE_VERSION, WireError, proto};
use crate::{Ballot, ClusterId, Content, Packet, Report, Seed, Ticket};
use proto::{Empty, packet, raft};
use regnal_clock::Time;
use regnal_core::{Body, LogPosition, Member, Message, NodeId, Round, Run, Snapshot, Term};

impl Convert for Packet {
    type Proto = proto::Packet;

    fn to_proto(&self) -> Self::Proto {
        proto::Packet {
            version: WIRE_VERSION,
            cluster: self.cluster.map(|id| id.0),
            from: Some(self.from.to_proto()),
            to: self.to.map(|id| id.0),
            stamp: self.stamp.0,
            content: Some(content_to_proto(&self.content)),
        }
    }

    fn from_proto(packet: Self::Proto) -> Result<Self, WireError> {
        check::version("packet", packet.version, WIRE_VERSION)?;
        Ok(Packet {
            cluster: packet.cluster.map(ClusterId),
            from: required::<Member>("sender of a packet", packet.from)?.into(),
            to: packet.to.map(NodeId),
            stamp: Time(packet.stamp),
            content: content_from_proto(present("content of a packet", packet.content)?)?,
        })
    }
}

fn content_to_proto(content: &Content) -> packet::Content {
    use packet::{Answer, Chunk, Content as Kind, Fetch, Forward, Greeting, Hello, Propose};
    match content {
        Content::Raft(message) => Kind::Raft(message.to_proto()),
        Content::Hello { ticket, machine, seed } => {
            let seed = seed.map(|seed| seed.to_proto());
            Kind::Hello(Hello { ticket: Some(ticket.to_proto()), machine: machine[..].into(), seed })
        }
        Content::Greeting { ticket, report } => {
            Kind::Greeting(Greeting { ticket: ticket.map(|it| it.to_proto()), report: Some(report.to_proto().into()) })
        }
        Content::Call(name) => Kind::Call(name[..].into()),
        Content::Propose { proposal, replaces } => {
            Kind::Propose(Propose { proposal: Some(proposal.to_proto()), replaces: replaces.0 })
        }
        Content::Forward { term, ticket, request } => {
            Kind::Forward(Forward { term: term.0, ticket: Some(ticket.to_proto()), request: Some(request.to_proto()) })
        }
        Content::Answer { ticket, response } => {
            Kind::Answer(Answer { ticket: Some(ticket.to_proto()), response: Some(response.to_proto()) })
        }
        &Content::Fetch { file, offset, length } => Kind::Fetch(Fetch { file: Some(file.to_proto()), offset, length }),
        &Content::Chunk { file, offset, ref data, checksum } => {
            Kind::Chunk(Chunk { file: Some(file.to_proto()), offset, data: data.clone(), checksum })
        }
    }
}

fn content_from_proto(content: packet::Content) -> Result<Content, WireError> {
    use packet::Content as Kind;
    Ok(match content {
        Kind::Raft(message) => Content::Raft(Message::from_proto(message)?),
        Kind::Hello(hello) => Content::Hello {
            ticket: required("ticket", hello.ticket)?,
            machine: name(hello.machine)?,
            seed: hello.seed.map(Seed::from_proto).transpose()?,
        },
        Kind::Greeting(greeting) => Content::Greeting {
            ticket: greeting.ticket.map(Ticket::from_proto).transpose()?,
            report: Report::from_proto(*present("report of a greeting", greeting.report)?)?.into(),
        },
        Kind::Call(missed) => Content::Call(name(missed)?),
        Kind::Propose(propose) => Content::Propose {
            proposal: required("proposal", propose.proposal)?,
            replaces: Ballot(number("ballot", propose.replaces)?),
        },
        Kind::Forward(forward) => Content::Forward {
            term: Term(forward.term),
            ticket: required("ticket", forward.ticket)?,
            request: required("forwarded request", forward.request)?,
        },
        Kind::Answer(answer) => Content::Answer {
            ticket: required("ticket", answer.ticket)?,
            response: required("forwarded response", answer.response)?,
        },
        Kind::Fetch(fetch) => Content::Fetch {
            file: required("file to fetch", fetch.file)?,
            offset: number("offset", fetch.offset)?,
            length: fetch.length,
        },
        Kind::Chunk(chunk) => Content::Chunk {
            file: required("file of a chunk", chunk.file)?,
            offset: number("offset", chunk.offset)?,
            data: chunk.data,
            checksum: chunk.checksum,
        },
    })
}

impl Convert for Message {
    type Proto = proto::Raft;

    fn to_proto(&self) -> Self::Proto {
        use raft::{Append, Body as Kind, Heartbeat, Rejected, Vote};
        let body = match &self.body {
            Body::PreVote { last } => Kind::PreVote(last.to_proto()),
            Body::PreVoteReply { granted } => Kind::PreVoteReply(*granted),
            Body::Vote { last, ordered } => Kind::Vote(Vote { last: Some(last.to_proto()), ordered: *ordered }),
            Body::VoteReply { granted } => Kind::VoteReply(*granted),
            Body::Append { run, commit } => Kind::Append(Append {
                anchor: Some(run.anchor().to_proto()),
                entries: List::of(run.entries()),
                commit: commit.0,
            }),
            Body::Accepted { matched } => Kind::Accepted(matched.0),
            Body::Rejected { anchor, hint } => {
                Kind::Rejected(Rejected { anchor: anchor.0, hint: Some(hint.to_proto()) })
            }
            Body::Heartbeat { round, commit, matched } => {
                Kind::Heartbeat(Heartbeat { round: round.0, commit: commit.0, matched: matched.0 })
            }
            Body::HeartbeatReply { round } => Kind::HeartbeatReply(round.0),
            Body::Offer(snapshot) => Kind::Offer(snapshot.to_proto().into()),
            Body::Campaign { last } => Kind::Campaign(last.to_proto()),
            Body::StaleTerm => Kind::StaleTerm(Empty {}),
        };
        proto::Raft { term: self.term.0, body: Some(body) }
    }

    fn from_proto(message: Self::Proto) -> Result<Self, WireError> {
        use raft::Body as Kind;
        let body = match present("body of a Raft message", message.body)? {
            Kind::PreVote(last) => Body::PreVote { last: LogPosition::from_proto(last)? },
            Kind::PreVoteReply(granted) => Body::PreVoteReply { granted },
            Kind::Vote(vote) => Body::Vote { last: required("end of a log", vote.last)?, ordered: vote.ordered },
            Kind::VoteReply(granted) => Body::VoteReply { granted },
            Kind::Append(append) => Body::Append {
                run: Run::checked(required("anchor of an append", append.anchor)?, List::items(append.entries)?)?,
                commit: index(append.commit)?,
            },
            Kind::Accepted(matched) => Body::Accepted { matched: index(matched)? },
            Kind::Rejected(rejected) => {
                Body::Rejected { anchor: index(rejected.anchor)?, hint: required("hint", rejected.hint)? }
            }
            Kind::Heartbeat(raft::Heartbeat { round, commit, matched }) => {
                Body::Heartbeat { round: Round(round), commit: index(commit)?, matched: index(matched)? }
            }
            Kind::HeartbeatReply(round) => Body::HeartbeatReply { round: Round(round) },
            Kind::Offer(snapshot) => Body::Offer(Snapshot::from_proto(*snapshot)?.into()),
            Kind::Campaign(last) => Body::Campaign { last: LogPosition::from_proto(last)? },
            Kind::StaleTerm(_) => Body::StaleTerm,
        };
        Ok(Message { term: Term(message.term), body })
    }
}

impl Convert for Ticket {
    type Proto = proto::Ticket;

    fn to_proto(&self) -> Self::Proto {
        proto::Ticket { run: self.run.0, number: self.number }
    }

    fn from_proto(ticket: Self::Proto) -> Result<Self, WireError> {
        Ok(Ticket { run: Time(ticket.run), number: number("ticket", ticket.number)? })
    }
}

impl Convert for Report {
    type Proto = proto::Report;

    fn to_proto(&self) -> Self::Proto {
        use proto::report::{Belonging, Kind, OtherSeed};
        let kind = match self {
            Report::Empty(promise) => Kind::Empty(promise.to_proto()),
            Report::Member { charter, members } => {
                Kind::Member(Belonging { charter: Some(charter.to_proto()), members: List::of(members) })
            }
            Report::OtherMachine(machine) => Kind::OtherMachine(machine[..].into()),
            Report::Retired => Kind::Retired(Empty {}),
            Report::NameTaken => Kind::NameTaken(Empty {}),
            Report::NameUnknown => Kind::NameUnknown(Empty {}),
            Report::OtherSeed(seed) => Kind::OtherSeed(OtherSeed { seed: seed.map(|seed| seed.to_proto()) }),
        };
        proto::Report { kind: Some(kind) }
    }

    fn from_proto(report: Self::Proto) -> Result<Self, WireError> {
        use proto::report::{Belonging, Kind, OtherSeed};
        Ok(match present("kind of a report", report.kind)? {
            Kind::Empty(promise) => Report::Empty(Convert::from_proto(promise)?),
            Kind::Member(Belonging { charter, members }) => {
                Report::Member { charter: required("charter", charter)?, members: List::items(members)? }
            }
            Kind::OtherMachine(machine) => Report::OtherMachine(name(machine)?),
            Kind::Retired(_) => Report::Retired,
            Kind::NameTaken(_) => Report::NameTaken,
            Kind::NameUnknown(_) => Report::NameUnknown,
            Kind::OtherSeed(OtherSeed { seed }) => Report::OtherSeed(seed.map(Seed::from_proto).transpose()?),
        })
    }
}
