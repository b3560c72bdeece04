use regnal_sim::{Branch, Chain};
use std::process::Command;

#[test]
fn the_fixed_seeds_pass_and_reach_every_rare_branch() {
    let mut report = Chain::sim().run_seeds(0..50).unwrap();
    assert!(report.events / report.seeds >= 20_000, "{report:?}");
    assert!(report.acknowledged / report.seeds >= 200, "{report:?}");
    assert!(report.leader_changes / report.seeds >= 2, "{report:?}");
    assert!(report.excused <= report.seeds / 8, "too few runs are held to progress: {report:?}");
    // Any change to a replica reshuffles every run, so the rarest branches may need a few more.
    while let Some(missed) = Branch::ALL.iter().find(|&&branch| report.reached(branch) == 0) {
        assert!(report.seeds < 500, "never reached: {missed}");
        report.add(&Chain::sim().run_seeds([report.seeds]).unwrap());
    }
}

#[test]
fn a_seed_replays_exactly_whether_or_not_it_is_traced() {
    let trace = |seed| {
        let mut lines = Vec::new();
        (Chain::sim().replay(seed, |line| lines.push(line)).unwrap(), lines)
    };
    let (report, lines) = trace(1);
    assert!(trace(1) == (report.clone(), lines));
    assert_eq!(Chain::sim().run_seeds([1]).unwrap(), report);
    assert_ne!(Chain::sim().run_seeds([2]).unwrap().digest, report.digest);
}

#[test]
fn every_mutant_still_applies() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/mutants");
    let output = Command::new(script).arg("--check").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
