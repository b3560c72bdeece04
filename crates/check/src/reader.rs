//! Turns lines of JSON into operations.

use crate::{HistoryError, Operation, Outcome};
use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use serde_json::Value;
use std::{io::BufRead, sync::Arc};

#[derive(Deserialize)]
struct Event {
    process: Value,
    #[serde(rename = "type")]
    kind: Kind,
    f: Option<String>,
    key: Option<Value>,
    #[serde(default)]
    value: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Invoke,
    Ok,
    Fail,
    Info,
}

pub(crate) fn read_operations(input: impl BufRead) -> Result<Vec<Operation>, HistoryError> {
    let mut reader = Reader::default();
    for (line, bytes) in (1..).zip(input.split(b'\n')) {
        reader.read_line(line, &bytes?).map_err(|reason| HistoryError::Malformed { line, reason })?;
    }
    Ok(reader.operations)
}

#[derive(Default)]
struct Reader {
    operations: Vec<Operation>,
    open_by_process: HashMap<Arc<str>, usize>,
    /// A million operations share a handful of names.
    names: HashSet<Arc<str>>,
}

impl Reader {
    fn read_line(&mut self, line: usize, bytes: &[u8]) -> Result<(), String> {
        let text = str::from_utf8(bytes).map_err(|_| "not UTF-8; save the file as UTF-8")?;
        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            return Ok(());
        }
        // serde would take an array too, as the fields in order.
        if !text.trim_start().starts_with('{') {
            return Err("expected one JSON object on each line".into());
        }
        let event: Event = serde_json::from_str(text).map_err(|error| describe(&error))?;
        if event.process == "nemesis" {
            return Ok(());
        }

        let process = self.name("process", &event.process)?;
        let key = event.key.map(|key| self.name("key", &key)).transpose()?;
        let f = self.intern(&event.f.ok_or("missing field `f`")?);
        let outcome = match event.kind {
            Kind::Invoke => {
                let (input, outcome) = (event.value, Outcome::Unknown);
                return self.open(Operation { process, key, f, input, outcome, invoked: line, completed: None });
            }
            Kind::Ok => Outcome::Ok(event.value),
            Kind::Fail => Outcome::Failed,
            Kind::Info => Outcome::Unknown,
        };

        let Some(index) = self.open_by_process.remove(&process) else {
            return Err(format!("process {process} has no open operation to complete"));
        };
        let operation = &mut self.operations[index];
        if operation.f != f || (key.is_some() && operation.key != key) {
            return Err(format!("`f` or `key` differs from the invocation on line {}", operation.invoked));
        }
        operation.outcome = outcome;
        operation.completed = Some(line);
        Ok(())
    }

    fn open(&mut self, operation: Operation) -> Result<(), String> {
        if let Some(earlier) = self.open_by_process.insert(operation.process.clone(), self.operations.len()) {
            let Operation { process, invoked, .. } = &self.operations[earlier];
            return Err(format!("process {process} still has the operation on line {invoked} open"));
        }
        self.operations.push(operation);
        Ok(())
    }

    fn name(&mut self, field: &str, value: &Value) -> Result<Arc<str>, String> {
        match value {
            Value::String(text) => Ok(self.intern(text)),
            Value::Number(number) => Ok(self.intern(&number.to_string())),
            other => Err(format!("`{field}` must be a string or a number, not {other}")),
        }
    }

    fn intern(&mut self, name: &str) -> Arc<str> {
        self.names.get(name).cloned().unwrap_or_else(|| {
            let name = Arc::<str>::from(name);
            self.names.insert(name.clone());
            name
        })
    }
}

/// serde_json sees one line at a time, so its own "line 1" would mislead.
fn describe(error: &serde_json::Error) -> String {
    error.to_string().replace(" at line 1 column ", " at column ")
}
