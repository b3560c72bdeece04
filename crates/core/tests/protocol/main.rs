//! The core's tests: transcripts, quorum arithmetic and random runs. See `tests/README.md`.

mod cluster;
mod disk;
mod hostile;
mod notation;
mod quorum;
mod recovery;
mod safety;
mod schedules;
mod script;
mod transcript;

use libtest_mimic::{Arguments, Trial};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use std::process::ExitCode;

fn main() -> ExitCode {
    let trials = [transcript::trials(), quorum::trials(), recovery::trials(), schedules::trials(), hostile::trials()];
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit_code()
}

/// A seeded property, which fails by panicking. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` widen the search.
fn property<S: Strategy + 'static>(name: &str, strategy: fn() -> S, check: fn(S::Value)) -> Trial {
    Trial::test(name, move || {
        let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
        if config.rng_seed == RngSeed::Random {
            config.rng_seed = RngSeed::Fixed(1);
        }
        let outcome = TestRunner::new(config).run(&strategy(), |value| {
            check(value);
            Ok(())
        });
        Ok(outcome?)
    })
}
