//! Changing who belongs.

use crate::{assert_refused, wait_for_roster};
use regnal_core::Peer;
use regnal_node::testing::Cluster;
use regnal_replica::{Change, Fault, Role};
use regnal_tests::Command::Append;
use regnal_tests::{BRIEFLY, Ledger, append, assert_holds, cluster_of, in_memory, on_grpc, steady};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{sync::Arc, time::Duration};

fn named(names: &[&str]) -> Vec<Arc<str>> {
    names.iter().map(|&name| name.into()).collect()
}

fn promote(names: &[&str]) -> Change {
    Change { promote: named(names), ..Change::default() }
}

pub(crate) fn remove(names: &[&str]) -> Change {
    Change { remove: named(names), ..Change::default() }
}

/// On the paused clock. Whether a change is safe depends on who has answered lately.
async fn three() -> Cluster<Ledger<true>> {
    let cluster = cluster_of(Ledger::default).start(3).await;
    cluster["a"].transfer_leadership("a").await.unwrap();
    append(&cluster["a"], [1]).await;
    cluster
}

#[tokio::test(start_paused = true)]
async fn a_node_counts_only_between_its_promotion_and_its_demotion() {
    let mut cluster = three().await;
    let d = cluster.add().await;
    wait_for_roster(&cluster, d, "a b c d?").await;
    let commits_without = async |absent: &[&str]| {
        cluster.partition(&cluster.names(), absent);
        let write = cluster["a"].with_timeout(Duration::from_secs(5)).write_keyed(b"key", Append(2)).await;
        cluster.heal();
        cluster.converge().await;
        write.is_ok()
    };
    assert!(commits_without(&["c", d]).await && !commits_without(&["b", "c"]).await);
    cluster[d].change_members(promote(&[" D "])).await.unwrap();
    assert_eq!(wait_for_roster(&cluster, d, "a b c d").await.role, Role::Follower);
    assert!(!commits_without(&["c", d]).await);
    cluster[d].change_members(Change { demote: named(&["b"]), ..Change::default() }).await.unwrap();
    wait_for_roster(&cluster, "b", "a b? c d").await;
    assert!(commits_without(&["b", "c"]).await);
    assert_holds(&cluster, [1, 2]).await;
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_removed_hands_over_stops_and_says_why() {
    for asked in ["a", "b"] {
        let mut cluster = three().await;
        cluster[asked].change_members(remove(&["a"])).await.unwrap();
        assert!(matches!(cluster.stopped("a").await, Err(Fault::Retired)));
        assert!(matches!(cluster.try_restart("a").await, Err(Fault::Retired)));
        wait_for_roster(&cluster, "b", "b c").await;
        append(&cluster["c"], [2]).await;
        assert_holds(&cluster, [1, 2]).await;
        cluster.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_demoted_stays_as_a_learner() {
    let cluster = three().await;
    cluster["a"].change_members(Change { demote: named(&["a"]), ..Change::default() }).await.unwrap();
    cluster.wait_for("a", "be a learner", |status| status.role == Role::Learner).await;
    append(&cluster["a"], [2]).await;
    assert_holds(&cluster, [1, 2]).await;
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_removed_while_it_was_down_stops_when_it_returns() {
    let mut cluster = three().await;
    cluster.crash("c").await;
    cluster["b"].change_members(remove(&["c"])).await.unwrap();
    let term = cluster["a"].status().await.term;
    cluster.restart("c").await;
    assert!(matches!(cluster.stopped("c").await, Err(Fault::Retired)));
    assert_eq!(cluster["a"].status().await.term, term);
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn every_voter_is_replaced_in_one_change() {
    let mut cluster = three().await;
    let new = [cluster.add().await, cluster.add().await, cluster.add().await];
    cluster["d"].change_members(Change { promote: named(&new), ..remove(&["a", "b", "c"]) }).await.unwrap();
    for old in ["a", "b", "c"] {
        assert!(matches!(cluster.stopped(old).await, Err(Fault::Retired)), "{old}");
    }
    wait_for_roster(&cluster, "d", "d e f").await;
    append(&cluster["e"], [2]).await;
    assert_holds(&cluster, [1, 2]).await;
    cluster.finish().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn growing_to_five_and_shrinking_to_three_fails_no_write() {
    let mut cluster = on_grpc().tune(steady).start(3).await;
    let is_over = Arc::new(AtomicBool::new(false));
    let (node, writer_is_over) = (cluster["c"].clone(), is_over.clone());
    let writer = tokio::spawn(async move {
        let mut count = 0;
        while !writer_is_over.load(Ordering::Relaxed) {
            count += 1;
            append(&node, [count]).await;
        }
        count
    });
    let new = [cluster.add().await, cluster.add().await];
    cluster["c"].change_members(promote(&new)).await.unwrap();
    cluster["c"].change_members(remove(&["a", "b"])).await.unwrap();
    for old in ["a", "b"] {
        assert!(matches!(cluster.stopped(old).await, Err(Fault::Retired)), "{old}");
    }
    wait_for_roster(&cluster, "e", "c d e").await;
    is_over.store(true, Ordering::Relaxed);
    assert_holds(&cluster, 1..=writer.await.unwrap()).await;
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_is_found_at_its_new_address_by_nodes_that_restart() {
    let mut cluster = three().await;
    let moved = cluster.relocate("c").await;
    cluster["b"].change_members(Change { readdress: vec![moved.clone()], ..Change::default() }).await.unwrap();
    assert_holds(&cluster, [1]).await;
    cluster.crash("b").await;
    // Its peer list still has the old address.
    cluster.restart("a").await;
    append(&cluster["a"], [2]).await;
    assert!(cluster["a"].status().await.membership.seats.iter().any(|seat| seat.member.address == moved.address));
    assert_holds(&cluster, [1, 2]).await;
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_change_that_would_leave_no_live_majority_is_refused_with_the_reason() {
    let mut cluster = three().await;
    cluster.crash("c").await;
    let is_missed =
        |status: &regnal_replica::Status| status.followers.iter().any(|it| it.silent_for > Some(BRIEFLY * 4));
    cluster.wait_for("a", "miss c", is_missed).await;
    assert_refused(
        cluster["b"].change_members(remove(&["b"])).await,
        "no live majority, since there is no answer from c",
    );
    assert_refused(cluster["b"].change_members(remove(&["a", "b", "c"])).await, "no voter");
    assert_refused(cluster["b"].change_members(remove(&["z"])).await, "no member called z");
    assert_refused(cluster["b"].with_timeout(BRIEFLY).transfer_leadership("c").await, "c is down or behind");
    let add = vec![Peer { name: "z".into(), address: "nowhere".into() }];
    cluster["b"].change_members(Change { add, ..Change::default() }).await.unwrap();
    assert_refused(cluster["b"].with_timeout(BRIEFLY).change_members(promote(&["z"])).await, "z has not joined yet");
    wait_for_roster(&cluster, "a", "a b c").await;
    cluster.finish().await;
}

#[tokio::test]
async fn a_lone_node_grows_only_once_it_could_not_found_a_second_cluster() {
    let mut cluster = in_memory().start(1).await;
    append(&cluster["a"], [1]).await;
    let add = vec![Peer { name: "b".into(), address: "nowhere".into() }];
    let result = cluster["a"].change_members(Change { add, ..Change::default() }).await;
    assert_refused(result, "would found a second cluster");
    cluster.config_mut("a").cluster_id = cluster["a"].status().await.cluster;
    cluster.restart("a").await;
    cluster.add().await;
    assert_holds(&cluster, [1]).await;
    cluster.config_mut("a").cluster_id = None;
    let fault = cluster.try_restart("a").await.unwrap_err();
    assert!(fault.to_string().contains("the peer list names no majority"), "{fault}");
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn two_founders_do_not_become_a_minority() {
    let mut cluster = in_memory().start(2).await;
    let (third, fourth) = (cluster.add().await, cluster.add().await);
    let growth = cluster["a"].change_members(promote(&[third, fourth])).await;
    assert_refused(growth, "would found a second cluster");
    cluster["a"].change_members(promote(&[third])).await.unwrap();
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_learner_that_moves_is_still_a_learner() {
    let mut cluster = three().await;
    cluster["a"].change_members(Change { demote: named(&["c"]), ..Change::default() }).await.unwrap();
    let moved = cluster.relocate("c").await;
    cluster["a"].change_members(Change { readdress: vec![moved.clone()], ..Change::default() }).await.unwrap();
    let has_moved = |status: &regnal_replica::Status| {
        status.membership.seats.iter().any(|seat| seat.member.address == moved.address)
    };
    assert_eq!(cluster.wait_for("c", "learn of its move", has_moved).await.role, Role::Learner);
    cluster.finish().await;
}
