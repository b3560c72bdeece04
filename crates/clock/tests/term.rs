//! How a term moves.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use regnal_clock::{MAX_TERM_LEAP, Observed, Term, TooFarAhead};

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// `None` is a campaign, and `Some` a term seen in a message.
    #[test]
    fn a_term_is_the_highest_seen_or_campaigned_in(moves in prop::collection::vec(prop::option::of(0..30_u64), 1..40)) {
        let (mut term, mut highest) = (Term::default(), 0);
        for seen in moves {
            if let Some(seen) = seen {
                let observed = term.observe(Term(seen)).unwrap();
                prop_assert_eq!(observed == Observed::Adopted, seen > highest);
                prop_assert_eq!(observed == Observed::Stale, seen < highest);
                highest = highest.max(seen);
            } else {
                highest += 1;
                prop_assert_eq!(term.next(), Term(highest));
                term.advance();
            }
            prop_assert_eq!(term, Term(highest));
        }
    }

    #[test]
    fn the_leap_limit_holds_only_forwards(own in 1..u64::MAX / 2, excess in prop_oneof![Just(1), 1..MAX_TERM_LEAP]) {
        let (mut term, seen) = (Term(own), own + MAX_TERM_LEAP + excess);
        prop_assert_eq!(term.observe(Term(seen)), Err(TooFarAhead { own, seen }));
        prop_assert_eq!(term, Term(own));
        prop_assert_eq!(term.observe(Term(own + MAX_TERM_LEAP)), Ok(Observed::Adopted));
        prop_assert_eq!(term.observe(Term(0)), Ok(Observed::Stale));
    }
}
