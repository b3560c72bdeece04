//! A node or a lane that is slow must not hold up callers who could be served.

use crate::eager_snapshots;
use regnal_node::transport::{Lanes, Rule};
use regnal_node::{ReadError, Start, WriteError};
use regnal_replica::machine::{Capture, Context, Postcard, Snapshotter, StateMachine};
use regnal_replica::{Cause, Request, Response};
use regnal_tests::{Gate, Ledger, append, assert_holds, cluster_of, steady};
use std::io::{self, Read};
use std::time::Duration;
use tokio::task::JoinSet;

/// Counts its commands, and replies with as many bytes as it is asked for. A restore passes the gate.
#[derive(Default)]
struct Spout {
    count: u64,
    gate: Gate,
}

impl StateMachine for Spout {
    const NAME: &str = "spout";
    type Command = usize;
    type Reply = String;
    type Query = ();
    type Answer = u64;
    type Codec = Postcard;
    type Snapshot = Spout;

    fn apply(&mut self, _: &Context, bytes: usize) -> String {
        self.count += 1;
        "x".repeat(bytes)
    }

    fn query(&self, (): ()) -> u64 {
        self.count
    }
}

impl Snapshotter<Spout> for Spout {
    fn capture(&Spout { count, .. }: &Spout) -> Capture {
        Box::new(move |out| out.write_all(&count.to_le_bytes()))
    }

    fn restore(spout: &mut Spout, from: &mut dyn Read) -> io::Result<()> {
        spout.gate.pass();
        let mut count = [0; 8];
        from.read_exact(&mut count).map(|()| spout.count = u64::from_le_bytes(count))
    }
}

#[tokio::test]
async fn a_batch_ends_where_its_replies_grow_too_large_and_the_rest_is_not_applied() {
    let cluster = cluster_of(Spout::default).tune(steady).start(3).await;
    let write = |_| {
        let node = cluster["b"].clone();
        async move { node.write(1 << 20).await.map(|reply| reply.len()) }
    };
    let results = (0..100).map(write).collect::<JoinSet<_>>().join_all().await;
    let count = |wanted: Result<usize, WriteError>| results.iter().filter(|result| **result == wanted).count();
    assert_eq!((count(Ok(1 << 20)), count(Err(WriteError::NotApplied(Cause::Overloaded)))), (16, 84));
    for name in cluster.names() {
        assert_eq!(cluster[name].read(()).await, Ok(16));
    }
    cluster.finish().await;
}

#[tokio::test]
async fn a_leader_that_is_still_restoring_gives_way() {
    let gate = Gate::default();
    let shared = gate.clone();
    let machine = move || Spout { count: 0, gate: shared.clone() };
    let mut cluster = cluster_of(machine).tune(steady).tune(eager_snapshots).start(3).await;
    cluster.crash("c").await;
    for _ in 0..200 {
        cluster["a"].write(0).await.unwrap();
    }
    let hold = gate.hold();
    cluster.restart("c").await;
    cluster.wait_until("the restore to begin", async || hold.has_caught()).await;
    let term = cluster["a"].status().await.term;
    let is_handed_over = async || {
        cluster["a"].raw().attempt(Request::Transfer("c".into())).await;
        cluster["a"].status().await.term > term
    };
    cluster.wait_until("the handover", is_handed_over).await;
    assert_eq!(cluster["a"].write(1).await, Ok("x".into()));
    drop(hold);
    assert_eq!(cluster["c"].read(()).await, Ok(201));
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_forwarded_write_is_taken_although_sessions_that_open_overtake_it() {
    let cluster = cluster_of(Ledger::<true>::default).tune(steady).start(3).await;
    append(&cluster["b"], [1]).await;
    cluster.faults().add(Rule::delay(Duration::from_millis(50), Duration::ZERO).from("b").on(Lanes::Bulk));
    let open_sessions = async {
        loop {
            tokio::time::sleep(Duration::from_millis(10)).await;
            assert!(matches!(cluster["b"].raw().attempt(Request::Open).await, Response::Opened(_)));
        }
    };
    tokio::select! {
        () = append(&cluster["b"], [2]) => {}
        () = open_sessions => {}
    }
    assert_holds(&cluster, [1, 2]).await;
    cluster.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_is_told_when_its_node_is_stuck_behind_the_leader() {
    let cluster = cluster_of(Ledger::<true>::default).tune(steady).start(3).await;
    let mut subscription = cluster["c"].subscribe(Start::Now).await.unwrap();
    cluster.faults().add(Rule::cut().to("c").on(Lanes::Bulk));
    append(&cluster["a"], [1]).await;
    let told = tokio::time::timeout(Duration::from_secs(3600), subscription.next()).await.expect("it was never told");
    assert!(matches!(told, Err(ReadError(Cause::NotReady(_) | Cause::TimedOut))), "{told:?}");
    cluster.heal();
    assert_eq!(subscription.next().await.unwrap().reply, 1);
    cluster.finish().await;
}
