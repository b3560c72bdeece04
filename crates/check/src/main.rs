//! The `regnal-check` command.

use clap::Parser;
use regnal_check::{Budget, Builtin, History, HistoryError, Verdict};
use std::io::{self, BufReader, Write};
use std::{fs::File, path::PathBuf, process::ExitCode};

/// Checks whether a recorded history is linearizable.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 linearizable, 1 violation, 2 wrong usage or bad input, 3 undecided.")]
struct Arguments {
    /// What each key holds
    #[arg(long, ignore_case = true)]
    model: Builtin,
    /// Search steps to take before answering "undecided"
    #[arg(long, value_name = "STEPS", default_value_t = Budget::default().steps)]
    budget: u64,
    /// The history: JSON Lines, one event a line, in real-time order
    file: PathBuf,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    run(&arguments).unwrap_or_else(|error| {
        eprintln!("error: {}: {error}", arguments.file.display());
        ExitCode::from(2)
    })
}

fn run(arguments: &Arguments) -> Result<ExitCode, HistoryError> {
    let history = History::read(BufReader::new(File::open(&arguments.file)?))?;
    let verdict = arguments.model.check(&history, Budget { steps: arguments.budget })?;
    let (status, remark) = match verdict {
        Verdict::Linearizable => (0, format!(" (operations: {})", history.operations().len())),
        Verdict::Violation(_) => (1, String::new()),
        Verdict::Undecided { .. } => (3, format!("\ntry a --budget above {}", arguments.budget)),
    };
    // The status carries the verdict even if the reader has closed the pipe.
    let _ = writeln!(io::stdout(), "{verdict}{remark}");
    Ok(ExitCode::from(status))
}
