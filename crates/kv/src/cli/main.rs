//! The `regnal-kv` command.

mod hold;
mod read;
mod write;

use bytes::Bytes;
use clap::Parser;
use clap::builder::{OsStringValueParser, TypedValueParser};
use regnal::cli::{self, ClientArgs, Failure, ServeArgs};
use regnal::{Position, Start};
use regnal_kv::{Edit, Kv};
use std::{os::unix::ffi::OsStringExt, process::ExitCode};
use write::{Value, WriteArgs};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A replicated key-value store, with watches and fenced locks.
#[derive(Parser)]
#[command(version, after_help = cli::EXIT_STATUSES)]
enum Command {
    /// Runs a node until Ctrl-C or SIGTERM
    Serve(Box<ServeArgs>),
    /// Sets a value
    Put {
        #[command(flatten)]
        write: WriteArgs,
        #[command(flatten)]
        value: Value,
        /// Fails if the key has a value
        #[arg(long)]
        if_absent: bool,
    },
    /// Prints a value, or fails if there is none
    Get {
        /// The key
        #[arg(value_parser = bytes(), allow_negative_numbers = true)]
        key: Bytes,
        /// Adds no newline
        #[arg(long)]
        raw: bool,
        #[command(flatten)]
        cluster: ClientArgs,
    },
    /// Removes a value, if there is one
    Delete(WriteArgs),
    /// Replaces a value, or fails if it is not OLD
    Cas {
        #[command(flatten)]
        write: WriteArgs,
        /// The value that must be there
        #[arg(value_parser = bytes(), allow_negative_numbers = true)]
        old: Bytes,
        #[command(flatten)]
        value: Value,
    },
    /// Adds to the end of a value
    Append {
        #[command(flatten)]
        write: WriteArgs,
        #[command(flatten)]
        value: Value,
    },
    /// Prints the keys that start with PREFIX, in order, each with a tab and its value
    List {
        /// Without one, every key
        #[arg(value_parser = bytes(), allow_negative_numbers = true)]
        prefix: Option<Bytes>,
        #[command(flatten)]
        cluster: ClientArgs,
    },
    /// Prints each change to a key that starts with PREFIX, from now on: its position, kind, key and value
    Watch {
        /// Without one, every key
        #[arg(value_parser = bytes(), allow_negative_numbers = true)]
        prefix: Option<Bytes>,
        /// Carries on after a position that an earlier watch printed
        #[arg(long, value_name = "POSITION")]
        after: Option<Position>,
        #[command(flatten)]
        cluster: ClientArgs,
    },
    /// Waits for a lock and runs COMMAND under it. With no COMMAND, prints the token and holds on until Ctrl-C
    Lock(hold::Args),
}

/// Takes an argument as it is, whether or not it is UTF-8.
fn bytes() -> impl TypedValueParser<Value = Bytes> {
    OsStringValueParser::new().map(|argument| argument.into_vec().into())
}

fn main() -> ExitCode {
    let mut passed_on = None;
    let own = cli::main(run(Command::parse(), &mut passed_on));
    passed_on.unwrap_or(own)
}

/// `passed_on` gets the exit status of a command that was run under a lock.
async fn run(command: Command, passed_on: &mut Option<ExitCode>) -> Result<(), Failure> {
    match command {
        Command::Serve(flags) => {
            Ok(regnal::run_until_signal(&regnal::builder(flags.prepare()?).start(Kv::default()).await?).await?)
        }
        Command::Put { write, value, if_absent: false } => write.run(Edit::Put(value.read()?)).await,
        Command::Put { write, value, if_absent: true } => write.run(Edit::Swap { old: None, new: value.read()? }).await,
        Command::Delete(write) => write.run(Edit::Delete).await,
        Command::Cas { write, old, value } => write.run(Edit::Swap { old: Some(old), new: value.read()? }).await,
        Command::Append { write, value } => write.run(Edit::Append(value.read()?)).await,
        Command::Get { key, raw, cluster } => cluster.with_client(async |it| read::get(it, key, raw).await).await,
        Command::List { prefix, cluster } => {
            cluster.with_client(async |it| read::list(it, prefix.unwrap_or_default()).await).await
        }
        Command::Watch { prefix, after, cluster } => {
            let start = after.map_or(Start::Now, Start::After);
            cluster.with_client(async |it| read::watch(it, &prefix.unwrap_or_default(), start).await).await
        }
        Command::Lock(args) => args.run().await.map(|status| *passed_on = Some(status)),
    }
}
