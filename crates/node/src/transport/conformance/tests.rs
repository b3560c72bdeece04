//! The suite passes transports that are right, and catches each that is wrong in one way.

use super::*;
use crate::transport::{Inbox, MemoryNetwork, MemoryTransport};
use parking_lot::Mutex;
use regnal_core::{Body, Message};
use regnal_replica::wire::Wire;
use regnal_replica::{Content, Lane, MAX_PACKET_BYTES, Packet};
use std::{collections::BTreeSet, pin::Pin, sync::Arc, sync::mpsc};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Quirk {
    None,
    LosesAndRepeats,
    ForgetsTheRecipient,
    KnowsNoOffer,
    HasNoBulkLane,
    Broadcasts,
    IsOneByteShort,
    Hoards,
    Blocks,
    NeverRedials,
    ClosesWithoutFreeing,
    DropsWithoutFreeing,
}

struct Quirky {
    inner: MemoryTransport,
    quirk: Quirk,
    address: String,
    taken: Arc<Mutex<BTreeSet<String>>>,
    sends: u64,
    hoard: Vec<Packet>,
    given_up: BTreeSet<Arc<str>>,
    is_closed: bool,
    /// Nothing comes, and it hangs up when the test ends.
    never: Arc<Mutex<mpsc::Receiver<()>>>,
}

impl Transport for Quirky {
    fn start(&mut self, inbox: Arc<dyn Inbox>) {
        self.inner.start(inbox);
    }

    fn send(&mut self, address: &Arc<str>, mut packet: Packet) {
        self.sends += 1;
        let is_absent = !self.taken.lock().contains(&**address);
        match self.quirk {
            Quirk::LosesAndRepeats if self.sends.is_multiple_of(8) => return,
            Quirk::LosesAndRepeats => self.inner.send(address, packet.clone()),
            Quirk::ForgetsTheRecipient => packet.to = None,
            Quirk::KnowsNoOffer if matches!(packet.content, Content::Raft(Message { body: Body::Offer(_), .. })) => {
                return;
            }
            Quirk::HasNoBulkLane if packet.lane() == Lane::Bulk => return,
            Quirk::Broadcasts => {
                self.taken.lock().iter().for_each(|other| self.inner.send(&other.as_str().into(), packet.clone()));
            }
            Quirk::IsOneByteShort if packet.encode().len() >= MAX_PACKET_BYTES => return,
            Quirk::Hoards if is_absent && packet.lane() == Lane::Bulk => return self.hoard.push(packet),
            Quirk::Blocks if is_absent => drop(self.never.lock().recv()),
            Quirk::NeverRedials if is_absent => drop(self.given_up.insert(address.clone())),
            _ => {}
        }
        if !self.given_up.contains(address) {
            self.inner.send(address, packet);
        }
    }

    fn close(mut self: Box<Self>) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        self.is_closed = true;
        Box::pin(async {})
    }
}

impl Drop for Quirky {
    fn drop(&mut self) {
        if self.quirk != if self.is_closed { Quirk::ClosesWithoutFreeing } else { Quirk::DropsWithoutFreeing } {
            self.taken.lock().remove(&self.address);
        }
    }
}

async fn try_out(quirk: Quirk, rules: &[Rule], patience: Duration) -> Result<(), Violation> {
    let (network, taken, mut count) = (MemoryNetwork::default(), Arc::new(Mutex::new(BTreeSet::new())), 0);
    let (_hangs_up, never) = mpsc::channel();
    let never = Arc::new(Mutex::new(never));
    let listen = |address: Option<&str>| {
        count += 1;
        let address = address.map_or_else(|| count.to_string(), str::to_owned);
        if !taken.lock().insert(address.clone()) {
            return Err("the address is in use".into());
        }
        let transport = Quirky {
            inner: network.transport(&address),
            quirk,
            address: address.clone(),
            taken: taken.clone(),
            sends: 0,
            hoard: Vec::new(),
            given_up: BTreeSet::new(),
            is_closed: false,
            never: never.clone(),
        };
        Ok((transport, address))
    };
    check_rules(rules, patience, listen).await
}

async fn assert_caught(quirk: Quirk, rule: Rule, patience: Duration, detail: &str) {
    let violation = try_out(quirk, &[rule], patience).await.expect_err(&format!("{quirk:?} passed"));
    assert!(violation.detail.contains(detail), "{quirk:?}: {violation}");
}

#[tokio::test]
async fn the_memory_transport_passes_even_if_it_loses_and_repeats() {
    for quirk in [Quirk::None, Quirk::LosesAndRepeats] {
        try_out(quirk, &Rule::ALL, PATIENCE).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_transport_that_delivers_wrongly_is_caught() {
    for (quirk, rule, detail) in [
        (Quirk::ForgetsTheRecipient, Rule::EveryKind, "never sent"),
        (Quirk::KnowsNoOffer, Rule::EveryKind, "Offer"),
        (Quirk::HasNoBulkLane, Rule::Addressing, "a chunk of 5 bytes with stamp 0 did not arrive"),
        (Quirk::Broadcasts, Rule::Addressing, "never sent"),
        (Quirk::NeverRedials, Rule::Restart, "did not arrive"),
        (Quirk::ClosesWithoutFreeing, Rule::Closing, "in use"),
        (Quirk::DropsWithoutFreeing, Rule::Dropping, "in use"),
    ] {
        assert_caught(quirk, rule, PATIENCE, detail).await;
    }
    assert_caught(Quirk::IsOneByteShort, Rule::Largest, Duration::from_millis(30), "did not arrive").await;
}

#[tokio::test]
async fn a_transport_that_hoards_or_blocks_for_an_absent_peer_is_caught() {
    assert_caught(Quirk::Hoards, Rule::AbsentPeer, PATIENCE, "it keeps").await;
    assert_caught(Quirk::Blocks, Rule::AbsentPeer, Duration::from_millis(100), "sending did not end").await;
}
