use regnal_node::testing::Cluster;
use regnal_replica::machine::{Context, Postcard, StateMachine, Whole};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Panics when it is told to.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Fuse;

impl StateMachine for Fuse {
    const NAME: &str = "fuse";
    const QUICK: bool = true;
    type Command = ();
    type Reply = ();
    type Query = ();
    type Answer = ();
    type Codec = Postcard;
    type Snapshot = Whole;

    fn apply(&mut self, _: &Context, _: ()) {
        panic!("blown");
    }

    fn query(&self, _: ()) {}
}

#[tokio::test(start_paused = true)]
async fn the_leader_is_never_one_that_is_cut_off() {
    let cluster = Cluster::builder(Fuse::default).start(3).await;
    let old = cluster.leader().await;
    cluster.isolate(old);
    assert_ne!(cluster.leader().await, old);
}

#[tokio::test(start_paused = true)]
#[should_panic = "waited 5s for a leader\n  a: not running\n  b: not running\n  c: candidate in term 1, led by nobody"]
async fn a_wait_that_expires_says_how_each_node_stood() {
    let mut cluster = Cluster::builder(Fuse::default).patience(Duration::from_secs(5)).start(3).await;
    cluster.isolate("a");
    cluster.isolate("b");
    cluster.crash("a").await;
    cluster.crash("b").await;
    cluster.leader().await;
}

#[tokio::test]
#[should_panic = "a had stopped by itself: the state machine failed at"]
async fn a_failure_that_the_test_overlooked_fails_it_at_the_finish() {
    let cluster = Cluster::builder(Fuse::default).start(1).await;
    let _ = cluster["a"].write(()).await;
    cluster.finish().await;
}

#[tokio::test]
#[should_panic = "there is no node \"z\", only [\"a\"]"]
async fn a_cut_of_a_node_that_does_not_exist_is_refused() {
    Cluster::builder(Fuse::default).start(1).await.cut("a", "z");
}
