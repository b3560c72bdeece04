//! Kill -9 at the worst moments, under writes of which a lost or repeated one shows.

use crate::support::{PROGRAM, THREE, client, patiently};
use regnal::store::{LogStore, RocksStore};
use regnal::{Client, Index};
use regnal_counter::{Processes, wait_until};
use regnal_kv::{Command, Kv, Query};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::{fs, time::Duration};
use tokio::task::JoinSet;

/// Over two memtables, so that a restore has flushed part of it well before it ends.
const BALLAST_ROWS: u64 = 160;
const ROW_BYTES: usize = 512 << 10;

/// Writers that each append 0, 1, 2 and so on to a key of their own.
struct Appenders {
    writers: JoinSet<(String, String)>,
    acknowledged: Arc<AtomicUsize>,
    is_over: Arc<AtomicBool>,
}

impl Appenders {
    fn start(client: &Client<Kv>, pause: Duration) -> Appenders {
        let (acknowledged, is_over) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
        let writer = |number| {
            let (client, acknowledged, is_over) = (client.clone(), acknowledged.clone(), is_over.clone());
            async move {
                let (key, mut expected) = (format!("log/{number}"), String::new());
                for item in (0..).take_while(|_| !is_over.load(Relaxed)).map(|item: u32| format!("{item} ")) {
                    client.write(Command::append(key.clone(), item.clone())).await.unwrap().unwrap();
                    expected += &item;
                    acknowledged.fetch_add(1, Relaxed);
                    tokio::time::sleep(pause).await;
                }
                (key, expected)
            }
        };
        Appenders { writers: (0..8).map(writer).collect(), acknowledged, is_over }
    }

    async fn progress(&self, writes: usize) {
        let goal = self.acknowledged.load(Relaxed) + writes;
        wait_until("more writes", async || (self.acknowledged.load(Relaxed) >= goal).then_some(())).await.unwrap();
    }

    /// Checks that each node holds every write once. A node answers reads from its own table.
    async fn audit(self, nodes: &Processes) {
        self.is_over.store(true, Relaxed);
        let logs = self.writers.join_all().await;
        for name in THREE {
            let client = client(nodes.address(name));
            for (key, expected) in &logs {
                assert_eq!(client.read(Query::get(key.clone())).await.unwrap().value().unwrap(), expected, "on {name}");
            }
        }
    }
}

fn start(flags: &[&str]) -> Processes {
    let mut nodes = Processes::new(PROGRAM, &THREE).unwrap();
    THREE.into_iter().for_each(|name| nodes.start_with(name, flags).unwrap());
    nodes
}

#[tokio::test]
async fn kill_9_during_apply_loses_and_repeats_nothing() {
    let flags = ["--snapshot-log-bytes", "8KiB"];
    let mut nodes = start(&flags);
    let load = Appenders::start(&client(&nodes.peers()), Duration::ZERO);
    for victims in ["leader", "a b c", "b", "a b c", "leader", "a c", "c b a"] {
        let victims = victims.replace("leader", &nodes.leader().await.unwrap().name);
        load.progress(250).await;
        victims.split(' ').for_each(|name| nodes.kill(name));
        victims.split(' ').for_each(|name| nodes.start_with(name, &flags).unwrap());
    }
    load.audit(&nodes).await;
    assert!(nodes.leader().await.unwrap().snapshot > Index(0), "no table was ever synced");
}

fn ballast(row: u64) -> Vec<u8> {
    let mut value = vec![0; ROW_BYTES];
    fastrand::Rng::with_seed(row).fill(&mut value);
    value
}

/// How many files of some kind and size are in a part of a node's store.
fn count_files(nodes: &Processes, name: &str, part: &str, extension: &str, least_bytes: usize) -> usize {
    let files = fs::read_dir(nodes.data(name).join("raft-store").join(part)).into_iter().flatten().flatten();
    let files = files.filter(|file| file.path().extension() == Some(extension.as_ref()));
    files.filter(|file| file.metadata().is_ok_and(|it| it.len() >= least_bytes as u64)).count()
}

/// Kills a or b while it writes a snapshot for c, and says whether that was in time.
async fn kill_capture(nodes: &mut Processes, flags: &[&str]) -> bool {
    let is_capturing = |nodes: &Processes, name| count_files(nodes, name, "snapshots", "partial", 1) > 0;
    let finding = async || ["a", "b"].into_iter().find(|name| is_capturing(nodes, name));
    let victim = wait_until("a capture", finding).await.unwrap();
    nodes.kill(victim);
    let was_in_time = is_capturing(nodes, victim);
    nodes.start_with(victim, flags).unwrap();
    was_in_time
}

/// Kills c while it restores a snapshot, and says whether that left its table part filled.
async fn kill_restore(nodes: &mut Processes, flags: &[&str]) -> bool {
    let flushed = async || (count_files(nodes, "c", "table", "sst", ROW_BYTES) >= 2).then_some(());
    wait_until("a restore's second flush", flushed).await.unwrap();
    nodes.kill("c");
    let rows = RocksStore::open(nodes.data("c")).unwrap().table().unwrap().range(&[], &[0xff]).count();
    nodes.start_with("c", flags).unwrap();
    (1..BALLAST_ROWS).contains(&(rows as u64))
}

#[tokio::test]
async fn kill_9_during_capture_and_restore_loses_and_repeats_nothing() {
    let flags = ["--snapshot-log-bytes", "8MiB", "--max-retained-bytes", "8MiB"];
    let mut nodes = start(&flags);
    nodes.leader().await.unwrap();
    nodes.wipe("c").unwrap();
    let writer = client(&nodes.peers());
    for row in 0..BALLAST_ROWS {
        writer.write(Command::put(format!("ballast/{row}"), ballast(row))).await.unwrap().unwrap();
    }
    let load = Appenders::start(&writer, Duration::from_millis(10));
    nodes.start_with("c", &flags).unwrap();
    while !kill_capture(&mut nodes, &flags).await {
        nodes.wipe("c").and_then(|()| nodes.start_with("c", &flags)).unwrap();
    }
    while !kill_restore(&mut nodes, &flags).await {
        nodes.wipe("c").and_then(|()| nodes.start_with("c", &flags)).unwrap();
    }
    nodes.leader().await.unwrap();
    load.progress(50).await;
    patiently(load.audit(&nodes)).await;
    let healed = client(nodes.address("c"));
    for row in 0..BALLAST_ROWS {
        assert!(healed.read(Query::get(format!("ballast/{row}"))).await.unwrap().value().unwrap() == ballast(row));
    }
}
