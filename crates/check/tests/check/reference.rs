//! Two other checkers, which share no search or model code with ours.

use regnal_check::{Builtin, History, Operation, Outcome};
use serde_json::{Value, json};

/// `None` is the initial state.
type State = Option<Value>;

fn step(model: Builtin, state: &State, operation: &Operation) -> Option<State> {
    let state = state.clone().unwrap_or(match model {
        Builtin::Register => json!(null),
        Builtin::Kv => json!(""),
        Builtin::Counter => json!(0),
    });
    let input = &operation.input;
    let next = match &*operation.f {
        "read" | "get" => state,
        "write" | "put" => input.clone(),
        "cas" => (input[0] == state).then(|| input[1].clone())?,
        "append" => json!([state.as_str()?, input.as_str()?].concat()),
        _ => json!(state.as_i64()? + input.as_i64()?),
    };
    let returns_state = matches!(&*operation.f, "read" | "get" | "add");
    let contradicts = matches!(&operation.outcome, Outcome::Ok(output) if returns_state && *output != next);
    (!contradicts).then_some(Some(next))
}

fn on_key(history: &History, key: usize) -> impl Iterator<Item = &Operation> {
    let key = Some(key.to_string().into());
    history.operations().iter().filter(move |operation| operation.key == key && operation.outcome != Outcome::Failed)
}

/// Tries every order of every choice of unknown operations, on the history up to each `ok` in turn.
/// Returns the line of the first that has none.
pub(crate) fn brute_force(model: Builtin, history: &History) -> Option<usize> {
    let mut lines: Vec<_> = on_key(history, 0).filter_map(|it| Some(it.acknowledgement()?.0)).collect();
    lines.sort();
    lines.into_iter().find(|&line| {
        let mut operations: Vec<_> = on_key(history, 0).filter(|it| it.invoked < line).cloned().collect();
        operations.iter_mut().filter(|it| it.completed > Some(line)).for_each(|it| it.outcome = Outcome::Unknown);
        !has_order(model, &None, &operations.iter().collect::<Vec<_>>())
    })
}

fn has_order(model: Builtin, state: &State, unplaced: &[&Operation]) -> bool {
    let Some(deadline) = unplaced.iter().filter_map(|it| Some(it.acknowledgement()?.0)).min() else { return true };
    (0..unplaced.len()).filter(|&index| unplaced[index].invoked < deadline).any(|index| {
        let mut rest = unplaced.to_vec();
        step(model, state, rest.remove(index)).is_some_and(|next| has_order(model, &next, &rest))
    })
}

#[derive(Clone)]
struct Porcupine;

impl porcupine_rs::Model for Porcupine {
    type State = State;
    type Op = (Builtin, Operation);
    type Metadata = ();

    fn init() -> State {
        None
    }

    fn step(state: &State, (model, operation): &Self::Op) -> (bool, State) {
        match step(*model, state, operation) {
            Some(next) => (true, next),
            None => (operation.outcome == Outcome::Unknown, state.clone()),
        }
    }
}

/// Porcupine has no unknown outcomes. One that returns after all else, and may do nothing, comes to the same.
pub(crate) fn porcupine_passes(model: Builtin, history: &History, keys: usize) -> bool {
    (0..keys).all(|key| {
        let operations = on_key(history, key).map(|operation| porcupine_rs::Operation::<Porcupine> {
            client_id: None,
            call_time: operation.invoked as i64,
            return_time: operation.acknowledgement().map_or(i64::from(i32::MAX), |(line, _)| line as i64),
            op: (model, operation.clone()),
            metadata: None,
        });
        porcupine_rs::check_operations(&operations.collect::<Vec<_>>())
    })
}
