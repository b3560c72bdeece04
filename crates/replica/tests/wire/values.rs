//! Valid values of every kind, drawn from a seed.

use bytes::Bytes;
use regnal_clock::Time;
use regnal_core::*;
use regnal_replica::{Role, Status, wire::Wire, *};
use std::{sync::Arc, time::Duration};

pub(crate) struct Values(pub(crate) fastrand::Rng, pub(crate) Familiar);

/// What a live cluster would recognise. Values are mostly made of these, if there are any, and are then
/// valid only if they survive encoding.
#[derive(Default)]
pub(crate) struct Familiar {
    pub(crate) members: Vec<Member>,
    pub(crate) numbers: Vec<u64>,
    pub(crate) files: Vec<SnapshotFile>,
    pub(crate) tickets: Vec<Ticket>,
}

impl Values {
    pub(crate) fn seeded(seed: u64) -> Values {
        Values(fastrand::Rng::with_seed(seed), Familiar::default())
    }

    /// Of any length, and often zero, which the encoding leaves out.
    fn number(&mut self) -> u64 {
        if let Some(&known) = self.0.choice(&self.1.numbers) {
            let edges = [0, 1 << 32, Index::LIMIT.0 / 2, Index::LIMIT.0, u64::MAX];
            let near = if self.0.u8(..16) == 0 { edges[self.0.usize(..5)] } else { known };
            return near.saturating_add_signed([0, 0, 0, 0, 1, -1][self.0.usize(..6)]);
        }
        if self.0.u8(..4) == 0 { 0 } else { self.0.u64(..) >> self.0.u32(3..64) }
    }

