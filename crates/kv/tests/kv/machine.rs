//! The machine's rules, at times that the test chooses.

use regnal::{Codec, Context, Fenced, LoggedTime, Machine, Postcard};
use regnal_kv::{
    Answer, Command, Guard, Kv, MAX_CLAIMS, MAX_KEY_BYTES, MAX_VALUE_BYTES, Outcome, Query, Refusal, Reply,
};
use std::time::Duration;

const LEASE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Store(Kv, Context);

fn encoded<T>(value: &T) -> Vec<u8>
where
    Postcard: Codec<T>,
{
    let mut bytes = Vec::new();
    Postcard::encode(value, &mut bytes).map(|()| bytes).unwrap()
}

impl Store {
    fn apply(&mut self, command: Command) -> Reply {
        self.1.position.index.0 += 1;
        let mut reply = Vec::new();
        self.0.apply_bytes(&self.1, &encoded(&command), &mut reply).unwrap();
        Postcard::decode(&reply).unwrap()
    }

    fn get(&self, key: &'static str) -> Option<String> {
        let mut answer = Vec::new();
        self.0.query_bytes(&encoded(&Query::get(key)), &mut answer).unwrap();
        let answer: Answer = Postcard::decode(&answer).unwrap();
        answer.value().map(|value| String::from_utf8(value.into()).unwrap())
    }

    fn pass(&mut self, time: Duration) {
        self.1.time = self.1.time + time;
    }

    fn join(&mut self) -> Guard {
        self.apply(Command::Join("door".into(), LEASE)).unwrap();
        Guard { lock: "door".into(), token: self.1.position }
    }

    /// Renews a claim that has not lapsed.
    fn holds(&mut self, guard: &Guard) -> bool {
        self.apply(Command::Renew(guard.clone())).unwrap() == Outcome::Granted(guard.token)
    }
}

#[test]
fn waiters_are_served_in_order_and_one_that_died_is_passed_over() {
    let mut store = Store::default();
    let [first, second, dead, last] = [(); 4].map(|()| store.join());
    assert_eq!([&last, &second, &first].map(|claim| store.holds(claim)), [false, false, true]);
    assert_eq!(store.apply(Command::put("k", "early").guarded(second.clone())), Err(Refusal::NotHeld));
    store.pass(LEASE / 2);
    assert_eq!(store.apply(Command::Release(first.clone())), Ok(Outcome::Done));
    assert_eq!(store.apply(Command::Release(first)), Ok(Outcome::Absent));
    assert_eq!([&last, &second].map(|claim| store.holds(claim)), [false, true]);
    store.apply(Command::Release(second)).unwrap();
    assert!(!store.holds(&last));
    store.pass(LEASE / 2);
    assert!(store.holds(&last));
    assert_eq!(store.apply(Command::Renew(dead)), Err(Refusal::NotHeld));
}

#[test]
fn a_lease_lasts_its_length_from_its_last_renewal_even_if_nobody_waits() {
    let (mut store, instant) = (Store::default(), Duration::from_micros(1));
    let guard = store.join();
    store.pass(LEASE - instant);
    assert!(store.holds(&guard));
    store.pass(LEASE - instant);
    assert_eq!(store.apply(Command::put("k", "v").guarded(guard.clone())), Ok(Outcome::Done));
    store.pass(instant);
    assert_eq!(store.apply(Command::delete("k").guarded(guard)), Err(Refusal::NotHeld));
}

#[test]
fn a_writer_that_checked_only_when_it_began_overwrites_a_newer_one_unless_its_token_is_checked_where_it_lands() {
    for (is_checked, expected) in [(true, "newer"), (false, "slow")] {
        let (mut store, mut file) = (Store::default(), Fenced::new(""));
        let slow = store.join();
        // All is well when it begins.
        assert!(store.holds(&slow) && file.access(slow.token).is_ok());
        store.pass(LEASE);
        let newer = store.join();
        for (guard, value) in [(newer, "newer"), (slow, "slow")] {
            let (token, write) = (guard.token, Command::put("k", value));
            let reply = store.apply(if is_checked { write.guarded(guard) } else { write });
            assert_eq!(reply.is_ok(), value == "newer" || !is_checked);
            assert_eq!(file.access(token).map(|contents| *contents = value).is_ok(), value == "newer");
        }
        assert_eq!((&*store.get("k").unwrap(), *file.peek()), (expected, "newer"));
    }
}

#[test]
fn what_is_past_a_limit_is_refused_and_changes_nothing() {
    let mut store = Store::default();
    assert_eq!(store.apply(Command::put(vec![0; MAX_KEY_BYTES], "")), Ok(Outcome::Done));
    assert_eq!(store.apply(Command::put(vec![0; MAX_KEY_BYTES + 1], "")), Err(Refusal::KeyTooLong));
    assert_eq!(store.apply(Command::Join(vec![0; MAX_KEY_BYTES + 1].into(), LEASE)), Err(Refusal::KeyTooLong));
    assert_eq!(store.apply(Command::put("k", vec![0; MAX_VALUE_BYTES])), Ok(Outcome::Done));
    assert_eq!(store.apply(Command::append("k", "!")), Err(Refusal::ValueTooLong));
    assert_eq!(store.get("k").unwrap().len(), MAX_VALUE_BYTES);
    (0..MAX_CLAIMS).for_each(|_| drop(store.join()));
    assert_eq!(store.apply(Command::Join("door".into(), LEASE)), Err(Refusal::QueueFull));
    store.1.time = LoggedTime(u64::MAX);
    assert!(matches!(store.apply(Command::Join("door".into(), Duration::MAX)), Ok(Outcome::Granted(_))));
}

#[test]
fn a_lock_and_a_key_of_one_name_are_apart() {
    let mut store = Store::default();
    let guard = store.join();
    assert_eq!(store.get("door"), None);
    store.apply(Command::put("door", "ajar")).unwrap();
    assert!(store.holds(&guard));
}
