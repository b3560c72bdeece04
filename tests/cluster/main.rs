//! All that a whole cluster promises, but for partitions.

mod disks;
mod identity;
mod laggards;
mod leading;
mod limits;
mod logs;
mod machines;
mod membership;
mod on_disk;
mod sessions;
mod shutdown;
mod snapshots;
mod subscriptions;
mod transfers;

use regnal_core::{Index, Standing};
use regnal_node::testing::Cluster;
use regnal_node::{Node, WriteError};
use regnal_replica::machine::{Codec, Postcard};
use regnal_replica::{Batch, Cause, Request, Response, SealedBatch, Sequence, SessionId, Status, Tuning};
use regnal_tests::{Command, Ledger};

/// A snapshot for each few entries, sent in small chunks, and no log kept for a node that is away.
fn eager_snapshots(tuning: &mut Tuning) {
    (tuning.snapshot_log_bytes, tuning.max_retained_bytes) = (2 << 10, 1);
    // So little log would not outlast a follower's rest, and one that is not away would need snapshots too.
    tuning.raft.follower_rest = std::time::Duration::ZERO;
    (tuning.raft.append_bytes, tuning.raft.window_bytes) = (1 << 10, 8 << 10);
}

/// Writes until each of `names` has dropped every entry that there is now, and some more.
async fn bury_the_log(cluster: &Cluster<Ledger, regnal_tests::RiggedDisk>, names: &[&str]) {
    let last = cluster[cluster.leader().await].status().await.last;
    let is_buried = async || {
        cluster[names[0]].write(Command::Load(String::new())).await.unwrap();
        names.iter().all(|name| cluster.disk(name).synced().base.index > last.next())
    };
    cluster.wait_until("the log to be compacted", is_buried).await;
}

fn encoded(command: Command) -> Batch {
    let mut bytes = Vec::new();
    Postcard::encode(&command, &mut bytes).unwrap();
    [bytes].into_iter().collect()
}

/// A session's batch that appends `item`, to send by hand.
fn sealed(session: SessionId, sequence: u64, item: u64) -> SealedBatch {
    let commands = encoded(Command::Append(item));
    SealedBatch { session, sequence: Sequence(sequence), floor: Sequence(0), commands, keys: Batch::default() }
}

/// Opens a session through a node that has a leader.
async fn open_session<M>(node: &Node<M>) -> SessionId {
    match node.raw().attempt(Request::Open).await {
        Response::Opened(session) => session,
        other => panic!("{other:?}"),
    }
}

/// Makes one attempt, and gives its one reply or the reason for its refusal.
async fn attempt<M>(node: &Node<M>, batch: SealedBatch) -> Result<u64, Cause> {
    match node.raw().attempt(Request::Write(batch)).await {
        Response::Replies(replies) => Ok(Postcard::decode(replies.iter().next().unwrap()).unwrap()),
        Response::Refused(cause) => Err(cause),
        other => panic!("{other:?}"),
    }
}

/// The committed membership, such as `a b c? d+`: a learner has a `?`, and a node in any other state a `+`.
fn roster(status: &Status) -> String {
    let mark = |standing| match standing {
        Standing::Voter => "",
        Standing::Learner => "?",
        _ => "+",
    };
    let seats = status.membership.seats.iter();
    let mut seats: Vec<_> = seats.map(|seat| format!("{}{}", seat.member.name, mark(seat.standing))).collect();
    seats.sort();
    seats.join(" ")
}

async fn wait_for_roster<M, D>(cluster: &Cluster<M, D>, name: &str, wanted: &str) -> Status {
    cluster.wait_for(name, &format!("see the members {wanted}"), |status| roster(status) == wanted).await
}

async fn wait_to_append<M, D>(cluster: &Cluster<M, D>, name: &str, after: Index) -> Index {
    cluster.wait_for(name, "append an entry", |status| status.last > after).await.last
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, WriteError>, reason: &str) {
    let is_refused = matches!(&result, Err(WriteError::NotApplied(cause)) if cause.to_string().contains(reason));
    assert!(is_refused, "{result:?} is no refusal for {reason:?}");
}
