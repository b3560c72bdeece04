use super::erased::encode_or_nothing;
use super::transaction::Space;
use super::{Capture, Codec, CodecError, Context, Interface, Machine, Spec, Transaction};
use crate::store::MemoryTable;
use std::io::{self, Read, Write};
use std::{marker::PhantomData, sync::Arc};

/// A restore writes to the table each time that it has read this much.
const RESTORE_BATCH_BYTES: usize = 1 << 20;

/// State that is replicated, and kept on disk. Run one as [`OnDisk`].
///
/// It has no `self`: all its state is in the [`Transaction`], which the library commits together with
/// the applied position and its own tables. The library also makes its snapshots. As with a
/// [`StateMachine`](super::StateMachine), `apply` may depend only on its arguments.
pub trait DiskMachine: 'static {
    /// Kept on disk and checked between nodes, so that one machine never decodes another's bytes.
    const NAME: &'static str;

    /// Changes the state.
    type Command;
    /// What a command gives back. A command that is rejected says so here.
    type Reply;
    /// Reads the state.
    type Query;
    /// What a query gives back.
    type Answer;
    /// How those four become bytes.
    type Codec: Codec<Self::Command> + Codec<Self::Reply> + Codec<Self::Query> + Codec<Self::Answer>;

    /// Applies a committed command.
    fn apply(state: &mut Transaction, context: &Context, command: Self::Command) -> Self::Reply;

    /// Answers a query.
    fn query(state: &Transaction, query: Self::Query) -> Self::Answer;
}

/// The [`DiskMachine`] `D`, ready to be given to a node, which moves it onto its store's table.
pub struct OnDisk<D> {
    state: Transaction,
    machine: PhantomData<fn() -> D>,
}

impl<D> Default for OnDisk<D> {
    fn default() -> OnDisk<D> {
        OnDisk { state: Transaction::new(Arc::new(MemoryTable::default())), machine: PhantomData }
    }
}

impl<D: DiskMachine> Interface for OnDisk<D> {
    const MACHINE: &'static str = D::NAME;
    type Command = D::Command;
    type Reply = D::Reply;
    type Query = D::Query;
    type Answer = D::Answer;
    type Codec = D::Codec;
}

impl<D: DiskMachine> Machine for OnDisk<D> {
    fn spec(&self) -> Spec {
        Spec { is_on_disk: true, ..Spec::of::<Self>(false) }
    }

    fn apply_bytes(&mut self, context: &Context, command: &[u8], reply: &mut Vec<u8>) -> Result<(), CodecError> {
        encode_or_nothing::<D::Codec, _>(&D::apply(&mut self.state, context, D::Codec::decode(command)?), reply);
        Ok(())
    }

    fn query_bytes(&self, query: &[u8], answer: &mut Vec<u8>) -> Result<(), CodecError> {
        encode_or_nothing::<D::Codec, _>(&D::query(&self.state, D::Codec::admit(query)?), answer);
        Ok(())
    }

    /// Each row is a 1, then its key and its value, each after its length. A 0 ends them.
    fn capture(&self) -> Capture {
        let frozen = self.state.freeze();
        Box::new(move |out| {
            let mut write_row = |key: &[u8], value: &[u8]| match key.split_first() {
                Some((&space, key)) if space == Space::Machine as u8 => {
                    out.write_all(&[1])?;
                    write_field(out, key).and_then(|()| write_field(out, value))
                }
                _ => Ok(()),
            };
            frozen(&mut write_row).map_err(io::Error::other)?;
            out.write_all(&[0])
        })
    }

    fn restore(&mut self, from: &mut dyn Read) -> io::Result<()> {
        self.state.clear().map_err(io::Error::other)?;
        while read_array(from)? == [1] {
            let (key, value) = (read_field(from)?, read_field(from)?);
            self.state.put(key, value);
            if self.state.changed_bytes() >= RESTORE_BATCH_BYTES {
                self.state.commit().map_err(io::Error::other)?;
            }
        }
        Ok(())
    }

    fn transaction(&mut self) -> Option<&mut Transaction> {
        Some(&mut self.state)
    }
}

fn write_field(out: &mut dyn Write, field: &[u8]) -> io::Result<()> {
    out.write_all(&u32::try_from(field.len()).map_err(io::Error::other)?.to_le_bytes())?;
    out.write_all(field)
}

fn read_array<const N: usize>(from: &mut dyn Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn read_field(from: &mut dyn Read) -> io::Result<Vec<u8>> {
    let length = u32::from_le_bytes(read_array(from)?) as usize;
    let mut field = Vec::with_capacity(length.min(RESTORE_BATCH_BYTES));
    let is_whole = from.take(length as u64).read_to_end(&mut field)? == length;
    if is_whole { Ok(field) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
