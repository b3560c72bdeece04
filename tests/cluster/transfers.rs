//! Sending a snapshot to a follower that is behind.

use crate::{bury_the_log, eager_snapshots};
use regnal_core::{Index, SnapshotFile};
use regnal_node::testing::Cluster;
use regnal_replica::store::SnapshotStore;
use regnal_replica::{Content, Packet};
use regnal_tests::Command::Load;
use regnal_tests::{Ledger, RiggedDisk, Tap, append, assert_holds, brisk, in_memory, on_grpc, steady};

/// A chunk is 1 KiB, and a follower asks for four at a time.
const HALFWAY: u64 = 8 << 10;

type Damage = fn(&[u8]) -> Vec<u8>;

/// Node a leads, and c is down and needs a snapshot of over 16 KiB. Only c has short timeouts.
async fn leave_c_behind() -> (Cluster<Ledger, RiggedDisk>, Tap) {
    let tap = Tap::default();
    let mut cluster = in_memory().tune(steady).tune(eager_snapshots).network(tap.clone()).disks().start(3).await;
    cluster.crash("c").await;
    brisk(&mut cluster.config_mut("c").tuning);
    append(&cluster["a"], 1..=3).await;
    cluster["a"].write(Load((0..4000).map(|number| format!("{number},")).collect())).await.unwrap();
    bury_the_log(&cluster, &["a", "b"]).await;
    (cluster, tap)
}

fn fetches(tap: &Tap) -> Vec<(SnapshotFile, u64)> {
    tap.sent(
        "c",
        |packet| if let Content::Fetch { file, offset, .. } = packet.content { Some((file, offset)) } else { None },
    )
}

/// The checksum of the whole file would catch a bad chunk too, but only at the end.
fn assert_never_started_over(tap: &Tap) {
    let mut from_halfway = fetches(tap).into_iter().map(|(_, offset)| offset).skip_while(|&offset| offset < HALFWAY);
    assert!(!from_halfway.any(|offset| offset == 0), "the transfer started over");
}

/// Starts c, and lets it have only the first half of its snapshot from a.
async fn stall_halfway(cluster: &mut Cluster<Ledger, RiggedDisk>, tap: &Tap) -> SnapshotFile {
    tap.filter(|packet| {
        !matches!(packet.content, Content::Chunk { offset: HALFWAY.., .. }) || *packet.from.name != *"a"
    });
    cluster.restart("c").await;
    let has_first_half = async || fetches(tap).iter().any(|&(_, offset)| offset == HALFWAY + (3 << 10));
    cluster.wait_until("half a snapshot", has_first_half).await;
    fetches(tap).last().unwrap().0
}

