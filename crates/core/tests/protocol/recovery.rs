//! A stored log that contradicts itself starts no core.

use libtest_mimic::Trial;
use regnal_core::*;

pub(crate) fn trials() -> Vec<Trial> {
    vec![Trial::test("recovery::a_log_must_be_whole_and_fit_its_snapshot_and_hard_state", || {
        a_log_must_be_whole_and_fit_its_snapshot_and_hard_state();
        Ok(())
    })]
}

fn at((index, term): (u64, u64)) -> LogPosition {
    LogPosition { term: Term(term), index: Index(index) }
}

/// Reads `entries`, which follow 4@1, under a hard state of term 2 that has committed 5.
fn recover(snapshot: (u64, u64), entries: &[(u64, u64)]) -> Result<(), BrokenLog> {
    let membership = Membership::of_voters([Member { id: NodeId(1), name: "a".into(), address: "a".into() }]).into();
    let checkpoint = Checkpoint { last: at(snapshot), time: LoggedTime(0), membership };
    let mut recovery =
        Recovery::new(HardState { term: Term(2), vote: None, commit: Index(5) }, at((4, 1)), &checkpoint);
    for &entry in entries {
        recovery.push(&Entry { position: at(entry), time: LoggedTime(0), payload: Payload::Blank })?;
    }
    recovery.finish().map(drop)
}

fn a_log_must_be_whole_and_fit_its_snapshot_and_hard_state() {
    let gap = |after, found| Err(BrokenLog::Gap(BrokenRun { after: at(after), found: at(found) }));
    assert_eq!(recover((5, 1), &[(5, 1), (6, 2)]), Ok(()));
    assert_eq!(recover((4, 1), &[(5, 1), (7, 2)]), gap((5, 1), (7, 2)));
    assert_eq!(recover((4, 1), &[(5, 2), (6, 1)]), gap((5, 2), (6, 1)));
    for snapshot in [(3, 1), (5, 2), (6, 1)] {
        assert_eq!(recover(snapshot, &[(5, 1)]), Err(BrokenLog::Detached(at(snapshot))));
    }
    assert_eq!(recover((4, 1), &[]), Err(BrokenLog::ShortOfCommit(Index(5))));
    assert_eq!(recover((4, 1), &[(5, 3)]), Err(BrokenLog::AheadOfTerm(Term(2))));
}
