use super::{Codec, StateMachine};
use std::io::{self, Read, Write};

/// A machine's state at one moment, ready to be written out on another thread.
pub type Capture = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

/// Saves and restores the state of `M`.
pub trait Snapshotter<M> {
    /// Fixes the state as it is now. Commands wait for this, so leave the slow part to the result.
    fn capture(machine: &M) -> Capture;

    /// Replaces *all* of the state by what a capture wrote. The bytes have passed their checksum.
    fn restore(machine: &mut M, from: &mut dyn Read) -> io::Result<()>;
}

/// Clones the machine, and encodes the clone with the machine's codec.
#[derive(Clone, Copy, Debug)]
pub struct Whole;

impl<M: StateMachine + Clone> Snapshotter<M> for Whole
where
    M::Codec: Codec<M>,
{
    fn capture(machine: &M) -> Capture {
        let state = machine.clone();
        Box::new(move |out| {
            let mut bytes = Vec::new();
            M::Codec::encode(&state, &mut bytes).map_err(io::Error::other)?;
            drop(state);
            // The log is dropped on the strength of these bytes, so they had better decode.
            <M::Codec as Codec<M>>::decode(&bytes).map_err(io::Error::other)?;
            out.write_all(&bytes)
        })
    }

    fn restore(machine: &mut M, from: &mut dyn Read) -> io::Result<()> {
        let mut bytes = Vec::new();
        from.read_to_end(&mut bytes)?;
        *machine = M::Codec::decode(&bytes).map_err(io::Error::other)?;
        Ok(())
    }
}
