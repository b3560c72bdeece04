//! `regnal member`.

use crate::output::{cell, print_json, print_table};
use crate::survey::{find_leader, progress};
use regnal::cli::{self, ClientArgs, Failure};
use regnal::{AnyMachine, Change, Client, ConfigError, Peer, Peers, Seat, Status, WriteError, parse_name};
use serde::Serialize;
use std::sync::Arc;
use tokio::time::Instant;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Lists the members, as the leader sees them
    List {
        /// Prints one line of JSON, with an element for each member
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        cluster: ClientArgs,
    },
    /// Invites nodes, which join as learners when they start
    Add(Addresses),
    /// Waits until learners have caught up, and makes them voters
    Promote(Names),
    /// Makes voters learners
    Demote(Names),
    /// Removes members for good. They stop, and their data cannot rejoin
    Remove(Names),
    /// Invites new nodes, waits until they have caught up, and swaps them for old ones in one change
    Replace {
        /// The old members' names, and the new nodes as NAME=HOST:PORT
        #[arg(required = true, value_name = "OLD|NEW=HOST:PORT")]
        nodes: Vec<String>,
        #[command(flatten)]
        cluster: ClientArgs,
    },
    /// Changes the addresses at which members are reached
    Address(Addresses),
}

#[derive(clap::Args)]
pub(crate) struct Names {
    /// The members
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    cluster: ClientArgs,
}

#[derive(clap::Args)]
pub(crate) struct Addresses {
    /// The nodes
    #[arg(required = true, value_name = "NAME=HOST:PORT")]
    peers: Vec<String>,
    #[command(flatten)]
    cluster: ClientArgs,
}

pub(crate) async fn run(command: Command) -> Result<(), Failure> {
    let none = Change::default();
    let (change, cluster) = match command {
        Command::List { json, cluster } => return list(json, &cluster).await,
        Command::Replace { nodes, cluster } => return replace(&nodes, &cluster).await,
        Command::Add(it) => (Change { add: peers(items(&it.peers))?, ..none }, it.cluster),
        Command::Promote(it) => (Change { promote: names(items(&it.names))?, ..none }, it.cluster),
        Command::Demote(it) => (Change { demote: names(items(&it.names))?, ..none }, it.cluster),
        Command::Remove(it) => (Change { remove: names(items(&it.names))?, ..none }, it.cluster),
        Command::Address(it) => (Change { readdress: peers(items(&it.peers))?, ..none }, it.cluster),
    };
    check(&change)?;
    make(&change, &cluster, Instant::now() + cluster.timeout).await?;
    cli::print(describe(&change))
}

async fn replace(nodes: &[String], cluster: &ClientArgs) -> Result<(), Failure> {
    let (new, old): (Vec<_>, Vec<_>) = items(nodes).partition(|item| item.contains('='));
    if new.is_empty() || old.is_empty() {
        return Err(Failure::Usage("name an old member and a new node, as in `replace c d=HOST:PORT`".into()));
    }
    let invite = Change { add: peers(new)?, ..Change::default() };
    let promote = invite.add.iter().map(|peer| peer.name.clone()).collect();
    let swap = Change { promote, remove: names(old)?, ..Change::default() };
    check(&swap)?;
    let deadline = Instant::now() + cluster.timeout;
    // Before the first step, so that a mistyped name leaves no invitation behind.
    let members = rows(&find_leader(cluster, deadline).await?);
    if let Some(unknown) = swap.remove.iter().find(|name| members.iter().all(|member| member.name != ***name)) {
        return Err(Failure::new(format!("not applied: there is no member called {unknown}")));
    }
    make(&invite, cluster, deadline).await?;
    make(&swap, cluster, deadline).await.map_err(|error| {
        Failure::from(error).with_advice("the new nodes stay invited: once they run, give the same command again")
    })?;
    cli::print(describe(&swap))
}

async fn make(change: &Change, cluster: &ClientArgs, deadline: Instant) -> Result<(), WriteError> {
    let call = async |client: &Client<AnyMachine>| {
        client.with_timeout(deadline - Instant::now()).change_members(change.clone()).await
    };
    cluster.with_client(call).await
}

fn check(change: &Change) -> Result<(), Failure> {
    change.normalized().map(drop).map_err(|cause| Failure::Usage(cause.to_string()))
}

/// The items of some arguments, each of which may be a list with commas.
fn items(arguments: &[String]) -> impl Iterator<Item = &str> {
    arguments.iter().flat_map(|argument| argument.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

fn names<'a>(items: impl IntoIterator<Item = &'a str>) -> Result<Vec<Arc<str>>, ConfigError> {
    let names: Vec<_> = items.into_iter().map(parse_name).collect::<Result<_, _>>()?;
    if names.is_empty() { Err(ConfigError("name at least one member".into())) } else { Ok(names) }
}

fn peers<'a>(items: impl IntoIterator<Item = &'a str>) -> Result<Vec<Peer>, ConfigError> {
    let peers = items.into_iter().collect::<Vec<_>>().join(",").parse::<Peers>()?.into_vec();
    peers.iter().try_for_each(regnal::grpc::check_peer).map(|()| peers)
}

fn describe(Change { add, promote, demote, remove, readdress }: &Change) -> String {
    let invited = |Peer { name, address }: &Peer| {
        format!("{name} is invited: start it at {address} on an empty folder, with the members and itself as its peers")
    };
    let lines = (add.iter().map(invited))
        .chain(promote.iter().map(|name| format!("{name} is a voter")))
        .chain(demote.iter().map(|name| format!("{name} is a learner")))
        .chain(remove.iter().map(|name| format!("{name} is removed")))
        .chain(readdress.iter().map(|peer| format!("{} is at {}", peer.name, peer.address)));
    lines.collect::<Vec<_>>().join("\n")
}

/// One member, or one invitation.
#[derive(Default, Serialize)]
struct Row {
    name: String,
    address: String,
    standing: String,
    leader: bool,
    lag: Option<u64>,
    silent_ms: Option<u128>,
    id: Option<String>,
}

fn rows(leader: &Status) -> Vec<Row> {
    let seated = |Seat { member, standing, .. }: &Seat| {
        let progress = progress(leader, member.id);
        Row {
            name: member.name.to_string(),
            address: member.address.to_string(),
            standing: standing.to_string(),
            leader: member.id == leader.id,
            lag: progress.as_ref().map(|progress| progress.lag),
            silent_ms: progress.and_then(|progress| Some(progress.silent_for?.as_millis())),
            id: Some(member.id.to_string()),
        }
    };
    let invited = |Peer { name, address }: &Peer| Row {
        name: name.to_string(),
        address: address.to_string(),
        standing: "invited".into(),
        ..Row::default()
    };
    let members = &leader.membership;
    let mut rows: Vec<_> = members.seats.iter().map(seated).chain(members.invited.iter().map(invited)).collect();
    rows.sort_by(|one, other| one.name.cmp(&other.name));
    rows
}

async fn list(json: bool, cluster: &ClientArgs) -> Result<(), Failure> {
    let rows = rows(&find_leader(cluster, Instant::now() + cluster.timeout).await?);
    if json {
        return print_json(&rows);
    }
    let cells = |Row { name, address, standing, leader, lag, silent_ms, id }| {
        let standing = if leader { format!("{standing}, leader") } else { standing };
        [Some(name), Some(address), Some(standing), cell(lag), silent_ms.map(|ms| format!("{ms} ms ago")), id]
    };
    print_table(["NAME", "ADDRESS", "STANDING", "LAG", "HEARD", "ID"], rows.into_iter().map(cells))
}
