//! The commands of a script. `tests/README.md` lists them.

use crate::cluster::{Cluster, Packet};
use crate::notation::{self, field, name_or_none, parse_data, parse_id, parse_message, parse_seat};
use regnal_core::{Config, Core, Declined, Membership, NodeId, Progress, ReadId, Standing, Term};
use std::time::Duration;

impl Cluster {
    /// Runs commands that are separated by `;`.
    pub(crate) fn execute(&mut self, line: &str) {
        for command in line.split(';') {
            self.command(&command.split_whitespace().collect::<Vec<_>>());
        }
    }

    fn command(&mut self, words: &[&str]) {
        match *words {
            ["cluster", ref rest @ ..] => *self = found(rest),
            ["preload", node, ref terms @ ..] => {
                self.preload(parse_id(node), terms.iter().map(|term| Term(term.parse().expect("a term"))));
            }
            ["elect", node] => {
                self.execute(&format!("lapse; timeout {node}; settle; heartbeat {node}; settle"));
                assert!(self.core(parse_id(node)).is_leader(), "{node} was not elected");
            }
            ["propose", node, ref values @ ..] => self.request(node, |core| {
                values.iter().try_for_each(|value| core.propose(parse_data(value).into()).map(drop))
            }),
            ["change", node, ref seats @ ..] => {
                self.request(node, |core| core.propose_membership(changed(core.membership(), seats)).map(drop));
            }
            ["transfer", node, to] => self.request(node, |core| core.transfer(parse_id(to))),
            ["rouse", node, follower] => self.request(node, |core| {
                core.rouse(parse_id(follower));
                Ok(())
            }),
            ["read", node] => {
                self.reads += 1;
                let id = ReadId(self.reads);
                self.safety.iter_mut().for_each(|safety| safety.begin_read(id));
                self.request(node, |core| core.read(id));
            }
            ["tick", span, ref nodes @ ..] => {
                self.named(nodes).into_iter().for_each(|id| self.tick(id, parse_span(span)));
            }
            ["run", span, ref nodes @ ..] => {
                let start = self.events.len();
                self.run(&self.named(nodes), parse_span(span));
                self.events[start..].iter_mut().for_each(|event| event.is_hidden |= event.is_routine);
            }
            ["settle"] => self.settle(),
            ["deliver", ref link @ ..] => self.take(link).into_iter().for_each(|packet| self.deliver(packet)),
            ["drop", ref link @ ..] => drop(self.take(link)),
            ["delay", ref link @ ..] => {
                let packets = self.take(link);
                self.delayed.extend(packets);
            }
            ["copy", ref link @ ..] => {
                self.delayed.extend(self.in_flight.iter().filter(|packet| is_on(packet, link)).cloned());
            }
            ["release"] => std::mem::take(&mut self.delayed).into_iter().for_each(|packet| self.deliver(packet)),
            ["forge", from, ">", to, kind, ref fields @ ..] => {
                self.deliver(Packet { from: parse_id(from), to: parse_id(to), message: parse_message(kind, fields) });
            }
            ["cut", from, ">", to] => drop(self.cut.insert((parse_id(from), parse_id(to)))),
            ["cut", one, ref others @ ..] => {
                for other in self.named(others) {
                    self.cut.extend([(parse_id(one), other), (other, parse_id(one))]);
                }
            }
            ["isolate", ref group @ ..] => {
                let group = self.named(group);
                for outsider in self.ids().into_iter().filter(|id| !group.contains(id)) {
                    self.cut.extend(group.iter().flat_map(|&id| [(id, outsider), (outsider, id)]));
                }
            }
            ["heal"] => (self.cut, self.cut_bulk) = Default::default(),
            ["close", from, ">", to] => drop(self.input(parse_id(to), |core| core.handle_link_closed(parse_id(from)))),
            ["saw", ref text @ ..] => assert!(self.saw(text), "never saw `{}`", text.join(" ")),
            ["never", ref text @ ..] => assert!(!self.saw(text), "saw `{}`", text.join(" ")),
            ["expect", ref rest @ ..] => {
                let (nodes, wanted) =
                    rest.split_at(rest.iter().position(|word| word.contains('=')).expect("KEY=VALUE"));
                self.named(nodes).into_iter().for_each(|id| self.expect(id, wanted));
            }
            [verb, ref nodes @ ..] => self.named(nodes).into_iter().for_each(|id| self.node_command(verb, id)),
            [] => {}
        }
    }

    fn node_command(&mut self, verb: &str, id: NodeId) {
        let (config, node) = (self.config, self.node(id));
        match verb {
            "timeout" => self.tick(id, config.election_timeout * 2),
            "heartbeat" => self.tick(id, config.heartbeat),
            "lapse" if node.core.as_ref().is_some_and(|core| core.leader().is_some_and(|leader| leader != id)) => {
                node.now = node.now.max(node.heard_at + config.election_timeout);
            }
            "lapse" => {}
            "hold-disk" | "release-disk" => node.holds_disk = verb == "hold-disk",
            "hold-apply" | "release-apply" => node.holds_apply = verb == "hold-apply",
            "sync" => drop(self.sync_one(id)),
            "save-commit" => drop(self.input(id, Core::save_commit)),
            "compact" => self.compact(id),
            "crash" => self.crash(id),
            "restart" => self.restart(id),
            "backup" => node.backup = Some(node.disk.clone()),
            "restore" => {
                node.disk = node.backup.take().expect("a backup");
                self.restart(id);
            }
            "cut-bulk" => drop(self.cut_bulk.insert(id)),
            "status" => {
                let fields = ["role", "term", "commit", "log"].map(|key| format!("{key}={}", self.value(id, key)));
                self.report(id, fields.join(" "));
            }
            _ => panic!("there is no command `{verb}`"),
        }
        self.input(id, |_| ());
    }

