//! Quorum arithmetic, against etcd's published cases and against a naive count.

use crate::{notation::seat, property};
use libtest_mimic::{Completion, Failed, Trial};
use proptest::{collection::btree_map, collection::btree_set, prelude::*};
use regnal_core::{Membership, NodeId, Poll, Standing};
use std::collections::{BTreeMap, BTreeSet};
use std::{env, fs, path::Path};

type Half = BTreeSet<u64>;

pub(crate) fn trials() -> Vec<Trial> {
    vec![
        Trial::ignorable_test("quorum::agrees_with_etcds_cases", agrees_with_etcds_cases),
        property("quorum::agrees_with_a_naive_count", answers, agrees_with_a_naive_count),
    ]
}

/// Everyone else up to 9 is a learner, whose answers must not count.
fn membership(incoming: &Half, outgoing: &Half) -> Membership {
    let outgoing = if outgoing.is_empty() { incoming } else { outgoing };
    let standing = |id| match (incoming.contains(&id), outgoing.contains(&id)) {
        (true, true) => Standing::Voter,
        (true, false) => Standing::Promoting,
        (false, true) if id % 2 == 0 => Standing::Leaving,
        (false, true) => Standing::Demoting,
        (false, false) => Standing::Learner,
    };
    let ids: Half = incoming.union(outgoing).copied().chain(0..10).collect();
    Membership { seats: ids.into_iter().map(|id| seat(NodeId(id), standing(id))).collect(), ..Membership::default() }
}

#[derive(serde::Deserialize)]
struct Case {
    voters: Half,
    outgoing: Half,
    #[serde(default)]
    acked: BTreeMap<u64, u64>,
    committed: Option<u64>,
    #[serde(default)]
    votes: BTreeMap<u64, bool>,
    result: Option<String>,
}

fn agrees_with_etcds_cases() -> Result<Completion, Failed> {
    let Some(folder) = env::var_os("REGNAL_TEST_DATA") else {
        return Ok(Completion::ignored_with("skipped: REGNAL_TEST_DATA is not set"));
    };
    let path = Path::new(&folder).join("quorum/cases.jsonl");
    let text = fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    assert!(!text.trim().is_empty(), "{} has no cases", path.display());
    for line in text.trim().lines() {
        let case: Case = serde_json::from_str(line)?;
        let members = membership(&case.voters, &case.outgoing);
        if let Some(committed) = case.committed {
            assert_eq!(members.quorum_value(|id| case.acked.get(&id.0).copied().unwrap_or(0)), committed, "{line}");
        } else {
            let poll = members.poll(|id| case.votes.get(&id.0).copied());
            assert_eq!(Some(format!("{poll:?}").to_lowercase()), case.result, "{line}");
        }
    }
    Ok(Completion::Completed)
}

/// Two halves, and for some nodes an acknowledged index and a vote.
type Answers = (Half, Half, BTreeMap<u64, (u64, bool)>);

fn answers() -> impl Strategy<Value = Vec<Answers>> {
    let answers = btree_map(0..10u64, (0..6u64, any::<bool>()), 0..=10);
    proptest::collection::vec((btree_set(0..10u64, 1..8), btree_set(0..10u64, 0..8), answers), 20)
}

fn agrees_with_a_naive_count(cases: Vec<Answers>) {
    for (incoming, outgoing, answers) in cases {
        let members = membership(&incoming, &outgoing);
        let halves: Vec<_> = [incoming, outgoing].into_iter().filter(|half| !half.is_empty()).collect();
        let acked = |id: u64| answers.get(&id).map_or(0, |answer| answer.0);
        let vote = |id: u64| answers.get(&id).map(|answer| answer.1);

        let median = |half: &Half| {
            let mut values: Vec<_> = half.iter().map(|&id| acked(id)).collect();
            values.sort();
            values[(values.len() - 1) / 2]
        };
        assert_eq!(Some(members.quorum_value(|id| acked(id.0))), halves.iter().map(median).min());

        let twice = |half: &Half, answer| 2 * half.iter().filter(|&&id| vote(id) == Some(answer)).count();
        let expected = if halves.iter().any(|half| twice(half, false) >= half.len()) {
            Poll::Lost
        } else if halves.iter().all(|half| twice(half, true) > half.len()) {
            Poll::Won
        } else {
            Poll::Pending
        };
        assert_eq!(members.poll(|id| vote(id.0)), expected);
    }
}
