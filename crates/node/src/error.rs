use regnal_replica::Cause;
use regnal_replica::machine::CodecError;

/// A write, a membership change or a handover did not succeed, or not visibly.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    /// It had no effect and never will. Making it again is safe.
    #[error("not applied: {0}")]
    NotApplied(Cause),
    /// It may have been applied, or may be yet, but at most once. Making it again is a second write,
    /// unless both have the same request key.
    #[error("outcome unknown: {0}")]
    Unknown(Cause),
    /// It was applied, but the machine's reply cannot be decoded.
    #[error("applied, but the reply cannot be decoded: {0}")]
    UnreadableReply(CodecError),
}

/// A read got no answer. It had no effect, so making it again is safe.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not answered: {0}")]
pub struct ReadError(pub Cause);
