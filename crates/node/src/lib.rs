//! Runs a Regnal replica on tokio, over any store and any transport. Start at [`Node`].

mod backup;
pub mod calls;
mod clock;
mod driver;
mod error;
mod leadership;
mod node;
mod raw;
mod reception;
pub mod testing;
pub mod transport;

pub use backup::{BACKUP_PATIENCE, Backup};
pub use calls::{Applied, Start, Subscription};
pub use clock::Clock;
pub use error::{ReadError, WriteError};
pub use node::Node;
pub use raw::RawNode;
