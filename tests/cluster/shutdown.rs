//! Stopping, in good order or not.

use crate::wait_to_append;
use regnal_node::WriteError;
use regnal_replica::Cause;
use regnal_tests::Command::Append;
use regnal_tests::{Ledger, append, assert_holds, cluster_of, in_memory, on_grpc, steady};

/// No timeout could elect a successor, and no closed link is heard of until one leads.
#[tokio::test]
async fn a_leader_that_shuts_down_finishes_its_calls_and_hands_over() {
    let mut cluster = in_memory().tune(steady).start(3).await;
    let node = cluster["a"].clone();
    let (write, ()) = tokio::join!(biased; node.write(Append(1)), cluster.shut_down("a"));
    assert_eq!(write, Ok(1));
    assert!(matches!(node.status().await.leader.as_deref(), Some("b" | "c")));
    assert_eq!(node.write(Append(100)).await, Err(WriteError::NotApplied(Cause::Stopped)));
    append(&cluster["b"], [2]).await;
    assert_holds(&cluster, [1, 2]).await;
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_with_nobody_to_hand_over_to_still_shuts_down() {
    let mut cluster = cluster_of(Ledger::<true>::default).start(3).await;
    let leader = cluster.leader().await;
    append(&cluster[leader], [1]).await;
    cluster.isolate(leader);
    let node = cluster[leader].clone();
    let (write, ()) = tokio::join!(biased; node.write(Append(2)), cluster.shut_down(leader));
    assert_eq!(write, Err(WriteError::Unknown(Cause::Stopped)));
    assert_holds(&cluster, [1]).await;
    cluster.finish().await;
}

#[tokio::test]
async fn a_crash_leaves_a_write_in_the_log_unknown() {
    let mut cluster = in_memory().tune(steady).start(3).await;
    append(&cluster["a"], [1]).await;
    cluster.isolate("a");
    let (node, last) = (cluster["a"].clone(), cluster["a"].status().await.last);
    let write = tokio::spawn(async move { node.write(Append(2)).await });
    wait_to_append(&cluster, "a", last).await;
    cluster.crash("a").await;
    assert_eq!(write.await.unwrap(), Err(WriteError::Unknown(Cause::Stopped)));
    cluster.finish().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_crash_of_every_node_loses_nothing_acknowledged() {
    let mut cluster = on_grpc().tune(|tuning| tuning.snapshot_log_bytes = 1 << 10).start(3).await;
    append(&cluster["b"], 1..=20).await;
    for name in cluster.names() {
        cluster.crash(name).await;
    }
    for name in cluster.names() {
        cluster.restart(name).await;
    }
    assert_holds(&cluster, 1..=20).await;
    cluster.finish().await;
}
