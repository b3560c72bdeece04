//! Each node's role and term over time, as its log tells them.

use super::charts::{CHARACTER, LEFT, RIGHT, Timeline};
use crate::cluster::Slot;
use crate::logs::{Life, Line};
use crate::verdict::Evidence;
use maud::{Markup, html};
use std::time::Duration;

const ROW: i32 = 20;
pub(super) const LEGEND: [(&str, &str); 5] = [
    ("leader", "leader"),
    ("follower", "follower or learner"),
    ("candidate", "candidate"),
    ("starting", "starting"),
    ("paused", "paused"),
];

/// A role, with its term. `None` is a node that is down.
type State = Option<(&'static str, Option<u64>)>;

fn changes<'a>(lines: impl Iterator<Item = &'a Line>) -> Vec<(Duration, State)> {
    let (mut changes, mut awake): (Vec<(Duration, State)>, State) = (Vec::new(), None);
    for line in lines {
        awake = match (line.life, line.transition()) {
            (Some(Life::Down), _) => None,
            (Some(Life::Started), _) => Some(("starting", None)),
            (Some(Life::Paused | Life::Resumed), _) => awake,
            (None, Some(("leader", term))) => Some(("leader", Some(term))),
            (None, Some(("follower", term))) => Some(("follower", Some(term))),
            (None, Some((_, term))) => Some(("candidate", Some(term))),
            (None, None) => continue,
        };
        let state = if line.life == Some(Life::Paused) { Some(("paused", None)) } else { awake };
        if changes.last().is_none_or(|(_, last)| *last != state) {
            changes.push((line.time, state));
        }
    }
    changes
}

pub(super) fn draw(timeline: &Timeline, evidence: &Evidence) -> Markup {
    let rows = Slot::all().map(|slot| (slot, changes(evidence.lines.iter().filter(|line| line.node == slot))));
    let rows: Vec<_> = rows.filter(|(_, changes)| !changes.is_empty()).collect();
    let plot = html! {
        @for ((slot, changes), top) in rows.iter().zip((3..).step_by(ROW as usize)) {
            text x=(LEFT - 6) y=(top + 11) text-anchor="end" { (slot) }
            @for (place, (time, state)) in changes.iter().enumerate() {
                @if let Some((role, term)) = state {
                    @let left = timeline.x(*time);
                    @let width = changes.get(place + 1).map_or(RIGHT, |(next, _)| timeline.x(*next)) - left;
                    @let term = term.map(|term| term.to_string()).unwrap_or_default();
                    rect.role.(role) x=(left) y=(top) width=(width.max(1)) height=(ROW - 6) {
                        title { (slot) ": " (role) " " (term) (format!(", from {:.3} s", time.as_secs_f64())) }
                    }
                    @if width > CHARACTER * term.len() as i32 + 4 { text.term.(role) x=(left + 3) y=(top + 11) { (term) } }
                }
            }
        }
    };
    timeline.frame(2, ROW * rows.len() as i32, plot)
}
