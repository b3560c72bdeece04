//! Machines whose state is in the store's table.

use regnal_core::Index;
use regnal_node::testing::{Cluster, ClusterBuilder, Disk};
use regnal_replica::machine::{Context, DiskMachine, OnDisk, Postcard, Transaction};
use regnal_replica::store::{LogStore, MemoryStore, SnapshotStore, Table};
use regnal_replica::{Fault, Role};
use regnal_tests::{Folder, cluster_of, steady};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// How many commands a [`Shelf`] that is `COUNTED` has applied, on any node.
static APPLIES: AtomicUsize = AtomicUsize::new(0);

/// Counts how often each item was added. Adding an odd one takes the one before it away.
struct Shelf<const COUNTED: bool>;
type Shelves<D = MemoryStore, const COUNTED: bool = false> = Cluster<OnDisk<Shelf<COUNTED>>, D>;

impl<const COUNTED: bool> DiskMachine for Shelf<COUNTED> {
    const NAME: &'static str = "shelf";
    type Command = u16;
    type Reply = u8;
    type Query = ();
    type Answer = Vec<(u16, u8)>;
    type Codec = Postcard;

    fn apply(state: &mut Transaction, _: &Context, item: u16) -> u8 {
        APPLIES.fetch_add(COUNTED.into(), Relaxed);
        let count = state.get(item.to_be_bytes()).map_or(1, |count| count[0] + 1);
        state.delete((item & !1).to_be_bytes());
        state.put(item.to_be_bytes(), vec![count]);
        count
    }

    fn query(state: &Transaction, (): ()) -> Vec<(u16, u8)> {
        state.prefixed(&[], None).map(|(key, count)| (u16::from_be_bytes([key[0], key[1]]), count[0])).collect()
    }
}

fn shelves<const COUNTED: bool>() -> ClusterBuilder<OnDisk<Shelf<COUNTED>>> {
    cluster_of(OnDisk::default).tune(|tuning| (tuning.snapshot_log_bytes, tuning.max_retained_bytes) = (2 << 10, 1))
}

async fn add<D, const COUNTED: bool>(cluster: &Shelves<D, COUNTED>, items: std::ops::Range<u16>) {
    for item in items {
        assert_eq!(cluster["a"].write(item).await, Ok(1));
    }
}

/// Checks that every node has had each item below `end`, which is even, once.
async fn assert_holds<D, const COUNTED: bool>(cluster: &Shelves<D, COUNTED>, end: u16) {
    for name in cluster.running() {
        assert_eq!(cluster[name].read(()).await.unwrap(), Vec::from_iter((1..end).step_by(2).map(|item| (item, 1))));
    }
}

fn snapshot_files(cluster: &Shelves) -> usize {
    cluster.names().iter().map(|name| cluster.disk(name).files().list().unwrap().len()).sum()
}

fn base(disk: &MemoryStore) -> Index {
    disk.clone().stored().unwrap().base.index
}

/// Writes until the logs of a and b no longer reach back to now. Gives the next item.
async fn bury_the_log(cluster: &Shelves, mut next: u16) -> u16 {
    let last = cluster["a"].status().await.last;
    while ["a", "b"].iter().any(|name| base(cluster.disk(name)) <= last.next()) {
        add(cluster, next..next + 2).await;
        next += 2;
    }
    next
}

#[tokio::test]
async fn a_restart_replays_only_what_followed_the_last_sync_and_keeps_request_keys() {
    let mut cluster = shelves::<true>().disks::<Folder>().start(1).await;
    assert_eq!(cluster["a"].write_keyed(b"key", 1).await, Ok(1));
    add(&cluster, 2..200).await;
    let is_near = |status: &regnal_replica::Status| status.snapshot.0 + 50 > status.applied.0;
    let saved = cluster.wait_for("a", "sync its table", is_near).await.snapshot;
    APPLIES.store(0, Relaxed);
    cluster.restart("a").await;
    assert!(cluster["a"].status().await.snapshot >= saved);
    assert_eq!(cluster["a"].write_keyed(b"key", 1).await, Ok(1));
    assert_holds(&cluster, 200).await;
    assert!(APPLIES.load(Relaxed) < 50);
    cluster.crash("a").await;
    let stored = cluster.disk("a").open().unwrap().stored().unwrap();
    assert!(stored.base.index > Index(0) && stored.snapshot.is_none());
}

#[tokio::test]
async fn a_snapshot_is_made_only_for_a_follower_that_needs_one_and_goes_afterwards_even_when_idle() {
    let mut cluster = shelves().tune(|tuning| tuning.catch_up_patience = Duration::from_millis(500)).start(3).await;
    // An even item, which c has and the snapshot lacks.
    add(&cluster, 0..1).await;
    cluster.converge().await;
    cluster.crash("c").await;
    add(&cluster, 1..2).await;
    let end = bury_the_log(&cluster, 2).await;
    assert!(cluster.names().iter().all(|name| cluster.disk(name).clone().stored().unwrap().snapshot.is_none()));
    assert_eq!(snapshot_files(&cluster), 0);

    cluster.restart("c").await;
    assert_holds(&cluster, end).await;
    assert!(cluster.disk("c").clone().stored().unwrap().snapshot.is_some());
    cluster.wait_until("the snapshots to go", async || snapshot_files(&cluster) == 0).await;
    for name in cluster.names() {
        cluster.crash(name).await;
        cluster.disk(name).rows().lose_unsynced();
        cluster.restart(name).await;
    }
    assert_holds(&cluster, end).await;
}

#[tokio::test]
async fn a_restore_that_was_cut_short_is_done_again_with_its_request_keys() {
    let mut cluster = shelves().tune(steady).start(3).await;
    cluster.crash("c").await;
    assert_eq!(cluster["a"].write_keyed(b"key", 1).await, Ok(1));
    let end = bury_the_log(&cluster, 2).await;
    cluster.restart("c").await;
    assert_holds(&cluster, end).await;
    // All that a restore has written until its last batch is some of the machine's rows.
    cluster.crash("c").await;
    let table = cluster.disk("c").rows();
    let (stray, _) = table.range(&[], &[0xff]).last().unwrap().unwrap();
    table.clear().and_then(|()| table.write(&[(stray, Some(vec![9].into()))].into())).unwrap();
    for _ in 0..2 {
        cluster.restart("c").await;
        assert_eq!(cluster["a"].write_keyed(b"key", 1).await, Ok(1));
        assert_holds(&cluster, end).await;
    }
}

#[tokio::test]
async fn a_node_that_lost_its_table_refuses_to_start_and_heals_once_wiped() {
    // The log is kept for a follower that lags. It would otherwise get a snapshot, and rebuild its table from that.
    let mut cluster = shelves().tune(|tuning| tuning.max_retained_bytes = 1 << 30).start(3).await;
    let end = bury_the_log(&cluster, 0).await;
    cluster.crash("b").await;
    assert_eq!(cluster.disk("b").clone().stored().unwrap().snapshot, None);
    cluster.disk("b").rows().clear().unwrap();
    let fault = cluster.try_restart("b").await.unwrap_err();
    assert!(matches!(fault, Fault::Store(_)) && fault.to_string().contains("table"), "{fault}");
    cluster.wipe("b").await;
    cluster.wait_for("b", "vote again", |status| status.role == Role::Follower).await;
    assert_holds(&cluster, end).await;
}
