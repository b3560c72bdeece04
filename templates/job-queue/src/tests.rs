use crate::queue::{Command, Queue, Reply};
use proptest::prelude::*;
use regnal::{Context, LoggedTime, StateMachine};
use std::time::Duration;

#[test]
fn a_job_whose_lease_ran_out_goes_to_the_next_worker() {
    let mut queue = Queue::default();
    let mut at = |seconds, command| {
        let time = LoggedTime::default() + Duration::from_secs(seconds);
        queue.apply(&Context { time, ..Context::default() }, command)
    };
    let lease = || Command::Lease(Duration::from_secs(30));
    assert_eq!(at(0, Command::Submit("paint".into())), Reply::Submitted { job: 1 });
    assert_eq!(at(0, Command::Complete { job: 1, attempt: 0 }), Reply::NotHeld);
    assert_eq!(at(0, lease()), Reply::Leased { job: 1, attempt: 1, task: "paint".into() });
    assert_eq!(at(29, lease()), Reply::NothingFree);
    assert_eq!(at(30, lease()), Reply::Leased { job: 1, attempt: 2, task: "paint".into() });
    assert_eq!(at(31, Command::Complete { job: 1, attempt: 1 }), Reply::NotHeld);
    assert_eq!(at(31, Command::Complete { job: 1, attempt: 2 }), Reply::Completed);
    assert_eq!(at(99, lease()), Reply::NothingFree);
}

#[test]
fn the_queue_survives_faults() -> Result<(), regnal_sim::Failure> {
    // Small numbers, so that some completions name a lease that is held.
    let commands = prop_oneof![
        "[a-z]{0,8}".prop_map(Command::Submit),
        (0..2000_u64).prop_map(|millis| Command::Lease(Duration::from_millis(millis))),
        (1..20_u64, 1..3_u64).prop_map(|(job, attempt)| Command::Complete { job, attempt }),
    ];
    regnal_sim::Sim::new(Queue::default).commands(commands).queries(Just(())).run_seeds(0..10)?;
    Ok(())
}
