//! Callers on every node, while the partitions shift.

use parking_lot::Mutex;
use regnal_check::{Budget, History, Kv, Verdict, check};
use regnal_node::testing::{ClusterBuilder, Disk, Name};
use regnal_node::transport::{Faults, Rule};
use regnal_node::{Node, ReadError, WriteError};
use regnal_tests::{Command, Ledger, State, assert_holds};
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::task::JoinSet;

const CALLERS_PER_NODE: u64 = 3;
/// How many writes must succeed under each partition.
const WRITES_PER_PHASE: usize = 20;

type Partition = fn(&[Name]) -> Vec<Rule>;

#[derive(Default)]
struct Recorder {
    /// In the order in which they happened.
    events: String,
    last_call: u64,
    /// Each write that has ended, by its item.
    writes: BTreeMap<u64, Result<u64, WriteError>>,
    is_over: bool,
}

/// To the checker, the ledger is a string that grows.
fn text(items: &[u64]) -> Value {
    items.iter().map(|item| format!("[{item}]")).collect::<String>().into()
}

impl Recorder {
    fn note(&mut self, call: u64, kind: &str, f: &str, value: Value) {
        self.events += &format!("{}\n", json!({ "process": call, "type": kind, "f": f, "value": value }));
    }

    /// Numbers a call. A write appends that number, so that no two are alike.
    fn invoke(&mut self, f: &str) -> Option<u64> {
        if self.is_over {
            return None;
        }
        self.last_call += 1;
        self.note(self.last_call, "invoke", f, if f == "append" { text(&[self.last_call]) } else { Value::Null });
        Some(self.last_call)
    }

    fn end_write(&mut self, call: u64, result: Result<u64, WriteError>) {
        let kind = match result {
            Ok(_) => "ok",
            Err(WriteError::NotApplied(_)) => "fail",
            Err(_) => "info",
        };
        self.note(call, kind, "append", text(&[call]));
        self.writes.insert(call, result);
    }

    fn end_read(&mut self, call: u64, result: Result<State, ReadError>) {
        let (kind, value) = result.map_or(("fail", Value::Null), |state| ("ok", text(&state.items)));
        self.note(call, kind, "get", value);
    }
}

async fn call_at_random(node: Node<Ledger>, recorder: Arc<Mutex<Recorder>>, mut rng: fastrand::Rng) {
    let mut pace = tokio::time::interval(Duration::from_millis(10));
    pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        pace.tick().await;
        // Some give up at the worst moment, and some outlast a slow machine.
        let node = node.with_timeout(Duration::from_millis(rng.choice([2, 20, 20, 100, 100, 100, 5000]).unwrap()));
        let f = if rng.bool() { "append" } else { "get" };
        let Some(call) = recorder.lock().invoke(f) else { return };
        if f == "append" {
            let result = node.write(Command::Append(call)).await;
            recorder.lock().end_write(call, result);
        } else {
            let result = node.read(()).await;
            recorder.lock().end_read(call, result);
        }
    }
}

/// Each leaves a majority connected. The leader is the first name.
fn partitions() -> [Partition; 6] {
    [
        |names| Rule::isolate(names[0]),
        |names| Rule::partition(&names[..names.len() / 2], &names[names.len() / 2..]),
        |names| Rule::partition(&names[..names.len() / 2], &names[names.len() / 2 + 1..]),
        |names| vec![Rule::cut().to(names[0])],
        |_| vec![Rule::lose(3), Rule::repeat(20), Rule::delay(Duration::ZERO, Duration::from_millis(5))],
        |names| vec![Rule::cut().from(names[0])],
    ]
}

pub(crate) async fn a_history_under_shifting_partitions_is_linearizable<D: Disk>(
    builder: ClusterBuilder<Ledger, D>,
    size: usize,
) {
    let builder = builder.faults(Faults::new(size as u64)).tune(|tuning| tuning.snapshot_log_bytes = 8 << 10);
    let (cluster, recorder) = (builder.start(size).await, Arc::new(Mutex::new(Recorder::default())));
    let (mut rng, mut callers) = (fastrand::Rng::with_seed(size as u64), JoinSet::new());
    for name in cluster.names() {
        for _ in 0..CALLERS_PER_NODE {
            callers.spawn(call_at_random(cluster[name].clone(), recorder.clone(), rng.fork()));
        }
    }
    for partition in partitions() {
        let leader = cluster.leader().await;
        let mut names = [vec![leader], cluster.others(leader)].concat();
        rng.shuffle(&mut names[1..]);
        cluster.faults().set(partition(&names));
        let began = recorder.lock().last_call;
        let count_since = || recorder.lock().writes.range(began + 1..).filter(|(_, result)| result.is_ok()).count();
        cluster.wait_until("writes to succeed", async || count_since() >= WRITES_PER_PHASE).await;
    }
    cluster.heal();
    recorder.lock().is_over = true;
    cluster.within("the callers to end", callers.join_all()).await;
    assert_eq!(cluster.faults().harmed() > 0, size > 1);

    let history = History::read(recorder.lock().events.as_bytes()).unwrap();
    let verdict = check::<Kv>(&history, Budget::default()).unwrap();
    assert!(verdict == Verdict::Linearizable, "{verdict}");
    for name in cluster.names() {
        // It raises the session's floor, so that no write of unknown outcome can come later.
        cluster[name].write(Command::Load(String::new())).await.unwrap();
    }
    let items = cluster["a"].read(()).await.unwrap().items;
    for (call, result) in &recorder.lock().writes {
        let places = items.iter().enumerate().filter(|(_, item)| *item == call);
        let totals: Vec<u64> = places.map(|(place, _)| items[..=place].iter().sum()).collect();
        let is_truthful = match result {
            Ok(total) => totals == [*total],
            Err(WriteError::NotApplied(_)) => totals.is_empty(),
            Err(_) => totals.len() <= 1,
        };
        assert!(is_truthful, "write {call} got {result:?}, and was applied with the totals {totals:?}");
    }
    assert_holds(&cluster, items).await;
    cluster.finish().await;
}
