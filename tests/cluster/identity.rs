//! Lost disks, old disks, and nodes that are not who they should be.

use crate::membership::remove;
use crate::{roster, wait_for_roster};
use regnal_core::Peer;
use regnal_node::Node;
use regnal_node::testing::Cluster;
use regnal_node::transport::MemoryNetwork;
use regnal_replica::machine::{Context, Postcard, StateMachine, Whole};
use regnal_replica::store::MemoryStore;
use regnal_replica::{Change, Config, Fault, Peers, Role};
use regnal_tests::Command::Append;
use regnal_tests::{Ledger, RiggedDisk, append, assert_holds, cluster_of, in_memory, items_on, on_grpc, steady};
use std::time::Duration;

/// On the paused clock, long enough for anything that is going to happen.
const AGES: Duration = Duration::from_secs(10);

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Other;

impl StateMachine for Other {
    const NAME: &str = "other";
    // A paused clock does not wait for an apply thread.
    const QUICK: bool = true;
    type Command = ();
    type Reply = ();
    type Query = ();
    type Answer = ();
    type Codec = Postcard;
    type Snapshot = Whole;

    fn apply(&mut self, _: &Context, _: ()) {}

    fn query(&self, _: ()) {}
}

/// For the paused clock.
async fn three_on(network: &MemoryNetwork) -> Cluster<Ledger<true>> {
    let cluster = cluster_of(Ledger::default).network(network.clone()).start(3).await;
    append(&cluster["a"], [1]).await;
    cluster.converge().await;
    cluster
}

