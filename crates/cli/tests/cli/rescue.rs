//! Backups, restores and recoveries of the two examples, on real stores.

use crate::support::{PATIENCE, Ran, bound, ran};
use regnal::rescue::fetch_backup;
use regnal::{ClientOptions, Config, Interface, Machine, Node, Role};
use regnal_counter::{Counter, wait_until};
use regnal_kv::{Command as KvCommand, Kv, Lock, Query};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::{cell::Cell, collections::BTreeMap, fs, process::Stdio, time::Duration};
use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, net::TcpSocket, process::Command};

/// Nodes whose data folders have their names, in the folder where commands run.
struct Site<M> {
    nodes: BTreeMap<&'static str, Node<M>>,
    ports: BTreeMap<&'static str, TcpSocket>,
    folder: TempDir,
}

impl<M: Interface + Machine + Default> Site<M> {
    fn new(names: &[&'static str]) -> Site<M> {
        let ports = names.iter().map(|&name| (name, bound(0))).collect();
        Site { nodes: BTreeMap::new(), ports, folder: tempfile::tempdir().unwrap() }
    }

    async fn running(names: &[&'static str]) -> Site<M> {
        let mut site = Site::new(names);
        site.start(names).await;
        site
    }

    async fn restored(names: &[&'static str], backup: &Path) -> Site<M> {
        let mut site = Site::new(names);
        fs::copy(backup, site.path("file")).unwrap();
        for name in names {
            site.run(&format!("restore file --data {name} --name {name}")).await.printed("restored backup");
        }
        site.start(names).await;
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn peers(&self) -> String {
        self.ports.iter().map(|(name, port)| format!("{name}={},", port.local_addr().unwrap())).collect()
    }

    async fn try_start(&mut self, name: &'static str) -> Result<(), regnal::StartError> {
        let mut config = Config::new(name, self.path(name), &self.peers()).unwrap();
        (config.election_timeout, config.call_timeout) = (Some(Duration::from_secs(1)), Some(PATIENCE));
        let listener = bound(self.ports[name].local_addr().unwrap().port()).listen(64).unwrap().into_std().unwrap();
        self.nodes.insert(name, regnal::builder(config).listener(listener).start(M::default()).await?);
        Ok(())
    }

    async fn start(&mut self, names: &[&'static str]) {
        for name in names {
            self.try_start(name).await.unwrap();
        }
    }

    async fn stop(&mut self, names: &[&str]) {
        for name in names {
            self.nodes.remove(*name).unwrap().abort().await.unwrap();
        }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_regnal"));
        command.args(line.split(' ')).current_dir(&self.folder).stdin(Stdio::null()).kill_on_drop(true);
        command.env("REGNAL_ENDPOINTS", self.peers()).env("REGNAL_PEERS", self.peers()).env("REGNAL_TIMEOUT", "20s");
        command
    }

    async fn run(&self, line: &str) -> Ran {
        ran(self.command(line)).await
    }

    async fn json(&self, line: &str) -> Value {
        let ran = self.run(&format!("{line} --json")).await;
        ran.printed("{");
        serde_json::from_str(&ran.stdout).unwrap()
    }

    /// Backs up to `file` while `write` goes on with rising numbers. Gives the last that was acknowledged before.
    async fn backup_under_load(&self, write: impl AsyncFn(i64)) -> i64 {
        let (acknowledged, is_over) = (Cell::new(0), Cell::new(false));
        let load = async {
            while !is_over.get() {
                write(acknowledged.get() + 1).await;
                acknowledged.update(|count| count + 1);
            }
        };
        let backup = async {
            let before = wait_until("writes", async || Some(acknowledged.get()).filter(|&count| count >= 20)).await;
            self.run("backup file").await.printed("saved backup");
            is_over.set(true);
            before.unwrap()
        };
        tokio::join!(load, backup).1
    }
}

/// Every file under `folder`, with its contents.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|item| item.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { contents(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() })
        .collect()
}

async fn counter_with_backup() -> Site<Counter> {
    let site = Site::<Counter>::running(&["a"]).await;
    site.nodes["a"].write(7).await.unwrap().unwrap();
    site.run("backup file").await.printed("saved backup");
    site
}

async fn put(node: &Node<Kv>, number: i64, bytes: usize) {
    node.write(KvCommand::put(number.to_string(), vec![number as u8; bytes])).await.unwrap().unwrap();
}

async fn has(node: &Node<Kv>, number: i64) -> bool {
    let value = node.read(Query::get(number.to_string())).await.unwrap().value();
    value.inspect(|value| assert!(value.iter().all(|&byte| byte == number as u8))).is_some()
}

async fn token(site: &Site<Kv>, lock: &str) -> regnal::Position {
    let options = ClientOptions { timeout: PATIENCE, ..ClientOptions::default() };
    let client = regnal::Client::<Kv>::with_options(site.peers().parse().unwrap(), options);
    Lock::join(&client, lock.to_owned(), PATIENCE).await.unwrap().granted().await.unwrap().token
}

#[tokio::test]
async fn a_counter_backed_up_under_load_is_restored_under_other_names() {
    let old = Site::<Counter>::running(&["a", "b", "c"]).await;
    let keyed = old.nodes["a"].write_keyed(b"once", 1000).await.unwrap();
    let before = old.backup_under_load(async |_| drop(old.nodes["c"].write(1).await.unwrap())).await;

    let new = Site::<Counter>::restored(&["x", "y"], &old.path("file")).await;
    let total = new.nodes["y"].read(()).await.unwrap();
    assert!((1000 + before..=old.nodes["a"].read(()).await.unwrap()).contains(&total), "{total}");
    assert_eq!(new.nodes["x"].write_keyed(b"once", 1000).await.unwrap(), keyed);
    assert_eq!(new.nodes["x"].write(1).await.unwrap(), Ok(total + 1));
}

#[tokio::test]
async fn a_store_backed_up_under_load_is_restored_with_higher_tokens_and_heals_a_wiped_node() {
    let old = Site::<Kv>::running(&["a", "b", "c"]).await;
    let before = old.backup_under_load(async |number| put(&old.nodes["c"], number, 30_000).await).await;
    let old_token = token(&old, "lock").await;

    let mut new = Site::<Kv>::restored(&["x", "y", "z"], &old.path("file")).await;
    assert!(token(&new, "lock").await > old_token);
    assert!(has(&new.nodes["z"], 1).await);
    new.stop(&["x", "y", "z"]).await;
    new.run("verify x").await.printed("is whole");
    fs::remove_dir_all(new.path("z")).unwrap();
    new.start(&["x", "y", "z"]).await;
    for number in 1..=before {
        assert!(has(&new.nodes["z"], number).await, "{number} of {before}");
    }
}

#[tokio::test]
async fn one_survivor_becomes_a_whole_cluster_again_and_shuts_an_old_member_out() {
    let mut site = Site::<Kv>::running(&["a", "b", "c"]).await;
    put(&site.nodes["b"], 1, 10).await;
    site.run("recover --data b --yes").await.failed(1, "in use");
    assert!(has(&site.nodes["c"], 1).await);
    site.run("snapshot").await.printed("SAVED THROUGH");
    let old_token = token(&site, "old").await;
    put(&site.nodes["b"], 2, 10).await;
    assert!(has(&site.nodes["b"], 2).await);
    site.stop(&["a", "b", "c"]).await;

    let files = contents(&site.path("b"));
    let found = site.json("inspect b").await;
    assert!(found["state"] == "member" && found["machine"] == "kv" && found["snapshot"] != 0, "{found}");
    assert_eq!(site.json("verify b").await["contents"], found);
    site.run("recover --data b --dry-run").await.printed("nothing was changed");
    site.run("recover --data b").await.failed(2, "pass --yes");
    assert!(contents(&site.path("b")) == files);

    site.run("recover --data b --yes").await.printed("regnal member promote a c");
    fs::remove_dir_all(site.path("a")).unwrap();
    site.start(&["b", "c", "a"]).await;
    let survivor = site.ports["b"].local_addr().unwrap();
    site.run(&format!("member promote a --endpoints {survivor}")).await.printed("a is a voter");
    assert!(has(&site.nodes["a"], 1).await && has(&site.nodes["a"], 2).await);
    let (new, old) = (site.nodes["b"].status().await, site.nodes["c"].status().await);
    assert!(new.cluster != old.cluster && old.leader.is_none() && new.membership.seat(old.id).is_none());

    site.stop(&["c"]).await;
    fs::remove_dir_all(site.path("c")).unwrap();
    site.start(&["c"]).await;
    site.run("member promote c").await.printed("c is a voter");
    site.nodes["c"].watch_status().wait_for(|status| status.role == Role::Follower).await.unwrap();
    site.stop(&["b"]).await;
    assert!(token(&site, "new").await.epoch > old_token.epoch);
}

#[tokio::test]
async fn a_bad_backup_is_refused_by_name_and_leaves_no_folder() {
    let site = counter_with_backup().await;
    let whole = fs::read(site.path("file")).unwrap();
    let with = |at: usize, byte| [&whole[..at], &[byte], &whole[at + 1..]].concat();
    for (bytes, why) in [
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        (with(40, !whole[40]), "fails its checksum"),
        (with(8, 2), "has format 2"),
        (b"total=7\n".to_vec(), "not a Regnal backup"),
    ] {
        fs::write(site.path("bad"), bytes).unwrap();
        for line in ["verify bad", "verify bad --json", "inspect bad", "restore bad --data new --name a"] {
            site.run(line).await.failed(1, why);
        }
        assert!(!site.path("new").exists());
    }
}

#[tokio::test]
async fn nothing_that_holds_data_is_overwritten() {
    let mut site = counter_with_backup().await;
    fs::create_dir(site.path("notes")).unwrap();
    fs::write(site.path("notes/list"), "milk").unwrap();
    site.run("backup notes/list").await.failed(1, "exists already");
    site.stop(&["a"]).await;
    let files = contents(site.folder.path());
    site.run("restore file --data a --name a").await.failed(1, "holds a store already");
    site.run("restore file --data notes --name a").await.failed(1, "holds \"list\" already");
    site.run("restore file --data new --name z").await.failed(2, "not in the peer list");
    site.run("recover --data new --yes").await.failed(1, "cannot open the data folder");
    assert!(contents(site.folder.path()) == files && !site.path("new").exists());
    assert_eq!(fs::read(site.path("notes/list")).unwrap(), b"milk");
}

#[tokio::test]
async fn verify_finds_a_damaged_snapshot_and_recover_refuses_it() {
    let mut site = counter_with_backup().await;
    site.run("snapshot --json").await.printed("\"error\":null");
    site.stop(&["a"]).await;
    let (path, mut bytes) = contents(&site.path("a/raft-store/snapshots")).pop_first().unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(path, bytes).unwrap();
    for line in ["verify --data a", "recover --data a --yes"] {
        site.run(line).await.failed(1, "does not match its length and checksum");
    }
}

#[tokio::test]
async fn no_node_starts_on_a_restore_that_was_killed_and_the_next_one_succeeds() {
    let mut site = counter_with_backup().await;
    site.stop(&["a"]).await;
    fs::remove_dir_all(site.path("a")).unwrap();
    let mut restore = site.command("restore /dev/stdin --data a --name a").stdin(Stdio::piped()).spawn().unwrap();
    restore.stdin.as_mut().unwrap().write_all(&fs::read(site.path("file")).unwrap()[..50]).await.unwrap();
    let draft = site.path("a/raft-store.restoring/snapshots");
    wait_until("a draft", async || fs::read_dir(&draft).ok()?.next()).await.unwrap().unwrap();
    restore.kill().await.unwrap();

    assert!(site.try_start("a").await.unwrap_err().to_string().contains("a restore that was cut short"));
    site.run("restore file --data a --name a").await.printed("restored backup");
    site.start(&["a"]).await;
    assert_eq!(site.nodes["a"].read(()).await, Ok(7));
}

#[tokio::test]
async fn an_unread_backup_holds_up_neither_writes_nor_a_stop_and_leaves_no_file() {
    let mut site = Site::<Kv>::running(&["a"]).await;
    let node = site.nodes["a"].clone();
    for number in 0..8 {
        put(&node, number, 500_000).await;
    }
    let unread = node.backup().await.unwrap();
    put(&node, 9, 1).await;
    assert!(node.backup().await.unwrap_err().to_string().contains("giving another backup"));
    drop(unread);
    let options = ClientOptions { timeout: PATIENCE, ..ClientOptions::default() };
    let remote = fetch_backup(&site.peers().parse().unwrap(), &options).await.unwrap();
    assert!(remote.save(site.path("whole"), |_| {}).await.unwrap().bytes > 4_000_000);

    let unread = wait_until("its turn", async || node.backup().await.ok()).await.unwrap();
    site.stop(&["a"]).await;
    assert!(unread.save(site.path("file"), |_| {}).await.unwrap_err().to_string().contains("the node stopped"));
    assert_eq!(fs::read_dir(&site.folder).unwrap().count(), 2);
}

#[tokio::test]
async fn a_node_with_no_majority_gives_no_backup() {
    let mut site = Site::<Counter>::running(&["a", "b"]).await;
    site.nodes["a"].write(1).await.unwrap().unwrap();
    site.stop(&["b"]).await;
    site.run("backup file --timeout 500ms").await.failed(1, "no node could give a backup");
    assert!(!site.path("file").exists());
}
