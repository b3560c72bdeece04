//! Each write is applied at most once, and its caller is told the truth.

use crate::{attempt, bury_the_log, eager_snapshots, encoded, open_session, sealed, wait_to_append};
use regnal_core::{Body, Index, Moment};
use regnal_node::WriteError;
use regnal_node::transport::Rule;
use regnal_replica::{Batch, Cause, Content, Epoch, Operation, Request, Response, Session, SessionId};
use regnal_tests::Command::Append;
use regnal_tests::{BRIEFLY, Ledger, RiggedDisk, Tap, append, assert_holds, cluster_of, cut_off_an_unwitting_leader};
use regnal_tests::{in_memory, items_on, raft_body, steady};
use std::time::Duration;
use tokio::task::JoinSet;

#[tokio::test]
async fn a_forwarded_write_whose_leader_dies_before_it_answers_is_applied_once() {
    let tap = Tap::default();
    let mut cluster = in_memory().network(tap.clone()).start(3).await;
    let old = cluster.leader().await;
    let follower = cluster.others(old)[0];
    append(&cluster[follower], [1]).await;
    tap.filter(move |packet| *packet.from.name != *old || !matches!(packet.content, Content::Answer { .. }));
    let (plain, keyed) = (cluster[follower].clone(), cluster[follower].clone());
    let plain = tokio::spawn(async move { plain.write(Append(2)).await });
    cluster.wait_until("the write", async || items_on(&cluster[follower]).await.len() > 1).await;
    let keyed = tokio::spawn(async move { keyed.write_keyed(b"key", Append(3)).await });
    cluster.wait_until("the keyed write", async || items_on(&cluster[follower]).await.contains(&3)).await;
    cluster.crash(old).await;
    assert_eq!((plain.await.unwrap(), keyed.await.unwrap()), (Ok(3), Ok(6)));
    assert_eq!(cluster[cluster.others(old)[1]].write_keyed(b"key", Append(3)).await, Ok(6));
    assert_holds(&cluster, 1..=3).await;
    cluster.finish().await;
}

