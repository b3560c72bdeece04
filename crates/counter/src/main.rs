//! The `regnal-counter` command.

mod demo;

use clap::Parser;
use regnal::Client;
use regnal::cli::{self, ClientArgs, Failure, ServeArgs};
use regnal_counter::Counter;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A replicated counter.
#[derive(Parser)]
#[command(version, after_help = cli::EXIT_STATUSES)]
enum Command {
    /// Runs a node until Ctrl-C or SIGTERM
    Serve(Box<ServeArgs>),
    /// Adds to the total, and prints it
    Add {
        /// What to add, which may be negative
        #[arg(value_name = "N", allow_negative_numbers = true, value_parser = |text: &str| text.trim().parse::<i64>())]
        delta: i64,
        /// Makes it safe to run again: for ten minutes, an add with the same key is not applied twice
        #[arg(long, value_name = "KEY")]
        request_key: Option<String>,
        #[command(flatten)]
        cluster: ClientArgs,
    },
    /// Prints the total
    Get(ClientArgs),
    /// Starts three nodes, kills their leader and restarts them all
    Demo,
}

fn main() -> ExitCode {
    cli::main(run(Command::parse()))
}

async fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Serve(flags) => regnal_counter::serve(flags.prepare()?).await,
        Command::Add { delta, request_key, cluster } => {
            let add = async |client: &Client<Counter>| match request_key {
                Some(key) => client.write_keyed(key.as_bytes(), delta).await,
                None => client.write(delta).await,
            };
            cli::print(cluster.with_client(add).await?.map_err(Failure::new)?)
        }
        Command::Get(cluster) => cli::print(cluster.with_client::<Counter, _>(async |it| it.read(()).await).await?),
        Command::Demo => demo::run().await,
    }
}
