//! Small random histories, some damaged, must get the same verdict from other checkers.

use crate::reference::{brute_force, porcupine_passes};
use crate::{Workload, blamed_line, events_of, history_of};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use regnal_check::{Budget, Builtin, History};
use serde_json::{Value, json};
use std::cell::Cell;

const MODELS: [Builtin; 3] = [Builtin::Register, Builtin::Kv, Builtin::Counter];

#[derive(Clone, Debug)]
struct Case {
    workload: Workload,
    /// Pairs of `ok` events: the first takes the second's result.
    damage: Vec<(Index, Index)>,
    /// Strings lose their separators, so they parse in several ways; counters also count down.
    is_ambiguous: bool,
}

fn cases(operations: usize, keys: usize, unknown: &'static [f64]) -> impl Strategy<Value = Case> {
    let shape = (select(&MODELS[..]), operations / 2..=operations, 1..=5_usize, 1..=keys, 0..=3_usize);
    (shape, select(unknown), any::<u64>(), prop::collection::vec(any::<(Index, Index)>(), 0..3), any::<bool>())
        .prop_map(|((model, operations, clients, keys, values), unknown, seed, damage, is_ambiguous)| Case {
            workload: Workload { model, operations, clients, keys, values, unknown, seed },
            damage,
            is_ambiguous,
        })
}

impl Case {
    fn history(&self) -> History {
        let mut events = events_of(&self.workload);
        if self.is_ambiguous {
            events.iter_mut().for_each(blur);
        }
        let has_result =
            |event: &Value| event["type"] == "ok" && ["read", "get", "add"].iter().any(|f| event["f"] == *f);
        let results: Vec<_> = (0..events.len()).filter(|&line| has_result(&events[line])).collect();
        for (target, source) in self.damage.iter().filter(|_| !results.is_empty()) {
            events[*target.get(&results)]["value"] = events[*source.get(&results)]["value"].clone();
        }
        history_of(&events)
    }
}

fn blur(event: &mut Value) {
    if let Some(text) = event["value"].as_str() {
        event["value"] = json!(text.replace(' ', "").replace('2', "11").replace('4', ""));
    } else if event["f"] == "add" && event["type"] == "invoke" && event["value"] == 3 {
        event["value"] = json!(-1);
    }
}

/// Runs `compare`, which says whether the history passed, and makes sure that both verdicts were common.
fn run(cases: impl Strategy<Value = Case>, compare: impl Fn(&Workload, &History) -> bool) {
    let count = Config::default().cases * 12;
    let config = Config { cases: count, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let passed = Cell::new(0);
    let outcome = TestRunner::new(config).run(&cases, |case| {
        passed.set(passed.get() + u32::from(compare(&case.workload, &case.history())));
        Ok(())
    });
    outcome.unwrap();
    assert!((count / 5..count * 4 / 5).contains(&passed.get()), "{} of {count} passed", passed.get());
}

#[test]
fn agrees_with_porcupine() {
    run(cases(36, 2, &[0.0, 0.0, 0.1]), |workload, history| {
        let passes = blamed_line(workload.model, history, Budget::default()).is_none();
        assert_eq!(passes, porcupine_passes(workload.model, history, workload.keys));
        passes
    });
}

#[test]
fn blames_the_same_operation_as_brute_force_when_outcomes_are_unknown() {
    run(cases(11, 1, &[0.1, 0.3, 0.5]), |workload, history| {
        let blamed = blamed_line(workload.model, history, Budget::default());
        assert_eq!(blamed, brute_force(workload.model, history));
        blamed.is_none()
    });
}
