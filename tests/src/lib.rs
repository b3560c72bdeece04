//! What the whole-cluster tests share. Set `RUST_LOG=info` to see the nodes' logs of a test that fails.
//!
//! No test depends on the machine's speed. Each one allows for a change of leader at any moment, or rules
//! that out with [`steady`], or runs on tokio's paused clock.

mod disk;
mod gate;
mod ledger;
mod real;
mod tap;

pub use disk::RiggedDisk;
pub use gate::{Gate, Hold};
pub use ledger::{Command, Ledger, State, append, assert_holds, items_on};
pub use real::{Folder, Loopback};
pub use tap::{Tap, raft_body};

use regnal_node::testing::{Cluster, ClusterBuilder, Disk, Name};
use regnal_replica::{Role, Tuning};
use std::time::Duration;

/// The time given to a call that cannot succeed.
pub const BRIEFLY: Duration = Duration::from_millis(150);

/// Machines in memory, with short timeouts.
pub fn cluster_of<M>(machine: impl Fn() -> M + Send + Sync + 'static) -> ClusterBuilder<M> {
    let logs = tracing_subscriber::fmt().with_env_filter(tracing_subscriber::EnvFilter::from_default_env());
    // It fails for all tests but the first.
    let _ = logs.with_test_writer().try_init();
    Cluster::builder(machine).tune(brisk)
}

/// Ledgers in memory, with short timeouts.
pub fn in_memory() -> ClusterBuilder<Ledger> {
    cluster_of(Ledger::default)
}

/// Ledgers on gRPC and RocksDB, with short timeouts.
pub fn on_grpc() -> ClusterBuilder<Ledger, Folder> {
    in_memory().network(Loopback::default()).disks()
}

/// Timeouts that keep tests short.
pub fn brisk(tuning: &mut Tuning) {
    tuning.raft.heartbeat = Duration::from_millis(20);
    tuning.raft.election_timeout = Duration::from_millis(150);
    tuning.raft.stall_timeout = Duration::from_secs(1);
}

/// Timeouts that no test outlasts. The first node leads until it hands over.
pub fn steady(tuning: &mut Tuning) {
    let hour = Duration::from_secs(3600);
    (tuning.raft.election_timeout, tuning.raft.stall_timeout, tuning.catch_up_patience) = (hour, hour, hour);
}

/// Cuts off a leader that will not notice by itself, as if its process had been paused. Gives its name.
pub async fn cut_off_an_unwitting_leader<D: Disk>(cluster: &mut Cluster<Ledger, D>) -> Name {
    steady(&mut cluster.config_mut("a").tuning);
    cluster.restart("a").await;
    let leading = async {
        loop {
            cluster["a"].transfer_leadership("a").await.unwrap();
            // An empty write opens its session, so that later ones go straight into its log.
            cluster["a"].write(Command::Load(String::new())).await.unwrap();
            cluster.isolate("a");
            if cluster["a"].status().await.role == Role::Leader {
                return "a";
            }
            cluster.heal();
        }
    };
    cluster.within("a to lead", leading).await
}

/// The manual's programs must compile.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/checker.md")]
#[doc = include_str!("../../docs/configuration.md")]
#[doc = include_str!("../../docs/embedding.md")]
#[doc = include_str!("../../docs/ordering.md")]
#[doc = include_str!("../../docs/security.md")]
#[doc = include_str!("../../docs/simulator.md")]
struct Manual;
