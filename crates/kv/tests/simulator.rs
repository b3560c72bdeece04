//! The store in simulated clusters, with every fault on. `SEEDS=A..B` runs other seeds.

use bytes::Bytes;
use proptest::{option, prelude::*};
use regnal_kv::{Command, Guard, Kv, Query};
use regnal_sim::{Branch, Sim};
use std::time::Duration;

/// From a small alphabet, so that commands meet.
fn bytes() -> impl Strategy<Value = Bytes> {
    prop::collection::vec(prop::sample::select(&[0, b'a', 0xff][..]), 0..3).prop_map(Bytes::from)
}

fn commands() -> impl Strategy<Value = Command> {
    let guard = || bytes().prop_map(|lock| Guard { lock, token: Default::default() });
    prop_oneof![
        4 => (bytes(), bytes()).prop_map(|(key, value)| Command::put(key, value)),
        4 => (bytes(), bytes()).prop_map(|(key, more)| Command::append(key, more)),
        2 => (bytes(), option::of(bytes()), bytes()).prop_map(|(key, old, new)| Command::swap(key, old, new)),
        2 => bytes().prop_map(Command::delete),
        2 => (bytes(), 1..2000_u64).prop_map(|(lock, lease)| Command::Join(lock, Duration::from_millis(lease))),
        1 => guard().prop_map(Command::Renew),
        1 => guard().prop_map(Command::Release),
    ]
}

fn queries() -> impl Strategy<Value = Query> {
    let list = (bytes(), option::of(bytes())).prop_map(|(prefix, after)| Query::List { prefix, after });
    prop_oneof![bytes().prop_map(Query::Get), list]
}

#[test]
fn the_store_keeps_every_rule_under_every_fault() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..20".into());
    let (first, end) = seeds.split_once("..").expect("SEEDS is A..B");
    let sim = Sim::new(Kv::default).commands(commands()).queries(queries());
    let report = sim.run_seeds(first.parse().unwrap()..end.parse().unwrap()).unwrap();
    println!("{} seeds, {} events", report.seeds, report.events);
    for branch in [Branch::Compacted, Branch::Installed, Branch::Deduplicated, Branch::HistoryServed] {
        assert!(report.reached(branch) > 0, "never reached: {branch}");
    }
}
