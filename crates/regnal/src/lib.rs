//! An embeddable Raft engine. Write one trait, and get a durable, networked cluster.
//!
//! ```no_run
//! use regnal::{Config, Context, Postcard, StateMachine, Whole};
//!
//! #[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
//! struct Highest(u64);
//!
//! impl StateMachine for Highest {
//!     const NAME: &str = "highest";
//!     type Command = u64;
//!     type Reply = ();
//!     type Query = ();
//!     type Answer = u64;
//!     type Codec = Postcard;
//!     type Snapshot = Whole;
//!
//!     fn apply(&mut self, _: &Context, bid: u64) {
//!         self.0 = self.0.max(bid);
//!     }
//!
//!     fn query(&self, (): ()) -> u64 {
//!         self.0
//!     }
//! }
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let config = Config::new("a", "data/a", "a=127.0.0.1:7001,b=127.0.0.1:7002,c=127.0.0.1:7003")?;
//! let node = regnal::builder(config).start(Highest::default()).await?; // founds, resumes or rejoins
//! node.write(5).await?; // on any node, at most once
//! assert!(node.read(()).await? >= 5); // linearizable
//! node.shutdown().await?; // hands leadership over first
//! # Ok(()) }
//! ```
//!
//! # Features
//!
//! All but `prometheus` are on by default.
//!
//! | Feature | Gives | Without it |
//! |---|---|---|
//! | `rocksdb` | The durable store | Pass a [`store::LogStore`] to [`Builder::store`] |
//! | `grpc` | The transport and the remote `Client` | Pass a [`transport::Transport`] to [`Builder::transport`] |
//! | `clap` | [`Config`] as flags and environment variables | Fill it in code, or through serde |
//! | `cli` | The `cli` module: logging, client flags and exit statuses | |
//! | `prometheus` | `cli::ServeArgs`, with `--metrics` | Install any recorder of the `metrics` facade |

mod builder;
#[cfg(feature = "cli")]
pub mod cli;
mod config;
#[cfg(feature = "grpc")]
pub mod grpc;
pub mod rescue;
mod signal;

pub use builder::{Builder, StartError, builder};
pub use bytes::Bytes;
pub use bytesize::ByteSize;
pub use config::Config;
pub use regnal_core::{
    Config as RaftTuning, Index, LoggedTime, Member, Membership, NodeId, Peer, Seat, Standing, Term,
};
#[cfg(feature = "grpc")]
pub use regnal_grpc::{AnyMachine, Client, ClientOptions, Endpoints};
pub use regnal_node::{Applied, Node, RawNode, ReadError, Start, Subscription, WriteError, testing};
pub use regnal_replica::machine::{
    Capture, Codec, CodecError, Context, DiskMachine, Fenced, Interface, Machine, OnDisk, Position, Postcard, Prost,
    Snapshotter, StaleToken, StateMachine, Transaction, Whole,
};
pub use regnal_replica::{
    Cause, Change, ClusterId, ConfigError, Epoch, Fault, FollowerStatus, PeerError, Peers, Role, SessionLimits, Status,
    Tuning, parse_name,
};
pub use signal::{StopSignals, run_until_signal};

/// For a store of your own. Check it with [`conformance`](store::conformance).
pub mod store {
    pub use regnal_clock::Time;
    pub use regnal_core::{Entry, FileNumber, HardState, LogPosition, LogStart, LogWrite, Snapshot};
    pub use regnal_replica::store::*;
    pub use regnal_replica::{Identity, MachineId, wire};
    #[cfg(feature = "rocksdb")]
    pub use regnal_rocksdb::RocksStore;
}

/// For a transport of your own, or a wrapper around one. This crate's `unix_sockets` example is a whole one.
pub mod transport {
    pub use regnal_node::transport::*;
    pub use regnal_replica::{Content, Lane, MAX_PACKET_BYTES, Packet, wire};
}
