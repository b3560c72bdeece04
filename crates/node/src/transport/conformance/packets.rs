//! The packets that the suite sends.

use bytes::Bytes;
use regnal_clock::Time;
use regnal_core::{Body, Entry, FileNumber, Index, LogPosition, LoggedTime, Member, Message, NodeId, Payload, Peer};
use regnal_core::{Round, Run, Snapshot, SnapshotFile, Term};
use regnal_replica::wire::Wire;
use regnal_replica::{Ballot, Batch, Cause, Change, Charter, ClusterId, Content, Epoch, MAX_PACKET_BYTES, Packet};
use regnal_replica::{Proposal, Report, Request, Response, SealedBatch, Sequence, SessionId, Ticket};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

const FILE: SnapshotFile = SnapshotFile { number: FileNumber(3), length: 1 << 40, checksum: u32::MAX };
const LAST: LogPosition = LogPosition { term: Term(5), index: Index(8) };

fn member(address: &str) -> Member {
    let mut id = DefaultHasher::new();
    address.hash(&mut id);
    Member { id: NodeId(id.finish()), name: "sender".into(), address: address.into() }
}

fn packet(from: &str, stamp: u64, content: Content) -> Packet {
    let (cluster, to) = (Some(ClusterId(u64::MAX)), Some(NodeId(0)));
    Packet { cluster, from: member(from).into(), to, stamp: Time(stamp), content }
}

fn raft(body: Body) -> Content {
    Content::Raft(Message { term: Term(6), body })
}

pub(super) fn control(from: &str, stamp: u64) -> Packet {
    packet(from, stamp, raft(Body::HeartbeatReply { round: Round(1) }))
}

pub(super) fn bulk(from: &str, stamp: u64, data: Bytes) -> Packet {
    packet(from, stamp, Content::Chunk { file: FILE, offset: 1 << 33, data, checksum: 7 })
}

pub(super) fn largest(from: &str) -> Packet {
    // A prime period, so that pieces which change places are noticed.
    let data = Bytes::from((0..251).collect::<Vec<u8>>().repeat(MAX_PACKET_BYTES / 251 + 1));
    let excess = bulk(from, 0, data.clone()).encode().len() - MAX_PACKET_BYTES;
    bulk(from, 0, data.slice(excess..))
}

/// The start of its debug form, without formatting a large payload.
pub(super) fn describe(packet: &Packet) -> String {
    match &packet.content {
        Content::Chunk { data, .. } => format!("a chunk of {} bytes with stamp {}", data.len(), packet.stamp.0),
        _ => format!("{packet:?}").chars().take(600).collect(),
    }
}

pub(super) fn every_kind(from: &str) -> Vec<Packet> {
    let proposal = Proposal { ballot: Ballot(2), founders: vec![member(from)] };
    let charter = Charter {
        id: ClusterId(9),
        epoch: Epoch(4),
        founded_at: LoggedTime(1 << 60),
        proposal,
        heritage: Default::default(),
    };
    let contents = bodies(&charter).into_iter().map(raft).chain(others(&charter));
    let mut packets: Vec<_> = contents.zip(1..).map(|(content, stamp)| packet(from, stamp, content)).collect();
    let hello = Content::Hello { ticket: Ticket::default(), machine: "machine".into(), seed: None };
    packets.push(Packet { cluster: None, to: None, ..packet(from, 0, hello) });
    packets.push(bulk(from, u64::MAX, (0..=255).collect()));
    packets
}

fn bodies(charter: &Charter) -> Vec<Body> {
    let checkpoint = charter.checkpoint();
    let payloads = [
        Payload::Blank,
        Payload::Data(Bytes::new()),
        Payload::Data((0..=255).collect()),
        Payload::Membership(checkpoint.membership.clone()),
    ];
    let entry = |(payload, index)| {
        let position = LogPosition { term: LAST.term, index: Index(index) };
        Entry { position, time: LoggedTime(index), payload }
    };
    let append = |entries| Body::Append { run: Run::checked(LAST, entries).expect("they follow"), commit: Index(7) };
    vec![
        Body::PreVote { last: LAST },
        Body::PreVoteReply { granted: false },
        Body::Vote { last: LAST, ordered: true },
        Body::VoteReply { granted: true },
        append(Vec::new()),
        append(payloads.into_iter().zip(LAST.index.next().0..).map(entry).collect()),
        Body::Accepted { matched: Index(12) },
        Body::Rejected { anchor: Index(11), hint: LAST },
        Body::Heartbeat { round: Round(3), commit: Index(2), matched: Index(1) },
        Body::HeartbeatReply { round: Round(3) },
        Body::Offer(Box::new(Snapshot { checkpoint, file: FILE })),
        Body::Campaign { last: LAST },
        Body::StaleTerm,
    ]
}

fn others(charter: &Charter) -> impl Iterator<Item = Content> {
    let (ticket, session) = (Ticket { run: Time(1 << 24), number: 2 }, SessionId { epoch: Epoch(1), index: Index(3) });
    let batch: Batch = ["", "\0\r\n"].into_iter().collect();
    let keys = ["one", "two"].into_iter().collect();
    let name: Arc<str> = "other".into();
    let change = Change { add: vec![Peer { name: name.clone(), address: "there".into() }], ..Change::default() };
    let reports = [
        Report::Empty(None),
        Report::Empty(Some(charter.proposal.clone())),
        Report::Member { charter: charter.clone(), members: charter.proposal.founders.clone() },
        Report::OtherMachine(name.clone()),
        Report::Retired,
        Report::NameTaken,
        Report::NameUnknown,
    ];
    let requests = [
        Request::Open,
        Request::Close(session),
        Request::Write(SealedBatch {
            session,
            sequence: Sequence(2),
            floor: Sequence(1),
            commands: batch.clone(),
            keys,
        }),
        Request::ReadIndex,
        Request::Change { change: change.into(), revision: Some(regnal_core::Revision(3)), repeated: true },
        Request::Transfer(name),
    ];
    let responses = [
        Response::Opened(session),
        Response::Replies(batch),
        Response::ReadIndex(Index(4)),
        Response::Done,
        Response::Refused(Cause::Overloaded),
        Response::Lost(Cause::LeaderChanged),
    ];
    let rest = [
        Content::Greeting { ticket: None, report: Report::Retired.into() },
        Content::Call("missed".into()),
        Content::Propose { proposal: charter.proposal.clone(), replaces: Ballot(1) },
        Content::Fetch { file: FILE, offset: 1 << 33, length: 1 << 18 },
    ];
    (reports.map(|report| Content::Greeting { ticket: Some(ticket), report: report.into() }).into_iter())
        .chain(requests.map(|request| Content::Forward { term: Term(6), ticket, request }))
        .chain(responses.map(|response| Content::Answer { ticket, response }))
        .chain(rest)
}
