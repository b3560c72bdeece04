use super::{tape::Tape, within_memory};
use crate::values::Values;
use regnal_core::{Index, Moment};
use regnal_replica::{wire::Wire, *};
use std::{collections::BTreeMap, time::Duration};

/// Answers a caller's attempts with whatever a node could send. Each call must end in a way that fits it.
pub(crate) fn session(input: &[u8]) {
    within_memory(1 << 20, input, || {
        let (mut tape, mut now, mut session) = (Tape(input), Moment(0), Session::new(Duration::from_secs(1)));
        let (mut calls, mut attempts) = (BTreeMap::new(), Vec::new());
        for _ in 0..input.len().min(200) {
            match tape.below(8) {
                0 | 1 => {
                    let operation = operation(&mut tape);
                    calls.insert(session.submit(operation.clone(), now + Duration::from_secs(5)), operation);
                }
                2 => now = now + Duration::from_millis(1 << tape.below(13)),
                _ if attempts.is_empty() => {}
                _ => {
                    let (attempt, mut values) =
                        (attempts.remove(tape.below(attempts.len())), Values::seeded(tape.seed()));
                    values.1.numbers = vec![0, 1, 2];
                    let response = Response::decode(values.response().encode());
                    response.into_iter().for_each(|response| session.handle_response(attempt, response));
                }
            }
            session.set_time(now);
            session.flush();
            attempts.extend(std::iter::from_fn(|| Some(session.poll_request()?.0)));
            while let Some((call, outcome)) = session.poll_outcome() {
                let operation = calls.remove(&call).unwrap();
                assert!(fits(&operation, &outcome), "{operation:?} ended in {outcome:?}");
            }
        }
    });
}

fn operation(tape: &mut Tape) -> Operation {
    let items = (0..=tape.below(3)).map(|_| [1]).collect();
    match tape.below(7) {
        0 | 1 => Operation::Write { commands: items, keys: Batch::default() },
        2 | 3 => Operation::Read(items, Freshness::Linearizable),
        4 => Operation::Follow(None, Index(1)),
        5 => Operation::Change(Box::default()),
        _ => Operation::Transfer("a".into()),
    }
}

fn fits(operation: &Operation, outcome: &Response) -> bool {
    match (operation, outcome) {
        (Operation::Write { commands, .. }, Response::Replies(replies)) => {
            (1..=commands.len()).contains(&replies.len())
        }
        (Operation::Read(queries, _), Response::Answers { answers, .. }) => answers.len() == queries.len(),
        (Operation::Follow(..), Response::History(_))
        | (Operation::Change(_) | Operation::Transfer(_), Response::Done) => true,
        (_, outcome) => matches!(outcome, Response::Refused(_) | Response::Lost(_)),
    }
}
