use regnal_replica::Lane;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A harm, and the packets that suffer it. It is a plain value, so it can be sent to another process.
///
/// ```
/// use regnal_node::transport::{Lanes, Rule};
///
/// let no_entries_from_a_to_b = Rule::cut().from("a").to("b").on(Lanes::Bulk);
/// let a_tenth_of_everything = Rule::lose(10);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    /// The sender's name, or `None` for any.
    pub from: Option<String>,
    /// The recipient's name, or `None` for any.
    pub to: Option<String>,
    /// The lanes.
    pub lanes: Lanes,
    /// What happens.
    pub harm: Harm,
}

/// Which [lanes](Lane) a rule covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lanes {
    /// Every packet.
    Both,
    /// Heartbeats, votes and other small packets.
    Control,
    /// Entries, snapshots and callers' data.
    Bulk,
}

/// What happens to a packet. If several rules cover it, it suffers them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Harm {
    /// It never arrives, and neither does the news that its link has closed.
    Cut,
    /// It may be lost.
    Lose {
        /// How likely that is.
        percent: u8,
    },
    /// It may arrive twice.
    Repeat {
        /// How likely that is.
        percent: u8,
    },
    /// It arrives late.
    Delay {
        /// By at least this, which keeps packets in order.
        least: Duration,
        /// And by up to this much more, which does not.
        jitter: Duration,
    },
}

impl Rule {
    /// Nothing arrives.
    pub fn cut() -> Rule {
        Rule::everywhere(Harm::Cut)
    }

    /// This many packets in a hundred are lost.
    pub fn lose(percent: u8) -> Rule {
        Rule::everywhere(Harm::Lose { percent })
    }

    /// This many packets in a hundred arrive twice.
    pub fn repeat(percent: u8) -> Rule {
        Rule::everywhere(Harm::Repeat { percent })
    }

    /// Packets take `least`, and up to `jitter` more.
    pub fn delay(least: Duration, jitter: Duration) -> Rule {
        Rule::everywhere(Harm::Delay { least, jitter })
    }

    /// Cuts every link of one node, in both directions.
    pub fn isolate(name: &str) -> Vec<Rule> {
        vec![Rule::cut().from(name), Rule::cut().to(name)]
    }

    /// Cuts every link between two sides, in both directions. A node on neither side reaches both.
    pub fn partition(left: &[impl AsRef<str>], right: &[impl AsRef<str>]) -> Vec<Rule> {
        let pairs = left.iter().flat_map(|one| right.iter().map(move |other| (one.as_ref(), other.as_ref())));
        pairs.flat_map(|(one, other)| [Rule::cut().from(one).to(other), Rule::cut().from(other).to(one)]).collect()
    }

    /// Only for what this node sends.
    pub fn from(self, name: &str) -> Rule {
        Rule { from: Some(name.into()), ..self }
    }

    /// Only for what this node receives.
    pub fn to(self, name: &str) -> Rule {
        Rule { to: Some(name.into()), ..self }
    }

    /// Only for these lanes.
    pub fn on(self, lanes: Lanes) -> Rule {
        Rule { lanes, ..self }
    }

    fn everywhere(harm: Harm) -> Rule {
        Rule { from: None, to: None, lanes: Lanes::Both, harm }
    }

    pub(super) fn covers(&self, from: &str, to: &str, lane: Lane) -> bool {
        let is = |wanted: &Option<String>, name: &str| {
            wanted.as_ref().is_none_or(|wanted| wanted.trim().eq_ignore_ascii_case(name.trim()))
        };
        let has_lane = matches!(
            (self.lanes, lane),
            (Lanes::Both, _) | (Lanes::Control, Lane::Control) | (Lanes::Bulk, Lane::Bulk)
        );
        has_lane && is(&self.from, from) && is(&self.to, to)
    }
}
