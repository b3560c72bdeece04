//! Machines that are slow, that panic, or that cannot read the log.

use crate::{open_session, sealed};
use regnal_core::{Entry, LogPosition, LogWrite, Payload};
use regnal_node::testing::Cluster;
use regnal_node::{ReadError, WriteError};
use regnal_replica::machine::{Context, Postcard, StateMachine, Whole};
use regnal_replica::store::{LogStore, Write};
use regnal_replica::wire::Wire;
use regnal_replica::{Cause, Fault, Record, SealedBatch};
use regnal_tests::Command::{Append, Panic};
use regnal_tests::{Gate, Ledger, append, assert_holds, cluster_of, in_memory, steady};
use std::time::Duration;

#[tokio::test]
async fn an_entry_that_cannot_be_decoded_stops_the_node_at_every_start() {
    for is_a_record in [false, true] {
        let mut cluster = in_memory().start(1).await;
        let commands = [[99]].into_iter().collect();
        let newer_command = SealedBatch { commands, ..sealed(open_session(&cluster["a"]).await, 0, 0) };
        let data = if is_a_record { Record::Write(newer_command).encode() } else { vec![0xff; 8].into() };
        cluster.crash("a").await;
        let mut store = cluster.disk("a").clone();
        let end = store.stored().unwrap().last;
        let last = store.entries(end, end, 1).unwrap().remove(0);
        let position = LogPosition { index: end.next(), ..last.position };
        let entries = vec![Entry { position, payload: Payload::Data(data), ..last }];
        store.write(&[Write { log: LogWrite { entries, ..LogWrite::default() }, ..Write::default() }]).unwrap();
        for _ in 0..2 {
            cluster.restart("a").await;
            assert!(cluster["a"].write(Append(1)).await.is_err());
            let fault = cluster.stopped("a").await.unwrap_err();
            assert!(matches!(fault, Fault::Undecodable { index, .. } if index == position.index), "{fault}");
        }
    }
}

async fn check_a_panic<const QUICK: bool>() {
    let mut cluster: Cluster<Ledger<QUICK>> = cluster_of(Ledger::default).tune(steady).start(1).await;
    append(&cluster["a"], [1]).await;
    let (node, index) = (cluster["a"].clone(), cluster["a"].status().await.last.next());
    let writes = tokio::join!(node.write(Append(2)), node.write(Panic), node.write(Append(3)));
    assert_eq!(<[_; 3]>::from(writes), [(); 3].map(|()| Err(WriteError::Unknown(Cause::Stopped))));
    let Err(Fault::Machine { at, cause }) = cluster.stopped("a").await else { panic!("it stopped for another reason") };
    assert_eq!((at.index, at.offset, &*cause), (index, 1, "it panicked: as it was told to"));
    assert_eq!(node.write(Append(4)).await, Err(WriteError::NotApplied(Cause::Stopped)));
    assert_eq!(node.read_stale(()).await, Err(ReadError(Cause::Stopped)));
}

#[tokio::test]
async fn a_panic_in_the_machine_stops_the_node_names_the_position_and_leaves_no_caller_waiting() {
    check_a_panic::<false>().await;
    check_a_panic::<true>().await;
}

#[tokio::test]
async fn a_slow_machine_causes_no_election() {
    let gates = [(); 3].map(|()| Gate::default());
    let unused = parking_lot::Mutex::new(gates.to_vec());
    let cluster = cluster_of(move || Ledger::behind(unused.lock().remove(0))).start(3).await;
    let (holds, node) = (gates.each_ref().map(Gate::hold), cluster["a"].clone());
    let write = tokio::spawn(async move { node.write(Append(1)).await });
    cluster.wait_until("every machine to be busy", async || holds.iter().all(|hold| hold.has_caught())).await;
    // All that still runs is on this thread, so from here on the machine's speed plays no part.
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(2)).await;
    let leader = cluster.leader().await;
    let term = cluster[leader].status().await.term;
    tokio::time::sleep(Duration::from_secs(10)).await;
    assert_eq!((cluster.leader().await, cluster[leader].status().await.term), (leader, term));
    tokio::time::resume();
    drop(holds);
    assert_eq!(write.await.unwrap(), Ok(1));
    assert_holds(&cluster, [1]).await;
    cluster.finish().await;
}

/// A quick machine, which replies whether it runs on the apply thread.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
struct Whereabouts;

impl StateMachine for Whereabouts {
    const NAME: &str = "whereabouts";
    const QUICK: bool = true;
    type Command = String;
    type Reply = bool;
    type Query = ();
    type Answer = ();
    type Codec = Postcard;
    type Snapshot = Whole;

    fn apply(&mut self, _: &Context, _: String) -> bool {
        std::thread::current().name() == Some("regnal-apply")
    }

    fn query(&self, (): ()) {}
}

#[tokio::test]
async fn a_quick_machine_leaves_the_task_that_sends_heartbeats_when_it_has_much_to_apply() {
    let cluster = cluster_of(Whereabouts::default).tune(steady).start(1).await;
    assert_eq!(cluster["a"].write(String::new()).await, Ok(false));
    assert_eq!(cluster["a"].write("x".repeat(600 << 10)).await, Ok(true));
    cluster.finish().await;
}
