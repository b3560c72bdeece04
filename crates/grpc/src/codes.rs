//! A node's errors as gRPC statuses, for users' own services.

use regnal_node::{ReadError, WriteError};
use regnal_replica::Cause;
use tonic::{Code, Status};

/// A write that was not applied is `ABORTED` if trying again can help, and `INVALID_ARGUMENT` if not.
/// gRPC libraries never make up those two, so a caller may trust them. An unknown outcome is `UNKNOWN`.
pub fn write_error_status(error: WriteError) -> Status {
    let code = match &error {
        WriteError::NotApplied(cause) if cause.may_pass() => Code::Aborted,
        WriteError::NotApplied(_) => Code::InvalidArgument,
        WriteError::Unknown(_) => Code::Unknown,
        WriteError::UnreadableReply(_) => Code::Internal,
    };
    Status::new(code, error.to_string())
}

/// `UNAVAILABLE` if trying again can help, and `INVALID_ARGUMENT` if not.
pub fn read_error_status(error: ReadError) -> Status {
    let may_pass = error.0.may_pass() && !matches!(error.0, Cause::Compacted { .. });
    Status::new(if may_pass { Code::Unavailable } else { Code::InvalidArgument }, error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn not_applied_and_unknown_never_share_a_code() {
        for (cause, code) in [(Cause::TimedOut, Code::Aborted), (Cause::KeyReused, Code::InvalidArgument)] {
            assert_eq!(write_error_status(WriteError::NotApplied(cause.clone())).code(), code);
            assert_eq!(write_error_status(WriteError::Unknown(cause)).code(), Code::Unknown);
        }
    }
}
