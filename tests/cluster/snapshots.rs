//! Taking snapshots, and starting from them.

use crate::{bury_the_log, eager_snapshots};
use regnal_core::Index;
use regnal_node::WriteError;
use regnal_node::testing::Cluster;
use regnal_replica::store::{SnapshotStore, StoreError};
use regnal_replica::{Cause, Fault};
use regnal_tests::Command::{Append, Load};
use regnal_tests::{Gate, Ledger, RiggedDisk, append, assert_holds, cluster_of, in_memory, steady};
use tokio::task::JoinSet;

async fn eager_cluster(size: usize) -> Cluster<Ledger, RiggedDisk> {
    in_memory().tune(steady).tune(eager_snapshots).disks().start(size).await
}

/// Fails the disk at each step in turn, and then at the same step of the next start.
#[tokio::test]
async fn a_crash_at_any_step_of_writing_and_compacting_skips_and_repeats_nothing() {
    let mut cluster = eager_cluster(1).await;
    cluster.crash("a").await;
    let mut next = 1;
    for steps in 0..40 {
        for _ in 0..2 {
            cluster.disk("a").fail_after(steps);
            if cluster.try_restart("a").await.is_ok() {
                // A key, so that a write of unknown outcome can be made again.
                while let Ok(total) = cluster["a"].write_keyed(&u64::to_le_bytes(next), Append(next)).await {
                    assert_eq!(total, (1..=next).sum::<u64>());
                    next += 1;
                }
                assert!(matches!(cluster.stopped("a").await, Err(Fault::Store(_))));
            }
            cluster.disk("a").repair();
        }
    }
    cluster.restart("a").await;
    cluster["a"].write_keyed(&next.to_le_bytes(), Append(next)).await.unwrap();
    assert_holds(&cluster, 1..=next).await;
    assert!(cluster.disk("a").synced().base.index > Index(0));
    cluster.finish().await;
}

#[tokio::test]
async fn a_crash_at_any_step_of_an_install_leaves_a_node_that_starts_and_catches_up() {
    let mut cluster = eager_cluster(3).await;
    cluster["a"].write(Load("x".repeat(2 << 10))).await.unwrap();
    for steps in 0.. {
        cluster.crash("c").await;
        append(&cluster["a"], [steps as u64]).await;
        bury_the_log(&cluster, &["a"]).await;
        let (commit, mut failures) = (cluster["a"].status().await.commit, 0);
        for _ in 0..2 {
            cluster.disk("c").fail_after(steps);
            if cluster.try_restart("c").await.is_ok() {
                let (node, mut watch) = (cluster["c"].clone(), cluster["c"].watch_status());
                // The watch ends early if the node stops.
                let _ = cluster.within("c to catch up", watch.wait_for(|status| status.applied >= commit)).await;
                let stops = [node.abort().await, cluster.stopped("c").await];
                assert!(matches!(stops, [Ok(()), Ok(())] | [_, Err(Fault::Store(_))]), "{stops:?}");
            }
            failures += cluster.disk("c").repair();
        }
        cluster.restart("c").await;
        assert_holds(&cluster, 0..=steps as u64).await;
        if failures == 0 {
            assert!(steps > 5, "an install has more steps than {steps}");
            break;
        }
    }
    cluster.finish().await;
}

