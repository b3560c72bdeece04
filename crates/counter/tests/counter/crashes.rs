use crate::load::Load;
use crate::support::{PROGRAM, THREE, call, cluster};
use regnal_counter::Processes;
use std::fs;

/// So that crashes also meet snapshots that are being taken, sent and restored.
const SMALL_LOG: [&str; 4] = ["--snapshot-log-bytes", "8KiB", "--max-retained-bytes", "8KiB"];

#[tokio::test]
async fn after_kill_9_of_any_or_all_nodes_each_acknowledged_add_counts_once() {
    for flags in [&[][..], &SMALL_LOG] {
        let mut nodes = Processes::new(PROGRAM, &THREE).unwrap();
        THREE.into_iter().for_each(|name| nodes.start_with(name, flags).unwrap());
        let load = Load::start(&nodes.peers()).with_hasty_writer();
        for victims in ["leader", "a", "b", "c", "a b", "a b c", "leader", "b c", "c b a"] {
            let victims = victims.replace("leader", &nodes.leader().await.unwrap().name);
            load.progress().await;
            victims.split(' ').for_each(|name| nodes.kill(name));
            if !victims.contains(' ') {
                load.progress().await;
            }
            victims.split(' ').for_each(|name| nodes.start_with(name, flags).unwrap());
        }
        load.audit().await;
    }
}

#[tokio::test]
async fn a_rolling_restart_by_sigterm_fails_no_write() {
    let mut nodes = cluster(&THREE).await;
    let load = Load::start(&nodes.peers());
    for name in THREE {
        load.progress().await;
        assert!(nodes.terminate(name).await.unwrap().success());
        nodes.start(name).unwrap();
        nodes.leader().await.unwrap();
    }
    assert_eq!(load.audit().await, []);
}

#[tokio::test]
async fn wiping_each_node_in_turn_fails_no_write() {
    let mut nodes = cluster(&THREE).await;
    let (load, founders) = (Load::start(&nodes.peers()), nodes.leader().await.unwrap().membership);
    for name in THREE {
        load.progress().await;
        nodes.wipe(name).unwrap();
        nodes.start_with(name, &SMALL_LOG).unwrap();
        nodes.leader().await.unwrap();
    }
    assert_eq!(load.audit().await, []);
    let members = nodes.leader().await.unwrap().membership;
    assert!(members.seats.len() == 3 && founders.ids().all(|id| members.retired.contains(&id)), "{members:?}");
}

#[tokio::test]
async fn with_a_majority_wiped_nothing_is_served_and_the_log_says_what_to_do() {
    let mut nodes = cluster(&THREE).await;
    call(&nodes, &["add", "1"]).await.printed("1");
    ["a", "b"].into_iter().for_each(|name| nodes.wipe(name).unwrap());
    fs::create_dir(nodes.data("b")).unwrap();
    ["a", "b"].into_iter().for_each(|name| nodes.start(name).unwrap());
    for name in ["a", "b"] {
        nodes.logged(name, "so this node starts empty").await.unwrap();
        nodes.logged(name, "a survivor with `regnal recover` or from a backup with `regnal restore`").await.unwrap();
    }
    nodes.logged("c", "a majority of the voters must be up, with their data").await.unwrap();
    nodes.logged("c", "`regnal recover` or `regnal restore`").await.unwrap();
    call(&nodes, &["get", "--timeout", "500ms"]).await.failed(1, "not answered");
    call(&nodes, &["add", "1", "--timeout", "500ms"]).await.failed(1, "not applied");
}

#[tokio::test]
async fn a_damaged_store_says_to_move_it_aside_and_that_heals_it() {
    let mut nodes = cluster(&THREE).await;
    call(&nodes, &["add", "7"]).await.printed("7");
    nodes.kill("b");
    for file in fs::read_dir(nodes.data("b").join("raft-store/log")).unwrap().map(|file| file.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "log") {
            fs::write(file, "").unwrap();
        }
    }
    nodes.start("b").unwrap();
    assert_eq!(nodes.ended("b").await.unwrap().code(), Some(1));
    let log = nodes.log("b");
    assert!(log.contains("move this node's data folder aside") && log.contains(nodes.data("b").to_str().unwrap()));

    fs::rename(nodes.data("b"), nodes.data("aside")).unwrap();
    nodes.start("b").unwrap();
    nodes.leader().await.unwrap();
    nodes.kill("a");
    call(&nodes, &["add", "1", "--timeout", "30s"]).await.printed("8");
}
