//! A store's table beside a model of it.

use super::{Outcome, Violation};
use crate::store::{Changes, Frozen, LogStore, Row, StoreError, Table};
use bytes::Bytes;
use fastrand::Rng;
use std::{collections::BTreeMap, io, sync::Arc};

type Model = BTreeMap<Bytes, Bytes>;
type Open<'a> = &'a mut dyn FnMut() -> Result<Opened, StoreError>;
type Opened = (Arc<dyn Table>, Box<dyn LogStore>);
type Case = fn(&mut Trial) -> Outcome;

/// Above every key.
const END: &[u8] = &[0xff, 0xff];

const RULES: &[(&str, Case)] = &[
    ("a new table is empty", |trial| trial.compare()),
    ("a table shows its writes, in order of key", writes),
    ("a table's range keeps to its bounds", ranges),
    ("a clear deletes every row and no later one", clears),
    ("a frozen table shows no later change", freezes),
    ("a reopened table has all that was synced, then only whole writes, in order", reopenings),
];

/// Like [`check`](super::check), for a store that has a [`Table`].
///
/// The suite drops the table and the store without a last sync. Test yourself that a crash leaves no worse.
pub fn check_table<Place, Store: LogStore>(
    mut new_place: impl FnMut() -> Place,
    mut open: impl FnMut(&Place) -> Result<Store, StoreError>,
) -> Result<(), Violation> {
    for &(rule, case) in RULES {
        let place = new_place();
        let mut open = || open(&place).and_then(|mut store| Ok((store.table()?, Box::new(store) as Box<dyn LogStore>)));
        let outcome = Trial::start(&mut open).and_then(|mut trial| case(&mut trial));
        outcome.map_err(|detail| Violation { rule, detail: detail.to_string() })?;
    }
    Ok(())
}

struct Trial<'a> {
    open: Open<'a>,
    /// Absent only while it is being reopened.
    opened: Option<Opened>,
    model: Model,
    rng: Rng,
}

impl<'a> Trial<'a> {
    fn start(open: Open<'a>) -> Outcome<Trial<'a>> {
        Ok(Trial { opened: Some(open()?), open, model: Model::new(), rng: Rng::with_seed(1) })
    }

    fn table(&self) -> &dyn Table {
        &*self.opened.as_ref().expect("a trial ends when its table fails to reopen").0
    }

    /// One of few, so that they collide and are prefixes of each other.
    fn key(&mut self) -> Bytes {
        let first = [0, 1, 0xfe][self.rng.usize(..3)];
        [first].into_iter().chain((0..self.rng.u8(..3)).map(|_| [0, 0x80, 0xff][self.rng.usize(..3)])).collect()
    }

    fn write(&mut self) -> Outcome {
        let mut changes = Changes::new();
        for _ in 0..self.rng.u8(..12) {
            let length = [0, 1, 30, 20_000][self.rng.usize(..4)];
            changes.insert(self.key(), (self.rng.u8(..4) > 0).then(|| vec![self.rng.u8(..); length].into()));
        }
        self.table().write(&changes)?;
        self.model.retain(|key, _| !changes.contains_key(key));
        self.model.extend(changes.into_iter().filter_map(|(key, value)| Some((key, value?))));
        Ok(())
    }

    fn clear(&mut self) -> Outcome {
        self.model.clear();
        Ok(self.table().clear()?)
    }

    /// Writes some, and syncs in between, so that rows are both in memory and on disk.
    fn fill(&mut self) -> Outcome {
        (0..5).try_for_each(|_| self.write())?;
        self.table().sync()?;
        (0..5).try_for_each(|_| self.write())
    }

    fn rows(&self, start: &[u8], end: &[u8]) -> Outcome<Vec<Row>> {
        Ok(self.table().range(start, end).collect::<Result<_, _>>()?)
    }

    fn compare(&mut self) -> Outcome {
        expect_rows("the whole range", &self.rows(&[], END)?, self.model.iter())?;
        for _ in 0..20 {
            let key = self.key();
            if self.table().get(&key)?.as_ref() != self.model.get(&key) {
                return Err(format!("get({key:?}) did not give what was last written").into());
            }
        }
        Ok(())
    }
}

fn expect_rows<'a>(what: &str, found: &[Row], expected: impl Iterator<Item = (&'a Bytes, &'a Bytes)>) -> Outcome {
    let expected: Vec<Row> = expected.map(|(key, value)| (key.clone(), value.clone())).collect();
    if found == expected {
        return Ok(());
    }
    let [found, expected] = [found, &expected].map(|rows| rows.iter().map(|(key, _)| key).collect::<Vec<_>>());
    let fault = if found == expected { "with altered values".into() } else { format!("not {expected:?}") };
    Err(format!("{what} gave {found:?}, {fault}").into())
}

fn writes(trial: &mut Trial) -> Outcome {
    (0..4).try_for_each(|_| trial.fill().and_then(|()| trial.compare()))
}

fn ranges(trial: &mut Trial) -> Outcome {
    trial.fill()?;
    for _ in 0..200 {
        let (start, end) = (trial.key(), trial.key());
        if start < end {
            expect_rows(&format!("{start:?}..{end:?}"), &trial.rows(&start, &end)?, trial.model.range(start..end))?;
        }
    }
    Ok(())
}

fn clears(trial: &mut Trial) -> Outcome {
    for _ in 0..3 {
        trial.clear().and_then(|()| trial.compare())?;
        trial.fill().and_then(|()| trial.compare())?;
    }
    Ok(())
}

fn thaw(frozen: Frozen) -> Outcome<Vec<Row>> {
    let mut rows = Vec::new();
    frozen(&mut |key, value| {
        rows.push((Bytes::copy_from_slice(key), Bytes::copy_from_slice(value)));
        Ok(())
    })?;
    Ok(rows)
}

fn freezes(trial: &mut Trial) -> Outcome {
    trial.fill()?;
    let (frozen, model) = (trial.table().freeze(), trial.model.clone());
    trial.fill().and_then(|()| trial.clear()).and_then(|()| trial.fill())?;
    expect_rows("what was frozen", &thaw(frozen)?, model.iter())?;
    match trial.table().freeze()(&mut |_, _| Err(io::Error::other("the reader failed"))) {
        Ok(()) => Err("its reader's error was dropped".into()),
        Err(_) => Ok(()),
    }
}

fn reopenings(trial: &mut Trial) -> Outcome {
    for round in 0..8 {
        trial.write()?;
        if round % 4 == 3 {
            trial.clear()?;
        }
        trial.table().sync()?;
        let mut allowed = vec![trial.model.clone()];
        for step in 0..round % 3 * 3 {
            if step == 4 { trial.clear() } else { trial.write() }?;
            allowed.push(trial.model.clone());
        }
        trial.opened = None;
        trial.opened = Some((trial.open)().map_err(|error| format!("it did not reopen: {error}"))?);
        trial.model = trial.rows(&[], END)?.into_iter().collect();
        if !allowed.contains(&trial.model) {
            return Err("its rows are not those of the last sync, nor of any moment since".into());
        }
    }
    Ok(())
}
