//! Following the applied commands, on a node and through a client.

use crate::{attempt, bury_the_log, eager_snapshots, open_session, sealed};
use regnal_grpc::{Client, ClientOptions};
use regnal_node::testing::Cluster;
use regnal_node::{ReadError, Start, Subscription};
use regnal_replica::Cause;
use regnal_replica::machine::Position;
use regnal_tests::{Command, Ledger, RiggedDisk, append, in_memory, items_on, on_grpc, steady};
use std::time::Duration;
use tokio::task::JoinSet;

/// The next `count` items, each with its position and its reply.
async fn take<D>(
    cluster: &Cluster<Ledger, D>,
    from: &mut Subscription<Ledger>,
    count: usize,
) -> Vec<(Position, u64, u64)> {
    let mut taken = Vec::new();
    while taken.len() < count {
        let applied = cluster.within("the next command", from.next()).await.unwrap();
        if let Command::Append(item) = applied.command {
            taken.push((applied.position, item, applied.reply));
        }
    }
    taken
}

fn items(taken: &[(Position, u64, u64)]) -> Vec<u64> {
    taken.iter().map(|&(_, item, _)| item).collect()
}

fn client<D>(cluster: &Cluster<Ledger, D>, options: ClientOptions) -> Client<Ledger> {
    let addresses: Vec<_> = cluster.names().iter().map(|name| &*cluster.peer(name).address).collect();
    Client::with_options(addresses.join(",").parse().unwrap(), options)
}

fn patient() -> ClientOptions {
    ClientOptions { timeout: Duration::from_secs(60), ..ClientOptions::default() }
}

#[tokio::test]
async fn every_node_and_client_gives_the_order_in_which_commands_were_applied() {
    let cluster = on_grpc().start(3).await;
    let write = |item: u64| {
        let node = cluster[cluster.names()[item as usize % 3]].clone();
        async move { node.write(Command::Append(item)).await.map(|reply| (item, reply)).unwrap() }
    };
    let replies = (0..90).map(write).collect::<JoinSet<_>>().join_all().await;
    let order = take(&cluster, &mut client(&cluster, patient()).subscribe(Start::First).await.unwrap(), 90).await;
    assert!(order.is_sorted_by(|earlier, later| earlier.0 < later.0));
    assert!(order.iter().all(|&(_, item, reply)| replies.contains(&(item, reply))));
    for name in cluster.names() {
        assert_eq!(take(&cluster, &mut cluster[name].subscribe(Start::First).await.unwrap(), 90).await, order);
        assert_eq!(items_on(&cluster[name]).await, items(&order));
    }
    // Most of these are in the middle of a batch.
    for (place, &(position, ..)) in order[..89].iter().enumerate() {
        let mut rest = cluster["b"].subscribe(Start::After(position)).await.unwrap();
        assert_eq!(take(&cluster, &mut rest, 1).await, [order[place + 1]]);
    }
    cluster.finish().await;
}

#[tokio::test]
async fn a_subscription_from_now_skips_all_that_was_acknowledged_even_on_a_node_that_lags() {
    let cluster = in_memory().tune(steady).start(3).await;
    cluster.isolate("c");
    append(&cluster["a"], 0..5).await;
    cluster.heal();
    let mut later = cluster["c"].subscribe(Start::Now).await.unwrap();
    append(&cluster["a"], [5]).await;
    assert_eq!(items(&take(&cluster, &mut later, 1).await), [5]);
}

#[tokio::test]
async fn a_subscription_carries_on_across_failovers_and_with_a_node_down() {
    let mut cluster = on_grpc().start(3).await;
    let mut remote = client(&cluster, patient()).subscribe(Start::Now).await.unwrap();
    for (round, victim) in (0..).zip(cluster.names()) {
        let survivor = cluster.others(victim)[0];
        cluster[victim].transfer_leadership(victim).await.unwrap();
        let mut local = cluster[survivor].subscribe(Start::Now).await.unwrap();
        cluster.crash(victim).await;
        let expected = Vec::from_iter(round * 5..round * 5 + 5);
        let (here, there, ()) = tokio::join!(
            take(&cluster, &mut local, 5),
            take(&cluster, &mut remote, 5),
            append(&cluster[survivor], expected.clone())
        );
        assert_eq!((items(&here), &here), (expected, &there));
        cluster.restart(victim).await;
    }
    cluster.finish().await;
}

#[tokio::test]
async fn an_idle_subscription_outlasts_its_timeout_whatever_the_election_timeout() {
    let cluster = in_memory().tune(steady).start(1).await;
    let mut idle = cluster["a"].with_timeout(Duration::from_secs(2)).subscribe(Start::First).await.unwrap();
    let waited = tokio::time::timeout(Duration::from_millis(2200), idle.next()).await;
    assert!(waited.is_err(), "{waited:?}");
    append(&cluster["a"], [1]).await;
    assert_eq!(items(&take(&cluster, &mut idle, 1).await), [1]);
}

