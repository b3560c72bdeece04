//! Charts over the run's time, under shaded faults.

use crate::recorder::{Ending, Span};
use crate::verdict::Evidence;
use maud::{Markup, html};
use std::{collections::BTreeSet, time::Duration};

pub(super) const WIDTH: i32 = 1100;
/// Where a plot begins and ends, inside the margins for its labels.
pub(super) const LEFT: i32 = 56;
pub(super) const RIGHT: i32 = WIDTH - 14;
const LABEL_ROW: i32 = 13;
/// The width of a character of a label, about.
pub(super) const CHARACTER: i32 = 6;
const ENDINGS: [(Ending, &str); 3] = [(Ending::Ok, "ok"), (Ending::Fail, "fail"), (Ending::Info, "info")];

pub(super) struct Timeline<'a> {
    evidence: &'a Evidence,
    seconds: f64,
}

/// The least of 1, 2, 5, 10, 20 and so on that is at least `least`.
fn round_up(least: f64) -> u64 {
    let steps = (0..18).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    steps.into_iter().find(|&step| step as f64 >= least).unwrap_or(u64::MAX)
}

pub(super) fn row(y: i32, label: impl ToString) -> Markup {
    html! {
        line.grid x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {}
        text x=(LEFT - 6) y=(y + 4) text-anchor="end" { (label.to_string()) }
    }
}

impl Timeline<'_> {
    pub(super) fn new(evidence: &Evidence) -> Timeline<'_> {
        Timeline { evidence, seconds: evidence.duration.as_secs_f64().max(1.0) }
    }

    pub(super) fn x(&self, time: Duration) -> i32 {
        LEFT + (f64::from(RIGHT - LEFT) * (time.as_secs_f64() / self.seconds).min(1.0)) as i32
    }

    /// A plot from 0 down to `height`, with the time below it, and `headroom` above.
    pub(super) fn frame(&self, headroom: i32, height: i32, plot: Markup) -> Markup {
        let step = round_up(self.seconds / 16.0);
        html! {
            svg viewBox=(format!("0 {} {WIDTH} {}", -headroom, headroom + height + 18)) {
                @for span in &self.evidence.spans {
                    @let (left, right) = self.extent(span);
                    rect.fault.(span.kind) x=(left) y="0" width=(right - left) height=(height) {
                        title { (span.kind) ": " (span.what) }
                    }
                }
                @for second in (0..=self.seconds as u64).step_by(step as usize) {
                    text x=(self.x(Duration::from_secs(second))) y=(height + 14) text-anchor="middle" { (second) " s" }
                }
                (plot)
            }
        }
    }

    fn extent(&self, span: &Span) -> (i32, i32) {
        (self.x(span.began), span.ended.map_or(RIGHT, |ended| self.x(ended)))
    }

    /// Each name goes in the lowest of three rows that has room, if any has.
    fn fault_names(&self) -> Markup {
        let mut free_from = [0; 3];
        let mut place = |span: &Span| {
            let (name, left) = (span.kind.to_string(), self.extent(span).0);
            let level = free_from.iter().position(|&free| free <= left)?;
            free_from[level] = left + CHARACTER * (name.len() as i32 + 1);
            Some(html! { text.name.(name) x=(left) y=(-4 - LABEL_ROW * level as i32) { (name) } })
        };
        html! { @for name in self.evidence.spans.iter().filter_map(&mut place) { (name) } }
    }

    /// A dot where each operation began. Those that share a spot share a dot, which bounds the file's size.
    pub(super) fn latency(&self) -> Markup {
        const HEIGHT: i32 = 160;
        let y = |seconds: f64| (f64::from(HEIGHT) * (1.0 - seconds.clamp(1e-4, 10.0).log10()) / 5.0) as i32;
        let dots = |ending| {
            let samples = self.evidence.samples.iter().filter(|sample| sample.ending == ending);
            let spots: BTreeSet<_> =
                samples.map(|it| (self.x(it.began), y((it.ended - it.began).as_secs_f64()))).collect();
            spots.iter().map(|(x, y)| format!("M{x} {y}h0")).collect::<String>()
        };
        let plot = html! {
            @for (seconds, label) in [(1e-3, "1 ms"), (1e-2, "10 ms"), (0.1, "100 ms"), (1.0, "1 s")] {
                (row(y(seconds), label))
            }
            @for (ending, class) in ENDINGS { path.dots.(class) d=(dots(ending)) {} }
            (self.fault_names())
        };
        self.frame(3 * LABEL_ROW + 2, HEIGHT, plot)
    }

    pub(super) fn throughput(&self) -> Markup {
        const HEIGHT: i32 = 90;
        let bucket = Duration::from_secs_f64((self.seconds / 250.0).max(0.2));
        let rates = ENDINGS.map(|(ending, _)| {
            let mut rates = vec![0.0; (self.seconds / bucket.as_secs_f64()) as usize];
            for sample in self.evidence.samples.iter().filter(|sample| sample.ending == ending) {
                if let Some(rate) = rates.get_mut(sample.ended.div_duration_f64(bucket) as usize) {
                    *rate += 1.0 / bucket.as_secs_f64();
                }
            }
            rates
        });
        let top = rates.iter().flatten().copied().fold(1.0, f64::max);
        let y = |rate: f64| (f64::from(HEIGHT) * (1.0 - rate / top)) as i32;
        let point = |(rate, place): (&f64, u32)| format!("{},{} ", self.x(bucket * place + bucket / 2), y(*rate));
        let plot = html! {
            @for rate in (0..=top as u64).step_by(round_up(top / 3.0) as usize) { (row(y(rate as f64), rate)) }
            @for (rates, (_, class)) in rates.iter().zip(ENDINGS).rev() {
                polyline.(class) points=(rates.iter().zip(0..).map(point).collect::<String>()) {}
            }
        };
        self.frame(6, HEIGHT, plot)
    }
}
