use crate::Sim;
use crate::dice::mix;
use proptest::prelude::{Strategy, any};
use regnal_replica::machine::{Context, Postcard, StateMachine, Whole};
use serde::{Deserialize, Serialize};

/// The machine that tests Regnal itself: a hash of every command, position and time so far. A command
/// that is lost, repeated or moved changes every later reply.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Chain {
    hash: u64,
    /// Makes snapshots vary in size.
    latest: String,
}

impl Chain {
    /// A simulator with commands of mixed sizes. This is what `regnal-sim` runs.
    pub fn sim() -> Sim<Chain> {
        let command = |salt: u64| (salt, "x".repeat(if salt.is_multiple_of(16) { (salt >> 54) as usize } else { 0 }));
        Sim::new(Chain::default).commands(any::<u64>().prop_map(command)).queries(any::<u8>())
    }
}

impl StateMachine for Chain {
    const NAME: &str = "chain";
    type Command = (u64, String);
    type Reply = u64;
    type Query = u8;
    type Answer = u64;
    type Codec = Postcard;
    type Snapshot = Whole;

    fn apply(&mut self, Context { position, time }: &Context, (salt, padding): (u64, String)) -> u64 {
        let place = [position.epoch.0, position.term.0, position.index.0, position.offset.into(), time.0];
        self.hash = place.into_iter().chain([salt, self.latest.len() as u64]).fold(self.hash, mix);
        self.latest = padding;
        self.hash
    }

    fn query(&self, salt: u8) -> u64 {
        mix(self.hash, salt.into())
    }
}
