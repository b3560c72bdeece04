//! `regnal backup` and `regnal snapshot`, which work on a running cluster.

use crate::inspect::BackupFacts;
use crate::output::{cell, print_json, print_table};
use crate::progress;
use futures_util::future::join_all;
use regnal::cli::{self, ClientArgs, Failure, plain};
use regnal::rescue::{fetch_backup, take_snapshot};
use regnal::{ByteSize, Cause, ReadError, StopSignals};
use serde::Serialize;
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Where to save it. Nothing that holds data is overwritten
    file: PathBuf,
    /// Prints one line of JSON, as `inspect` would
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cluster: ClientArgs,
}

#[derive(clap::Args)]
pub(crate) struct SnapshotArguments {
    /// Prints one line of JSON, with an element for each endpoint
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cluster: ClientArgs,
}

pub(crate) async fn run(Arguments { file, json, cluster }: Arguments) -> Result<(), Failure> {
    let not_saved = |why: &dyn std::fmt::Display| Failure::new(format!("{} was not saved: {why}", file.display()));
    let mut signals = StopSignals::catch()?;
    let saving = async {
        let backup = fetch_backup(&cluster.endpoints, &cluster.options()).await.map_err(|error| not_saved(&error.0))?;
        let bar = progress::bar("saving", None);
        backup.save(&file, |bytes| bar.set_position(bytes)).await.map_err(|error| not_saved(&error))
    };
    let info = tokio::select! {
        info = saving => info?,
        () = signals.next() => return Err(Failure::new("interrupted")),
    };
    if json {
        return print_json(&BackupFacts::of(&info));
    }
    cli::print(plain(&format!("saved {} to {}: {}", info.seed, file.display(), ByteSize(info.bytes))))
}

#[derive(Serialize)]
struct Taken<'a> {
    endpoint: &'a str,
    snapshot: Option<u64>,
    error: Option<String>,
}

pub(crate) async fn snapshot(SnapshotArguments { json, cluster }: SnapshotArguments) -> Result<(), Failure> {
    let options = cluster.options();
    let take = async |endpoint| {
        let (snapshot, error) = match take_snapshot(endpoint, &options).await {
            Ok(index) => (Some(index.0), None),
            Err(ReadError(Cause::TimedOut)) => {
                (None, Some("no answer in time; a large state needs a longer --timeout".into()))
            }
            Err(ReadError(cause)) => (None, Some(cause.to_string())),
        };
        Taken { endpoint, snapshot, error }
    };
    let rows = join_all(cluster.endpoints.iter().map(take)).await;
    if json {
        print_json(&rows)?;
    } else {
        let cells = |row: &Taken| [cell(Some(row.endpoint)), cell(row.snapshot), row.error.clone()];
        print_table(["ENDPOINT", "SAVED THROUGH", "ERROR"], rows.iter().map(cells))?;
    }
    match rows.iter().filter(|row| row.error.is_some()).count() {
        0 => Ok(()),
        failed => Err(Failure::new(format!("{failed} of {} nodes reported no snapshot", rows.len()))),
    }
}
