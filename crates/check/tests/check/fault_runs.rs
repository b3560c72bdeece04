//! Histories the size of real fault runs. A small budget stands in for a time limit.

use crate::{Workload, blamed_line, events_of, history_of};
use regnal_check::Builtin::{self, Counter, Kv, Register};
use regnal_check::{Budget, Verdict};
use serde_json::{Value, json};

const BUDGET: Budget = Budget { steps: 200_000_000 };

fn fault_run(model: Builtin, clients: usize, values: usize) -> Vec<Value> {
    events_of(&Workload { model, operations: 10_000, clients, keys: 1, values, unknown: 0.03, seed: 7 })
}

/// Checks the run, then makes its last read return what one from the middle did.
fn passes_until_a_read_is_stale(model: Builtin, clients: usize, values: usize) {
    let mut events = fault_run(model, clients, values);
    assert_eq!(blamed_line(model, &history_of(&events), BUDGET), None);

    let is_read = |event: &Value| event["type"] == "ok" && (event["f"] == "read" || event["f"] == "get");
    let reads: Vec<_> = (0..events.len()).filter(|&index| is_read(&events[index])).collect();
    let last = reads[reads.len() - 1];
    events[last]["value"] = events[reads[reads.len() / 2]]["value"].clone();
    assert_eq!(blamed_line(model, &history_of(&events), BUDGET), Some(last + 1));
}

#[test]
fn register_of_unique_values() {
    passes_until_a_read_is_stale(Register, 50, 0);
}

#[test]
fn kv_of_unique_values() {
    passes_until_a_read_is_stale(Kv, 50, 0);
}

#[test]
fn counter_of_ones() {
    passes_until_a_read_is_stale(Counter, 50, 1);
}

#[test]
fn counter_of_varied_deltas() {
    passes_until_a_read_is_stale(Counter, 50, 100);
}

/// With this seed, the first attempt spends an add that is missed too much later to retreat to.
#[test]
fn counter_that_needs_a_fresh_start() {
    let workload =
        Workload { model: Counter, operations: 20_000, clients: 50, keys: 1, values: 100, unknown: 0.03, seed: 4 };
    assert_eq!(blamed_line(Counter, &history_of(&events_of(&workload)), BUDGET), None);
}

#[test]
fn register_of_few_values() {
    assert_eq!(blamed_line(Register, &history_of(&fault_run(Register, 50, 5)), BUDGET), None);
}

#[test]
fn register_of_few_values_cannot_use_an_unknown_write_twice() {
    let mut events = fault_run(Register, 5, 5);
    let event = |kind, f, value: i64| json!({"process": 99, "type": kind, "f": f, "key": 0, "value": value});
    for (f, outcome, value) in [("write", "info", 9), ("read", "ok", 9), ("write", "ok", 8), ("read", "ok", 9)] {
        events.extend([event("invoke", f, value), event(outcome, f, value)]);
    }
    assert_eq!(blamed_line(Register, &history_of(&events), BUDGET), Some(events.len()));
}

/// The value is written twice, so only a search of everything before the read can refute it.
#[test]
fn register_of_few_values_cannot_read_an_overwritten_one() {
    let mut events = fault_run(Register, 5, 5);
    let event = |kind, f, value: i64| json!({"process": 99, "type": kind, "f": f, "key": 0, "value": value});
    for (f, value) in [("write", 9), ("write", 8), ("read", 9), ("write", 9)] {
        events.extend([event("invoke", f, value), event("ok", f, value)]);
    }
    assert_eq!(blamed_line(Register, &history_of(&events), Budget::default()), Some(events.len() - 2));
}

/// Sixty unknown adds of even deltas, then an odd total: only trying the sums shows that none fits.
fn hard_key() -> Vec<Value> {
    let delta = |process: i64| 2 * (1_000_000_000 + process.pow(5));
    let add =
        |process| json!({"process": process, "type": "invoke", "f": "add", "key": "hard", "value": delta(process)});
    let mut events: Vec<_> = (1..=60).map(add).collect();
    events.extend(read("hard", 30 * delta(30) + 1));
    events
}

fn read(key: &str, total: i64) -> [Value; 2] {
    [("invoke", json!(null)), ("ok", json!(total))]
        .map(|(kind, value)| json!({"process": 0, "type": kind, "f": "read", "key": key, "value": value}))
}

#[test]
fn a_key_that_outlasts_the_budget_is_undecided() {
    let events = [hard_key(), read("easy", 0).into()].concat();
    let verdict = Counter.check(&history_of(&events), Budget { steps: 3_000_000 }).unwrap();
    assert_eq!(verdict, Verdict::Undecided { keys: vec![Some("hard".into())] });
}

#[test]
fn a_violating_key_decides_while_another_is_still_searched() {
    let events = [hard_key(), read("easy", 1).into()].concat();
    assert_eq!(blamed_line(Counter, &history_of(&events), Budget { steps: 3_000_000 }), Some(events.len()));
}

#[test]
fn a_violation_that_cannot_be_narrowed_down_says_so() {
    let events = [hard_key(), read("hard", -1).into()].concat();
    let verdict = Counter.check(&history_of(&events), Budget { steps: 1_000_000 }).unwrap();
    let Verdict::Violation(violation) = verdict else { panic!("{verdict}") };
    assert_eq!((violation.is_first, violation.operation.completed), (false, Some(events.len())));
}
