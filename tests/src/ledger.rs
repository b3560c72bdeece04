use crate::Gate;
use regnal_node::{Node, testing::Cluster};
use regnal_replica::machine::{Context, Postcard, StateMachine, Whole};
use serde::{Deserialize, Serialize};
use std::hash::{DefaultHasher, Hash, Hasher};

/// A list of numbers, in which a write that is lost, repeated or out of order shows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ledger<const QUICK: bool = false> {
    items: Vec<u64>,
    ballast: String,
    /// Every command passes it, until a snapshot is restored.
    #[serde(skip)]
    gate: Gate,
}

/// What a [`Ledger`] can be told.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// Adds an item. The reply is the sum of all items.
    Append(u64),
    /// Makes the state larger. The reply is the size of all that was loaded.
    Load(String),
    /// Makes the machine panic.
    Panic,
    /// Encodes to nothing, and so does not decode.
    Lopsided(#[serde(skip_serializing)] u64),
}

/// All of a [`Ledger`], with its ballast cut short.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The items, in order.
    pub items: Vec<u64>,
    /// The ballast's length and hash.
    pub ballast: (usize, u64),
}

impl Ledger {
    /// An empty one, whose commands pass `gate`.
    pub fn behind(gate: Gate) -> Ledger {
        Ledger { gate, ..Ledger::default() }
    }
}

impl<const QUICK: bool> StateMachine for Ledger<QUICK> {
    const NAME: &'static str = "ledger";
    const QUICK: bool = QUICK;
    type Command = Command;
    type Reply = u64;
    type Query = ();
    type Answer = State;
    type Codec = Postcard;
    type Snapshot = Whole;

    fn apply(&mut self, _: &Context, command: Command) -> u64 {
        self.gate.pass();
        match command {
            Command::Append(item) | Command::Lopsided(item) => {
                self.items.push(item);
                self.items.iter().sum()
            }
            Command::Load(ballast) => {
                self.ballast += &ballast;
                self.ballast.len() as u64
            }
            Command::Panic => panic!("as it was told to"),
        }
    }

    fn query(&self, _: ()) -> State {
        let mut hash = DefaultHasher::new();
        self.ballast.hash(&mut hash);
        State { items: self.items.clone(), ballast: (self.ballast.len(), hash.finish()) }
    }
}

/// Appends items one after another. Each write must succeed.
pub async fn append<const QUICK: bool>(node: &Node<Ledger<QUICK>>, items: impl IntoIterator<Item = u64>) {
    for item in items {
        node.write(Command::Append(item)).await.unwrap_or_else(|error| panic!("{node:?} failed on {item}: {error}"));
    }
}

/// What a node has applied.
pub async fn items_on<const QUICK: bool>(node: &Node<Ledger<QUICK>>) -> Vec<u64> {
    node.read_stale(()).await.unwrap().items
}

/// Checks that every running node comes to hold exactly `items`, and the same ballast.
pub async fn assert_holds<const QUICK: bool, D>(
    cluster: &Cluster<Ledger<QUICK>, D>,
    items: impl IntoIterator<Item = u64>,
) {
    cluster.converge().await;
    let ballast = cluster[cluster.running()[0]].read_stale(()).await.unwrap().ballast;
    let expected = State { items: items.into_iter().collect(), ballast };
    for name in cluster.running() {
        assert_eq!(cluster[name].read_stale(()).await.unwrap(), expected, "on {name}");
    }
}
