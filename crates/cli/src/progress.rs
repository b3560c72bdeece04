//! Progress on stderr, if that is a terminal. A bar is cleared when it is dropped.

use indicatif::{ProgressBar, ProgressBarIter, ProgressFinish, ProgressStyle};
use regnal::cli::Failure;
use std::{fs::File, path::Path, time::Duration};

const WIDTH: usize = 24;
const MARKER: &str = "<===>";

/// A bar for `total` bytes. With no total, as for a backup that is made while it is sent, its marker roams.
pub(crate) fn bar(doing: &'static str, total: Option<u64>) -> ProgressBar {
    let template = match total {
        Some(_) => format!("{doing} [{{bar:{WIDTH}}}] {{bytes}} of {{total_bytes}}, {{bytes_per_sec}}, {{eta}} left"),
        None => format!("{doing} [{{spinner}}] {{bytes}}, {{bytes_per_sec}}, {{elapsed}}"),
    };
    let room = WIDTH - MARKER.len();
    let frames: Vec<_> =
        (0..room).chain((0..=room).rev()).map(|at| format!("{:WIDTH$}", " ".repeat(at) + MARKER)).collect();
    let style = ProgressStyle::with_template(&template).expect("the template is valid").progress_chars("=> ");
    let style = style.tick_strings(&frames.iter().map(String::as_str).collect::<Vec<_>>());
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar.with_finish(ProgressFinish::AndClear)
}

/// Opens a file or a pipe, and shows how much of it has been read.
pub(crate) fn open(doing: &'static str, path: &Path) -> Result<ProgressBarIter<File>, Failure> {
    let file = File::open(path).map_err(|error| Failure::new(format!("cannot open {}: {error}", path.display())))?;
    let metadata = file.metadata()?;
    Ok(bar(doing, metadata.is_file().then_some(metadata.len())).wrap_read(file))
}
