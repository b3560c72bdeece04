use regnal_replica::machine::CodecError;
use regnal_replica::{Cause, Response};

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

fn cause_of(failure: &Response) -> Cause {
    match failure {
        Response::Refused(cause) | Response::Lost(cause) => cause.clone(),
        _ => unreachable!("a session gives each call a result of its own kind, or a cause"),
    }
}

impl WriteError {
    pub(crate) fn of(failure: &Response) -> WriteError {
        match failure {
            Response::Refused(cause) => WriteError::NotApplied(cause.clone()),
            _ => WriteError::Unknown(cause_of(failure)),
        }
    }
}

impl ReadError {
    pub(crate) fn of(failure: &Response) -> ReadError {
        ReadError(cause_of(failure))
    }
}
