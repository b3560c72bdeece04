//! Seeded writes of every kind that a node makes, in any order.

use super::{
    Outcome,
    log::{append, at, identity, snapshot},
    model::{Model, Trial},
};
use crate::store::Write;
use fastrand::Rng;
use regnal_clock::{Term, Time};
use regnal_core::{HardState, Index, LogStart, NodeId, Payload};

const SEED: u64 = 1;
const STEPS: usize = 600;

pub(super) fn writes(trial: &mut Trial) -> Outcome {
    let mut rng = Rng::with_seed(SEED);
    (1..=STEPS).try_for_each(|n| step(trial, &mut rng).map_err(|detail| format!("at step {n}, {detail}").into()))
}

fn step(trial: &mut Trial, rng: &mut Rng) -> Outcome {
    let mut ahead = trial.model.clone();
    let writes: Vec<_> = (0..rng.u8(1..=3)).map(|_| next_write(&mut ahead, rng)).collect();
    trial.write(&writes)?;
    let first = rng.u64(ahead.stored.base.index.0.saturating_sub(2)..=ahead.stored.last.0 + 2);
    trial.read(Index(first), Index(first + rng.u64(..12)), rng.usize(..4000))?;
    if rng.u8(..25) == 0 { trial.reopen() } else { Ok(()) }
}

/// A write that can follow `model`, which it is applied to.
fn next_write(model: &mut Model, rng: &mut Rng) -> Write {
    let (mut base, mut last) = (model.stored.base, model.stored.last.0);
    let mut term = model.stored.hard_state.term.0.max(1);
    let mut start = None;
    match rng.u8(..40) {
        0 => {
            term += 1;
            base = at(term, rng.u64(base.index.0 + 1..last + 20));
            (start, last) = (Some(LogStart::Reset(base)), base.index.0);
        }
        1..4 if !model.log.is_empty() => {
            base = model.log[rng.usize(..model.log.len())].position;
            start = Some(LogStart::Compact(base));
        }
        _ => {}
    }
    if rng.u8(..8) == 0 {
        term += 1;
        last = rng.u64(base.index.0..=last);
    }
    let mut write = append(term, last + 1..=last + rng.u64(..6));
    if let Some(entry) = write.log.entries.first_mut().filter(|_| rng.u8(..4) == 0) {
        entry.payload = Payload::Data((0..rng.usize(..3000)).map(|_| rng.u8(..)).collect());
    }
    write.log.start = start;
    write.snapshot = start.map(|_| snapshot(base));
    write.identity = (rng.u8(..30) == 0).then(|| identity(rng.u64(1..100)));
    write.ceiling = (rng.u8(..10) == 0).then(|| Time(model.stored.ceiling.0 + rng.u64(1..1000)));
    if Term(term) > model.stored.hard_state.term || rng.bool() {
        let vote = rng.bool().then(|| NodeId(rng.u64(1..=3)));
        write.log.hard_state = Some(HardState { term: Term(term), vote, commit: base.index });
    }
    model.apply(&write);
    write
}
