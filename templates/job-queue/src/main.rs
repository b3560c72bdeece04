//! A replicated job queue: its node and its client in one program.

mod queue;
#[cfg(test)]
mod tests;

use clap::Parser;
use queue::{Command, Queue, Reply};
use regnal::cli::{self, ClientArgs, Failure};
use std::{process::ExitCode, time::Duration};

/// A replicated job queue.
#[derive(Parser)]
#[command(after_help = cli::EXIT_STATUSES)]
enum Program {
    /// Runs a node until Ctrl-C or SIGTERM
    Serve(Box<regnal::Config>),
    /// Adds a job, and prints its number
    Submit {
        task: String,
        #[command(flatten)]
        cluster: ClientArgs,
    },
    /// Takes the oldest free job, and prints its number, the attempt and the task
    Lease {
        /// How long until the job may go to another worker
        #[arg(long = "for", value_name = "DURATION", default_value = "30s", value_parser = cli::parse_duration)]
        span: Duration,
        #[command(flatten)]
        cluster: ClientArgs,
    },
    /// Removes a job that was leased
    Complete {
        job: u64,
        attempt: u64,
        #[command(flatten)]
        cluster: ClientArgs,
    },
    /// Prints how many jobs are not complete
    Count(ClientArgs),
}

fn main() -> ExitCode {
    cli::main(run(Program::parse()))
}

async fn run(program: Program) -> Result<(), Failure> {
    match program {
        Program::Serve(config) => {
            let node = regnal::builder(*config).start(Queue::default()).await?;
            Ok(regnal::run_until_signal(&node).await?)
        }
        Program::Submit { task, cluster } => write(cluster, Command::Submit(task)).await,
        Program::Lease { span, cluster } => write(cluster, Command::Lease(span)).await,
        Program::Complete { job, attempt, cluster } => write(cluster, Command::Complete { job, attempt }).await,
        Program::Count(cluster) => cli::print(cluster.with_client::<Queue, _>(async |it| it.read(()).await).await?),
    }
}

async fn write(cluster: ClientArgs, command: Command) -> Result<(), Failure> {
    match cluster.with_client::<Queue, _>(async |it| it.write(command).await).await? {
        Reply::Submitted { job } => cli::print(job),
        Reply::Leased { job, attempt, task } => cli::print(format!("{job} {attempt} {}", cli::plain(&task))),
        Reply::NothingFree => Err(Failure::new("no job is free")),
        Reply::Completed => Ok(()),
        Reply::NotHeld => Err(Failure::new("that attempt does not hold the job")),
    }
}
