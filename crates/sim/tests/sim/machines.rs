//! Machines with the mistakes that users make.

use proptest::prelude::{Just, Strategy, any};
use regnal_replica::machine::{Capture, Context, Postcard, Snapshotter, StateMachine, Whole};
use regnal_sim::{Failure, Rule, Sim};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{sync::Arc, time::SystemTime};

/// A machine of byte commands, with one query.
macro_rules! machine {
    ($name:ident, $snapshot:ty, apply: $apply:expr, query: $query:expr) => {
        impl StateMachine for $name {
            const NAME: &str = stringify!($name);
            type Command = u8;
            type Reply = u64;
            type Query = ();
            type Answer = u64;
            type Codec = Postcard;
            type Snapshot = $snapshot;

            fn apply(&mut self, _: &Context, command: u8) -> u64 {
                let apply: fn(&mut $name, u8) -> u64 = $apply;
                apply(self, command)
            }

            fn query(&self, _: ()) -> u64 {
                let query: fn(&$name) -> u64 = $query;
                query(self)
            }
        }
    };
}

fn failure_of<M: StateMachine<Command = u8, Query = ()>>(new: fn() -> M) -> Failure {
    Sim::new(new).commands(any::<u8>()).queries(Just(())).run_seeds(0..20).unwrap_err()
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Sum(u64);
machine!(Sum, Whole, apply: |sum, n| { sum.0 += u64::from(n); sum.0 }, query: |sum| sum.0);

#[test]
fn a_sound_machine_passes_with_no_queries_and_with_filtered_commands() {
    Sim::new(Sum::default).commands(any::<u8>().prop_filter("small", |n| *n < 16)).run_seeds(0..2).unwrap();
}

#[test]
fn a_run_with_no_commands_says_what_is_missing() {
    assert!(Sim::new(Sum::default).run_seeds([0]).unwrap_err().detail.contains(".commands(..)"));
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Stamper(u64);
machine!(Stamper, Whole,
    apply: |last, _| { last.0 = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64; 0 },
    query: |last| last.0);

#[test]
fn a_machine_that_reads_the_clock_is_caught() {
    // A coarse clock can show a machine and its twin the same time, and then a later check catches it.
    let failure = failure_of(Stamper::default);
    assert!(matches!(failure.rule, Rule::Determinism | Rule::Snapshot | Rule::Linearizability), "{failure}");
    assert!(failure.to_string().contains("not deterministic"), "{failure}");
}

#[derive(Clone, Serialize, Deserialize)]
struct Tally(HashMap<u8, u64>);
machine!(Tally, Whole,
    apply: |tally, n| { *tally.0.entry(n).or_default() += 1; tally.0.keys().take(8).fold(0, |all, &n| all << 8 | u64::from(n)) },
    query: |tally| tally.0.len() as u64);

#[test]
fn a_machine_that_depends_on_the_order_of_a_hash_map_is_caught() {
    let failure = failure_of(|| Tally((0..=255).map(|n| (n, 0)).collect()));
    assert_eq!(failure.rule, Rule::Determinism, "{failure}");
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Mean {
    total: u64,
    #[serde(skip)]
    count: u64,
}
machine!(Mean, Whole,
    apply: |mean, n| { (mean.total, mean.count) = (mean.total + u64::from(n), mean.count + 1); 0 },
    query: |mean| mean.total / mean.count.max(1));

#[test]
fn a_snapshot_that_forgets_a_field_is_caught() {
    let failure = failure_of(Mean::default);
    assert_eq!(failure.rule, Rule::Snapshot, "{failure}");
    assert!(failure.detail.starts_with("a fresh machine"), "{failure}");
}

#[derive(Default)]
struct Seen(BTreeSet<u8>);
machine!(Seen, Merging, apply: |seen, n| seen.0.insert(n).into(), query: |seen| seen.0.len() as u64);

struct Merging;

impl Snapshotter<Seen> for Merging {
    fn capture(seen: &Seen) -> Capture {
        let bytes: Vec<u8> = seen.0.iter().copied().collect();
        Box::new(move |out| out.write_all(&bytes))
    }

    fn restore(seen: &mut Seen, from: &mut dyn Read) -> io::Result<()> {
        let mut bytes = Vec::new();
        from.read_to_end(&mut bytes)?;
        seen.0.extend(bytes);
        Ok(())
    }
}

#[test]
fn a_restore_that_keeps_old_state_is_caught() {
    let failure = failure_of(Seen::default);
    assert_eq!(failure.rule, Rule::Snapshot, "{failure}");
    assert!(failure.detail.starts_with("a used machine"), "{failure}");
}

#[derive(Default)]
struct Shared(Arc<AtomicU64>);
machine!(Shared, Lazy, apply: |count, _| count.0.fetch_add(1, Relaxed), query: |_| 0);

struct Lazy;

impl Snapshotter<Shared> for Lazy {
    fn capture(count: &Shared) -> Capture {
        let live = count.0.clone();
        Box::new(move |out| out.write_all(&live.load(Relaxed).to_le_bytes()))
    }

    fn restore(count: &mut Shared, from: &mut dyn Read) -> io::Result<()> {
        let mut bytes = [0; 8];
        from.read_exact(&mut bytes).map(|()| count.0.store(u64::from_le_bytes(bytes), Relaxed))
    }
}

#[test]
fn a_capture_that_shows_later_commands_is_caught() {
    assert_eq!(failure_of(Shared::default).rule, Rule::Snapshot);
}

/// It goes wrong only after more commands than a machine is tried with by itself.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Brittle(u64);
machine!(Brittle, Whole, apply: |count, _| { count.0 += 1; assert!(count.0 < 200, "too many"); 0 }, query: |_| 0);

#[test]
fn a_failure_gives_the_seed_the_rule_the_last_events_and_how_to_replay() {
    let failure = failure_of(Brittle::default);
    assert!(failure.replays && failure.detail.contains("too many"), "{failure}");
    assert!(failure.events.len() > 10 && failure.events.is_sorted_by_key(|line| &line.stamp), "{failure}");
    let (text, seed) = (format!("{failure:?}"), failure.seed);
    for part in [format!("seed {seed} broke"), Rule::NoFailure.to_string(), format!(".replay({seed},")] {
        assert!(text.contains(&part), "{text}");
    }
}
