//! The state machines that the benchmarks replicate.

use regnal::{Capture, Context, Interface, Machine, Postcard, Snapshotter, StateMachine, Whole};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::io::{self, Read, Write};
use std::sync::Arc;

/// A machine that counts the bytes that it is sent.
pub(crate) trait Counting:
    Interface<Command: From<ByteBuf> + Send, Reply: Send, Query = ()> + Machine + Default
{
    fn total(answer: Self::Answer) -> u64;
}

impl Counting for Tally {
    fn total(answer: u64) -> u64 {
        answer
    }
}

impl Counting for Hoard {
    fn total(answer: HoardSummary) -> u64 {
        answer.tally
    }
}

/// Counts the bytes that it is sent. Every command owns its bytes, as a real one would.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tally(u64);

impl StateMachine for Tally {
    const NAME: &str = "tally";
    const QUICK: bool = true;
    type Command = ByteBuf;
    type Reply = u64;
    type Query = ();
    type Answer = u64;
    type Codec = Postcard;
    type Snapshot = Whole;

    fn apply(&mut self, _: &Context, command: ByteBuf) -> u64 {
        self.0 += command.len() as u64;
        self.0
    }

    fn query(&self, (): ()) -> u64 {
        self.0
    }
}

pub(crate) const BLOCK_BYTES: usize = 1 << 20;

/// A tally beside a large state of random blocks, which it snapshots as a stream.
#[derive(Clone, Default)]
pub(crate) struct Hoard {
    tally: u64,
    blocks: Vec<Arc<Vec<u8>>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum HoardCommand {
    Count(ByteBuf),
    /// Adds the block that this seed makes.
    Grow(u64),
}

impl From<ByteBuf> for HoardCommand {
    fn from(bytes: ByteBuf) -> HoardCommand {
        HoardCommand::Count(bytes)
    }
}

/// The commands that give a [`Hoard`] a state of this size.
pub(crate) fn growth(mib: u32) -> impl Iterator<Item = HoardCommand> {
    (0..mib.into()).map(HoardCommand::Grow)
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HoardSummary {
    pub(crate) tally: u64,
    pub(crate) blocks: usize,
    /// Depends on both ends of every block, and on their order.
    pub(crate) digest: u64,
}

impl StateMachine for Hoard {
    const NAME: &str = "hoard";
    type Command = HoardCommand;
    type Reply = ();
    type Query = ();
    type Answer = HoardSummary;
    type Codec = Postcard;
    type Snapshot = Blocks;

    fn apply(&mut self, _: &Context, command: HoardCommand) {
        match command {
            HoardCommand::Count(bytes) => self.tally += bytes.len() as u64,
            HoardCommand::Grow(seed) => {
                let mut block = vec![0; BLOCK_BYTES];
                fastrand::Rng::with_seed(seed).fill(&mut block);
                self.blocks.push(block.into());
            }
        }
    }

    fn query(&self, (): ()) -> HoardSummary {
        let ends = self.blocks.iter().flat_map(|block| [block[0], block[BLOCK_BYTES - 1]]);
        let digest = ends.fold(0, |digest: u64, byte| digest.wrapping_mul(257).wrapping_add(byte.into()));
        HoardSummary { tally: self.tally, blocks: self.blocks.len(), digest }
    }
}

pub(crate) struct Blocks;

impl Snapshotter<Hoard> for Blocks {
    fn capture(hoard: &Hoard) -> Capture {
        let Hoard { tally, blocks } = hoard.clone();
        Box::new(move |out: &mut dyn Write| {
            out.write_all(&tally.to_le_bytes())?;
            out.write_all(&(blocks.len() as u64).to_le_bytes())?;
            blocks.iter().try_for_each(|block| out.write_all(block))
        })
    }

    fn restore(hoard: &mut Hoard, from: &mut dyn Read) -> io::Result<()> {
        let (mut tally, mut count) = ([0; 8], [0; 8]);
        from.read_exact(&mut tally)?;
        from.read_exact(&mut count)?;
        *hoard = Hoard { tally: u64::from_le_bytes(tally), blocks: Vec::new() };
        for _ in 0..u64::from_le_bytes(count) {
            let mut block = vec![0; BLOCK_BYTES];
            from.read_exact(&mut block)?;
            hoard.blocks.push(block.into());
        }
        Ok(())
    }
}
