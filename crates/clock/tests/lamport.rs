//! The clock's promises, over random schedules, crashes and threads.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use regnal_clock::{ClockError, LamportClock, MAX_TIME_LEAP, Stamp, Time, TooFarAhead};
use std::{sync::Barrier, thread};

const NODES: usize = 4;

#[derive(Clone, Debug)]
enum Step {
    Local,
    Send,
    /// Any earlier message, so that some are lost, repeated or reordered.
    Receive(Index),
}

/// An event, with a vector clock as an independent judge of what happened before it.
#[derive(Clone, Copy, Debug)]
struct Event {
    stamp: Stamp<usize>,
    vector: [u32; NODES],
}

impl Event {
    fn happened_before(&self, other: &Event) -> bool {
        self.vector != other.vector && self.vector.iter().zip(other.vector).all(|(&ours, theirs)| ours <= theirs)
    }
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let step = prop_oneof![Just(Step::Local), Just(Step::Send), any::<Index>().prop_map(Step::Receive)];
    (any::<[u8; NODES]>(), vec((0..NODES, step), 2..60)).prop_map(|(starts, schedule)| play(starts, schedule))
}

fn play(starts: [u8; NODES], schedule: Vec<(usize, Step)>) -> Vec<Event> {
    let clocks = starts.map(|start| LamportClock::in_memory(Time(start.into())));
    let mut vectors = [[0; NODES]; NODES];
    let (mut events, mut sent) = (Vec::new(), Vec::<Event>::new());
    for (node, step) in schedule {
        let (clock, vector) = (&clocks[node], &mut vectors[node]);
        vector[node] += 1;
        let reading = match &step {
            Step::Send => clock.send(),
            Step::Receive(which) if !sent.is_empty() => {
                let message = which.get(&sent);
                *vector = std::array::from_fn(|other| vector[other].max(message.vector[other]));
                clock.receive(message.stamp.counter)
            }
            Step::Local | Step::Receive(_) => clock.tick(),
        };
        let event = Event { stamp: Stamp { counter: reading.unwrap(), node }, vector: *vector };
        events.push(event);
        if matches!(step, Step::Send) {
            sent.push(event);
        }
    }
    events
}

/// What can happen to a clock whose ceiling is kept on disk. A crash may come between saving and raising.
#[derive(Clone, Debug)]
enum Incident {
    Receive(u64),
    SaveCeiling,
    RaiseCeiling,
    Crash,
}

fn incidents() -> impl Strategy<Value = Vec<Incident>> {
    let incident = prop_oneof![
        3 => Just(Incident::Receive(0)),
        1 => (0..100_u64).prop_map(Incident::Receive),
        2 => Just(Incident::SaveCeiling),
        2 => Just(Incident::RaiseCeiling),
        1 => Just(Incident::Crash),
    ];
    vec(incident, 0..200)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_cause_has_a_smaller_time_than_its_effect(events in events()) {
        for cause in &events {
            for effect in events.iter().filter(|effect| cause.happened_before(effect)) {
                prop_assert!(cause.stamp.counter < effect.stamp.counter, "{cause:?} and {effect:?}");
            }
        }
    }

    #[test]
    fn stamps_put_all_events_in_one_order_that_respects_causes(mut events in events()) {
        events.sort_by_key(|event| event.stamp);
        for (index, earlier) in events.iter().enumerate() {
            for later in &events[index + 1..] {
                prop_assert!(!later.happened_before(earlier));
                prop_assert!((earlier.stamp.counter, earlier.stamp.node) < (later.stamp.counter, later.stamp.node));
            }
        }
    }

    #[test]
    fn readings_rise_across_crashes(incidents in incidents(), block in 1..20_u64) {
        let (mut saved, mut raised, mut latest) = (Time(0), Time(0), Time(0));
        let mut clock = LamportClock::resume(saved);
        for incident in incidents {
            match incident {
                Incident::Receive(sent) => {
                    let before = clock.now();
                    match clock.receive(Time(sent)) {
                        Ok(reading) => {
                            prop_assert!(latest < reading && reading <= raised);
                            latest = reading;
                        }
                        Err(ClockError::NeedsCeiling(needed)) => prop_assert!(needed > raised && clock.now() == before),
                        Err(other) => prop_assert!(false, "{other}"),
                    }
                }
                Incident::SaveCeiling => {
                    let wanted = clock.now().wanted_ceiling(raised, block);
                    prop_assert!(wanted.is_some() || clock.now() < raised, "a stuck clock must ask for more");
                    saved = wanted.unwrap_or(saved);
                }
                Incident::RaiseCeiling => {
                    clock.raise_ceiling(saved);
                    raised = saved;
                }
                Incident::Crash => (clock, raised) = (LamportClock::resume(saved), saved),
            }
        }
    }

    #[test]
    fn a_time_beyond_the_leap_limit_is_refused(own in 0..u64::MAX / 2, excess in prop_oneof![Just(1), 1..MAX_TIME_LEAP]) {
        let (clock, seen) = (LamportClock::in_memory(Time(own)), own + MAX_TIME_LEAP + excess);
        prop_assert_eq!(clock.receive(Time(seen)), Err(TooFarAhead { own, seen }.into()));
        prop_assert_eq!(clock.now(), Time(own));
        prop_assert_eq!(clock.receive(Time(own + MAX_TIME_LEAP)), Ok(Time(own + MAX_TIME_LEAP + 1)));
    }
}

#[test]
fn the_last_value_does_not_wrap() {
    let clock = LamportClock::in_memory(Time(u64::MAX - 1));
    assert_eq!(clock.tick(), Ok(Time(u64::MAX)));
    assert!(clock.tick().is_err());
}

#[test]
fn threads_never_share_a_reading() {
    const THREADS: usize = 4;
    const READINGS: u64 = 200_000;
    let (clock, start) = (LamportClock::in_memory(Time(0)), Barrier::new(THREADS));
    let take_readings = || {
        start.wait();
        (0..READINGS).map(|sent| clock.receive(Time(sent)).unwrap()).collect::<Vec<_>>()
    };
    let by_thread =
        thread::scope(|scope| [(); THREADS].map(|()| scope.spawn(take_readings)).map(|thread| thread.join().unwrap()));

    assert!(by_thread.iter().all(|readings| readings.is_sorted()));
    let mut all = by_thread.concat();
    all.sort();
    all.dedup();
    assert_eq!(all.len(), THREADS * READINGS as usize);
}
