//! Scripted uses of a store's snapshot files.

use super::{Outcome, model::Trial};
use crate::store::SnapshotSink;
use regnal_core::FileNumber;
use std::io::{ErrorKind, Read, Write};

pub(super) fn finished(trial: &mut Trial) -> Outcome {
    let contents: Vec<u8> = (0..300_000_u32).map(|n| (n % 251) as u8).collect();
    begin(trial, u64::MAX, &contents)?.finish()?;
    begin(trial, 0, b"")?.finish()?;
    for _ in 0..2 {
        expect_listed(trial, &[0, u64::MAX])?;
        expect_contents(trial, 0, 0, b"")?;
        for offset in [0, 1, 70_000, contents.len()] {
            expect_contents(trial, u64::MAX, offset as u64, &contents[offset..])?;
        }
        trial.reopen()?;
    }
    Ok(())
}

pub(super) fn unfinished(trial: &mut Trial) -> Outcome {
    expect_missing(trial, 1)?;
    let mut sink = begin(trial, 1, b"half")?;
    sink.flush()?;
    expect_missing(trial, 1)?;
    drop(sink);
    expect_missing(trial, 1)?;
    expect_listed(trial, &[1])?;
    trial.reopen()?;
    expect_missing(trial, 1)?;
    trial.store().snapshots().remove(FileNumber(1))?;
    expect_listed(trial, &[])
}

pub(super) fn replaced_and_removed(trial: &mut Trial) -> Outcome {
    begin(trial, 1, b"the first, and longer")?.finish()?;
    begin(trial, 10, b"another")?.finish()?;
    let second = begin(trial, 1, b"the second")?;
    expect_listed(trial, &[1, 10])?;
    second.finish()?;
    expect_contents(trial, 1, 0, b"the second")?;
    for _ in 0..2 {
        trial.store().snapshots().remove(FileNumber(1))?;
        expect_missing(trial, 1)?;
        expect_listed(trial, &[10])?;
    }
    expect_contents(trial, 10, 0, b"another")
}

pub(super) fn abandoned_sink(trial: &mut Trial) -> Outcome {
    let abandoned = begin(trial, 1, b"abandoned, and longer")?;
    let current = begin(trial, 1, b"current")?;
    // It may fail or not, so long as it has no effect.
    drop(abandoned.finish());
    expect_missing(trial, 1)?;
    current.finish()?;
    expect_contents(trial, 1, 0, b"current")
}

fn begin(trial: &mut Trial, number: u64, contents: &[u8]) -> Outcome<Box<dyn SnapshotSink>> {
    let mut sink = trial.store().snapshots().create(FileNumber(number))?;
    contents.chunks(100_000).try_for_each(|chunk| sink.write_all(chunk))?;
    Ok(sink)
}

fn expect_contents(trial: &mut Trial, number: u64, offset: u64, expected: &[u8]) -> Outcome {
    let mut found = Vec::new();
    let length = trial.store().snapshots().open(FileNumber(number), offset)?.read_to_end(&mut found)?;
    if found == expected {
        return Ok(());
    }
    Err(format!("open({number}, {offset}) gave {length} bytes that are not the {} written", expected.len()).into())
}

fn expect_missing(trial: &mut Trial, number: u64) -> Outcome {
    match trial.store().snapshots().open(FileNumber(number), 0) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => Err(format!("open({number}, 0) gave {:?}, not NotFound", other.map(|_| "a file")).into()),
    }
}

fn expect_listed(trial: &mut Trial, expected: &[u64]) -> Outcome {
    let mut found: Vec<_> = trial.store().snapshots().list()?.iter().map(|number| number.0).collect();
    found.sort_unstable();
    if found == expected { Ok(()) } else { Err(format!("list() gave {found:?}, not {expected:?}").into()) }
}
