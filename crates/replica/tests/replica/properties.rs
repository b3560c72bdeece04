//! No input makes the library panic, or allocate by a length that it has not checked.

use crate::hostile::{STAGES, decoders, files, live, sample, session};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Mostly small numbers, which are field tags and short lengths.
fn bytes(most: usize) -> impl Strategy<Value = Vec<u8>> {
    vec(prop_oneof![any::<u8>(), 0..64_u8], 0..most)
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn decoders_take_any_bytes(input in bytes(100)) {
        decoders(&input);
    }

    #[test]
    fn decoders_take_a_huge_length_anywhere(seed: u32, at: prop::sample::Index, width in 3..9_usize) {
        let mut input = sample(seed.into()).to_vec();
        let at = at.index(input.len() + 1);
        input.splice(at..(at + 1).min(input.len()), [vec![0xff; width], vec![0x3f]].concat());
        decoders(&input);
    }

    #[test]
    fn a_backup_or_snapshot_file_may_hold_any_bytes(input in bytes(100)) {
        files(&input);
    }

    #[test]
    fn a_session_takes_any_responses(input in vec(any::<u8>(), 0..200)) {
        session(&input);
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_live_replica_takes_any_packets_and_requests(stage in 0..STAGES.len() as u8, moves in vec(any::<u8>(), 0..400)) {
        live(&[vec![stage], moves].concat());
    }
}