#[tokio::test]
async fn a_retry_or_a_repeat_under_a_key_is_shown_once() {
    let cluster = in_memory().tune(steady).start(3).await;
    let session = open_session(&cluster["a"]).await;
    for name in cluster.names() {
        assert_eq!(attempt(&cluster[name], sealed(session, 0, 1)).await, Ok(1));
        assert_eq!(cluster[name].write_keyed(b"key", Command::Append(2)).await, Ok(3));
    }
    cluster["a"].write_keyed(b"key", Command::Append(9)).await.unwrap_err();
    append(&cluster["a"], [3]).await;
    let taken = take(&cluster, &mut cluster["b"].subscribe(Start::First).await.unwrap(), 3).await;
    assert_eq!(taken.iter().map(|&(_, item, reply)| (item, reply)).collect::<Vec<_>>(), [(1, 1), (2, 3), (3, 6)]);
}

async fn assert_compacted(subscription: &mut Subscription<Ledger>) {
    for _ in 0..2 {
        let next = subscription.next().await;
        assert!(matches!(next, Err(ReadError(Cause::Compacted { .. }))), "{next:?}");
    }
}

#[tokio::test]
async fn a_slow_subscriber_holds_up_nothing_and_gets_an_error_instead_of_a_gap() {
    let cluster = in_memory().tune(|tuning| tuning.history_bytes = 8 << 10).start(3).await;
    let mut slow = cluster["b"].subscribe(Start::First).await.unwrap();
    let mut quick = cluster["b"].subscribe(Start::First).await.unwrap();
    append(&cluster["b"], [0]).await;
    assert_eq!(items(&take(&cluster, &mut slow, 1).await), [0]);
    for item in 0..100 {
        assert_eq!(items(&take(&cluster, &mut quick, 1).await), [item]);
        append(&cluster["a"], [item + 1]).await;
    }
    assert_compacted(&mut slow).await;
}

#[tokio::test]
async fn a_subscriber_on_a_node_that_catches_up_by_snapshot_gets_an_error_instead_of_a_gap() {
    let cluster = in_memory().tune(steady).tune(eager_snapshots).disks::<RiggedDisk>().start(3).await;
    let mut left_out = cluster["c"].subscribe(Start::Now).await.unwrap();
    cluster.isolate("c");
    append(&cluster["a"], [1]).await;
    bury_the_log(&cluster, &["a", "b"]).await;
    cluster.heal();
    append(&cluster["a"], [2]).await;
    assert_compacted(&mut left_out).await;
}

#[tokio::test]
async fn a_client_finds_the_node_that_still_has_the_history() {
    let mut cluster = on_grpc().start(3).await;
    for name in ["a", "b"] {
        cluster.config_mut(name).tuning.history_bytes = 0;
        cluster.restart(name).await;
    }
    append(&cluster["a"], 0..3).await;
    cluster.converge().await;
    let mut remote = client(&cluster, patient()).subscribe(Start::First).await.unwrap();
    assert_eq!(items(&take(&cluster, &mut remote, 3).await), [0, 1, 2]);
    cluster.finish().await;
}

#[tokio::test]
async fn a_subscriber_resumes_from_its_position_after_every_node_has_restarted() {
    let mut cluster = in_memory().start(3).await;
    let mut before = cluster["a"].subscribe(Start::First).await.unwrap();
    append(&cluster["a"], 0..4).await;
    let (position, ..) = take(&cluster, &mut before, 4).await[1];
    for name in cluster.names() {
        cluster.restart(name).await;
    }
    assert_eq!(before.next().await.unwrap_err(), ReadError(Cause::Stopped));
    append(&cluster["a"], [4]).await;
    let mut after = cluster["c"].subscribe(Start::After(position)).await.unwrap();
    assert_eq!(items(&take(&cluster, &mut after, 3).await), [2, 3, 4]);

    let foreign = Position { epoch: regnal_replica::Epoch(position.epoch.0 + 1), ..position };
    let refusal = cluster["c"].subscribe(Start::After(foreign)).await.unwrap().next().await.unwrap_err();
    assert!(refusal.to_string().contains("another cluster"), "{refusal}");
}

#[tokio::test]
async fn a_waiting_subscriber_does_not_hold_up_a_shutdown() {
    let mut cluster = in_memory().tune(steady).start(1).await;
    let mut waiting = cluster["a"].subscribe(Start::Now).await.unwrap();
    let (next, ()) = tokio::join!(waiting.next(), cluster.shut_down("a"));
    assert_eq!(next.unwrap_err(), ReadError(Cause::Stopped));
}
