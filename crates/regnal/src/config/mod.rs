//! A node's settings, as its operator gives them.

#[cfg(feature = "grpc")]
mod port;
mod resolve;
pub(crate) mod value;

#[cfg(feature = "cli")]
pub(crate) use port::tls_files;

use crate::{ByteSize, ClusterId, ConfigError, Peers};
use serde::{Deserialize, Serialize};
use std::{fs::File, io::Read, path::Path, path::PathBuf, time::Duration};

/// Anything longer is some other file, given by mistake.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Makes each setting a field, a key, a flag and an environment variable.
macro_rules! settings {
    ($($(#[doc = $doc:literal])+ $name:ident: $type:ty, $variable:literal, $heading:literal $(, $option:ident = $value:expr)*;)+) => {
        /// A node's settings. One that is `None` comes from the [`file`](Self::file), or else has its default.
        ///
        /// Embed it in your own settings as a serde field, or among your flags with `#[command(flatten)]`. Flags win
        /// over environment variables, and both over the file. It is checked when the node starts.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct Config {
            /// A TOML file with more of these settings
            #[cfg_attr(feature = "clap", arg(long = "config", id = "regnal_config", env = "REGNAL_CONFIG"))]
            #[cfg_attr(feature = "clap", arg(value_name = "FILE", help_heading = "Node"))]
            #[serde(skip)]
            pub file: Option<PathBuf>,
            $(
                $(#[doc = $doc])+
                #[cfg_attr(feature = "clap", arg(value_name = <$type as value::Value>::PLACEHOLDER))]
                #[cfg_attr(feature = "clap", arg(value_parser = value::parse::<$type>))]
                #[cfg_attr(feature = "clap", arg(long, env = $variable, help_heading = $heading $(, $option = $value)*))]
                #[serde(with = "value", skip_serializing_if = "Option::is_none")]
                pub $name: Option<$type>,
            )+
        }

        impl Config {
            /// These settings, with those of `fallback` where they have none.
            pub fn or(self, fallback: Config) -> Config {
                Config { file: self.file.or(fallback.file), $($name: self.$name.or(fallback.$name),)+ }
            }
        }
    };
}

settings! {
    /// This node's name in the peer list (default: the host name)
    name: String, "REGNAL_NAME", "Node";
    /// The folder for this node's data
    data: PathBuf, "REGNAL_DATA", "Node";
    /// Every node, with the address at which the others reach it
    peers: Peers, "REGNAL_PEERS", "Node";
    /// Where to listen (default: this node's address in the peer list)
    listen: String, "REGNAL_LISTEN", "Node", value_name = "HOST:PORT";
    /// Allow plain text off loopback, where whoever reaches the port can read and change everything
    insecure: bool, "REGNAL_INSECURE", "Node", num_args = 0..=1, require_equals = true, default_missing_value = "true";
    /// The cluster to belong to. A node that is given one never founds another
    cluster_id: ClusterId, "REGNAL_CLUSTER_ID", "Node";

    /// The certificates of the CAs to trust. With the next two, it turns on mutual TLS
    tls_ca: PathBuf, "REGNAL_TLS_CA", "TLS";
    /// This node's certificate, followed by those of any intermediate CAs
    tls_cert: PathBuf, "REGNAL_TLS_CERT", "TLS";
    /// Its private key
    tls_key: PathBuf, "REGNAL_TLS_KEY", "TLS";

    /// How often a leader shows that it is alive (default: 50ms)
    heartbeat: Duration, "REGNAL_HEARTBEAT", "Timeouts";
    /// A follower of a silent leader campaigns after one to two times this (default: 300ms)
    election_timeout: Duration, "REGNAL_ELECTION_TIMEOUT", "Timeouts";
    /// How long a leader waits for a hung disk before it steps down (default: 3s)
    stall_timeout: Duration, "REGNAL_STALL_TIMEOUT", "Timeouts";
    /// How long a call on this node may take (default: 5s)
    call_timeout: Duration, "REGNAL_CALL_TIMEOUT", "Timeouts";
    /// How long log is kept for a follower that has gone silent (default: 30s)
    catch_up_patience: Duration, "REGNAL_CATCH_UP_PATIENCE", "Timeouts";
    /// How long an unused session is kept (default: 10m)
    session_lifetime: Duration, "REGNAL_SESSION_LIFETIME", "Timeouts";
    /// How long a request key is remembered (default: 10m)
    key_lifetime: Duration, "REGNAL_KEY_LIFETIME", "Timeouts";

    /// The largest encoded command or query, from 256KiB to 16MiB (default: 1MiB)
    max_command_bytes: ByteSize, "REGNAL_MAX_COMMAND_BYTES", "Limits";
    /// The most requests that may wait at this node (default: 64MiB)
    max_pending_bytes: ByteSize, "REGNAL_MAX_PENDING_BYTES", "Limits";
    /// The most connections of clients; peers and operators have room of their own (default: 4096)
    max_connections: usize, "REGNAL_MAX_CONNECTIONS", "Limits";
    /// The most requests and responses held for all remote clients together (default: 256MiB)
    max_client_bytes: ByteSize, "REGNAL_MAX_CLIENT_BYTES", "Limits";
    /// The most log on its way to one follower (default: 8MiB)
    window_bytes: ByteSize, "REGNAL_WINDOW_BYTES", "Limits";
    /// How much the log grows between snapshots, at least (default: 32MiB)
    snapshot_log_bytes: ByteSize, "REGNAL_SNAPSHOT_LOG_BYTES", "Limits";
    /// The most log kept for a follower that is behind (default: 1GiB)
    max_retained_bytes: ByteSize, "REGNAL_MAX_RETAINED_BYTES", "Limits";
    /// The most applied commands kept in memory for subscribers (default: 8MiB)
    history_bytes: ByteSize, "REGNAL_HISTORY_BYTES", "Limits";
    /// The most sessions, of which each writing client has one (default: 16384)
    max_sessions: usize, "REGNAL_MAX_SESSIONS", "Limits";
    /// The most replies kept for sessions' retries (default: 64MiB)
    max_reply_bytes: ByteSize, "REGNAL_MAX_REPLY_BYTES", "Limits";
    /// The most request keys kept, with their replies (default: 128MiB)
    max_key_bytes: ByteSize, "REGNAL_MAX_KEY_BYTES", "Limits";
}

impl Config {
    /// The node called `name`, one of `peers`, which are written as `a=10.0.0.1:7001,b=10.0.0.2:7001`.
    pub fn new(name: &str, data: impl Into<PathBuf>, peers: &str) -> Result<Config, ConfigError> {
        Ok(Config {
            name: Some(name.into()),
            data: Some(data.into()),
            peers: Some(peers.parse()?),
            ..Config::default()
        })
    }

    /// Reads a TOML file. A relative path in it is taken from the file's own folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Config, ConfigError> {
        let (path, mut text) = (path.as_ref(), String::new());
        let refusal = |why: &dyn ToString| ConfigError(format!("{}: {}", path.display(), why.to_string().trim_end()));
        let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
        if read.map_err(|error| refusal(&error))? as u64 > MAX_FILE_BYTES {
            return Err(refusal(&"a settings file may have at most 1 MiB"));
        }
        let mut config: Config = toml::from_str(&text).map_err(|error| refusal(&error))?;
        // Otherwise a start from another working folder would look like a lost disk.
        for setting in [&mut config.data, &mut config.tls_ca, &mut config.tls_cert, &mut config.tls_key] {
            *setting = setting.take().map(|relative| path.with_file_name(relative));
        }
        Ok(config)
    }

    /// These settings, with the gaps filled from their [`file`](Self::file).
    pub fn load(mut self) -> Result<Config, ConfigError> {
        match self.file.take() {
            Some(path) => Ok(self.or(Config::from_file(path)?)),
            None => Ok(self),
        }
    }
}

/// The error for a setting that has no default.
pub(crate) fn missing(key: &str) -> ConfigError {
    let variable = key.to_ascii_uppercase();
    ConfigError(format!("`{key}` is not set: give --{key}, REGNAL_{variable}, or `{key}` in the settings file"))
}