/// Answers are lost, repeated and reordered, and leaders die. Each reply must still be its own write's.
#[tokio::test(start_paused = true)]
async fn forwarded_writes_get_their_own_replies_once_across_failovers() {
    let mut cluster = cluster_of(Ledger::<true>::default).start(5).await;
    cluster.faults().set(vec![
        Rule::lose(10),
        Rule::repeat(20),
        Rule::delay(Duration::ZERO, Duration::from_millis(10)),
    ]);
    let mut replies = Vec::new();
    for round in 0..5 {
        let (leader, mut writes) = (cluster.leader().await, JoinSet::new());
        for (item, name) in (round * 60..).take(60).zip(cluster.others(leader).into_iter().cycle()) {
            let node = cluster[name].clone();
            writes.spawn(async move { (item, node.write(Append(item)).await.unwrap()) });
            // So that each is a batch of its own.
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        cluster.restart(leader).await;
        replies.extend(writes.join_all().await);
    }
    let items = cluster["a"].read(()).await.unwrap().items;
    let mut totals: Vec<_> = (0..items.len()).map(|end| (items[end], items[..=end].iter().sum())).collect();
    totals.sort();
    replies.sort();
    assert_eq!(replies, totals);
    cluster.finish().await;
}

#[tokio::test]
async fn an_attempt_whose_entry_is_overwritten_or_buried_is_lost_and_never_a_success() {
    for is_buried in [false, true] {
        let mut cluster = in_memory().tune(eager_snapshots).disks::<RiggedDisk>().start(3).await;
        let old = cut_off_an_unwitting_leader(&mut cluster).await;
        let last = cluster[old].status().await.last;
        // One is answered when it is committed, and the other when it is applied.
        let unknown = SessionId { epoch: Epoch(1), index: Index(1) };
        let waiting = [Request::Open, Request::Close(unknown)].map(|request| cluster[old].raw().attempt(request));
        wait_to_append(&cluster, old, last.next()).await;
        append(&cluster["b"], [1]).await;
        if is_buried {
            bury_the_log(&cluster, &["b", "c"]).await;
        }
        cluster.heal();
        for response in waiting {
            assert_eq!(response.await, Response::Lost(Cause::LeaderChanged));
        }
        assert_holds(&cluster, [1]).await;
        cluster.finish().await;
    }
}

#[tokio::test]
async fn a_write_that_may_have_committed_stays_unknown_through_later_refusals() {
    let tap = Tap::default();
    let cluster = in_memory().tune(steady).network(tap.clone()).start(3).await;
    let (node, leader) = (cluster["b"].clone(), cluster["a"].clone());
    append(&node, [1, 2]).await;
    cluster.converge().await;
    // No answer reaches the follower, and the next election never ends.
    tap.filter(|packet| {
        !matches!((&packet.content, raft_body(packet)), (Content::Answer { .. }, _) | (_, Some(Body::VoteReply { .. })))
    });
    let write = tokio::spawn(async move { node.write(Append(3)).await });
    cluster.wait_until("the write", async || items_on(&cluster["b"]).await.contains(&3)).await;
    let _transfer = leader.raw().attempt(Request::Transfer("c".into()));
    cluster.wait_for("b", "know no leader", |status| status.leader.is_none()).await;
    tokio::time::pause();
    assert_eq!(write.await.unwrap(), Err(WriteError::Unknown(Cause::NoLeader)));
    tokio::time::resume();
    cluster.finish().await;
}

#[test]
fn a_write_moves_to_a_new_session_only_if_no_attempt_may_have_been_applied() {
    for is_in_doubt in [false, true] {
        let mut session = Session::new(Duration::MAX);
        let write = Operation::Write { commands: encoded(Append(1)), keys: Batch::default() };
        let call = session.submit(write, Moment::NEVER);
        let first = if is_in_doubt { Response::Lost(Cause::TimedOut) } else { Response::Refused(Cause::NoLeader) };
        for response in [
            Response::Opened(SessionId { epoch: Epoch(1), index: Index(1) }),
            first,
            Response::Refused(Cause::SessionExpired),
        ] {
            session.wake();
            session.flush();
            let (attempt, _) = session.poll_request().unwrap();
            session.handle_response(attempt, response);
        }
        session.flush();
        let next = (session.poll_outcome(), session.poll_request().map(|(_, request)| request));
        let unknown = (call, Response::Lost(Cause::SessionExpired));
        assert_eq!(next, if is_in_doubt { (Some(unknown), None) } else { (None, Some(Request::Open)) });
    }
}

#[tokio::test]
async fn batches_that_come_twice_and_out_of_order_each_get_their_first_reply() {
    let cluster = in_memory().tune(steady).start(3).await;
    let session = open_session(&cluster["a"]).await;
    for (name, sequence, total) in [("a", 2, 2), ("b", 1, 3), ("c", 2, 2), ("b", 3, 6), ("a", 1, 3)] {
        assert_eq!(attempt(&cluster[name], sealed(session, sequence, sequence)).await, Ok(total));
    }
    assert_holds(&cluster, [2, 1, 3]).await;
    cluster.finish().await;
}

#[tokio::test]
async fn the_number_of_a_write_that_timed_out_goes_to_no_other() {
    let cluster = in_memory().tune(steady).start(3).await;
    append(&cluster["a"], [1]).await;
    cluster.isolate("a");
    assert_eq!(cluster["a"].with_timeout(BRIEFLY).write(Append(2)).await, Err(WriteError::Unknown(Cause::TimedOut)));
    cluster.heal();
    assert_eq!(cluster["a"].write(Append(3)).await, Ok(6));
    assert_holds(&cluster, 1..=3).await;
    cluster.finish().await;
}

/// One replica lives through it, one starts from its own snapshot, and one that had other sessions is sent one.
#[tokio::test]
async fn sessions_keys_and_their_order_of_eviction_travel_in_snapshots() {
    let builder = in_memory().tune(steady).tune(eager_snapshots).tune(|tuning| tuning.sessions.max_sessions = 3);
    let mut cluster = builder.disks::<RiggedDisk>().start(3).await;
    let closed = open_session(&cluster["a"]).await;
    cluster.converge().await;
    cluster.isolate("c");
    assert_eq!(cluster["a"].raw().attempt(Request::Close(closed)).await, Response::Done);
    let (kept, evicted) = (open_session(&cluster["a"]).await, open_session(&cluster["a"]).await);
    assert_eq!(attempt(&cluster["a"], sealed(evicted, 0, 1)).await, Ok(1));
    assert_eq!(cluster["a"].write_keyed(b"key", Append(2)).await, Ok(3));
    assert_eq!(attempt(&cluster["a"], sealed(kept, 0, 3)).await, Ok(6));
    bury_the_log(&cluster, &["a", "b"]).await;
    cluster.restart("b").await;
    cluster.heal();
    cluster.converge().await;
    open_session(&cluster["a"]).await;
    for leader in ["b", "c", "a"] {
        cluster["a"].transfer_leadership(leader).await.unwrap();
        let node = &cluster[leader];
        assert_eq!(attempt(node, sealed(kept, 0, 3)).await, Ok(6), "on {leader}");
        for gone in [closed, evicted] {
            assert_eq!(attempt(node, sealed(gone, 1, 100)).await, Err(Cause::SessionExpired), "on {leader}");
        }
        assert_eq!(cluster["a"].write_keyed(b"key", Append(2)).await, Ok(3), "on {leader}");
        assert_eq!(cluster["a"].write_keyed(b"key", Append(100)).await, Err(WriteError::NotApplied(Cause::KeyReused)));
    }
    assert_holds(&cluster, 1..=3).await;
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn sessions_and_keys_last_ten_minutes_of_logged_time_and_an_idle_caller_carries_on() {
    let builder = cluster_of(Ledger::<true>::default).tune(steady);
    let cluster = builder.tune(|tuning| tuning.raft.heartbeat = Duration::from_secs(1)).start(3).await;
    let session = open_session(&cluster["b"]).await;
    for (seconds_later, total) in [(0, 1), (590, 1), (20, 2), (1000, 3)] {
        tokio::time::sleep(Duration::from_secs(seconds_later)).await;
        assert_eq!(cluster["b"].write_keyed(b"key", Append(1)).await, Ok(total));
    }
    assert_eq!(attempt(&cluster["b"], sealed(session, 0, 100)).await, Err(Cause::SessionExpired));
    assert_holds(&cluster, [1; 3]).await;
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_on_the_entry_of_the_attempt_before_it() {
    let tap = Tap::default();
    let cluster = in_memory().tune(steady).network(tap.clone()).start(3).await;
    let leader = &cluster[cluster.leader().await];
    let batch = sealed(open_session(leader).await, 0, 7);
    let last = leader.status().await.last;
    tap.filter(|packet| !matches!(raft_body(packet), Some(Body::Accepted { .. })));
    let [first, retry] = [batch.clone(), batch].map(|batch| leader.raw().attempt(Request::Write(batch)));
    assert_eq!(leader.status().await.last, last.next());
    assert_eq!(first.await, Response::Lost(Cause::TimedOut));
    tap.filter(|_| true);
    assert!(matches!(retry.await, Response::Replies(_)));
    assert_holds(&cluster, [7]).await;
    cluster.finish().await;
}
