use bytes::Bytes;
use prost::encoding::{decode_varint, encode_varint};

/// The highest limit that can be set on one command or query.
pub const MAX_COMMAND_BYTES: usize = 16 << 20;
/// The most that a batch of commands or queries may hold: one of the largest, or many small ones.
pub const MAX_BATCH_BYTES: usize = MAX_COMMAND_BYTES + 16;
/// The longest request key.
pub const MAX_KEY_BYTES: usize = 256;

/// A list of byte strings in one buffer, each after its length as a varint.
///
/// Commands, queries, replies and answers all travel this way, so that costs are paid by the batch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    bytes: Bytes,
    len: usize,
}

/// Builds a [`Batch`].
#[derive(Debug, Default)]
pub struct BatchBuilder {
    bytes: Vec<u8>,
    len: usize,
}

/// A length in a batch points past its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a batch is cut short")]
pub struct TornBatch;

impl Batch {
    /// Checks the framing of bytes that came from outside.
    pub fn checked(bytes: Bytes) -> Result<Batch, TornBatch> {
        let (mut rest, mut len) = (&bytes[..], 0);
        while !rest.is_empty() {
            take_item(&mut rest).ok_or(TornBatch)?;
            len += 1;
        }
        Ok(Batch { bytes, len })
    }

    /// The framed items.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The first `count` items.
    pub(crate) fn first(self, count: usize) -> Batch {
        if count >= self.len { self } else { self.iter().take(count).collect() }
    }

    /// The items, in order.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || take_item(&mut rest))
    }
}

#[inline]
fn take_item<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = match rest.split_first()? {
        (&short @ ..0x80, after) => {
            *rest = after;
            short.into()
        }
        _ => decode_varint(rest).ok()?.try_into().ok()?,
    };
    rest.split_off(..length)
}

impl BatchBuilder {
    /// A builder with room for `bytes`.
    pub fn with_capacity(bytes: usize) -> BatchBuilder {
        BatchBuilder { bytes: Vec::with_capacity(bytes), len: 0 }
    }

    /// Adds an item.
    #[inline]
    pub fn push(&mut self, item: &[u8]) {
        match u8::try_from(item.len()) {
            Ok(short @ ..0x80) => self.bytes.push(short),
            _ => encode_varint(item.len() as u64, &mut self.bytes),
        }
        self.bytes.extend_from_slice(item);
        self.len += 1;
    }

    /// Adds the item that `fill` appends to the buffer, which saves copying it.
    #[inline]
    pub(crate) fn push_with<E>(&mut self, fill: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
        let start = self.bytes.len();
        self.bytes.push(0);
        fill(&mut self.bytes).inspect_err(|_| self.bytes.truncate(start))?;
        let length = self.bytes.len() - start - 1;
        match u8::try_from(length) {
            Ok(short @ ..0x80) => self.bytes[start] = short,
            _ => {
                let mut varint = Vec::new();
                encode_varint(length as u64, &mut varint);
                self.bytes.splice(start..=start, varint);
            }
        }
        self.len += 1;
        Ok(())
    }

    /// The size so far, framing included.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The batch.
    pub fn finish(self) -> Batch {
        Batch { bytes: self.bytes.into(), len: self.len }
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Batch {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Batch {
        let mut builder = BatchBuilder::default();
        items.into_iter().for_each(|item| builder.push(item.as_ref()));
        builder.finish()
    }
}
