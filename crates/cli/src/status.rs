//! `regnal status`.

use crate::output::{cell, print_json, print_table};
use crate::survey::progress;
use regnal::cli::{self, ClientArgs, Failure};
use regnal::grpc::StatusError;
use regnal::{Role, Status};
use serde::Serialize;
use std::io::{self, IsTerminal};
use std::time::Duration;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Prints one line of JSON, with an element for each endpoint
    #[arg(long)]
    json: bool,
    /// Shows it again and again, until Ctrl-C
    #[arg(long)]
    watch: bool,
    /// The pause between two showings
    #[arg(long, requires = "watch", value_name = "DURATION", default_value = "1s", value_parser = cli::parse_duration)]
    interval: Duration,
    #[command(flatten)]
    cluster: ClientArgs,
}

/// What is known of one endpoint. The rest is `null`.
#[derive(Default, Serialize)]
struct Row {
    endpoint: String,
    name: Option<String>,
    role: String,
    term: Option<u64>,
    commit: Option<u64>,
    applied: Option<u64>,
    lag: Option<u64>,
    last: Option<u64>,
    snapshot: Option<u64>,
    leader: Option<String>,
    id: Option<String>,
    cluster: Option<String>,
    machine: Option<String>,
    error: Option<String>,
    peer_errors: Option<Vec<PeerError>>,
}

/// The last thing that kept a node from one of its peers.
#[derive(Serialize)]
struct PeerError {
    peer: Option<String>,
    address: String,
    cause: String,
    age_ms: u128,
}

pub(crate) async fn run(Arguments { json, watch, interval, cluster }: Arguments) -> Result<(), Failure> {
    let show = |rows: &[Row]| if json { print_json(&rows) } else { print_for_people(rows) };
    if !watch {
        let rows = survey(&cluster).await;
        show(&rows)?;
        let has_answer = rows.iter().any(|row| row.error.is_none());
        return if has_answer { Ok(()) } else { Err(Failure::new("no endpoint answered")) };
    }
    let divider = if io::stdout().is_terminal() { CLEAR_SCREEN } else { "" };
    loop {
        let rows = survey(&cluster).await;
        // A reader that has left, such as `head`, has seen all that it wanted.
        if (!json && cli::print(divider).is_err()) || show(&rows).is_err() {
            return Ok(());
        }
        tokio::time::sleep(interval).await;
    }
}

async fn survey(cluster: &ClientArgs) -> Vec<Row> {
    let asking = cluster.endpoints.iter().map(|endpoint| cluster.status(endpoint));
    let answers = futures_util::future::join_all(asking).await;
    let mut leaders: Vec<_> = answers.iter().flatten().filter(|status| status.role == Role::Leader).collect();
    // One that was deposed may not know it yet.
    leaders.sort_by_key(|leader| std::cmp::Reverse(leader.term));
    let row = |(endpoint, answer): (&str, &Result<Status, StatusError>)| match answer {
        Ok(status) => answered(endpoint, status, &leaders),
        Err(error) => unreachable(error, &leaders),
    };
    cluster.endpoints.iter().zip(&answers).map(row).collect()
}

fn answered(endpoint: &str, status: &Status, leaders: &[&Status]) -> Row {
    Row {
        endpoint: endpoint.into(),
        name: Some(status.name.to_string()),
        role: status.role.to_string(),
        term: Some(status.term.0),
        commit: Some(status.commit.0),
        applied: Some(status.applied.0),
        lag: leaders.iter().find_map(|leader| progress(leader, status.id)).map(|progress| progress.lag),
        last: Some(status.last.0),
        snapshot: Some(status.snapshot.0),
        leader: cell(status.leader.as_ref()),
        id: Some(status.id.to_string()),
        cluster: cell(status.cluster),
        machine: Some(status.machine.to_string()),
        error: None,
        peer_errors: Some(status.peer_errors.iter().map(|error| peer_error(status, error)).collect()),
    }
}

fn peer_error(status: &Status, regnal::PeerError { address, cause, age }: &regnal::PeerError) -> PeerError {
    let peer =
        status.membership.seats.iter().find(|seat| seat.member.address == *address).map(|seat| &seat.member.name);
    PeerError { peer: cell(peer), address: address.to_string(), cause: cause.to_string(), age_ms: age.as_millis() }
}

/// A leader may still know who should be there, and how far behind it is.
fn unreachable(StatusError { endpoint, cause }: &StatusError, leaders: &[&Status]) -> Row {
    let mut seats = leaders.iter().flat_map(|leader| leader.membership.seats.iter().map(move |seat| (leader, seat)));
    let known = seats.find(|(_, seat)| seat.member.address.eq_ignore_ascii_case(endpoint));
    Row {
        endpoint: endpoint.clone(),
        name: cell(known.map(|(_, seat)| &seat.member.name)),
        role: "unreachable".into(),
        lag: known.and_then(|(leader, seat)| progress(leader, seat.member.id)).map(|progress| progress.lag),
        error: Some(cause.clone()),
        ..Row::default()
    }
}

fn print_for_people(rows: &[Row]) -> Result<(), Failure> {
    let cells = |row: &Row| {
        let Row { endpoint, name, role, term, commit, applied, lag, cluster, error, .. } = row;
        let [term, commit, applied, lag] = [term, commit, applied, lag].map(|number| cell(*number));
        let (endpoint, role, error) = (Some(endpoint.clone()), Some(role.clone()), error.clone());
        [endpoint, name.clone(), role, term, commit, applied, lag, cluster.clone(), error]
    };
    let headings = ["ENDPOINT", "NAME", "ROLE", "TERM", "COMMIT", "APPLIED", "LAG", "CLUSTER", "ERROR"];
    print_table(headings, rows.iter().map(cells))?;
    let errors = rows.iter().flat_map(|row| row.peer_errors.iter().flatten().map(move |error| (row, error)));
    let cells = |(row, PeerError { peer, address, cause, age_ms }): (&Row, &PeerError)| {
        [row.name.clone(), cell(Some(peer.as_ref().unwrap_or(address))), Some(ago(age_ms / 1000)), Some(cause.clone())]
    };
    if errors.clone().next().is_none() {
        return Ok(());
    }
    cli::print("")?;
    print_table(["FROM", "TO", "WHEN", "LAST ERROR"], errors.map(cells))
}

/// In its largest whole unit.
fn ago(seconds: u128) -> String {
    let unit = [(86_400, 'd'), (3600, 'h'), (60, 'm'), (1, 's')].into_iter().find(|(size, _)| seconds >= *size);
    unit.map_or("now".into(), |(size, letter)| format!("{}{letter} ago", seconds / size))
}