#[tokio::test]
async fn a_follower_catches_up_from_the_snapshot_of_an_idle_leader() {
    let (mut cluster, tap) = leave_c_behind().await;
    cluster.restart("c").await;
    assert_holds(&cluster, 1..=3).await;
    assert!(fetches(&tap).len() > 16);
    cluster.finish().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_new_node_catches_up_from_a_snapshot_on_grpc_and_rocksdb() {
    let mut cluster =
        on_grpc().tune(|tuning| (tuning.snapshot_log_bytes, tuning.max_retained_bytes) = (64 << 10, 1)).start(3).await;
    for item in 1..=6 {
        cluster["a"].write(Load(item.to_string().repeat(200 << 10))).await.unwrap();
        append(&cluster["a"], [item]).await;
    }
    let name = cluster.add().await;
    assert_holds(&cluster, 1..=6).await;
    cluster.wait_for(name, "have a snapshot", |status| status.snapshot > Index(0)).await;
    cluster.restart(name).await;
    assert_holds(&cluster, 1..=6).await;
    cluster.finish().await;
}

#[tokio::test]
async fn a_transfer_goes_on_where_it_was_after_a_cut() {
    let (mut cluster, tap) = leave_c_behind().await;
    let file = stall_halfway(&mut cluster, &tap).await;
    cluster.isolate("c");
    tap.filter(|_| true);
    cluster.wait_for("c", "miss its leader", |status| status.leader.is_none()).await;
    tap.forget();
    cluster.heal();
    assert_holds(&cluster, 1..=3).await;
    assert_eq!(fetches(&tap).into_iter().min_by_key(|&(_, offset)| offset), Some((file, HALFWAY)));
    cluster.finish().await;
}

#[tokio::test]
async fn a_slow_transfer_keeps_its_snapshot_and_the_log_after_it_while_newer_ones_are_taken() {
    let (mut cluster, tap) = leave_c_behind().await;
    // The cap on what is kept for a follower is the leader's own.
    cluster.config_mut("b").tuning.max_retained_bytes = 1 << 30;
    cluster.restart("b").await;
    cluster["a"].transfer_leadership("b").await.unwrap();
    tap.filter(|packet| !matches!(packet.content, Content::Chunk { offset: HALFWAY.., .. }));
    cluster.restart("c").await;
    cluster.wait_until("half a snapshot", async || fetches(&tap).iter().any(|fetch| fetch.1 >= HALFWAY)).await;
    let file = fetches(&tap).last().unwrap().0;
    tap.forget();
    let has_newer_ones = async || {
        cluster["b"].write(Load("x".repeat(4 << 10))).await.unwrap();
        cluster.disk("b").synced().snapshot.unwrap().file.number.0 >= file.number.0 + 2
    };
    cluster.wait_until("two newer snapshots", has_newer_ones).await;
    tap.filter(|_| true);
    assert_holds(&cluster, 1..=3).await;
    assert!(fetches(&tap).iter().all(|&(fetched, _)| fetched == file));
    let is_let_go = async || !cluster.disk("b").list().unwrap().contains(&file.number);
    cluster.wait_until("the old snapshot to go", is_let_go).await;
    cluster.finish().await;
}

#[tokio::test]
async fn a_transfer_whose_leader_changes_mixes_no_chunks() {
    let (mut cluster, tap) = leave_c_behind().await;
    let file = stall_halfway(&mut cluster, &tap).await;
    let late_chunks = tap.sent("a", |packet| matches!(packet.content, Content::Chunk { .. }).then(|| packet.clone()));
    tap.filter(|packet| !matches!(packet.content, Content::Chunk { .. }));
    cluster.isolate("c");
    cluster["a"].transfer_leadership("b").await.unwrap();
    cluster["b"].write(Load("y".repeat(20 << 10))).await.unwrap();
    bury_the_log(&cluster, &["b"]).await;
    cluster.heal();
    let asks_b = async || fetches(&tap).last().is_some_and(|fetch| fetch.0 != file);
    cluster.wait_until("c to fetch from b", asks_b).await;
    tap.forget();
    // They are whole, and at the offsets that the second transfer waits for.
    late_chunks.into_iter().for_each(|chunk| tap.inject(&cluster.peer("c").address, chunk));
    tap.filter(|_| true);
    assert_holds(&cluster, 1..=3).await;
    assert_never_started_over(&tap);
    cluster.finish().await;
}

#[tokio::test]
async fn a_chunk_that_is_damaged_on_its_way_is_fetched_again_alone() {
    let (mut cluster, tap) = leave_c_behind().await;
    let mut damages: Vec<Damage> = vec![|data| [&[!data[0]], &data[1..]].concat(), |data| data[1..].to_vec()];
    tap.filter(move |packet: &mut Packet| {
        if let Content::Chunk { offset: 0, data, .. } = &mut packet.content
            && let Some(damage) = damages.pop()
        {
            *data = damage(data).into();
        }
        true
    });
    cluster.restart("c").await;
    assert_holds(&cluster, 1..=3).await;
    assert!(fetches(&tap).iter().filter(|&&(_, offset)| offset == 0).count() >= 3);
    assert_never_started_over(&tap);
    cluster.finish().await;
}

#[tokio::test]
async fn a_leader_whose_snapshot_is_damaged_takes_a_new_one_to_send() {
    let damages: [Damage; 2] = [|whole| whole.iter().rev().copied().collect(), |whole| whole[..5000].to_vec()];
    for damage in damages {
        let (mut cluster, _) = leave_c_behind().await;
        let disk = cluster.disk("a").clone();
        let (files, number) = (disk.memory.files(), disk.synced().snapshot.unwrap().file.number);
        files.replace(number, damage(&files.read(number).unwrap()));
        cluster.restart("c").await;
        assert_holds(&cluster, 1..=3).await;
        assert_ne!(disk.synced().snapshot.unwrap().file.number, number);
        cluster.finish().await;
    }
}

#[tokio::test]
async fn a_follower_that_dies_in_a_transfer_pins_only_so_much_log() {
    let (mut cluster, tap) = leave_c_behind().await;
    let file = stall_halfway(&mut cluster, &tap).await;
    cluster.crash("c").await;
    bury_the_log(&cluster, &["a"]).await;
    cluster
        .wait_until("the old snapshot to go", async || !cluster.disk("a").list().unwrap().contains(&file.number))
        .await;
    cluster.finish().await;
}
