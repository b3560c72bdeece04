use super::kv_text::{Readings, Text};
use super::kv_trace::{Place, trace};
use crate::{Call, Footprint, Model};
use foldhash::{HashMap, HashSet};
use serde_json::Value;

/// A string that starts empty, with `get`, `put` and `append`.
#[derive(Debug)]
pub struct Kv {
    readings: Readings,
    unsettled: HashSet<Text>,
    has_seen_puts: bool,
}

/// An operation on the string.
#[derive(Clone, Copy, Debug)]
pub enum Request<'a> {
    Get(&'a [u8]),
    Put(&'a [u8]),
    Append(&'a [u8]),
    Nothing,
}

/// An operation, once the readings have told what they can about it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Get(Text),
    Set(Text),
    Extend(Text, Text),
    Append(Box<[u8]>),
    Nothing,
}

impl Model for Kv {
    type Request<'a> = Request<'a>;
    type Action = Action;
    type State = Text;

    fn parse<'a>(f: &str, input: &'a Value, output: Option<&'a Value>) -> Result<Request<'a>, String> {
        let bytes = |value: &'a Value| {
            value.as_str().map(str::as_bytes).ok_or_else(|| format!("expected a string, not {value}"))
        };
        match f {
            "get" => output.map_or(Ok(Request::Nothing), |output| bytes(output).map(Request::Get)),
            "put" => bytes(input).map(Request::Put),
            "append" if input == "" => Ok(Request::Nothing),
            "append" => bytes(input).map(Request::Append),
            _ => Err(format!("the kv model has `get`, `put` and `append`, not `{f}`")),
        }
    }

    fn prepare(calls: &[Call<Request<'_>>]) -> Option<(Self, Vec<Action>)> {
        let (mut gets, mut puts, mut appends) = (Vec::new(), Vec::new(), HashMap::default());
        for call in calls {
            match call.request {
                Request::Get(value) => gets.push(value),
                Request::Put(value) => puts.push(value),
                Request::Append(suffix) => *appends.entry(suffix).or_default() += 1,
                Request::Nothing => {}
            }
        }
        let readings = Readings::new(gets);
        let puts: HashSet<Text> =
            puts.into_iter().map(|value| readings.text(value)).filter(|&text| text != Text::UNSEEN).collect();
        let trace = trace(&readings, &puts, &appends)?;

        let action = |call: &Call<Request>| match call.request {
            Request::Get(value) => Action::Get(readings.text(value)),
            Request::Put(value) => Action::Set(readings.text(value)),
            Request::Append(suffix) => match trace.places[suffix] {
                Place::Nowhere => Action::Set(Text::UNSEEN),
                Place::Between(before, after) => Action::Extend(before, after),
                Place::Unsettled => Action::Append(suffix.into()),
            },
            Request::Nothing => Action::Nothing,
        };
        let actions = calls.iter().map(action).collect();
        Some((Self { readings, unsettled: trace.unsettled, has_seen_puts: !puts.is_empty() }, actions))
    }

    fn initial(&self) -> Text {
        self.readings.empty_text()
    }

    fn step(&self, &state: &Text, action: &Action) -> Option<Text> {
        match *action {
            Action::Get(text) => (text == state).then_some(state),
            Action::Set(text) => Some(text),
            Action::Extend(before, after) => (before == state).then_some(after),
            Action::Append(ref suffix) => Some(self.readings.append(state, suffix)),
            Action::Nothing => Some(state),
        }
    }

    fn footprint(&self, action: &Action) -> Footprint<Text> {
        match *action {
            Action::Get(text) => Footprint::Reads(text),
            Action::Set(text) => Footprint::Writes(text),
            Action::Extend(before, after) => Footprint::Swaps(before, after),
            Action::Append(_) => Footprint::Other,
            Action::Nothing => Footprint::Observes,
        }
    }

    fn can_reach(&self, state: &Text, action: &Action) -> bool {
        match *action {
            Action::Get(needed) | Action::Extend(needed, _) => self.has_seen_puts || state.is_prefix_of(needed),
            Action::Set(_) | Action::Append(_) | Action::Nothing => true,
        }
    }

    fn is_isolated(&self, state: &Text) -> bool {
        !self.unsettled.contains(state)
    }
}
