//! The `regnal` command. It knows no state machine, so it serves every cluster.

mod can_stop;
mod member;
mod output;
mod status;
mod survey;

use clap::Parser;
use regnal::cli::{self, ClientArgs, Failure};
use regnal::{AnyMachine, Client, parse_name};
use std::{process::ExitCode, sync::Arc};

/// Looks after a Regnal cluster.
#[derive(Parser)]
#[command(name = "regnal", version, after_help = cli::EXIT_STATUSES)]
enum Command {
    /// Shows what each endpoint is doing. It fails only if none answers
    Status(status::Arguments),
    /// Lists or changes the members
    #[command(subcommand)]
    Member(member::Command),
    /// Hands leadership to a voter, and waits until it leads
    Transfer {
        /// The voter
        #[arg(value_parser = parse_name)]
        name: Arc<str>,
        #[command(flatten)]
        cluster: ClientArgs,
    },
    /// Succeeds once the cluster could go on without a node, and fails if it cannot within the timeout
    CanStop {
        /// The node
        #[arg(value_parser = parse_name)]
        name: Arc<str>,
        #[command(flatten)]
        cluster: ClientArgs,
    },
}

fn main() -> ExitCode {
    cli::main(run(Command::parse()))
}

async fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Status(arguments) => status::run(arguments).await,
        Command::Member(command) => member::run(command).await,
        Command::Transfer { name, cluster } => {
            cluster.with_client(async |client: &Client<AnyMachine>| client.transfer_leadership(&name).await).await?;
            cli::print(format_args!("{name} leads"))
        }
        Command::CanStop { name, cluster } => can_stop::run(&name, &cluster).await,
    }
}
