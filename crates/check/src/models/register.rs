use crate::{Call, Footprint, Model};
use foldhash::HashMap;
use serde_json::Value;

/// A JSON value that starts as `null`, with `read`, `write` and `cas`.
#[derive(Debug)]
pub struct Register;

/// An access to the register, of values or of the numbers that stand for them.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Access<V> {
    expects: Option<V>,
    stores: Option<V>,
}

const NULL: usize = 0;

impl Model for Register {
    type Request<'a> = Access<&'a Value>;
    type Action = Access<usize>;
    type State = usize;

    fn parse<'a>(f: &str, input: &'a Value, output: Option<&'a Value>) -> Result<Self::Request<'a>, String> {
        match (f, input.as_array().map(Vec::as_slice)) {
            ("read", _) => Ok(Access { expects: output, stores: None }),
            ("write", _) => Ok(Access { expects: None, stores: Some(input) }),
            ("cas", Some([old, new])) => Ok(Access { expects: Some(old), stores: Some(new) }),
            ("cas", _) => Err(format!("`cas` takes [old, new], not {input}")),
            _ => Err(format!("the register model has `read`, `write` and `cas`, not `{f}`")),
        }
    }

    fn prepare(calls: &[Call<Self::Request<'_>>]) -> Option<(Self, Vec<Self::Action>)> {
        let mut numbers = HashMap::from_iter([(&Value::Null, NULL)]);
        let mut number = |value| {
            let next = numbers.len();
            *numbers.entry(value).or_insert(next)
        };
        let actions = calls.iter().map(|Call { request, .. }| Access {
            expects: request.expects.map(&mut number),
            stores: request.stores.map(&mut number),
        });
        Some((Self, actions.collect()))
    }

    fn initial(&self) -> usize {
        NULL
    }

    fn step(&self, &state: &usize, action: &Self::Action) -> Option<usize> {
        action.expects.is_none_or(|expected| expected == state).then(|| action.stores.unwrap_or(state))
    }

    fn footprint(&self, action: &Self::Action) -> Footprint<usize> {
        match (action.expects, action.stores) {
            (Some(old), Some(new)) => Footprint::Swaps(old, new),
            (Some(value), None) => Footprint::Reads(value),
            (None, Some(value)) => Footprint::Writes(value),
            (None, None) => Footprint::Observes,
        }
    }

    fn is_isolated(&self, _: &usize) -> bool {
        true
    }
}
