//! `report.html`: one file, with no script and nothing to fetch. The template escapes all text.

mod charts;
mod election;
mod roles;

use crate::logs::Line;
use crate::verdict::{Evidence, Summary};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::Value;

/// A browser is slow to lay out more. The latest are kept, since a failure ends a run.
const MOST_LOG_LINES: usize = 10_000;

pub(crate) fn render(summary: &Summary, evidence: &Evidence) -> String {
    let timeline = charts::Timeline::new(evidence);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { (summary.title) ": " (summary.mark) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { span.badge.(summary.mark) { (summary.mark) } " " (summary.title) }
                p { (format!("{:.0} s: ", summary.figures.seconds)) (summary.figures) "." br; code { (summary.command) } }
                (checks(summary))
                h2 { "Latency" (legend(&[("ok", "ok"), ("fail", "failed"), ("info", "unknown")])) }
                (timeline.latency())
                h2 { "Operations a second" }
                (timeline.throughput())
                h2 { "Roles, with terms" (legend(&roles::LEGEND)) }
                (roles::draw(&timeline, evidence))
                (election::draw(evidence))
                h2 { "Faults" }
                (faults(evidence))
                h2 { "Logs, in Lamport order" }
                (merged_log(&evidence.lines))
            }
        }
    };
    page.into_string()
}

fn legend(keys: &[(&str, &str)]) -> Markup {
    html! { span.legend { @for (class, name) in keys { i.(class) {} (name) } } }
}

fn checks(summary: &Summary) -> Markup {
    html! {
        table.checks {
            @for check in &summary.checks {
                @let (headline, details) = check.parts();
                tr {
                    td.(check.mark) { (check.mark) }
                    th { (check.name) }
                    td { (headline) @if !details.is_empty() { pre { (details) } } }
                }
            }
        }
    }
}

fn faults(evidence: &Evidence) -> Markup {
    let yes_or = |is_so, otherwise| if is_so { "yes" } else { otherwise };
    html! {
        div.scroll { table {
            tr { @for title in ["From", "To", "Fault", "What", "Took hold", "Progress under it"] { th { (title) } } }
            @for span in &evidence.spans {
                tr {
                    td { (format!("{:.1} s", span.began.as_secs_f64())) }
                    td { (span.ended.map_or("the end".into(), |it| format!("{:.1} s", it.as_secs_f64()))) }
                    td { (span.kind) }
                    td { (span.what) }
                    @if span.ended.is_some() {
                        td { (yes_or(span.took_hold, "not seen")) }
                        td { (yes_or(span.saw_progress, "no connected majority")) }
                    }
                }
            }
        } }
    }
}

fn merged_log(lines: &[Line]) -> Markup {
    let mut lines: Vec<_> = lines.iter().collect();
    lines.sort_by_key(|line| (line.counter, line.node));
    let (left_out, shown) = lines.split_at(lines.len().saturating_sub(MOST_LOG_LINES));
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    html! {
        p {
            "If one event caused another, it comes first. A line with no stamp follows its node's line before it. "
            "A clock leaps ahead when its node restarts, and begins at 0 in an empty store."
            @if !left_out.is_empty() { " The first " (left_out.len()) " lines are only in the log files." }
        }
        pre.scroll {
            @for line in shown {
                span.(line.level) {
                    (format!("{:>10} {} {:>8.3} s  {:<7} ", line.counter, line.node, line.time.as_secs_f64(), line.level))
                    (line.message)
                    @for (name, value) in &line.fields { " " (name) "=" (text(value)) }
                }
                "\n"
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verdict::{Figures, Mark};
    use crate::{Check, cluster::Slot, logs};

    #[test]
    fn values_and_log_lines_stay_text() {
        let markup = "\"><script>";
        let line = serde_json::json!({"timestamp": "", "level": markup, "message": markup, "key": markup});
        let lines = logs::parse(&line.to_string(), Slot(0), std::time::UNIX_EPOCH);
        let checks = vec![Check::new(markup, false, format!("{markup}\n{markup}"))];
        let (title, command, figures) = (markup.into(), markup.into(), Figures::default());
        let summary = Summary { title, command, mark: Mark::Failed, checks, figures };
        let page = render(&summary, &Evidence { lines, ..Evidence::default() });
        assert!(page.contains("key=&quot;&gt;&lt;script&gt;") && !page.contains("<script"));
    }
}
