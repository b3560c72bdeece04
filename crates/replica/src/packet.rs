use crate::{Ballot, Charter, ClusterId, MAX_BATCH_BYTES, Proposal, Request, Response, Seed};
use bytes::Bytes;
use regnal_clock::Time;
use regnal_core::{Body, Entry, Member, Message, NodeId, SnapshotFile, Term};
use std::sync::Arc;

/// The largest encoded packet, request or response that a transport must carry.
pub const MAX_PACKET_BYTES: usize = 4 * MAX_BATCH_BYTES;

/// What one node sends to another. Packets may be lost, repeated, delayed and reordered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    /// The sender's cluster, if it has one yet.
    pub cluster: Option<ClusterId>,
    /// The sender, with the address at which it wants replies.
    pub from: Arc<Member>,
    /// The store that it is meant for. A [`Content::Hello`] or a [`Content::Call`] goes to whoever is there.
    pub to: Option<NodeId>,
    /// The sender's Lamport clock.
    pub stamp: Time,
    /// The rest.
    pub content: Content,
}

/// The kinds of [`Packet`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// A message between cores.
    Raft(Message),
    /// From a node with no cluster or no leader: who is there? A leader also takes it as a claim
    /// to the seat of the sender's name.
    Hello {
        /// To be echoed.
        ticket: Ticket,
        /// The name of the sender's state machine.
        machine: Arc<str>,
        /// The backup that it holds, while it has no cluster.
        seed: Option<Seed>,
    },
    /// The answer to a hello. A founder also sends one unasked, and so does a node that has promised.
    Greeting {
        /// The hello's ticket, if it answers one.
        ticket: Option<Ticket>,
        /// What the sender has to say.
        report: Box<Report>,
    },
    /// The sender's cluster misses its member of this name, which was last at the recipient's address.
    Call(Arc<str>),
    /// Promise to found this cluster.
    Propose {
        /// The cluster.
        proposal: Proposal,
        /// The recipient's promise as the founder last saw it. If that has changed, this is stale.
        replaces: Ballot,
    },
    /// A caller's request, passed on to the leader.
    Forward {
        /// The term of the leader that it is meant for.
        term: Term,
        /// To be echoed.
        ticket: Ticket,
        /// The request.
        request: Request,
    },
    /// The leader's response to a forwarded request.
    Answer {
        /// The request's ticket.
        ticket: Ticket,
        /// The response.
        response: Response,
    },
    /// Send me a chunk of the snapshot that you offered.
    Fetch {
        /// The file, as offered.
        file: SnapshotFile,
        /// Where the chunk starts.
        offset: u64,
        /// The most bytes to send.
        length: u32,
    },
    /// A piece of a snapshot.
    Chunk {
        /// The file, as offered.
        file: SnapshotFile,
        /// Where the chunk starts.
        offset: u64,
        /// The bytes.
        data: Bytes,
        /// Their CRC32C.
        checksum: u32,
    },
}

/// What a node says of itself, and of the one that greeted it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    /// I have no cluster. This is my promise, and it is on disk.
    Empty(Option<Proposal>),
    /// I belong to a cluster.
    Member {
        /// How it began.
        charter: Charter,
        /// Its members now, as far as I know.
        members: Vec<Member>,
    },
    /// I run this other state machine.
    OtherMachine(Arc<str>),
    /// You were removed or replaced, and that is committed.
    Retired,
    /// A member with your name is alive.
    NameTaken,
    /// The cluster has no member with your name.
    NameUnknown,
    /// I hold this other backup or none. From a member: my cluster began with this, and without you.
    OtherSeed(Option<Seed>),
}

/// Matches an answer to its question. One node never uses a ticket twice, and its tickets rise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    /// Where the node's Lamport clock stood when this run began.
    pub run: Time,
    /// Counts within the run.
    pub number: u64,
}

/// Which connection a packet takes. A transport must not let bulk traffic delay control traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    /// Heartbeats, votes and other small packets.
    Control,
    /// Entries, snapshots and callers' data. It works best in order.
    Bulk,
}

impl Request {
    /// The connection that it takes when it is forwarded.
    pub(crate) fn lane(&self) -> Lane {
        if matches!(self, Request::Write(_)) { Lane::Bulk } else { Lane::Control }
    }
}

impl Packet {
    /// The connection that it takes.
    pub fn lane(&self) -> Lane {
        match &self.content {
            Content::Raft(Message { body: Body::Append { .. }, .. })
            | Content::Answer { response: Response::Replies(_), .. }
            | Content::Chunk { .. } => Lane::Bulk,
            Content::Forward { request, .. } => request.lane(),
            _ => Lane::Control,
        }
    }

    /// The bytes that it counts for in a queue.
    pub fn weight(&self) -> usize {
        256 + match &self.content {
            Content::Raft(Message { body: Body::Append { run, .. }, .. }) => {
                run.entries().iter().map(Entry::weight).sum()
            }
            Content::Forward { request, .. } => request.weight(),
            Content::Answer { response, .. } => response.weight(),
            Content::Chunk { data, .. } => data.len(),
            _ => 0,
        }
    }
}
