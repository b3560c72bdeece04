use parking_lot::Mutex;
use regnal_clock::Time;
use regnal_core::{Member, NodeId};
use regnal_node::testing::Network;
use regnal_node::transport::{
    Faults, Faulty, Inbox, Lanes, MemoryNetwork, MemoryTransport, Rule, Transport, conformance,
};
use regnal_replica::{Batch, Content, Lane, Packet, Response, Ticket};
use std::{sync::Arc, time::Duration};
use tokio::time::sleep;

const SECOND: Duration = Duration::from_secs(1);
/// Stands for a closed link among the stamps.
const CLOSED: u64 = u64::MAX;

#[derive(Default)]
struct Stamps(Mutex<Vec<u64>>);

impl Inbox for Stamps {
    fn deliver(&self, packet: Packet) {
        self.0.lock().push(packet.stamp.0);
    }

    fn link_closed(&self, _: NodeId) {
        self.0.lock().push(CLOSED);
    }
}

struct End {
    me: Arc<Member>,
    transport: Faulty<MemoryTransport>,
    stamps: Arc<Stamps>,
}

impl End {
    fn send(&mut self, to: &str, lane: Lane, stamps: impl IntoIterator<Item = u64>) {
        let response = if lane == Lane::Bulk { Response::Replies(Batch::default()) } else { Response::Done };
        let content = Content::Answer { ticket: Ticket::default(), response };
        for stamp in stamps.into_iter().map(Time) {
            let packet = Packet { cluster: None, from: self.me.clone(), to: None, stamp, content: content.clone() };
            self.transport.send(&to.into(), packet);
        }
    }

    fn arrived(&self) -> Vec<u64> {
        std::mem::take(&mut self.stamps.0.lock())
    }
}

fn ends(seed: u64, rules: Vec<Rule>) -> (Faults, [End; 3]) {
    let (network, faults) = (MemoryNetwork::default(), Faults::new(seed));
    faults.set(rules);
    let ends = [(1, "a"), (2, "b"), (3, "c")].map(|(id, name)| {
        let (mut transport, stamps) =
            (Faulty::new(network.transport(name), name, faults.clone()), Arc::<Stamps>::default());
        transport.start(stamps.clone());
        End { me: Member { id: NodeId(id), name: name.into(), address: name.into() }.into(), transport, stamps }
    });
    (faults, ends)
}

#[tokio::test]
async fn a_faulty_transport_conforms() {
    let (mut network, faults) = (MemoryNetwork::default(), Faults::new(1));
    faults.set(vec![Rule::lose(5), Rule::repeat(20), Rule::delay(Duration::ZERO, Duration::from_millis(2))]);
    let listen = |address: Option<&str>| {
        network.listen(address).map(|(inner, address)| (Faulty::new(inner, "any", faults.clone()), address))
    };
    conformance::check(listen).await.unwrap();
}

#[tokio::test]
async fn a_cut_takes_only_its_direction_and_lane_until_it_is_healed() {
    let (faults, [mut a, mut b, mut c]) = ends(0, vec![Rule::cut().from(" A").to("b").on(Lanes::Bulk)]);
    a.send("b", Lane::Bulk, [1]);
    a.send("b", Lane::Control, [2]);
    c.send("b", Lane::Bulk, [3]);
    a.send("c", Lane::Bulk, [4]);
    b.send("a", Lane::Bulk, [5]);
    faults.heal();
    a.send("b", Lane::Bulk, [6]);
    assert_eq!([a.arrived(), b.arrived(), c.arrived()], [vec![5], vec![2, 3, 6], vec![4]]);
    assert_eq!(faults.harmed(), 1);
}

#[tokio::test]
async fn a_closed_link_is_not_heard_of_across_a_cut() {
    let (faults, [mut a, b, c]) = ends(0, Vec::new());
    a.send("b", Lane::Control, [1]);
    a.send("c", Lane::Control, [1]);
    faults.set(vec![Rule::cut().from("a").to("b").on(Lanes::Control), Rule::cut().to("c").on(Lanes::Bulk)]);
    drop(a);
    faults.heal();
    assert_eq!([b.arrived(), c.arrived()], [vec![1], vec![1, CLOSED]]);
}

#[tokio::test(start_paused = true)]
async fn a_delay_keeps_the_order_and_a_cut_takes_what_is_on_its_way() {
    let (faults, [mut a, b, c]) = ends(0, vec![Rule::delay(2 * SECOND, Duration::ZERO)]);
    a.send("b", Lane::Control, 0..3);
    a.send("c", Lane::Control, 0..3);
    drop(a);
    sleep(SECOND).await;
    assert_eq!(b.arrived(), []);
    faults.add(Rule::cut().to("c"));
    sleep(2 * SECOND).await;
    assert_eq!([b.arrived(), c.arrived()], [vec![0, 1, 2, CLOSED], vec![]]);
}

#[tokio::test(start_paused = true)]
async fn chance_keeps_to_its_rates_and_its_seed() {
    let run = async |seed| {
        let (_, [mut a, b, c]) =
            ends(seed, vec![Rule::lose(30), Rule::repeat(50), Rule::delay(Duration::ZERO, SECOND)]);
        a.send("b", Lane::Control, 0..1000);
        a.send("c", Lane::Control, 0..1000);
        sleep(2 * SECOND).await;
        [b.arrived(), c.arrived()]
    };
    let [mut at_b, at_c] = run(1).await;
    assert!(at_b == run(1).await[0] && at_b != run(2).await[0] && at_b != at_c && !at_b.is_sorted());
    let arrivals = at_b.len();
    at_b.sort();
    at_b.dedup();
    assert!((650..750).contains(&at_b.len()) && (300..400).contains(&(arrivals - at_b.len())));
}

#[tokio::test(start_paused = true)]
async fn delayed_packets_take_bounded_memory_for_each_lane() {
    let (_, [mut a, b, _]) =
        ends(0, vec![Rule::delay(SECOND, Duration::ZERO), Rule::delay(Duration::MAX, Duration::MAX).to("c")]);
    a.send("c", Lane::Bulk, [0]);
    a.send("b", Lane::Bulk, 1..300_000);
    a.send("b", Lane::Control, [0]);
    sleep(2 * SECOND).await;
    let arrived = b.arrived();
    assert!(arrived.len() < 200_000 && arrived.last() == Some(&0));
}
