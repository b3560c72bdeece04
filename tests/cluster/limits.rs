//! Calls that are too large, too many or hopeless.

use crate::{assert_refused, attempt, encoded, open_session, sealed};
use regnal_grpc::{Client, ClientOptions};
use regnal_node::testing::Cluster;
use regnal_node::{ReadError, WriteError};
use regnal_replica::{Cause, MAX_COMMAND_BYTES, Request, Response, SealedBatch};
use regnal_tests::Command::{self, Append, Load, Lopsided};
use regnal_tests::{BRIEFLY, Folder, Ledger, append, assert_holds, cluster_of, in_memory, on_grpc, steady};
use std::time::Duration;

fn command_of_size(size: usize) -> Command {
    let overhead = encoded(Load("x".repeat(size - 8))).iter().next().unwrap().len() - (size - 8);
    Load("x".repeat(size - overhead))
}

fn client_of(cluster: &Cluster<Ledger, Folder>, name: &str) -> Client<Ledger> {
    let timeout = Duration::from_secs(120);
    let options = ClientOptions { timeout, attempt_timeout: timeout, ..ClientOptions::default() };
    Client::with_options(cluster.peer(name).address.parse().unwrap(), options)
}

/// Through a follower, so that each command is forwarded as well as replicated.
async fn check_limit(mut cluster: Cluster<Ledger, Folder>, limit: usize) {
    let (node, client) = (cluster["b"].clone(), client_of(&cluster, "b"));
    let too_large = Err(WriteError::NotApplied(Cause::TooLarge { size: limit as u64 + 1, limit: limit as u64 }));
    assert_eq!(node.write(command_of_size(limit + 1)).await, too_large);
    assert_eq!(client.write(command_of_size(limit + 1)).await, too_large);
    let once = node.write(command_of_size(limit)).await.unwrap();
    assert_eq!(client.write_keyed(&[0; 256], command_of_size(limit)).await, Ok(2 * once));
    cluster.restart("c").await;
    assert_holds(&cluster, []).await;
    cluster.finish().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_command_of_the_default_limit_passes_and_one_byte_more_is_refused() {
    check_limit(on_grpc().tune(steady).start(3).await, 1 << 20).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_command_of_the_highest_limit_passes_and_one_byte_more_is_refused() {
    let builder = on_grpc().tune(steady).tune(|tuning| tuning.max_command_bytes = MAX_COMMAND_BYTES);
    check_limit(builder.start(3).await, 16 << 20).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_follower_catches_up_on_large_entries_from_the_leaders_disk() {
    let mut cluster = on_grpc().tune(steady).tune(|tuning| tuning.raft.tail_bytes = 1 << 20).start(3).await;
    cluster.crash("c").await;
    for item in 1..=6 {
        cluster["a"].write(command_of_size(1 << 20)).await.unwrap();
        append(&cluster["a"], [item]).await;
    }
    cluster.restart("c").await;
    assert_holds(&cluster, 1..=6).await;
    cluster.finish().await;
}

#[tokio::test]
async fn a_full_queue_refuses_at_once_and_loses_nothing_that_it_took() {
    let cluster = in_memory().tune(steady).tune(|tuning| tuning.max_pending_bytes = 1000).start(3).await;
    let session = open_session(&cluster["a"]).await;
    cluster.isolate("a");
    let send = |item| cluster["a"].raw().attempt(Request::Write(sealed(session, item, item)));
    // Each counts for 131 bytes.
    let taken: Vec<_> = (1..=7).map(send).collect();
    assert_eq!(cluster.within("a refusal", send(8)).await, Response::Refused(Cause::Overloaded));
    cluster.heal();
    for response in taken {
        assert!(matches!(response.await, Response::Replies(_)));
    }
    append(&cluster["a"], [8]).await;
    assert_holds(&cluster, 1..=8).await;
    cluster.finish().await;
}

#[tokio::test]
async fn with_no_quorum_calls_fail_by_name_and_leave_no_trace() {
    let mut cluster = in_memory().start(3).await;
    append(&cluster["a"], [1]).await;
    cluster.crash("b").await;
    cluster.crash("c").await;
    cluster.wait_for("a", "know no leader", |status| status.leader.is_none()).await;
    let hasty = cluster["a"].with_timeout(BRIEFLY);
    assert_refused(hasty.write(Append(100)).await, "a majority of the voters must be up");
    assert_eq!(hasty.read(()).await, Err(ReadError(Cause::NoLeader)));
    assert_eq!(cluster["a"].read_stale(()).await.unwrap().items, [1]);
    cluster.restart("b").await;
    append(&cluster["a"], [2]).await;
    assert_holds(&cluster, [1, 2]).await;
    cluster.finish().await;
}

#[tokio::test]
async fn a_command_that_does_not_survive_encoding_fails_only_its_caller() {
    let cluster = in_memory().tune(steady).start(3).await;
    let (bad, good) = tokio::join!(cluster["b"].write(Lopsided(100)), cluster["b"].write(Append(1)));
    assert_refused(bad, "does not survive encoding");
    assert_eq!(good, Ok(1));
    let session = open_session(&cluster["b"]).await;
    let unchecked = SealedBatch { commands: encoded(Lopsided(100)), ..sealed(session, 0, 0) };
    assert_refused(attempt(&cluster["b"], unchecked).await.map_err(WriteError::NotApplied), "cannot be decoded");
    assert_holds(&cluster, [1]).await;
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn thousands_of_callers_that_share_a_batch_are_all_woken_with_no_timer() {
    let cluster = cluster_of(Ledger::<true>::default).start(1).await;
    append(&cluster["a"], [0]).await;
    let (node, began) = (&cluster["a"], tokio::time::Instant::now());
    let read = |node: regnal_node::Node<_>| async move { node.read_stale(()).await.unwrap() };
    let callers: tokio::task::JoinSet<_> = (0..5000).map(|_| read(node.clone())).collect();
    assert_eq!((callers.join_all().await.len(), tokio::time::Instant::now()), (5000, began));
    cluster.finish().await;
}
