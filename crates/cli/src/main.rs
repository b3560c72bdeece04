//! The `regnal` command. It knows no state machine, so it serves every cluster.

mod backup;
mod can_stop;
mod certs;
mod inspect;
mod member;
mod output;
mod progress;
mod rebuild;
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
    /// Makes certificates for mutual TLS. It overwrites nothing
    Certs(certs::Arguments),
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
    /// Has each endpoint save its state now, so that a restart replays no log
    Snapshot(backup::SnapshotArguments),
    /// Saves a file with every write that was acknowledged before now, while the cluster goes on
    Backup(backup::Arguments),
    /// Fills an empty data folder from a backup. Run it for each node of a new cluster
    Restore(rebuild::RestoreArguments),
    /// Makes a new cluster of one stopped survivor, when a majority is lost for good
    Recover(rebuild::RecoverArguments),
    /// Shows what a backup or a stopped node's folder holds
    Inspect(inspect::Arguments),
    /// Checks every byte of a backup or a stopped node's folder
    Verify(inspect::Arguments),
}

fn main() -> ExitCode {
    cli::main(run(Command::parse()))
}

async fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Status(arguments) => status::run(arguments).await,
        Command::Snapshot(arguments) => backup::snapshot(arguments).await,
        Command::Backup(arguments) => backup::run(arguments).await,
        Command::Restore(arguments) => rebuild::restore(arguments),
        Command::Recover(arguments) => rebuild::recover(arguments),
        Command::Inspect(arguments) => inspect::inspect(arguments),
        Command::Verify(arguments) => inspect::verify(arguments),
        Command::Certs(arguments) => certs::run(arguments),
        Command::Member(command) => member::run(command).await,
        Command::Transfer { name, cluster } => {
            cluster.with_client(async |client: &Client<AnyMachine>| client.transfer_leadership(&name).await).await?;
            cli::print(format_args!("{name} leads"))
        }
        Command::CanStop { name, cluster } => can_stop::run(&name, &cluster).await,
    }
}