    fn index(&mut self) -> Index {
        Index(self.number())
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.0.usize(..4)).map(|_| item(self)).collect()
    }

    fn maybe<T>(&mut self, item: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.0.bool().then(|| item(self))
    }

    fn bytes(&mut self) -> Bytes {
        let length = self.0.choice(if self.1.members.is_empty() { [0, 1, 5, 200] } else { [0, 1, 1, 1] }).unwrap();
        (0..length).map(|_| self.0.u8(..)).collect()
    }

    fn name(&mut self) -> Arc<str> {
        let known = self.0.choice(&self.1.members).map(|member| member.name.clone());
        known.unwrap_or_else(|| format!("é{}", self.0.u64(..)).into())
    }

    fn batch(&mut self) -> Batch {
        self.list(Self::bytes).into_iter().collect()
    }

    fn peer(&mut self) -> Peer {
        Peer { name: self.name(), address: self.name() }
    }

    pub(crate) fn member(&mut self) -> Member {
        let known = self.0.choice(&self.1.members).filter(|_| self.0.u8(..4) > 0).cloned();
        known.unwrap_or_else(|| Member { id: NodeId(self.0.u64(..)), name: self.name(), address: self.name() })
    }

    pub(crate) fn membership(&mut self) -> Membership {
        use Standing::*;
        let mut membership = Membership::of_voters([self.member()]);
        membership.seats.extend(self.list(|values| Seat {
            member: values.member(),
            standing: values.0.choice([Voter, Learner, Promoting, Demoting, Leaving]).unwrap(),
            replaces: values.maybe(Self::number).map(NodeId),
        }));
        Membership {
            invited: self.list(Self::peer),
            retired: self.list(|it| NodeId(it.0.u64(..))),
            revision: Revision(self.number()),
            ..membership
        }
    }

    pub(crate) fn position(&mut self) -> LogPosition {
        LogPosition { term: Term(self.number()), index: self.index() }
    }

    pub(crate) fn hard_state(&mut self) -> HardState {
        HardState { term: Term(self.number()), vote: self.maybe(Self::number).map(NodeId), commit: self.index() }
    }

    pub(crate) fn entry(&mut self) -> Entry {
        let payload = match self.0.u8(..8) {
            0 => Payload::Blank,
            2..6 => Payload::Data(self.record().encode()),
            1 => Payload::Data(self.bytes()),
            _ => Payload::Membership(self.membership().into()),
        };
        Entry { position: self.position(), time: LoggedTime(self.number()), payload }
    }

    fn run(&mut self) -> Run {
        let LogPosition { term, index } = self.position();
        let anchor =
            LogPosition { term: Term(term.0.min(u64::MAX - 4)), index: Index(index.0.min(Index::LIMIT.0 - 4)) };
        let mut position = anchor;
        let entries = self.list(|values| {
            position = LogPosition { term: Term(position.term.0 + values.0.u64(..2)), index: position.index.next() };
            Entry { position, ..values.entry() }
        });
        Run::checked(anchor, entries).unwrap()
    }

    fn checkpoint(&mut self) -> Checkpoint {
        Checkpoint { last: self.position(), time: LoggedTime(self.number()), membership: self.membership().into() }
    }

    fn file(&mut self) -> SnapshotFile {
        let drawn = SnapshotFile { number: FileNumber(self.number()), length: self.number(), checksum: self.0.u32(..) };
        self.0.choice(self.1.files.iter().copied().chain([drawn]).collect::<Vec<_>>()).unwrap()
    }

    pub(crate) fn snapshot(&mut self) -> Snapshot {
        Snapshot { checkpoint: self.checkpoint(), file: self.file() }
    }

    fn proposal(&mut self) -> Proposal {
        Proposal { ballot: Ballot(self.number()), founders: [vec![self.member()], self.list(Self::member)].concat() }
    }

    fn charter(&mut self) -> Charter {
        let (id, epoch) = (ClusterId(self.number()), Epoch(self.number()));
        let eras = self.list(|values| Era { epoch: Epoch(values.number()), last: values.index() });
        let heritage = Heritage { seed: self.maybe(Self::seed), eras };
        Charter { id, epoch, founded_at: LoggedTime(self.number()), proposal: self.proposal(), heritage }
    }

    fn seed(&mut self) -> Seed {
        let (cluster, epoch) = (ClusterId(self.number()), Epoch(self.number()));
        Seed { cluster, epoch, last: self.position(), checksum: self.0.u32(..) }
    }

    fn machine(&mut self) -> MachineId {
        MachineId { name: self.name(), is_on_disk: self.0.bool() }
    }

    pub(crate) fn identity(&mut self) -> Identity {
        let allegiance = match self.0.u8(..4) {
            0 => Allegiance::Empty(self.maybe(Self::proposal)),
            1 => Allegiance::Member(self.charter()),
            2 => Allegiance::Retired(self.charter()),
            _ => Allegiance::WentBack(self.charter()),
        };
        Identity {
            id: NodeId(self.number()),
            name: self.name(),
            machine: self.machine(),
            allegiance,
            seed: self.maybe(Self::seed),
        }
    }

    pub(crate) fn sealed(&mut self) -> SealedBatch {
        let commands = self.batch();
        let keys = self.maybe(|values| commands.iter().map(|_| values.bytes()).collect()).unwrap_or_default();
        let (sequence, floor) = (Sequence(self.number()), Sequence(self.number()));
        SealedBatch { session: self.session(), sequence, floor, commands, keys }
    }

    fn limits(&mut self) -> SessionLimits {
        SessionLimits {
            session_lifetime: Duration::from_nanos(self.number()),
            max_sessions: self.number() as usize,
            max_reply_bytes: self.number() as usize,
            key_lifetime: Duration::from_nanos(self.number()),
            max_key_bytes: self.number() as usize,
        }
    }

    pub(crate) fn record(&mut self) -> Record {
        match self.0.u8(..5) {
            0 => Record::Limits(self.limits()),
            1 => Record::Open,
            2 => Record::Close(self.session()),
            3 => Record::Write(self.sealed()),
            _ => Record::Tick,
        }
    }

    pub(crate) fn header(&mut self) -> SnapshotHeader {
        let sessions = self.list(|values| SessionState {
            id: values.session(),
            used_at: LoggedTime(values.number()),
            floor: Sequence(values.number()),
            replies: values.list(|values| (Sequence(values.number()), values.batch())),
        });
        let keys = self.list(|values| {
            let (key, reply, applied_at) = (values.bytes(), values.bytes(), LoggedTime(values.number()));
            Arc::new(KeyedReply { key, command_checksum: values.0.u32(..), applied_at, reply })
        });
        SnapshotHeader { machine: self.machine(), checkpoint: self.checkpoint(), limits: self.limits(), sessions, keys }
    }

    fn session(&mut self) -> SessionId {
        SessionId { epoch: Epoch(self.number()), index: self.index() }
    }

    fn applied(&mut self) -> AppliedBatch {
        let (commands, time) = (self.batch(), LoggedTime(self.number()));
        let replies = commands.iter().map(|_| self.name().as_bytes().to_vec()).collect();
        let entry = LogPosition { term: Term(self.number()), index: self.index() };
        AppliedBatch { entry, time, commands, replies, is_keyed: self.0.bool() }
    }

    pub(crate) fn request(&mut self) -> Request {
        match self.0.u8(..9) {
            0 => Request::Open,
            1 => Request::Close(self.session()),
            2 => Request::Write(self.sealed()),
            3 => Request::Read { queries: self.batch(), freshness: Freshness::Linearizable },
            4 => Request::Read { queries: self.batch(), freshness: Freshness::Stale },
            5 => Request::ReadIndex,
            6 => Request::Transfer(self.name()),
            7 => Request::Follow { epoch: self.maybe(Self::number).map(Epoch), first: self.index() },
            _ => {
                let [promote, demote, remove] = [(); 3].map(|()| self.list(Self::name));
                let [add, readdress] = [(); 2].map(|()| self.list(Self::peer));
                let change = Box::new(Change { add, promote, demote, remove, readdress });
                Request::Change { change, revision: self.maybe(Self::number).map(Revision), repeated: self.0.bool() }
            }
        }
    }

    fn cause(&mut self) -> Cause {
        use Cause::*;
        let plain = [NotJoined, NoLeader, LeaderChanged, Overloaded, TimedOut, Stopped, SessionExpired];
        let worded = [Unreachable, Invalid, NotReady].map(|cause| cause(self.name().to_string()));
        let rest = [
            Compacted { oldest: self.index() },
            Outdated(Revision(self.number())),
            KeyReused,
            KeyTableFull,
            TooLarge { size: self.number(), limit: self.number() },
        ];
        self.0.choice([&plain[..], &worded, &rest].concat()).unwrap()
    }

    pub(crate) fn response(&mut self) -> Response {
        match self.0.u8(..8) {
            0 => Response::Opened(self.session()),
            1 => Response::Replies(self.batch()),
            2 => Response::Answers { at: self.index(), answers: self.batch() },
            3 => Response::ReadIndex(self.index()),
            4 => Response::Done,
            5 => Response::Refused(self.cause()),
            6 => Response::History(Page {
                epoch: Epoch(self.number()),
                batches: self.list(Self::applied),
                next: self.index(),
            }),
            _ => Response::Lost(self.cause()),
        }
    }

    pub(crate) fn status(&mut self) -> Status {
        use Role::*;
        Status {
            id: NodeId(self.number()),
            name: self.name(),
            machine: self.name(),
            cluster: self.maybe(Self::number).map(ClusterId),
            epoch: Epoch(self.number()),
            role: self.0.choice([Leader, Follower, Candidate, Learner, Joining]).unwrap(),
            term: Term(self.number()),
            leader: self.maybe(Self::name),
            last: self.index(),
            commit: self.index(),
            applied: self.index(),
            snapshot: self.index(),
            membership: self.maybe(Self::membership).unwrap_or_default().into(),
            peer_errors: self.list(|values| PeerError {
                address: values.name(),
                cause: values.name(),
                age: Duration::from_millis(7),
            }),
            followers: self.list(|values| FollowerStatus {
                id: NodeId(values.number()),
                matched: values.index(),
                silent_for: values.maybe(Self::number).map(Duration::from_nanos),
            }),
        }
    }

    fn body(&mut self) -> Body {
        match self.0.u8(..12) {
            0 => Body::PreVote { last: self.position() },
            1 => Body::PreVoteReply { granted: self.0.bool() },
            2 => Body::Vote { last: self.position(), ordered: self.0.bool() },
            3 => Body::VoteReply { granted: self.0.bool() },
            4 => Body::Append { run: self.run(), commit: self.index() },
            5 => Body::Accepted { matched: self.index() },
            6 => Body::Rejected { anchor: self.index(), hint: self.position() },
            7 => Body::Heartbeat { round: Round(self.number()), commit: self.index(), matched: self.index() },
            8 => Body::HeartbeatReply { round: Round(self.number()) },
            9 => Body::Offer(self.snapshot().into()),
            10 => Body::Campaign { last: self.position() },
            _ => Body::StaleTerm,
        }
    }

    fn report(&mut self) -> Report {
        match self.0.u8(..7) {
            0 => Report::Empty(self.maybe(Self::proposal)),
            1 => Report::Member { charter: self.charter(), members: self.list(Self::member) },
            2 => Report::OtherMachine(self.name()),
            3 => Report::Retired,
            4 => Report::NameTaken,
            5 => Report::OtherSeed(self.maybe(Self::seed)),
            _ => Report::NameUnknown,
        }
    }

    fn ticket(&mut self) -> Ticket {
        let drawn = Ticket { run: Time(self.number()), number: self.number() };
        self.0.choice([&self.1.tickets[..], &[drawn]].concat()).unwrap()
    }

    pub(crate) fn packet(&mut self) -> Packet {
        let content = match self.0.u8(..15) {
            0 => Content::Hello { ticket: self.ticket(), machine: self.name(), seed: self.maybe(Self::seed) },
            1 => Content::Greeting { ticket: self.maybe(Self::ticket), report: self.report().into() },
            2 => Content::Propose { proposal: self.proposal(), replaces: Ballot(self.number()) },
            3 => Content::Forward { term: Term(self.number()), ticket: self.ticket(), request: self.request() },
            4 => Content::Answer { ticket: self.ticket(), response: self.response() },
            5 => {
                Content::Fetch { file: self.file(), offset: self.number(), length: self.0.u32(..) >> self.0.u32(..32) }
            }
            6 => Content::Chunk {
                file: self.file(),
                offset: self.number(),
                data: self.bytes(),
                checksum: self.0.u32(..),
            },
            7 => Content::Call(self.name()),
            _ => Content::Raft(Message { term: Term(self.number()), body: self.body() }),
        };
        Packet {
            cluster: self.maybe(Self::number).map(ClusterId),
            from: self.member().into(),
            to: self.maybe(Self::number).map(NodeId),
            stamp: Time(self.number()),
            content,
        }
    }
}
