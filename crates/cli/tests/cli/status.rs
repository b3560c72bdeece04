//! `status`, `transfer` and `can-stop`.

use crate::support::{Cluster, Idle, PATIENCE, command, run};
use regnal::{Role, StateMachine};
use serde_json::{Value, json};
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, BufReader};

#[tokio::test]
async fn status_has_an_element_for_each_endpoint_as_it_was_given() {
    let mut cluster = Cluster::of(&["a", "b", "c"]).await;
    cluster.stop("c").await;
    cluster.nodes["a"].write(()).await.unwrap();
    let leader = cluster.nodes["a"].status().await;
    let given = [cluster.address("c"), cluster.address("b").replace("127.0.0.1", "LocalHost"), cluster.address("a")];
    let rows = run("status --json", &given.join(", ")).await.json();
    let column = |key| rows.iter().map(|row| row.get(key).unwrap().clone()).collect::<Value>();
    assert_eq!(column("endpoint"), json!(given));
    assert_eq!(column("name"), json!(["c", "b", "a"]));
    assert_eq!(column("role"), json!(["unreachable", "follower", "leader"]));
    assert_eq!(column("term"), json!([null, leader.term.0, leader.term.0]));
    assert_eq!((&column("commit")[2], &column("applied")[2]), (&json!(leader.commit.0), &json!(leader.applied.0)));
    assert_eq!(column("machine")[2], Idle::NAME);
    assert!(rows[0]["error"].as_str().unwrap().contains("refused") && rows[0]["lag"].as_u64() > Some(0), "{rows:?}");

    let table = cluster.run("status").await;
    table.printed("ENDPOINT");
    let words = |line: usize| table.stdout.lines().nth(line).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words(1).starts_with(&format!("{} a leader {} {}", given[2], leader.term, leader.commit)), "{table:?}");
    assert!(words(3).starts_with(&format!("{} c unreachable - - -", given[0])), "{table:?}");

    let names_c = |error: &Value| error["peer"] == "c" && error["cause"].as_str().unwrap().contains("refused");
    let leader_complains = async || {
        while !cluster.run("status --json").await.json()[0]["peer_errors"].as_array().unwrap().iter().any(names_c) {}
    };
    tokio::time::timeout(PATIENCE, leader_complains()).await.unwrap();
    cluster.run("status").await.printed("LAST ERROR");
}

#[tokio::test]
async fn status_shows_a_node_that_waits_and_fails_only_if_none_answers() {
    let mut cluster = Cluster::default();
    ["a", "b"].into_iter().for_each(|name| cluster.reserve(name));
    let none = cluster.run("status --json").await;
    none.failed(1, "no endpoint answered");
    assert_eq!(none.stdout.matches("unreachable").count(), 2);
    cluster.start("a").await;
    assert_eq!(cluster.run("status --json").await.json()[0]["role"], "joining");
    cluster.run("member list --timeout 500ms").await.failed(1, "has not joined a cluster yet");
    run("status", "localhost").await.failed(2, "it has no port");
}

#[tokio::test]
async fn a_watch_shows_a_transfer_and_ends_when_its_reader_does() {
    let cluster = Cluster::of(&["a", "b", "c"]).await;
    let mut watch = command("status --watch --json --interval 10ms", &cluster.address("b"));
    let mut watch = watch.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let story = async move {
        assert!(lines.next_line().await.unwrap().unwrap().contains(r#""role":"follower""#));
        run("transfer B", &cluster.address("c")).await.printed("b leads");
        assert_eq!(cluster.nodes["b"].status().await.role, Role::Leader);
        while !lines.next_line().await.unwrap().unwrap().contains(r#""role":"leader""#) {}
        cluster.run("transfer z").await.failed(1, "there is no voter called z");
        drop(lines);
        assert!(watch.wait().await.unwrap().success());
    };
    tokio::time::timeout(PATIENCE, story).await.unwrap();
}

#[tokio::test]
async fn a_node_can_stop_only_if_the_rest_are_a_live_majority() {
    let mut cluster = Cluster::of(&["a", "b", "c"]).await;
    run("can-stop a", &cluster.address("b")).await.printed("a can stop: a majority is up and caught up (b, c)");
    cluster.run("can-stop z").await.failed(1, "there is no member called z");
    // At once, while the leader still takes c to be up.
    cluster.stop("c").await;
    cluster.run("can-stop b --timeout 1s").await.failed(1, "no majority without c");
    cluster.run("can-stop c").await.printed("c can stop");
    let endpoints = cluster.peers();
    tokio::join!(run("can-stop b", &endpoints), cluster.start("c")).0.printed("b can stop");
    cluster.run("member remove c").await.printed("c is removed");
    cluster.run("can-stop b").await.failed(1, "there is no majority of the voters without it");
}
