//! Syncs that are slow, that hang and that fail.

use crate::wait_to_append;
use regnal_core::{Body, Index, LogPosition, Message, Term};
use regnal_node::WriteError;
use regnal_replica::{Cause, Content, Fault, Packet, Role};
use regnal_tests::Command::{Append, Load};
use regnal_tests::{BRIEFLY, RiggedDisk, Tap, append, assert_holds, in_memory, items_on, raft_body, steady};
use tokio::task::JoinSet;

#[tokio::test]
async fn no_acknowledgement_leaves_before_its_sync() {
    let tap = Tap::default();
    let cluster = in_memory().tune(steady).network(tap.clone()).disks::<RiggedDisk>().start(3).await;
    append(&cluster["a"], [1]).await;
    cluster.converge().await;
    let holds = ["b", "c"].map(|name| cluster.disk(name).sync.hold());
    let (node, synced) = (cluster["a"].clone(), cluster["a"].status().await.last);
    let write = tokio::spawn(async move { node.write(Append(2)).await });
    for name in ["b", "c"] {
        wait_to_append(&cluster, name, synced).await;
        // The leader probes a follower that is silent, and the answers to those must wait too.
        let heartbeats = || tap.count(name, |body| matches!(body, Body::HeartbeatReply { .. }));
        let so_far = heartbeats();
        cluster.wait_until("more heartbeats", async || heartbeats() > so_far + 4).await;
        assert_eq!(tap.count(name, |body| matches!(body, Body::Accepted { matched } if *matched > synced)), 0);
    }
    assert!(!write.is_finished() && cluster["a"].status().await.commit == synced);
    drop(holds);
    assert_eq!(write.await.unwrap(), Ok(3));
    cluster.finish().await;
}

#[tokio::test]
async fn a_lone_node_acknowledges_no_write_before_its_sync() {
    let cluster = in_memory().tune(steady).disks::<RiggedDisk>().start(1).await;
    append(&cluster["a"], [1]).await;
    let hold = cluster.disk("a").sync.hold();
    assert_eq!(cluster["a"].with_timeout(BRIEFLY).write(Append(2)).await, Err(WriteError::Unknown(Cause::TimedOut)));
    assert_eq!(items_on(&cluster["a"]).await, [1]);
    drop(hold);
    cluster.wait_until("the write", async || items_on(&cluster["a"]).await == [1, 2]).await;
    cluster.finish().await;
}

#[tokio::test]
async fn no_vote_or_request_for_one_leaves_before_its_sync() {
    let tap = Tap::default();
    let cluster = in_memory().tune(steady).network(tap.clone()).disks::<RiggedDisk>().start(3).await;
    let (node, term) = (cluster["a"].clone(), cluster["a"].status().await.term);
    let [voter, candidate, other_voter] = ["a", "b", "c"].map(|name| cluster.disk(name).sync.hold());
    tap.forget();
    let transfer = tokio::spawn(async move { node.transfer_leadership("b").await });
    cluster.wait_for("b", "campaign", |status| status.term > term).await;
    cluster.wait_until("b's write", async || candidate.has_caught()).await;
    assert_eq!(tap.count("b", |body| matches!(body, Body::Vote { .. })), 0);
    drop(candidate);
    for (name, hold) in [("a", &voter), ("c", &other_voter)] {
        cluster.wait_for(name, "hear the campaign", |status| status.term > term).await;
        cluster.wait_until("the voter's write", async || hold.has_caught()).await;
        assert_eq!(tap.count(name, |body| matches!(body, Body::VoteReply { .. })), 0);
    }
    assert_eq!(cluster["b"].status().await.role, Role::Candidate);
    drop((voter, other_voter));
    transfer.await.unwrap().unwrap();
    assert_eq!(cluster.leader().await, "b");
    cluster.finish().await;
}

