use crate::load::Load;
use crate::support::{PATIENCE, THREE, call, client, cluster, serve};
use regnal::{Change, Peer};

#[tokio::test]
async fn growing_to_five_and_shrinking_to_three_fails_no_write_and_the_removed_say_why_they_stop() {
    let mut nodes = cluster(&THREE).await;
    let newcomers = ["d", "e"];
    newcomers.into_iter().for_each(|name| nodes.reserve(name).unwrap());
    let (load, admin) = (Load::start(&nodes.peers()), client(&nodes.peers(), PATIENCE));
    load.progress().await;

    let add = newcomers.map(|name| Peer { name: name.into(), address: nodes.address(name).into() }).into();
    admin.change_members(Change { add, ..Change::default() }).await.unwrap();
    newcomers.into_iter().for_each(|name| nodes.start(name).unwrap());
    admin.change_members(Change { promote: newcomers.map(Into::into).into(), ..Change::default() }).await.unwrap();
    let leader = nodes.leader().await.unwrap();
    assert_eq!(leader.membership.incoming().count(), 5);
    load.progress().await;

    let remove = vec![leader.name.clone(), if &*leader.name == "b" { "c" } else { "b" }.into()];
    admin.change_members(Change { remove: remove.clone(), ..Change::default() }).await.unwrap();
    for name in &remove {
        assert_eq!(nodes.ended(name).await.unwrap().code(), Some(1));
        assert!(nodes.log(name).contains("error: this node was removed from its cluster"));
        serve(&nodes, name, name, &nodes.peers()).await.failed(1, "this node was removed from its cluster");
    }
    assert_eq!(nodes.leader().await.unwrap().membership.seats.len(), 3);
    assert_eq!(load.audit().await, []);
}

#[tokio::test]
async fn a_second_process_under_a_live_members_name_is_refused() {
    let mut nodes = cluster(&THREE).await;
    let (before, peers) = (nodes.leader().await.unwrap(), nodes.peers());
    nodes.reserve("elsewhere").unwrap();
    for name in THREE {
        let peers = peers.replace(nodes.address(name), nodes.address("elsewhere"));
        let second = serve(&nodes, name, &format!("second-{name}"), &peers).await;
        second.failed(1, &format!("a live member of the cluster is already called {name}"));
    }
    assert_eq!(nodes.leader().await.unwrap().membership, before.membership);
    call(&nodes, &["add", "1"]).await.printed("1");
}

#[tokio::test]
async fn a_peer_from_another_cluster_is_refused_and_neither_cluster_changes() {
    let (mut ours, mut theirs) = (cluster(&THREE).await, cluster(&THREE).await);
    call(&ours, &["add", "1"]).await.printed("1");
    call(&theirs, &["add", "500"]).await.printed("500");
    // Our c starts on their c's disk.
    ours.wipe("c").unwrap();
    THREE.into_iter().for_each(|name| theirs.kill(name));
    std::fs::rename(theirs.data("c"), ours.data("c")).unwrap();
    ours.start("c").unwrap();
    ours.logged("c", "it belongs to cluster").await.unwrap();
    ours.logged("a", "it belongs to cluster").await.unwrap();
    call(&ours, &["add", "1"]).await.printed("2");

    ours.kill("c");
    std::fs::rename(ours.data("c"), theirs.data("c")).unwrap();
    ["b", "c"].into_iter().for_each(|name| theirs.start(name).unwrap());
    call(&theirs, &["get", "--timeout", "30s"]).await.printed("500");
}
