//! Tries a machine by itself. In a cluster its faults would show too, but only as replicas that differ.

use crate::dice::Dice;
use crate::failure::{Checked, broken, require};
use crate::subject::{Workload, apply, ask};
use crate::trace::hex;
use regnal_core::{Index, LoggedTime, Term};
use regnal_replica::Epoch;
use regnal_replica::machine::{Capture, Context, Machine, Position};
use std::time::Duration;

const COMMANDS: u64 = 100;

/// Runs the same commands on a machine, on its twin, and on a fresh and a used one that restore its snapshots.
pub(crate) fn vet_machine(workload: &mut Workload, dice: &mut Dice) -> Checked {
    let [mut original, mut twin, mut fresh, mut used] = std::array::from_fn(|_| workload.machine());
    let mut context = Context {
        position: Position { epoch: Epoch(1), term: Term(1), index: Index(0), offset: 0 },
        time: LoggedTime(1 << 50),
    };
    let mut captured = None;
    for step in 1..=COMMANDS {
        advance(&mut context, dice);
        let command = workload.command()?;
        let reply = apply(&mut *original, &context, &command);
        // A capture is written out after a later command, and must not show it.
        if let Some(capture) = captured.take() {
            fresh = workload.machine();
            let mut later = context;
            for _ in 0..dice.below(8) {
                apply(&mut *used, &later, &workload.command()?)?;
                advance(&mut later, dice);
            }
            restore(capture, [&mut *fresh, &mut *used])?;
        } else if dice.one_in(10) {
            captured = Some(original.capture());
        }
        let copies = [&mut twin, &mut fresh, &mut used].map(|machine| apply(&mut **machine, &context, &command));
        compare(reply?, copies, || format!("command {step}, {}", workload.describe_command(&command)))?;
        if let Some(query) = workload.query()? {
            let copies = [&twin, &fresh, &used].map(|machine| ask(&**machine, &query));
            compare(ask(&*original, &query)?, copies, || {
                format!("the query {} after command {step}", workload.describe_query(&query))
            })?;
        }
    }
    Ok(())
}

fn advance(context: &mut Context, dice: &mut Dice) {
    context.position.index = context.position.index.next();
    let pause = Duration::from_millis(dice.pick(&[0, 10, 2000]));
    context.time = context.time + dice.within(pause);
}

fn restore(capture: Capture, machines: [&mut dyn Machine; 2]) -> Checked {
    let mut bytes = Vec::new();
    let restored = capture(&mut bytes).and_then(|()| machines.into_iter().try_for_each(|m| m.restore(&mut &bytes[..])));
    match restored {
        Ok(()) => Ok(()),
        Err(error) => broken!(Snapshot, "a snapshot cannot be saved and restored: {error}"),
    }
}

fn compare(original: Vec<u8>, [twin, fresh, used]: [Checked<Vec<u8>>; 3], what: impl Fn() -> String) -> Checked {
    let twin = twin?;
    require!(
        twin == original,
        Determinism,
        "two machines with the same history gave {} and {} for {}. Does it read a clock, draw a random number, \
         or depend on the order of a HashMap?",
        hex(&original),
        hex(&twin),
        what()
    );
    let hints = [("fresh", "leave out a field, or show later commands"), ("used", "keep some of the old state")];
    for (restored, (kind, hint)) in [fresh?, used?].into_iter().zip(hints) {
        require!(
            restored == original,
            Snapshot,
            "a {kind} machine that restored a snapshot gave {} for {}, and the original gave {}. Does it {hint}?",
            hex(&restored),
            what(),
            hex(&original)
        );
    }
    Ok(())
}