#[tokio::test]
async fn a_vote_survives_a_restart() {
    let tap = Tap::default();
    let mut cluster = in_memory().tune(steady).network(tap.clone()).start(3).await;
    let template = |name| tap.sent(name, |packet| packet.cluster.map(|_| packet.clone())).pop().unwrap();
    let (from_a, from_b, c) = (template("a"), template("b"), cluster["c"].status().await);
    // From here on, c hears only what the test makes up.
    tap.filter(|_| false);
    for (candidate, is_granted) in [(&from_a, true), (&from_b, false), (&from_a, true)] {
        cluster.restart("c").await;
        tap.forget();
        let body = Body::Vote { last: LogPosition { term: c.term, index: Index(1000) }, ordered: false };
        let content = Content::Raft(Message { term: Term(c.term.0 + 1), body });
        tap.inject(&cluster.peer("c").address, Packet { to: Some(c.id), content, ..candidate.clone() });
        let replies = || tap.sent("c", |packet| raft_body(packet).cloned());
        cluster.wait_until("c's answer", async || !replies().is_empty()).await;
        assert_eq!(replies(), [Body::VoteReply { granted: is_granted }]);
    }
    cluster.finish().await;
}

#[tokio::test]
async fn a_node_applies_no_further_than_it_has_synced() {
    let cluster = in_memory().tune(steady).disks::<RiggedDisk>().start(3).await;
    let hold = cluster.disk("c").sync.hold();
    append(&cluster["a"], [1]).await;
    let commit = cluster["a"].status().await.commit;
    // Only an append can tell it so, since it has acknowledged nothing.
    append(&cluster["a"], [2]).await;
    let status = cluster.wait_for("c", "learn of the commit", |status| status.commit >= commit).await;
    assert!(status.applied <= cluster.disk("c").synced().last);
    assert!(items_on(&cluster["c"]).await.is_empty());
    drop(hold);
    assert_holds(&cluster, [1, 2]).await;
    cluster.finish().await;
}

#[tokio::test]
async fn a_stalled_disk_stops_no_heartbeat_and_makes_the_node_busy() {
    let tap = Tap::default();
    let builder = in_memory().tune(steady).tune(|tuning| tuning.max_pending_bytes = 64 << 10);
    let cluster = builder.network(tap.clone()).disks::<RiggedDisk>().start(3).await;
    let holds = ["a", "b", "c"].map(|name| cluster.disk(name).sync.hold());
    let mut writes = JoinSet::new();
    for node in std::iter::repeat_n(cluster["a"].clone(), 7) {
        writes.spawn(async move { node.write(Load("x".repeat(10_000))).await });
    }
    assert_eq!(writes.join_next().await.unwrap().unwrap(), Err(WriteError::NotApplied(Cause::Overloaded)));
    cluster.wait_until("every disk to stall", async || holds.iter().all(|hold| hold.has_caught())).await;
    tap.forget();
    let heartbeats = || tap.count("a", |body| matches!(body, Body::Heartbeat { .. }));
    cluster.wait_until("more heartbeats", async || heartbeats() > 8).await;
    drop(holds);
    assert_eq!(writes.join_all().await.into_iter().map(Result::unwrap).max(), Some(60_000));
    cluster.finish().await;
}

#[tokio::test]
async fn a_leader_whose_disk_hangs_is_replaced_and_then_recovers() {
    let cluster = in_memory().disks::<RiggedDisk>().start(3).await;
    let old = cluster.leader().await;
    let hold = cluster.disk(old).sync.hold();
    append(&cluster[cluster.others(old)[0]], [1]).await;
    assert_ne!(cluster.leader().await, old);
    drop(hold);
    append(&cluster[old], [2]).await;
    assert_holds(&cluster, [1, 2]).await;
    cluster.finish().await;
}

#[tokio::test]
async fn a_failed_sync_stops_the_node_with_no_retry_and_no_caller_left_waiting() {
    let mut cluster = in_memory().disks::<RiggedDisk>().start(3).await;
    let old = cluster.leader().await;
    append(&cluster[old], [1]).await;
    cluster.disk(old).fail_after(0);
    let write = cluster[old].write_keyed(b"key", Append(2)).await;
    // If it no longer leads, the reply can come before its own write fails.
    assert!(matches!(write, Ok(3) | Err(WriteError::Unknown(Cause::Stopped) | WriteError::NotApplied(Cause::Stopped))));
    let fault = cluster.stopped(old).await.unwrap_err();
    assert!(matches!(fault, Fault::Store(_)) && fault.to_string() == "the disk is broken", "{fault}");
    assert_eq!(cluster.disk(old).repair(), 1);
    assert_eq!(cluster[cluster.others(old)[0]].write_keyed(b"key", Append(2)).await, Ok(3));
    cluster.restart(old).await;
    assert_holds(&cluster, [1, 2]).await;
    cluster.finish().await;
}
