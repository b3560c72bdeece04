use serde::{Serialize, de::DeserializeOwned};

/// Turns values of one type into bytes and back.
pub trait Codec<T> {
    /// Appends `value` to `out`.
    fn encode(value: &T, out: &mut Vec<u8>) -> Result<(), CodecError>;

    /// Reads a value from all of `bytes`.
    fn decode(bytes: &[u8]) -> Result<T, CodecError>;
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

/// Encodes protobuf messages, which can gain fields.
#[derive(Clone, Copy, Debug)]
pub struct Prost;

impl<T: Serialize + DeserializeOwned> Codec<T> for Postcard {
    #[inline]
    fn encode(value: &T, out: &mut Vec<u8>) -> Result<(), CodecError> {
        postcard::serialize_with_flavor(value, Appender(out)).map_err(CodecError::of)
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<T, CodecError> {
        match postcard::take_from_bytes(bytes).map_err(CodecError::of)? {
            (value, []) => Ok(value),
            // A newer program's extra field must not be dropped by some replicas only.
            (_, rest) => Err(CodecError(format!("{} bytes are left over", rest.len()))),
        }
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

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

impl<T: prost::Message + Default> Codec<T> for Prost {
    fn encode(value: &T, out: &mut Vec<u8>) -> Result<(), CodecError> {
        value.encode(out).map_err(CodecError::of)
    }

    fn decode(bytes: &[u8]) -> Result<T, CodecError> {
        T::decode(bytes).map_err(CodecError::of)
    }
}
