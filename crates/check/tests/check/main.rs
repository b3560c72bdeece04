//! The checker, through its library and its command.

mod command;
mod differential;
mod fault_runs;
mod published;
mod reading;
mod reference;
mod workload;

use regnal_check::{Budget, Builtin, History, Verdict};
use serde_json::Value;
use workload::Workload;

fn events_of(workload: &Workload) -> Vec<Value> {
    let mut events = Vec::new();
    workload.generate(|event| events.push(event));
    events
}

fn history_of(events: &[Value]) -> History {
    let text: String = events.iter().map(|event| format!("{event}\n")).collect();
    History::read(text.as_bytes()).unwrap()
}

/// The line of the `ok` that the checker blames, or `None` if the history passes.
fn blamed_line(model: Builtin, history: &History, budget: Budget) -> Option<usize> {
    match model.check(history, budget).unwrap() {
        Verdict::Linearizable => None,
        Verdict::Violation(violation) if violation.is_first => violation.operation.completed,
        unsettled => panic!("{unsettled}"),
    }
}
