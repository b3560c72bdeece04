//! A space-time diagram of one election. Places on it come from Lamport stamps alone.

use super::charts::{LEFT, RIGHT, WIDTH, row};
use super::legend;
use crate::{cluster::Slot, logs::Line, verdict::Evidence};
use maud::{Markup, html};
use std::{collections::BTreeSet, time::Duration};

const ROW: i32 = 46;
/// An election with more events than this would be a thicket.
const MOST_EVENTS: usize = 60;
/// How long before the winner's campaign, and after its victory, an event still belongs to it.
const MARGIN: Duration = Duration::from_millis(100);

/// The packets and changes of role around `victory`.
fn events_around<'a>(victory: &Line, lines: &'a [Line]) -> Vec<&'a Line> {
    let is_start = |line: &&Line| {
        let is_earlier = line.node == victory.node && line.time <= victory.time;
        is_earlier && line.transition().is_some_and(|(role, _)| role == "pre-candidate" || role == "follower")
    };
    let start = lines.iter().rfind(is_start).map_or(victory.time, |line| line.time);
    let window = start.saturating_sub(MARGIN)..victory.time + MARGIN;
    let is_event = |line: &&Line| line.transition().is_some() || line.text("kind").is_some();
    lines.iter().filter(|line| window.contains(&line.time)).filter(is_event).collect()
}

pub(super) fn draw(evidence: &Evidence) -> Markup {
    let victories = evidence.lines.iter().filter_map(|line| Some((line, line.victory()?)));
    let elections = victories.map(|(victory, term)| (victory, term, events_around(victory, &evidence.lines)));
    // One that a fault caused is of more interest than the first.
    let best = elections.max_by_key(|(_, term, events)| (events.len() <= MOST_EVENTS, *term > 1, events.len()));
    let Some((victory, term, events)) = best else { return html! {} };

    let stamps = Vec::from_iter(events.iter().map(|line| line.counter).collect::<BTreeSet<_>>());
    let spacing = f64::from(RIGHT - LEFT - 90) / (stamps.len().max(2) - 1) as f64;
    let x = |counter: u64| LEFT + 45 + (spacing * stamps.partition_point(|&it| it < counter) as f64) as i32;
    let recipient = |line: &Line| evidence.addresses.iter().position(|it| Some(&**it) == line.text("to")).map(Slot);
    let nodes: BTreeSet<_> = events.iter().flat_map(|line| [Some(line.node), recipient(line)]).flatten().collect();
    let y = |slot: Slot| 28 + ROW * nodes.range(..slot).count() as i32;
    let bottom = ROW * nodes.len() as i32;
    let arrow = |sent: &Line| {
        let (kind, to, sender) = (sent.text("kind")?, recipient(sent)?, sent.node.to_string());
        let is_arrival =
            |line: &&&Line| line.text("from") == Some(&sender) && line.number("stamp") == Some(sent.counter);
        let (from, arrival) = ((x(sent.counter), y(sent.node)), events.iter().find(is_arrival));
        let end = arrival.map_or((from.0 + 16, y(to) + (from.1 - y(to)).signum() * 14), |it| (x(it.counter), y(to)));
        let angle = f64::from(end.1 - from.1).atan2(f64::from(end.0 - from.0)).to_degrees();
        let class = kind.rsplit(' ').next()?.trim_end_matches('?');
        let tip = if arrival.is_some() { "M0 0l-9 -3v6z" } else { "M-3 -3l6 6m0 -6l-6 6" };
        Some(html! {
            g.packet.(class).lost[arrival.is_none()] {
                title { (sender) " to " (to) ": " (kind) ", stamped " (sent.counter) }
                line x1=(from.0) y1=(from.1) x2=(end.0) y2=(end.1) {}
                path d=(tip) transform=(format!("translate({} {}) rotate({angle:.0})", end.0, end.1)) {}
            }
        })
    };
    html! {
        h2 {
            "How " (victory.node) " won term " (term) (format!(", at {:.1} s", victory.time.as_secs_f64()))
            (legend(&[("pre-vote", "pre-vote?"), ("vote", "vote?"), ("granted", "granted"), ("refused", "refused")]))
        }
        svg viewBox=(format!("0 0 {WIDTH} {}", bottom + 22)) {
            @for &node in &nodes { (row(y(node), node)) }
            @for arrow in events.iter().filter_map(|line| arrow(line)) { (arrow) }
            @for &node in &nodes {
                @let changes = events.iter().filter(|line| line.node == node && line.transition().is_some());
                // Labels go above and below by turns, since changes of role come close together.
                @for (line, lift) in changes.zip([-9, 17].into_iter().cycle()) {
                    @let (role, term) = line.transition().unwrap_or_default();
                    circle.(role) cx=(x(line.counter)) cy=(y(node)) r="5" { title { (line.message) } }
                    text.event x=(x(line.counter)) y=(y(node) + lift) text-anchor="middle" { (role) " " (term) }
                }
            }
            @for &stamp in stamps.iter().step_by(stamps.len().div_ceil(14).max(1)) {
                text x=(x(stamp)) y=(bottom + 18) text-anchor="middle" { (stamp) }
            }
        }
        p {
            "Events are in order of their Lamport stamps, evenly spaced. An arrival is drawn at the least stamp that "
            "it can have, and a cross ends a packet that did not arrive meanwhile."
        }
    }
}
