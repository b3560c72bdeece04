use crate::support::{Cluster, run};
use regnal::{Change, Fault, Peer};

#[tokio::test]
async fn a_node_is_added_promoted_demoted_and_removed() {
    let mut cluster = Cluster::of(&["a", "b", "c"]).await;
    cluster.reserve("d");
    cluster.run(&format!("member add {},", cluster.peer("d").to_uppercase())).await.printed("d is invited");
    assert_eq!(cluster.members().await, "a voter, b voter, c voter, d invited");
    cluster.run("member promote d --timeout 1s").await.timed_out("d has not joined yet");

    let endpoints = cluster.peers();
    tokio::join!(run("member promote d", &endpoints), cluster.start("d")).0.printed("d is a voter");
    assert_eq!(cluster.members().await, "a voter, b voter, c voter, d voter");
    cluster.run("member demote b,C").await.printed("b is a learner\nc is a learner");
    assert_eq!(cluster.members().await, "a voter, b learner, c learner, d voter");
    run("member list", &cluster.address("c")).await.printed("voter, leader");
    cluster.run("member remove a b").await.printed("a is removed");
    assert_eq!(cluster.members().await, "c learner, d voter");
    assert!(matches!(cluster.nodes["a"].stopped().await, Err(Fault::Retired)));
}

#[tokio::test]
async fn a_replacement_that_times_out_removes_nobody_and_can_be_finished() {
    let mut cluster = Cluster::of(&["a", "b", "c"]).await;
    ["d", "e"].into_iter().for_each(|name| cluster.reserve(name));
    let new = format!("{} {}", cluster.peer("d"), cluster.peer("e"));
    cluster.run(&format!("member replace a z {new}")).await.failed(1, "there is no member called z");
    assert_eq!(cluster.members().await, "a voter, b voter, c voter");
    cluster.run(&format!("member replace a b {new} --timeout 1s")).await.timed_out("give the same command again");
    assert_eq!(cluster.members().await, "a voter, b voter, c voter, d invited, e invited");
    cluster.start("d").await;
    cluster.start("e").await;
    cluster.run(&format!("member replace a b {new}")).await.printed("e is a voter\na is removed");
    assert_eq!(cluster.members().await, "c voter, d voter, e voter");
}

#[tokio::test]
async fn a_member_moves_to_a_new_address() {
    let mut cluster = Cluster::of(&["a", "b", "c"]).await;
    cluster.stop("c").await;
    let old = cluster.address("c");
    cluster.reserve("c");
    cluster.run(&format!("member address {}", cluster.peer("c"))).await.printed(&cluster.address("c"));
    assert!(!cluster.run("member list").await.stdout.contains(&old));
    cluster.start("c").await;
    cluster.run("transfer c").await.printed("c leads");
}

#[tokio::test]
async fn a_change_that_makes_no_sense_is_refused_with_the_reason() {
    let mut cluster = Cluster::of(&["a", "b", "c"]).await;
    let clash = format!("member add d={}", cluster.address("a"));
    let itself = format!("member replace c {}", cluster.peer("c"));
    for (line, status, why) in [
        ("member add d", 2, "write NAME=HOST:PORT"),
        ("member add d=localhost", 2, "it has no port"),
        ("member address c=localhost:0", 2, "port 0"),
        ("member remove ,", 2, "at least one member"),
        ("member remove b b", 2, "only one thing to b"),
        ("member replace c", 2, "an old member and a new node"),
        (&itself, 2, "only one thing to c"),
        ("member remove z", 1, "there is no member called z"),
        ("member remove a b c", 1, "it has no voter"),
        (&clash, 1, "is the address of a"),
    ] {
        cluster.run(line).await.failed(status, why);
    }
    cluster.stop("c").await;
    cluster.run("can-stop b --timeout 2500ms").await.failed(1, "without c");
    cluster.run("member remove b").await.failed(1, "no live majority, since there is no answer from c");
    assert_eq!(cluster.members().await, "a voter, b voter, c voter");
}

#[tokio::test]
async fn text_from_a_node_stays_text() {
    let cluster = Cluster::of(&["a", "b"]).await;
    // It has no port, so nothing ever connects to it.
    let add = vec![Peer { name: "c".into(), address: "right\u{202e}to-left".into() }];
    cluster.nodes["a"].change_members(Change { add, ..Change::default() }).await.unwrap();
    cluster.run("member list").await.printed(r"right\u{202e}to-left");
    cluster.run("member list --json").await.printed(r"right\u202eto-left");
    cluster.run(&format!("member add c={}", cluster.address("a"))).await.failed(1, r"at right\u{202e}to-left");
}