#[tokio::test]
async fn commands_that_are_turned_away_still_move_the_snapshot_on() {
    let mut cluster = eager_cluster(1).await;
    assert_eq!(cluster["a"].write_keyed(b"key", Append(1)).await, Ok(1));
    let is_compacted = async || {
        assert_eq!(cluster["a"].write_keyed(b"key", Append(2)).await, Err(WriteError::NotApplied(Cause::KeyReused)));
        cluster.disk("a").synced().base.index > Index(20)
    };
    cluster.wait_until("a compaction", is_compacted).await;
    cluster.restart("a").await;
    assert_holds(&cluster, [1]).await;
    cluster.finish().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn snapshots_taken_under_load_hold_what_their_label_says() {
    let mut cluster = eager_cluster(3).await;
    let mut writers = JoinSet::new();
    for (first, name) in (0..).step_by(40).zip(["a", "a", "b", "c"]) {
        let node = cluster[name].clone();
        writers.spawn(async move { append(&node, first..first + 40).await });
    }
    writers.join_all().await;
    let items = cluster["a"].read(()).await.unwrap().items;
    assert_eq!(items.len(), 160);
    for name in ["b", "c"] {
        cluster.wait_for(name, "have a snapshot", |status| status.snapshot > Index(0)).await;
        cluster.restart(name).await;
    }
    assert_holds(&cluster, items).await;
    cluster.finish().await;
}

#[tokio::test]
async fn a_slow_save_stalls_no_write_and_a_snapshot_that_falls_due_meanwhile_follows_it() {
    let cluster = eager_cluster(1).await;
    let (disk, hold) = (cluster.disk("a"), cluster.disk("a").file_sync.hold());
    append(&cluster["a"], 1..=60).await;
    cluster.wait_until("a save", async || hold.has_caught()).await;
    let last = cluster["a"].status().await.last;
    drop(hold);
    cluster.wait_for("a", "take another snapshot", |status| status.snapshot == last).await;
    cluster.wait_until("the older file to go", async || disk.list().unwrap().len() == 1).await;
    cluster.finish().await;
}

#[tokio::test]
async fn a_slow_save_does_not_replace_a_newer_snapshot_from_the_leader() {
    let mut cluster = eager_cluster(3).await;
    let hold = cluster.disk("c").file_sync.hold();
    for item in 1..=20 {
        append(&cluster["c"], [item]).await;
    }
    cluster.wait_until("c's save", async || hold.has_caught()).await;
    cluster.isolate("c");
    bury_the_log(&cluster, &["a"]).await;
    cluster.heal();
    cluster.converge().await;
    let installed = cluster["c"].status().await.snapshot;
    drop(hold);
    cluster.wait_until("one file to be left", async || cluster.disk("c").list().unwrap().len() == 1).await;
    cluster.restart("c").await;
    assert!(cluster["c"].status().await.snapshot >= installed);
    assert_holds(&cluster, 1..=20).await;
    cluster.finish().await;
}

#[tokio::test]
async fn an_install_waits_its_turn_behind_a_slow_apply() {
    let gate = Gate::default();
    let gates = parking_lot::Mutex::new(vec![gate.clone(), Gate::default(), Gate::default()]);
    let builder = cluster_of(move || Ledger::behind(gates.lock().pop().unwrap()));
    let cluster = builder.tune(steady).tune(eager_snapshots).disks::<RiggedDisk>().start(3).await;
    let hold = gate.hold();
    append(&cluster["a"], [1]).await;
    cluster.wait_until("c's machine to be busy", async || hold.has_caught()).await;
    cluster.isolate("c");
    append(&cluster["a"], [2]).await;
    bury_the_log(&cluster, &["a"]).await;
    cluster.heal();
    let status = cluster.wait_for("c", "install a snapshot", |status| status.snapshot > Index(0)).await;
    assert!(status.applied < status.snapshot);
    append(&cluster["a"], [3]).await;
    drop(hold);
    assert_holds(&cluster, 1..=3).await;
    cluster.finish().await;
}

#[tokio::test]
async fn a_damaged_snapshot_is_never_taken_for_an_empty_one() {
    let mut cluster = in_memory().tune(eager_snapshots).disks::<RiggedDisk>().start(3).await;
    append(&cluster["a"], 1..=3).await;
    bury_the_log(&cluster, &["c"]).await;
    cluster.crash("c").await;
    let disk = cluster.disk("c").clone();
    let (files, number) = (disk.memory.files(), disk.synced().snapshot.unwrap().file.number);
    let whole = files.read(number).unwrap().to_vec();
    let flipped = |place: usize| [&whole[..place], &[whole[place] ^ 1], &whole[place + 1..]].concat();
    let damages = [flipped(0), flipped(whole.len() - 2), whole[..whole.len() - 1].to_vec(), Vec::new()];
    for damage in damages.map(Some).into_iter().chain([None]) {
        damage.map_or_else(|| files.remove(number).unwrap(), |contents| files.replace(number, contents));
        let fault = cluster.try_restart("c").await.unwrap_err();
        assert!(matches!(&fault, Fault::Store(error) if matches!(**error, StoreError::Damaged(_))), "{fault}");
        assert!(fault.to_string().contains("move this node's data folder aside"));
    }
    cluster.wipe("c").await;
    assert_holds(&cluster, 1..=3).await;
    cluster.finish().await;
}

#[tokio::test]
async fn a_node_never_shows_a_snapshot_as_applied_beside_the_members_from_before_it() {
    let mut cluster = eager_cluster(3).await;
    cluster.crash("c").await;
    let invitation = regnal_core::Peer { name: "z".into(), address: "nowhere".into() };
    cluster["a"].change_members(regnal_replica::Change { add: vec![invitation], ..Default::default() }).await.unwrap();
    let changed = cluster["a"].status().await.commit;
    bury_the_log(&cluster, &["a", "b"]).await;
    cluster.restart("c").await;
    let mut watch = cluster["c"].watch_status();
    let first =
        cluster.within("the install", watch.wait_for(|status| status.applied >= changed)).await.unwrap().clone();
    assert!(first.snapshot >= changed && first.membership.invited.len() == 1, "{first:?}");
    cluster.finish().await;
}
