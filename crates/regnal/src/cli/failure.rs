use crate::grpc::StatusError;
use crate::{ConfigError, Fault, ReadError, StartError, WriteError};

/// Why a command did not succeed. `?` makes one of any of this library's errors.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// It failed, and a write was not applied.
    #[error("{0}")]
    Failed(String),
    /// Its arguments or settings are wrong.
    #[error("{0}")]
    Usage(String),
    /// A write may have been applied, so making it again may apply it twice.
    #[error("{0}")]
    Unknown(String),
}

impl Failure {
    /// A plain failure, with `why` as its message.
    pub fn new(why: impl ToString) -> Failure {
        Failure::Failed(why.to_string())
    }

    /// The same failure, with a line on what to do next.
    pub fn with_advice(mut self, advice: &str) -> Failure {
        let (Failure::Failed(why) | Failure::Usage(why) | Failure::Unknown(why)) = &mut self;
        *why = format!("{why}\n{advice}");
        self
    }

    /// 1, 2 or 3.
    pub fn exit_status(&self) -> u8 {
        match self {
            Failure::Failed(_) => 1,
            Failure::Usage(_) => 2,
            Failure::Unknown(_) => 3,
        }
    }
}

impl From<WriteError> for Failure {
    fn from(error: WriteError) -> Failure {
        match error {
            WriteError::NotApplied(_) => Failure::new(error),
            WriteError::Unknown(_) | WriteError::UnreadableReply(_) => Failure::Unknown(error.to_string()),
        }
    }
}

impl From<StartError> for Failure {
    fn from(error: StartError) -> Failure {
        match error {
            StartError::Config(error) => error.into(),
            _ => Failure::new(error),
        }
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Failure {
        Failure::Usage(error.0)
    }
}

macro_rules! plain_failures {
    ($($error:ty),+) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Failure {
                Failure::new(error)
            }
        }
    )+};
}

plain_failures!(ReadError, Fault, StatusError, std::io::Error);
