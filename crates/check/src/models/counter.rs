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
        let is_monotone = !(counter.can_rise && counter.can_fall);
        let direction = if counter.can_fall { -1 } else { 1 };
        let is_plausible = totals_are_covered(calls) && (!is_monotone || totals_are_in_order(calls, direction));
        is_plausible.then_some((counter, adds))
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

/// A counter that moves in one direction passes each total once, so the totals alone fix the order of the
/// acknowledged operations. Whether that order respects real time, and counts no stretch twice.
fn totals_are_in_order(calls: &[Call<Add>], direction: i128) -> bool {
    let stretch = |call: &Call<Add>| {
        let (before, after) = (call.request.total_before()?, i128::from(call.request.total?));
        Some((before * direction, after * direction, call.invoked, call.acknowledged?))
    };
    let mut stretches: Vec<_> = calls.iter().filter_map(stretch).collect();
    stretches.sort_unstable();
    let (mut reached, mut latest_invocation) = (0, 0);
    stretches.into_iter().all(|(before, after, invoked, acknowledged)| {
        let fits = reached <= before && latest_invocation < acknowledged;
        (reached, latest_invocation) = (after, latest_invocation.max(invoked));
        fits
    })
}
