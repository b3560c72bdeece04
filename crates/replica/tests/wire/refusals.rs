use crate::values::Values;
use prost::Message as _;
use regnal_core::{Entry, Index, LogPosition, MAX_MEMBERS, Member, Membership, Payload, Standing};
use regnal_replica::wire::{Convert, Wire, proto};
use regnal_replica::*;
use std::fmt::Debug;

#[track_caller]
fn refuses<T: Wire + Debug>(bytes: impl Into<bytes::Bytes>, why: &str) {
    let error = T::decode(bytes.into()).unwrap_err().to_string();
    assert!(error.contains(why), "{error}");
}

#[track_caller]
fn refuses_value<T: Wire + Debug>(value: T, why: &str) {
    refuses::<T>(value.encode(), why);
}

/// A length-delimited field.
fn field(number: u32, content: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    prost::encoding::bytes::encode(number, &content.to_vec(), &mut encoded);
    encoded
}

/// A packet with an append that is anchored at the start of the log.
fn append(entries: &[u8]) -> Vec<u8> {
    let envelope = proto::Packet { content: None, ..Values::seeded(0).packet().to_proto() };
    [envelope.encode_to_vec(), field(6, &field(6, &[field(1, &[]), field(2, entries)].concat()))].concat()
}

#[test]
fn an_unknown_version_is_refused_by_name() {
    fn check<T: Wire + Debug>(value: T, what: &str) {
        let newer = [&value.encode()[..], b"\x08\x09"].concat();
        refuses::<T>(newer, &format!("the {what} has format version 9, and this build knows only version 1"));
    }
    let mut values = Values::seeded(0);
    check(values.packet(), "packet");
    check(values.status(), "status");
    check(values.record(), "log record");
    check(values.header(), "snapshot");
    check(values.identity(), "store");
}

#[test]
fn an_unset_or_unknown_kind_is_refused() {
    refuses::<Request>(vec![], "kind of a request");
    refuses::<Response>(field(6, &[]), "kind of a cause");
    refuses::<Entry>(field(15, &[]), "payload of an entry");
    refuses::<Record>([b"\x08\x01".to_vec(), field(15, &[])].concat(), "kind of a log record");
    for role in [0, 99] {
        refuses::<Status>(proto::Status { role, ..Values::seeded(0).status().to_proto() }.encode_to_vec(), "role");
    }
    let seat = proto::Seat { standing: 0, ..Values::seeded(0).membership().seats[0].to_proto() };
    refuses::<Entry>(field(6, &field(1, &field(1, &seat.encode_to_vec()))), "standing");
}

#[test]
fn numbers_and_names_pass_at_their_limit_and_not_over_it() {
    fn check<T: Wire + PartialEq + Debug>(with_excess: impl Fn(usize) -> T, why: &str) {
        assert!(T::decode(with_excess(0).encode()) == Ok(with_excess(0)), "{why}");
        refuses_value(with_excess(1), why);
    }
    let high = |excess| Index::LIMIT.0 + excess as u64;
    let long = |excess| "n".repeat(MAX_NAME_BYTES + excess).into();
    let values = || Values::seeded(0);
    let write = |commands: Batch, keys: Batch| Request::Write(SealedBatch { commands, keys, ..values().sealed() });
    check(|excess| LogPosition { index: Index(high(excess)), ..values().position() }, "index");
    check(|excess| Record::Write(SealedBatch { sequence: Sequence(high(excess)), ..values().sealed() }), "sequence");
    check(|excess| Request::Transfer(long(excess)), "length of a name");
    let from = |excess| Member { address: long(excess), ..values().member() }.into();
    check(|excess| Packet { from: from(excess), ..values().packet() }, "length of an address");
    check(|excess| write(Batch::from_iter([b"c"]), Batch::from_iter([vec![0; MAX_KEY_BYTES + excess]])), "key");
    check(|excess| write(Batch::from_iter([vec![0; MAX_BATCH_BYTES - 4 + excess]]), Batch::default()), "batch");
    let voters = |count| Membership::of_voters((0..count as u64).map(|seed| Values::seeded(seed).member())).into();
    check(|excess| Entry { payload: Payload::Membership(voters(MAX_MEMBERS + excess)), ..values().entry() }, "list");
}

#[test]
fn a_batch_must_be_whole_and_have_a_key_for_each_command_or_none() {
    refuses::<Response>(field(2, b"\x05abc"), "cut short");
    let (commands, keys) = (Batch::from_iter([b"a", b"b"]), Batch::from_iter([b"k"]));
    refuses_value(Record::Write(SealedBatch { commands, keys, ..Values::seeded(0).sealed() }), "one for each");
}

#[test]
fn entries_must_follow_their_anchor() {
    let at = |index| {
        let position = LogPosition { index: Index(index), ..LogPosition::default() };
        field(1, &Entry { position, ..Values::seeded(0).entry() }.encode())
    };
    assert!(Packet::decode(append(&[at(1), at(2)].concat()).into()).is_ok());
    refuses::<Packet>(append(&[at(1), at(3)].concat()), "cannot follow");
}

#[test]
fn memberships_and_proposals_must_be_usable() {
    let mut values = Values::seeded(0);
    let member = values.member();
    let mut learners = Membership::of_voters([member.clone()]);
    learners.seats[0].standing = Standing::Learner;
    refuses_value(Entry { payload: Payload::Membership(learners.into()), ..values.entry() }, "no voter");
    let namesake = Member { name: member.name.clone(), ..values.member() };
    for (founders, why) in [(vec![], "no voter"), (vec![member.clone(); 2], "twice"), (vec![member, namesake], "name")]
    {
        let allegiance = Allegiance::Empty(Some(Proposal { ballot: Ballot(1), founders }));
        refuses_value(Identity { allegiance, ..values.identity() }, why);
    }
}

#[test]
fn a_flood_of_empty_items_is_refused_and_never_held() {
    let flood = field(1, &[]).repeat(100_000);
    let packet = append(&flood);
    assert!(proto::Packet::decode(&packet[..]).unwrap().encoded_len() < 200);
    refuses::<Packet>(packet, "payload of an entry");
    let header = Values::seeded(0).header().encode();
    refuses::<SnapshotHeader>([&header[..], &field(5, &flood)].concat(), "id of a session");
    refuses::<SnapshotHeader>([&header[..], &field(6, &flood)].concat(), "time of a request key");
}