/// The same peer list, but for this node's own address.
fn moved_to(config: &Config, address: &str) -> Config {
    let moved = Peer { address: address.into(), ..config.me().clone() };
    let peers = config.peers().iter().map(|peer| if peer == config.me() { &moved } else { peer });
    Config::new(&moved.name, Peers::new(peers.cloned()).unwrap()).unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_node_in_turn_heals_from_a_lost_disk_under_a_new_id() {
    let mut cluster = on_grpc().start(3).await;
    for (name, item) in cluster.names().into_iter().zip(1..) {
        let old_id = cluster[name].status().await.id;
        cluster.wipe(name).await;
        append(&cluster[name], [item]).await;
        for viewer in cluster.names() {
            let is_healed = |status: &_| roster(status) == "a b c" && status.membership.retired.contains(&old_id);
            cluster.wait_for(viewer, "see the old id replaced", is_healed).await;
        }
    }
    assert_holds(&cluster, 1..=3).await;
    cluster.finish().await;
}

/// The first three still have the peer list that they were founded with.
async fn three_grown_to_five() -> Cluster<Ledger<true>> {
    let mut cluster = three_on(&MemoryNetwork::default()).await;
    let promote = vec![cluster.add().await.into(), cluster.add().await.into()];
    cluster["a"].change_members(Change { promote, ..Change::default() }).await.unwrap();
    cluster.converge().await;
    cluster
}

#[tokio::test(start_paused = true)]
async fn founders_that_all_lose_their_disks_found_nothing_beside_later_members() {
    for (leader, downtime) in [("a", Duration::ZERO), ("a", AGES), ("d", Duration::ZERO), ("d", AGES)] {
        let mut cluster = three_grown_to_five().await;
        cluster["a"].transfer_leadership(leader).await.unwrap();
        for name in ["a", "b", "c"] {
            cluster.swap_disk(name, MemoryStore::default()).await;
        }
        tokio::time::sleep(downtime).await;
        for name in ["a", "b", "c"] {
            cluster.restart(name).await;
        }
        assert!(cluster["a"].with_timeout(AGES).read(()).await.is_err(), "it served an empty state");
        // Once heard of, the survivors are not forgotten.
        cluster.partition(&["a", "b", "c"], &["d", "e"]);
        assert!(cluster["a"].with_timeout(AGES).read(()).await.is_err(), "it served an empty state");
        cluster.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_heals_though_all_its_listed_peers_have_left() {
    let mut cluster = three_on(&MemoryNetwork::default()).await;
    cluster.crash("b").await;
    let promote = vec![cluster.add().await.into(), cluster.add().await.into()];
    cluster["a"].change_members(Change { promote, ..remove(&["b", "c"]) }).await.unwrap();
    assert!(matches!(cluster.stopped("c").await, Err(Fault::Retired)));
    let old_id = cluster["a"].status().await.id;
    // It hears first from b, which knows of neither its removal nor the newcomers.
    cluster.partition(&["a", "b"], &["d", "e"]);
    cluster.wipe("a").await;
    cluster.restart("b").await;
    assert!(cluster["a"].with_timeout(AGES).read(()).await.is_err());
    cluster.crash("b").await;
    cluster.heal();
    let is_healed = |status: &_| roster(status) == "a d e" && status.membership.retired.contains(&old_id);
    cluster.wait_for("a", "take its seat back", is_healed).await;
    assert_holds(&cluster, [1]).await;
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_misses_a_member_does_not_disturb_a_new_one_at_its_address() {
    let network = MemoryNetwork::default();
    let mut old = three_on(&network).await;
    old.crash("c").await;
    // The name is that of a live member of the old cluster, and the others are unknown to it.
    let peers: Peers = format!("b={},x=x", old.peer("c").address).parse().unwrap();
    let mut nodes = Vec::new();
    for name in ["b", "x"] {
        let config = Config::new(name, peers.clone()).unwrap();
        let transport = network.transport(&config.me().address);
        nodes.push(Node::start_with(config, Other, MemoryStore::default(), transport).await.unwrap());
    }
    nodes[0].write(()).await.unwrap();
    old.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_wiped_node_helps_no_node_that_lacks_a_write_to_lead() {
    let mut cluster = three_on(&MemoryNetwork::default()).await;
    cluster.isolate("c");
    append(&cluster["a"], [2]).await;
    cluster.crash("a").await;
    cluster.wipe("b").await;
    cluster.heal();
    assert!(cluster["c"].with_timeout(AGES).read(()).await.is_err());
    assert_eq!(cluster["b"].status().await.role, Role::Joining);
    cluster.restart("a").await;
    assert_holds(&cluster, [1, 2]).await;
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn with_a_majority_wiped_nothing_is_served_until_a_disk_comes_back() {
    let mut cluster = three_on(&MemoryNetwork::default()).await;
    let disk = cluster.swap_disk("b", MemoryStore::default()).await;
    cluster.wipe("a").await;
    cluster.restart("b").await;
    for name in cluster.names() {
        let hasty = cluster[name].with_timeout(AGES);
        assert!(hasty.write(Append(100)).await.is_err() && hasty.read(()).await.is_err(), "{name} serves");
    }
    cluster.swap_disk("b", disk).await;
    cluster.restart("b").await;
    assert_holds(&cluster, [1]).await;
    cluster.finish().await;
}

#[tokio::test]
async fn an_older_copy_of_a_store_is_stopped_and_stays_so() {
    let mut cluster = in_memory().tune(steady).disks::<RiggedDisk>().start(3).await;
    cluster.crash("c").await;
    let older = cluster.disk("c").copy();
    cluster.restart("c").await;
    // The write needs c, so the leader has its acknowledgement.
    cluster.isolate("b");
    append(&cluster["a"], [1]).await;
    cluster.swap_disk("c", older).await;
    cluster.restart("c").await;
    assert!(matches!(cluster.stopped("c").await, Err(Fault::WentBack)));
    assert!(matches!(cluster.try_restart("c").await, Err(Fault::WentBack)));
    cluster.heal();
    assert_holds(&cluster, [1]).await;
    cluster.finish().await;
}

#[tokio::test]
async fn a_store_is_refused_under_another_name_or_machine() {
    let mut cluster = in_memory().start(3).await;
    cluster.crash("c").await;
    let (config, store) = (cluster.config("c").clone(), cluster.disk("c").clone());
    let started = Node::start_with(config, Other, store.clone(), MemoryNetwork::default().transport("c")).await;
    assert_eq!(started.unwrap_err().to_string(), r#"the data belongs to the state machine "ledger", not to "other""#);
    cluster.swap_disk("b", store).await;
    assert_eq!(cluster.try_restart("b").await.unwrap_err().to_string(), "the data belongs to node c, not to b");
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_second_process_under_a_live_members_name_is_refused() {
    let network = MemoryNetwork::default();
    let cluster = three_on(&network).await;
    let members = cluster["a"].status().await.membership;
    for name in cluster.names() {
        let (config, transport) = (moved_to(cluster.config(name), "twin"), network.transport("twin"));
        let twin =
            Node::start_with(config, Ledger::<true>::default(), MemoryStore::default(), transport).await.unwrap();
        let result = cluster.within("the twin to stop", twin.stopped()).await;
        assert!(matches!(&result, Err(Fault::NameTaken(taken)) if **taken == *name), "{result:?}");
    }
    assert_eq!(cluster["a"].status().await.membership, members);
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_of_another_machine_is_turned_away_by_name() {
    let network = MemoryNetwork::default();
    let mut cluster = three_on(&network).await;
    cluster.crash("c").await;
    let (config, transport) = (cluster.config("c").clone(), network.transport(&cluster.peer("c").address));
    let other = Node::start_with(config, Other, MemoryStore::default(), transport).await.unwrap();
    let fault = cluster.within("it to stop", other.stopped()).await.unwrap_err();
    assert_eq!(fault.to_string(), r#"the cluster runs the state machine "ledger", and this node runs "other""#);
    cluster.restart("c").await;
    assert_holds(&cluster, [1]).await;
    cluster.finish().await;
}

/// The clusters have the same names, and logs whose terms and indexes match.
#[tokio::test(start_paused = true)]
async fn a_node_of_another_cluster_at_a_members_address_takes_and_gives_nothing() {
    let network = MemoryNetwork::default();
    let (mut ours, theirs) = (three_on(&network).await, three_on(&network).await);
    append(&theirs["c"], [100]).await;
    theirs.converge().await;
    let (foreign_disk, term) = (theirs.disk("c").clone(), ours["a"].status().await.term);
    theirs.finish().await;
    let disk = ours.swap_disk("c", foreign_disk).await;
    ours.restart("c").await;
    append(&ours["a"], [2, 3]).await;
    assert!(ours["c"].with_timeout(AGES).write(Append(200)).await.is_err());
    assert!(!items_on(&ours["c"]).await.contains(&3));
    assert_eq!((ours["c"].status().await.leader, ours["a"].status().await.term), (None, term));
    ours.config_mut("c").cluster_id = ours["a"].status().await.cluster;
    assert!(ours.try_restart("c").await.unwrap_err().to_string().contains("the data belongs to cluster"));
    ours.swap_disk("c", disk).await;
    ours.restart("c").await;
    assert_holds(&ours, 1..=3).await;
    ours.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_member_at_anothers_address_is_not_counted_as_that_other() {
    let network = MemoryNetwork::default();
    let mut cluster = cluster_of(Ledger::<true>::default).network(network.clone()).start(5).await;
    cluster["a"].transfer_leadership("a").await.unwrap();
    for name in ["b", "c", "d", "e"] {
        cluster.crash(name).await;
    }
    // It listens where b did, and so is handed all that is meant for b.
    let (config, store) = (cluster.config("c").clone(), cluster.disk("c").clone());
    let transport = network.transport(&cluster.peer("b").address);
    let c = Node::start_with(config, Ledger::<true>::default(), store, transport).await.unwrap();
    let last = c.status().await.last;
    assert!(cluster["a"].with_timeout(AGES).write(Append(1)).await.is_err());
    assert_eq!(c.status().await.last, last);
    cluster.finish().await;
}

/// The newcomer replays a log in which its name is first the only voter, and is then removed.
#[tokio::test(start_paused = true)]
async fn a_name_that_is_used_again_is_a_new_member() {
    let mut cluster = cluster_of(Ledger::<true>::default).start(1).await;
    let first = cluster["a"].status().await;
    cluster.config_mut("a").cluster_id = first.cluster;
    cluster.restart("a").await;
    append(&cluster["a"], [1]).await;
    let promote = vec![cluster.add().await.into(), cluster.add().await.into()];
    cluster["b"].change_members(Change { promote, ..remove(&["a"]) }).await.unwrap();
    assert!(matches!(cluster.stopped("a").await, Err(Fault::Retired)));
    let peers = Peers::new(cluster.config("c").peers().to_vec()).unwrap();
    *cluster.config_mut("a") = Config::new("a", peers).unwrap();
    cluster.wipe("a").await;
    assert!(cluster["a"].with_timeout(AGES).read(()).await.is_err(), "it was let in unasked");
    cluster["b"].change_members(Change { add: vec![cluster.peer("a").clone()], ..Change::default() }).await.unwrap();
    let second = wait_for_roster(&cluster, "a", "a? b c").await;
    assert!(second.id != first.id && second.membership.retired == [first.id]);
    assert_holds(&cluster, [1]).await;
    cluster.finish().await;
}
