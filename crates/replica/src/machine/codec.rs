use postcard::de_flavors::{Flavor as Source, Slice};
use serde::{Serialize, de::DeserializeOwned};
use std::cell::Cell;

/// Turns values of one type into bytes and back.
pub trait Codec<T> {
    /// Appends `value` to `out`.
    fn encode(value: &T, out: &mut Vec<u8>) -> Result<(), CodecError>;

    /// Reads a value from all of `bytes`. It must refuse what it does not understand, or an old program and a new
    /// one would apply the same command differently.
    fn decode(bytes: &[u8]) -> Result<T, CodecError>;

    /// Reads a command or a query that has just come from a caller. It may refuse more than
    /// [`decode`](Self::decode) does, such as what is nested too deeply, and must not accept more.
    #[inline]
    fn admit(bytes: &[u8]) -> Result<T, CodecError> {
        Self::decode(bytes)
    }

    /// Reads what is only shown to a caller, such as a reply. It may pass over what it does not understand.
    #[inline]
    fn decode_loosely(bytes: &[u8]) -> Result<T, CodecError> {
        Self::decode(bytes)
    }
}

/// A value could not be encoded or decoded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CodecError(pub String);

impl CodecError {
    #[cold]
    fn of(cause: impl ToString) -> CodecError {
        CodecError(cause.to_string())
    }
}

/// Encodes serde types compactly. Old bytes stay readable only if enums grow at their end and
/// nothing else changes.
#[derive(Clone, Copy, Debug)]
pub struct Postcard;

/// Encodes protobuf messages, which can gain fields. A caller passes over fields that it does not know. A node
/// refuses them.
#[derive(Clone, Copy, Debug)]
pub struct Prost;

impl<T: Serialize + DeserializeOwned> Codec<T> for Postcard {
    #[inline]
    fn encode(value: &T, out: &mut Vec<u8>) -> Result<(), CodecError> {
        postcard::serialize_with_flavor(value, Appender(out)).map_err(CodecError::of)
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<T, CodecError> {
        decode_whole(Slice::new(bytes))
    }

    #[inline]
    fn admit(bytes: &[u8]) -> Result<T, CodecError> {
        let is_too_deep = Cell::new(false);
        let value = decode_whole(Shallow { bytes: Slice::new(bytes), top: stack_level(), is_too_deep: &is_too_deep });
        if is_too_deep.get() { Err(CodecError::of("it is nested too deeply")) } else { value }
    }
}

#[inline]
fn decode_whole<'a, T: DeserializeOwned>(source: impl Source<'a, Remainder = &'a [u8]>) -> Result<T, CodecError> {
    let mut decoder = postcard::Deserializer::from_flavor(source);
    let value = T::deserialize(&mut decoder).map_err(CodecError::of)?;
    match decoder.finalize().map_err(CodecError::of)? {
        [] => Ok(value),
        // A newer program's extra field must not be dropped by some replicas only.
        rest => Err(CodecError::of(format_args!("{} bytes are left over", rest.len()))),
    }
}

/// An eighth of a thread's stack, so that another build, with larger frames, can decode whatever this one admits.
const MAX_ADMISSION_STACK_BYTES: usize = 256 << 10;

/// Runs dry once decoding has used too much stack. Postcard sets no limit, and each level of a recursive type
/// begins with a tag or a length, which it reads byte by byte.
struct Shallow<'a, 'b> {
    bytes: Slice<'a>,
    top: usize,
    is_too_deep: &'b Cell<bool>,
}

#[inline]
fn stack_level() -> usize {
    let local = 0_u8;
    std::ptr::from_ref(&local).addr()
}

impl<'a, 'b: 'a> Source<'a> for Shallow<'a, 'b> {
    type Remainder = &'a [u8];
    type Source = &'a [u8];

    #[inline]
    fn pop(&mut self) -> postcard::Result<u8> {
        if self.top.abs_diff(stack_level()) > MAX_ADMISSION_STACK_BYTES {
            self.is_too_deep.set(true);
            return Err(postcard::Error::DeserializeUnexpectedEnd);
        }
        self.bytes.pop()
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        self.bytes.size_hint()
    }

    #[inline]
    fn try_take_n(&mut self, count: usize) -> postcard::Result<&'a [u8]> {
        self.bytes.try_take_n(count)
    }

    #[inline]
    fn finalize(self) -> postcard::Result<&'a [u8]> {
        self.bytes.finalize()
    }
}

/// Postcard's own writers call `memcpy` for every varint, which costs more than the rest of a small command.
struct Appender<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Appender<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match bytes.len() {
            ..=5 => bytes.iter().for_each(|&byte| self.0.push(byte)),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    #[inline]
    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

impl<T: prost::Message + Default> Codec<T> for Prost {
    fn encode(value: &T, out: &mut Vec<u8>) -> Result<(), CodecError> {
        value.encode(out).map_err(CodecError::of)
    }

    fn decode(bytes: &[u8]) -> Result<T, CodecError> {
        let value: T = Self::decode_loosely(bytes)?;
        // prost drops unknown fields without a word, and only the length shows it.
        if value.encoded_len() < bytes.len() {
            return Err(CodecError::of("it has a field that this program does not know, or was not encoded by prost"));
        }
        Ok(value)
    }

    fn decode_loosely(bytes: &[u8]) -> Result<T, CodecError> {
        T::decode(bytes).map_err(CodecError::of)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Serialize, serde::Deserialize)]
    struct Chain(Option<Box<Chain>>);

    #[derive(PartialEq, prost::Message)]
    struct Newer {
        #[prost(uint64, tag = "1")]
        amount: u64,
        #[prost(bool, tag = "2")]
        is_dry_run: bool,
    }

    #[test]
    fn an_unknown_field_is_refused_by_a_node_and_passed_over_by_a_caller() {
        let encoded = |is_dry_run| prost::Message::encode_to_vec(&Newer { amount: 7, is_dry_run });
        assert_eq!(Prost::admit(&encoded(false)), Ok(7_u64));
        assert!(<Prost as Codec<u64>>::admit(&encoded(true)).unwrap_err().0.contains("does not know"));
        assert_eq!(Prost::decode_loosely(&encoded(true)), Ok(7_u64));
    }

    #[test]
    fn a_value_that_would_overflow_the_stack_is_not_admitted() {
        let admit = |depth| <Postcard as Codec<Chain>>::admit(&[vec![1; depth], vec![0]].concat());
        admit(100).unwrap();
        assert_eq!(admit(1 << 20).unwrap_err().0, "it is nested too deeply");
    }
}
