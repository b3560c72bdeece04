//! Three processes lose their leader, and then all stop, and keep their total.

use regnal::cli::{Failure, print};
use regnal::{Client, StopSignals};
use regnal_counter::{Counter, Processes};
use std::{env, time::Instant};
use tokio::signal::unix::{SignalKind, signal};

const NAMES: [&str; 3] = ["a", "b", "c"];

pub(crate) async fn run() -> Result<(), Failure> {
    // Caught before there is anything to clean up. Dropping the show kills its nodes and removes their folder.
    let (mut stop, mut hangup) = (StopSignals::catch()?, signal(SignalKind::hangup())?);
    tokio::select! {
        biased;
        () = stop.next() => Err(Failure::new("the demo was interrupted")),
        _ = hangup.recv() => Err(Failure::new("the demo lost its terminal")),
        result = show() => result,
    }
}

async fn show() -> Result<(), Failure> {
    let mut nodes = Processes::start_all(env::current_exe()?, &NAMES)?;
    print(format_args!("Started three nodes: {}", nodes.peers()))?;
    let first = nodes.leader().await?;
    print(format_args!("They elected {} in term {}.", first.name, first.term))?;
    let mut expected = 0;
    for (name, delta) in NAMES.into_iter().zip([1, 10, 100]) {
        add(&nodes, name, delta, &mut expected).await?;
    }

    let killed_at = Instant::now();
    nodes.kill(&first.name);
    print(format_args!("Killed the leader, {}, with kill -9.", first.name))?;
    let second = nodes.leader().await?;
    print(format_args!(
        "{} leads in term {}, {} ms later.",
        second.name,
        second.term,
        killed_at.elapsed().as_millis()
    ))?;
    add(&nodes, &second.name, 1000, &mut expected).await?;

    nodes.start(&first.name)?;
    nodes.leader().await?;
    let back = nodes.status(&first.name).await?;
    print(format_args!("Restarted {}. It is back as a {} in term {}.", back.name, back.role, back.term))?;
    add(&nodes, &back.name, 10_000, &mut expected).await?;

    NAMES.into_iter().for_each(|name| nodes.kill(name));
    NAMES.into_iter().try_for_each(|name| nodes.start(name))?;
    let third = nodes.leader().await?;
    print(format_args!("Killed and restarted all three. {} leads in term {}.", third.name, third.term))?;
    for name in NAMES {
        check(client(&nodes, name).read(()).await?, expected)?;
    }
    print(format_args!("The total is still {expected}, on every node."))
}

async fn add(nodes: &Processes, name: &str, delta: i64, expected: &mut i64) -> Result<(), Failure> {
    let total = client(nodes, name).write(delta).await?.map_err(Failure::new)?;
    *expected += delta;
    print(format_args!("  add {delta:<5} through {name} -> {total}"))?;
    check(total, *expected)
}

fn client(nodes: &Processes, name: &str) -> Client<Counter> {
    Client::new(nodes.address(name)).expect("a socket's address is well formed")
}

fn check(total: i64, expected: i64) -> Result<(), Failure> {
    if total == expected {
        Ok(())
    } else {
        Err(Failure::new(format!("the total is {total}, and should be {expected}")))
    }
}
