//! What a command-line program needs around a node or a client. Results go to stdout, and logs to stderr.
//!
//! | Exit status | Meaning |
//! |---|---|
//! | 0 | Success |
//! | 1 | Failure. A write was not applied |
//! | 2 | Wrong usage or settings |
//! | 3 | A write may have been applied |

mod client;
mod failure;
#[cfg(feature = "prometheus")]
mod serve;
mod tls;

pub use client::{ClientArgs, parse_duration};
pub use failure::Failure;
#[cfg(feature = "prometheus")]
pub use serve::ServeArgs;

use std::io::{self, IsTerminal, Write};
use std::{env, fmt::Display, process::ExitCode};
use tracing_subscriber::filter::{EnvFilter, LevelFilter};

/// The exit statuses in one line, for a program's help.
pub const EXIT_STATUSES: &str = "Exit status: 0 success, 1 failure, 2 wrong usage, 3 outcome unknown.";

/// Is a program's `main`: sets up [logging](init_logging), allows all the open files that it may, runs `program` on
/// a tokio runtime of one thread, and reports its failure.
pub fn main(program: impl Future<Output = Result<(), Failure>>) -> ExitCode {
    init_logging();
    // The usual soft limit is below `max_connections`, and a store that cannot open a file stops its node.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Failure::from).and_then(|runtime| {
        let result = runtime.block_on(program);
        // A name lookup or a disk that hangs must not keep the program from ending.
        runtime.shutdown_background();
        result
    });
    let Err(failure) = result else { return ExitCode::SUCCESS };
    let lines: Vec<_> = failure.to_string().lines().map(plain).collect();
    // The status still tells if stderr is closed.
    let _ = writeln!(io::stderr(), "error: {}", lines.join("\n"));
    ExitCode::from(failure.exit_status())
}

/// Logs to stderr, at the level in `RUST_LOG` or else `info`, with colour only on a terminal. It does nothing
/// if logging is set up already.
pub fn init_logging() {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    let has_colour = io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).with_ansi(has_colour);
    // It would report a closed stderr on stderr, which panics.
    let _ = logger.with_target(false).log_internal_errors(false).try_init();
}

/// Prints a result and a newline. Unlike `println!`, it does not panic if stdout is closed.
pub fn print(result: impl Display) -> Result<(), Failure> {
    // Not a plain failure, which would tell a script that it is safe to write again.
    writeln!(io::stdout(), "{result}").map_err(|error| Failure::Unknown(format!("cannot print the result: {error}")))
}

/// Spells out whatever a terminal would act on. Pass text from other machines through this.
pub fn plain(text: &str) -> String {
    let spell = |c: char| if c.is_ascii_graphic() { c.to_string() } else { c.escape_debug().to_string() };
    text.chars().map(spell).collect()
}
