use crate::{Call, Footprint, Model};
use serde_json::Value;

/// An integer that starts at 0, with `read` and an `add` that returns the new total.
#[derive(Debug)]
pub struct Counter {
    can_rise: bool,
    can_fall: bool,
    has_unknown_adds: bool,
}

/// An addition. A read adds 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Add {
    delta: i64,
    total: Option<i64>,
}

impl Add {
    fn total_before(&self) -> Option<i128> {
        self.total.map(|total| i128::from(total) - i128::from(self.delta))
    }
}

impl Model for Counter {
    type Request<'a> = Add;
    type Action = Add;
    /// Wider than the deltas, so that no sum of them overflows.
    type State = i128;

    const UNKNOWNS_COMMUTE: bool = true;

    fn parse(f: &str, input: &Value, output: Option<&Value>) -> Result<Add, String> {
        let integer = |value: &Value| value.as_i64().ok_or_else(|| format!("expected a 64-bit integer, not {value}"));
        let delta = match f {
            "read" => 0,
            "add" => integer(input)?,
            _ => return Err(format!("the counter model has `read` and `add`, not `{f}`")),
        };
        Ok(Add { delta, total: output.map(integer).transpose()? })
    }

    fn prepare(calls: &[Call<Add>]) -> Option<(Self, Vec<Add>)> {
        let adds: Vec<Add> = calls.iter().map(|call| call.request).collect();
        let counter = Self {
            can_rise: adds.iter().any(|add| add.delta > 0),
            can_fall: adds.iter().any(|add| add.delta < 0),
            has_unknown_adds: adds.iter().any(|add| add.delta != 0 && add.total.is_none()),
        };
        totals_are_covered(calls).then_some((counter, adds))
    }

    fn initial(&self) -> i128 {
        0
    }

    fn step(&self, &state: &i128, add: &Add) -> Option<i128> {
        add.total_before().is_none_or(|before| before == state).then(|| state + i128::from(add.delta))
    }

    fn footprint(&self, add: &Add) -> Footprint<i128> {
        match add.total_before() {
            Some(before) => Footprint::Swaps(before, before + i128::from(add.delta)),
            None if add.delta == 0 => Footprint::Observes,
            None => Footprint::Other,
        }
    }

    fn can_reach(&self, &state: &i128, add: &Add) -> bool {
        add.total_before().is_none_or(|before| (before <= state || self.can_rise) && (before >= state || self.can_fall))
    }

    fn is_isolated(&self, _: &i128) -> bool {
        !self.has_unknown_adds
    }
}

/// Whether each total lies within what the adds invoked by then could make. The search would have to try every
/// choice of unknown adds to learn that they fall short.
fn totals_are_covered(calls: &[Call<Add>]) -> bool {
    let mut bounds = vec![(0, 0)];
    for (index, call) in calls.iter().enumerate() {
        let ((lowest, highest), delta) = (bounds[index], i128::from(call.request.delta));
        bounds.push((lowest + delta.min(0), highest + delta.max(0)));
    }
    calls.iter().filter_map(|call| call.acknowledged.zip(call.request.total)).all(|(line, total)| {
        let (lowest, highest) = bounds[calls.partition_point(|call| call.invoked < line)];
        (lowest..=highest).contains(&i128::from(total))
    })
}
