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
        postcard::to_io(value, out).map(drop).map_err(CodecError::of)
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

impl<T: prost::Message + Default> Codec<T> for Prost {
    fn encode(value: &T, out: &mut Vec<u8>) -> Result<(), CodecError> {
        value.encode(out).map_err(CodecError::of)
    }

    fn decode(bytes: &[u8]) -> Result<T, CodecError> {
        T::decode(bytes).map_err(CodecError::of)
    }
}
