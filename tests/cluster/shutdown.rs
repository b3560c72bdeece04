//! Stopping, in good order or not.

use crate::wait_to_append;
use regnal_node::WriteError;
use regnal_replica::Cause;
use regnal_replica::machine::{Capture, Context, Postcard, Snapshotter, StateMachine};
use regnal_tests::Command::Append;
use regnal_tests::{Ledger, append, assert_holds, cluster_of, in_memory, on_grpc, steady};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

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

#[test]
fn a_runtime_that_is_dropped_in_the_middle_of_a_backup_leaves_no_thread_behind() {
    // A runtime drops its tasks in an order that depends on their ids.
    for other_tasks in 0..8 {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (cluster, _unread) = runtime.block_on(async {
            let cluster = cluster_of(|| Endless).tune(steady).start(1).await;
            (0..other_tasks).for_each(|_| drop(tokio::spawn(async {})));
            let backup = cluster["a"].backup().await.unwrap();
            cluster.wait_until("the backup to begin", async || IS_WRITING.load(SeqCst)).await;
            (cluster, backup)
        });
        drop(runtime);
        assert!(!IS_WRITING.load(SeqCst));
        drop(cluster);
    }
}

static IS_WRITING: AtomicBool = AtomicBool::new(false);

/// Its state is written out until that fails.
struct Endless;

impl StateMachine for Endless {
    const NAME: &str = "endless";
    type Command = ();
    type Reply = ();
    type Query = ();
    type Answer = ();
    type Codec = Postcard;
    type Snapshot = Endless;

    fn apply(&mut self, _: &Context, (): ()) {}

    fn query(&self, (): ()) {}
}

impl Snapshotter<Endless> for Endless {
    fn capture(_: &Endless) -> Capture {
        Box::new(|out| {
            IS_WRITING.store(true, SeqCst);
            let result = io::copy(&mut io::repeat(0), out).map(drop);
            IS_WRITING.store(false, SeqCst);
            result
        })
    }

    fn restore(_: &mut Endless, _: &mut dyn io::Read) -> io::Result<()> {
        Ok(())
    }
}
