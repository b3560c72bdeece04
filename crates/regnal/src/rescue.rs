//! Backups, restores and recoveries: what the `regnal` command does, for programs of your own.
//!
//! ```no_run
//! # async fn run<M>(node: regnal::Node<M>) -> Result<(), Box<dyn std::error::Error>> {
//! let info = node.backup().await?.save("monday.backup", |_bytes| {}).await?;
//! println!("saved {}", info.seed);
//! # Ok(()) }
//! ```

#[cfg(feature = "grpc")]
pub use regnal_grpc::{fetch_backup, take_snapshot};
pub use regnal_node::Backup;
pub use regnal_replica::rescue::{BACKUP_VERSION, BackupInfo, RescueError, Survey, Takeover, check_backup};
pub use regnal_replica::{Allegiance, Charter, Entropy, Seed};
#[cfg(feature = "rocksdb")]
pub use regnal_rocksdb::StoppedStore;

/// Creates the data folder of the node that `config` describes from a backup. The folder must be missing or empty.
///
/// Do so for each peer, from the same backup. Once all are started, they found a new cluster with its state.
#[cfg(feature = "rocksdb")]
pub fn restore(backup: impl std::io::Read, config: crate::Config) -> Result<BackupInfo, RescueError> {
    let settings = config.load().map_err(crate::Fault::from)?;
    let node = settings.resolve().map_err(crate::Fault::from)?;
    let folder = settings.data.ok_or_else(|| crate::Fault::from(crate::config::missing("data")))?;
    regnal_rocksdb::restore(backup, &node, folder)
}
