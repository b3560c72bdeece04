use crate::values::Values;
use bytes::Bytes;
use regnal_core::{Entry, HardState, Index, LogPosition, LoggedTime, NodeId, Payload, Term};
use regnal_replica::{Record, wire::Wire};
use std::fmt::Debug;

const SEEDS: u64 = 2000;

fn check<T: Wire + PartialEq + Debug>(draw: fn(&mut Values) -> T) {
    for seed in 0..SEEDS {
        let mut values = Values::seeded(seed);
        let value = draw(&mut values);
        let encoded = value.encode();
        assert_eq!(T::decode(encoded.clone()), Ok(value), "seed {seed}");

        let rng = &mut values.0;
        let noise: Vec<u8> = (0..rng.usize(..64)).map(|_| rng.u8(..) >> rng.u8(..4)).collect();
        let cut = rng.usize(..=encoded.len());
        let (head, tail) = encoded.split_at(cut);
        let altered = [head, &[rng.u8(..)], tail.get(1..).unwrap_or_default()].concat();
        let merged = [&encoded[..], &draw(&mut values).encode()].concat();
        for bytes in [head.to_vec(), [head, &noise, tail].concat(), noise, altered, merged] {
            if let Ok(accepted) = T::decode(bytes.into()) {
                assert_eq!(T::decode(accepted.encode()), Ok(accepted), "seed {seed}");
            }
        }
    }
}

#[test]
fn sent_values_round_trip_and_damaged_ones_never_panic() {
    check(Values::packet);
    check(Values::request);
    check(Values::response);
    check(Values::status);
}

#[test]
fn stored_values_round_trip_and_damaged_ones_never_panic() {
    check(Values::record);
    check(Values::header);
    check(Values::entry);
    check(Values::hard_state);
    check(Values::identity);
    check(Values::snapshot);
    check(Values::position);
}

#[test]
fn an_entry_never_encodes_to_more_than_its_weight() {
    for seed in 0..SEEDS {
        let entry = Values::seeded(seed).entry();
        assert!(entry.encode().len() <= entry.weight(), "seed {seed}");
    }
}

#[test]
fn a_decoded_payload_shares_its_input() {
    let entry = Entry { payload: Payload::Data(vec![7; 100].into()), ..Values::seeded(0).entry() };
    let encoded = entry.encode();
    let Payload::Data(data) = Entry::decode(encoded.clone()).unwrap().payload else { panic!("not data") };
    assert!(encoded.as_ptr_range().contains(&data.as_ptr()));
}

#[test]
fn stored_bytes_keep_their_meaning() {
    let state = HardState { term: Term(2), vote: Some(NodeId(0)), commit: Index(300) };
    assert_eq!(HardState::decode(Bytes::from_static(b"\x08\x02\x11\0\0\0\0\0\0\0\0\x18\xac\x02")), Ok(state));
    let position = LogPosition { term: Term(2), index: Index(3) };
    let entry = Entry { position, time: LoggedTime(4), payload: Payload::Data(Record::Open.encode()) };
    let stored = b"\x08\x02\x10\x03\x19\x04\0\0\0\0\0\0\0\x2a\x04\x08\x01\x1a\0";
    assert_eq!(Entry::decode(Bytes::from_static(stored)), Ok(entry));
}