    /// No names means every node.
    fn named(&self, names: &[&str]) -> Vec<NodeId> {
        if names.is_empty() { self.ids() } else { names.iter().copied().map(parse_id).collect() }
    }

    /// The leader of the highest term.
    pub(crate) fn leader(&self) -> Option<NodeId> {
        let leads = |id: &NodeId| self.nodes[id].core.as_ref().is_some_and(Core::is_leader);
        self.ids().into_iter().filter(leads).max_by_key(|&id| self.core(id).hard_state().term)
    }

    fn request(&mut self, node: &str, ask: impl FnOnce(&mut Core) -> Result<(), Declined>) {
        let id = if node == "leader" { self.leader().unwrap_or(NodeId(0)) } else { parse_id(node) };
        if let Some(Err(declined)) = self.input(id, ask) {
            self.report(id, format!("declined {declined:?}"));
        }
    }

    fn take(&mut self, link: &[&str]) -> Vec<Packet> {
        let (taken, rest): (Vec<_>, Vec<_>) = self.in_flight.drain(..).partition(|packet| is_on(packet, link));
        self.in_flight = rest.into();
        taken
    }

    /// Whether some event has these words in a row.
    fn saw(&self, words: &[&str]) -> bool {
        let phrase = format!(" {} ", words.join(" "));
        self.events.iter().any(|event| format!(" {} ", event.text.replace(['[', ']'], "")).contains(&phrase))
    }

    fn expect(&self, id: NodeId, wanted: &[&str]) {
        for pair in wanted {
            let (key, value) = pair.split_once('=').expect("KEY=VALUE");
            assert_eq!(self.value(id, key).replace(' ', ","), value, "the {key} of {}", notation::name(id));
        }
    }

    fn value(&self, id: NodeId, key: &str) -> String {
        let (node, core) = (&self.nodes[&id], self.core(id));
        match key {
            "role" => core.role().to_string(),
            "leader" => name_or_none(core.leader()),
            "term" => core.hard_state().term.to_string(),
            "vote" => name_or_none(core.hard_state().vote),
            "commit" => core.hard_state().commit.to_string(),
            "applied" => node.applied.last.index.to_string(),
            "base" => core.base().to_string(),
            "last" => core.last().to_string(),
            "log" => notation::entries(&node.written.entries),
            "members" => notation::membership(core.membership()),
            "tail" => core.tail_bytes().to_string(),
            "window" => core.followers().iter().map(Progress::window_bytes).sum::<usize>().to_string(),
            _ => {
                let follower = key.strip_prefix("matched.").unwrap_or_else(|| panic!("there is no key `{key}`"));
                core.follower(parse_id(follower)).expect("a follower").matched().to_string()
            }
        }
    }
}

fn found(words: &[&str]) -> Cluster {
    let (bytes, usual) = (|key| field(words, key).map(|text| text.parse().expect("bytes")), Config::default());
    let config = Config {
        append_bytes: bytes("append").unwrap_or(usual.append_bytes),
        window_bytes: bytes("window").unwrap_or(usual.window_bytes),
        tail_bytes: bytes("tail").unwrap_or(usual.tail_bytes),
        follower_rest: field(words, "rest").map_or(Duration::ZERO, parse_span),
        ..usual
    };
    let seats = words.iter().filter(|word| !word.contains('=')).map(|word| parse_seat(word)).collect();
    let spares: Vec<_> = field(words, "spare").into_iter().flat_map(|names| names.split(',')).map(parse_id).collect();
    Cluster::new(config, Membership { seats, ..Membership::default() }, &spares)
}

fn changed(current: &Membership, seats: &[&str]) -> Membership {
    let mut next = current.clone();
    for seat in seats.iter().copied().map(parse_seat) {
        match next.seats.iter_mut().find(|old| old.member.id == seat.member.id) {
            Some(old) if (old.standing, seat.standing) == (Standing::Learner, Standing::Leaving) => {
                next.retire(seat.member.id);
            }
            Some(old) => *old = seat,
            None => next.seats.push(seat),
        }
    }
    next
}

fn is_on(packet: &Packet, link: &[&str]) -> bool {
    match *link {
        [] => true,
        [from, ">", to] => (packet.from, packet.to) == (parse_id(from), parse_id(to)),
        _ => panic!("`{}` is not FROM > TO", link.join(" ")),
    }
}

fn parse_span(text: &str) -> Duration {
    Duration::from_millis(text.strip_suffix("ms").and_then(|digits| digits.parse().ok()).expect("a span such as 50ms"))
}
