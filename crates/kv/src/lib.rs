//! A replicated key-value store on disk, with watches and fenced locks. `src/machine.rs` is the whole machine.
//!
//! ```no_run
//! use regnal_kv::{Command, Kv, Lock, Query};
//! use std::time::Duration;
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let client = regnal::Client::<Kv>::new("127.0.0.1:7001,127.0.0.1:7002,127.0.0.1:7003")?;
//! let mut lock = Lock::join(&client, "report", Duration::from_secs(10)).await?;
//! let guard = lock.granted().await?;
//! client.write(Command::put("report", "done").guarded(guard)).await??; // refused if the lease has passed
//! lock.release().await?;
//! assert!(client.read(Query::get("report")).await?.value().is_some());
//! # Ok(()) }
//! ```

mod lock;
mod machine;
mod messages;

pub use lock::{Lock, LockError};
pub use machine::{Kv, KvMachine, MAX_CLAIMS, MAX_KEY_BYTES, MAX_VALUE_BYTES};
pub use messages::{Answer, Command, Edit, Guard, Outcome, Query, Refusal, Reply};
