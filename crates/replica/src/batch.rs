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

    /// Has `reply` append a reply to each item in turn, and say how many bytes it has written elsewhere so far.
    /// It stops early once those and the replies come to `max_bytes`.
    #[inline]
    pub(crate) fn reply_to_each<E>(
        &self,
        max_bytes: usize,
        mut reply: impl FnMut(u32, &[u8], &mut Vec<u8>) -> Result<usize, E>,
    ) -> Result<Batch, E> {
        let mut replies = BatchBuilder::with_capacity(self.len * 8);
        for (place, item) in (0..).zip(self.iter()) {
            if replies.push_with(|out| reply(place, item, out))? + replies.size() >= max_bytes {
                break;
            }
        }
        Ok(replies.finish())
    }

    /// The items, in order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || take_item(&mut rest))
    }
}

#[inline(always)]
fn take_item<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, after) = match *rest {
        [short @ ..0x80, after @ ..] => (usize::from(*short), after),
        [low, high @ ..0x80, after @ ..] => (usize::from(low & 0x7f) | usize::from(*high) << 7, after),
        [] => return None,
        other => long_length(other)?,
    };
    let item;
    (item, *rest) = after.split_at_checked(length)?;
    Some(item)
}

#[inline(never)]
fn long_length(mut rest: &[u8]) -> Option<(usize, &[u8])> {
    Some((decode_varint(&mut rest).ok()?.try_into().ok()?, rest))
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
    fn push_with<T, E>(&mut self, fill: impl FnOnce(&mut Vec<u8>) -> Result<T, E>) -> Result<T, E> {
        let start = self.bytes.len();
        self.bytes.push(0);
        let filled = fill(&mut self.bytes)?;
        let length = self.bytes.len() - start - 1;
        match u8::try_from(length) {
            Ok(short @ ..0x80) => self.bytes[start] = short,
            _ => self.widen_length(start, length),
        }
        self.len += 1;
        Ok(filled)
    }

    #[inline(never)]
    fn widen_length(&mut self, start: usize, length: usize) {
        let mut varint = Vec::new();
        encode_varint(length as u64, &mut varint);
        self.bytes.splice(start..=start, varint);
    }

    /// The size so far, framing included.
    #[inline]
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
