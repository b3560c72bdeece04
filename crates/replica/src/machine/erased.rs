use super::{Capture, Codec, CodecError, Context, Interface, Snapshotter, StateMachine, Transaction};
use crate::{Batch, MachineId};
use std::io::{self, Read};

/// A machine in terms of bytes, which is all that the library needs.
pub trait Machine: Send + 'static {
    /// What can be known of it without its state.
    fn spec(&self) -> Spec;

    /// Decodes and applies a command, and appends the encoded reply to `reply`.
    fn apply_bytes(&mut self, context: &Context, command: &[u8], reply: &mut Vec<u8>) -> Result<(), CodecError>;

    /// Applies `commands` in turn, at rising offsets, until their replies come to `max_bytes`.
    ///
    /// It stands here so that the loop is compiled together with each machine.
    #[doc(hidden)]
    fn apply_all(&mut self, context: &mut Context, commands: &Batch, max_bytes: usize) -> Result<Batch, CodecError> {
        commands.reply_to_each(max_bytes, |offset, command, reply| {
            context.position.offset = offset;
            self.apply_bytes(context, command, reply).map(|()| 0)
        })
    }

    /// Decodes and answers a query, and appends the encoded answer to `answer`.
    fn query_bytes(&self, query: &[u8], answer: &mut Vec<u8>) -> Result<(), CodecError>;

    /// Fixes the state as it is now.
    fn capture(&self) -> Capture;

    /// Replaces the state.
    fn restore(&mut self, from: &mut dyn Read) -> io::Result<()>;

    /// The state of a machine on disk.
    fn transaction(&mut self) -> Option<&mut Transaction> {
        None
    }
}

/// What can be known of a machine without its state.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    /// Its name.
    pub name: &'static str,
    /// Whether it may run on the node's own task.
    pub quick: bool,
    /// Whether its state is in the store's table.
    pub is_on_disk: bool,
    /// Tells whether bytes are one of its commands.
    pub check_command: fn(&[u8]) -> Result<(), CodecError>,
}

impl Spec {
    pub(crate) fn id(&self) -> MachineId {
        MachineId { name: self.name.into(), is_on_disk: self.is_on_disk }
    }

    /// The spec of a machine with the interface `I`.
    pub(super) fn of<I: Interface>(quick: bool) -> Spec {
        Spec {
            name: I::MACHINE,
            quick,
            is_on_disk: false,
            check_command: |bytes| <I::Codec as Codec<I::Command>>::admit(bytes).map(drop),
        }
    }
}

impl<M: StateMachine> Machine for M {
    fn spec(&self) -> Spec {
        Spec::of::<M>(M::QUICK)
    }

    #[inline]
    fn apply_bytes(&mut self, context: &Context, command: &[u8], reply: &mut Vec<u8>) -> Result<(), CodecError> {
        let value = self.apply(context, M::Codec::decode(command)?);
        encode_or_nothing::<M::Codec, _>(&value, reply);
        Ok(())
    }

    fn query_bytes(&self, query: &[u8], answer: &mut Vec<u8>) -> Result<(), CodecError> {
        encode_or_nothing::<M::Codec, _>(&self.query(M::Codec::admit(query)?), answer);
        Ok(())
    }

    fn capture(&self) -> Capture {
        M::Snapshot::capture(self)
    }

    fn restore(&mut self, from: &mut dyn Read) -> io::Result<()> {
        M::Snapshot::restore(self, from)
    }
}

/// The command has had its effect on every replica, so a reply that cannot be encoded must not stop
/// them all. Its caller gets no bytes, and an error that says so.
#[inline]
pub(super) fn encode_or_nothing<C: Codec<T>, T>(value: &T, out: &mut Vec<u8>) {
    let start = out.len();
    if let Err(error) = C::encode(value, out) {
        tracing::error!(%error, "the state machine's result cannot be encoded");
        out.truncate(start);
    }
}
