//! Writes the history as it happens, and keeps what the report needs.

use crate::settings::FaultKind;
use serde::Serialize;
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant, SystemTime};

/// How an operation ended, by the name of its event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Ending {
    Ok,
    Fail,
    Info,
}

/// One operation. Times count from the start of the run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub(crate) began: Duration,
    pub(crate) ended: Duration,
    pub(crate) ending: Ending,
    pub(crate) is_write: bool,
}

/// One fault, from its strike to its heal.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub(crate) kind: FaultKind,
    pub(crate) what: String,
    pub(crate) began: Duration,
    pub(crate) ended: Option<Duration>,
    pub(crate) took_hold: bool,
    /// It left a connected majority, and writes went on.
    pub(crate) saw_progress: bool,
}

/// All its users share one thread, so the order of lines is the order in real time.
#[derive(Debug)]
pub(crate) struct Recorder {
    start: Instant,
    pub(crate) wall_start: SystemTime,
    /// After an error, the error.
    file: RefCell<io::Result<BufWriter<File>>>,
    pub(crate) samples: RefCell<Vec<Sample>>,
    pub(crate) spans: RefCell<Vec<Span>>,
    /// When the latest write that has succeeded began.
    latest_write: Cell<Option<Duration>>,
}

impl Recorder {
    pub(crate) fn new(file: File) -> Recorder {
        Recorder {
            start: Instant::now(),
            wall_start: SystemTime::now(),
            file: RefCell::new(Ok(BufWriter::new(file))),
            samples: RefCell::default(),
            spans: RefCell::default(),
            latest_write: Cell::default(),
        }
    }

    pub(crate) fn now(&self) -> Duration {
        self.start.elapsed()
    }

    /// Adds a line to the history, with the time in nanoseconds.
    pub(crate) fn event(&self, mut event: Value) {
        event["time"] = (self.now().as_nanos() as u64).into();
        let mut file = self.file.borrow_mut();
        if let Ok(Err(error)) = file.as_mut().map(|file| writeln!(file, "{event}")) {
            *file = Err(error);
        }
    }

    pub(crate) fn sample(&self, sample: Sample) {
        if sample.is_write && sample.ending == Ending::Ok {
            self.latest_write.set(self.latest_write.get().max(Some(sample.began)));
        }
        self.samples.borrow_mut().push(sample);
    }

    /// Whether a client's write that began after `time` has succeeded.
    pub(crate) fn has_write_since(&self, time: Duration) -> bool {
        self.latest_write.get() > Some(time)
    }

    /// Gives the fault's place among the spans.
    pub(crate) fn begin_fault(&self, kind: FaultKind, what: String, began: Duration) -> usize {
        self.event(json!({"process": "nemesis", "type": "info", "f": format!("start-{kind}"), "value": what}));
        // For whoever follows the file. An error will come again at the end.
        drop(self.flush());
        let mut spans = self.spans.borrow_mut();
        spans.push(Span { kind, what, began, ended: None, took_hold: false, saw_progress: false });
        spans.len() - 1
    }

    pub(crate) fn end_fault(&self, place: usize, took_hold: bool, saw_progress: bool) {
        let span = &mut self.spans.borrow_mut()[place];
        (span.ended, span.took_hold, span.saw_progress) = (Some(self.now()), took_hold, saw_progress);
        let f = format!("stop-{}", span.kind);
        self.event(json!({"process": "nemesis", "type": "info", "f": f, "value": span.what, "took_hold": took_hold}));
    }

    pub(crate) fn flush(&self) -> io::Result<()> {
        match &mut *self.file.borrow_mut() {
            Ok(file) => file.flush(),
            Err(error) => Err(io::Error::new(error.kind(), error.to_string())),
        }
    }
}
