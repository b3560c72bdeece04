//! `put`, `delete`, `cas` and `append`.

use crate::bytes;
use crate::hold::{LOCK_VARIABLE, TOKEN_VARIABLE};
use bytes::Bytes;
use regnal::cli::{ClientArgs, Failure};
use regnal::{Client, Position};
use regnal_kv::{Command, Edit, Guard, Kv, MAX_VALUE_BYTES, Refusal};
use std::io::{self, Read};

#[derive(clap::Args)]
pub(crate) struct WriteArgs {
    /// The key
    #[arg(value_parser = bytes(), allow_negative_numbers = true)]
    key: Bytes,
    /// Fails unless the token holds this lock when the write is applied
    #[arg(long, env = LOCK_VARIABLE, value_name = "NAME", value_parser = bytes(), requires = "token")]
    lock: Option<Bytes>,
    /// The lock's fencing token
    #[arg(long, env = TOKEN_VARIABLE, requires = "lock")]
    token: Option<Position>,
    /// Makes it safe to run again: for ten minutes, a write with the same key is not applied twice
    #[arg(long, value_name = "KEY")]
    request_key: Option<String>,
    #[command(flatten)]
    cluster: ClientArgs,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Value {
    /// The new bytes
    #[arg(value_parser = bytes(), allow_negative_numbers = true)]
    value: Option<Bytes>,
    /// Takes the new bytes from stdin
    #[arg(long)]
    stdin: bool,
}

impl WriteArgs {
    pub(crate) async fn run(self, edit: Edit) -> Result<(), Failure> {
        let command =
            Command::Write(self.key, edit, self.lock.zip(self.token).map(|(lock, token)| Guard { lock, token }));
        let write = async |client: &Client<Kv>| match self.request_key {
            Some(key) => client.write_keyed(key.as_bytes(), command).await,
            None => client.write(command).await,
        };
        self.cluster.with_client(write).await?.map(drop).map_err(Failure::new)
    }
}

impl Value {
    pub(crate) fn read(self) -> Result<Bytes, Failure> {
        if let Some(value) = self.value {
            return Ok(value);
        }
        let mut value = Vec::new();
        let read = io::stdin().take(MAX_VALUE_BYTES as u64 + 1).read_to_end(&mut value);
        if read.map_err(|error| Failure::new(format!("cannot read stdin: {error}")))? > MAX_VALUE_BYTES {
            return Err(Failure::new(Refusal::ValueTooLong));
        }
        Ok(value.into())
    }
}
