//! How a node with no cluster, or no leader, finds out where it stands.

use super::founding::{Founding, Word};
use super::{Phase, Replica, note};
use crate::{Allegiance, Charter, ClusterId, Content, Epoch, Fault, Heritage, Packet, Report, Seed, Ticket};
use regnal_core::{MAX_MEMBERS, Member, Moment};
use std::{collections::BTreeSet, sync::Arc, time::Duration};

/// How often the same trouble is logged.
const COMPLAINT_PAUSE: Duration = Duration::from_secs(5);

impl Replica {
    pub(super) fn say_hello_if_due(&mut self) {
        let (now, raft) = (self.out.now, self.config.tuning.raft);
        let members = match &self.phase {
            Phase::Founding(_) => &[][..],
            Phase::Serving(serving) if serving.core.leader().is_some() => {
                self.reported.clear();
                return self.hello_at = Moment::NEVER;
            }
            Phase::Serving(_) if self.hello_at == Moment::NEVER => return self.hello_at = now + raft.election_timeout,
            Phase::Serving(serving) => &serving.core.membership().seats,
        };
        if now < self.hello_at {
            return;
        }
        self.hello_at = now + if members.is_empty() { raft.heartbeat } else { raft.election_timeout };
        let members = members.iter().map(|seat| &seat.member.address).chain(&self.reported);
        let addresses: BTreeSet<_> = members.chain(self.config.peers().iter().map(|peer| &peer.address)).collect();
        let seed = if let Phase::Founding(founding) = &self.phase { founding.seed() } else { None };
        let hello = Content::Hello { ticket: self.out.ticket(), machine: self.spec.name.into(), seed };
        for address in addresses.into_iter().filter(|address| **address != self.config.me().address) {
            self.out.send_to(address.clone(), None, hello.clone());
        }
        if let Phase::Founding(founding) = &mut self.phase {
            founding.drive(&mut self.out, &self.config, true);
        }
        if now.since(self.wall.1) > raft.silence_limit() * 2 && now >= self.complain_at {
            match &self.phase {
                Phase::Founding(founding) => self.complain(&founding.wait(&self.config)),
                Phase::Serving(_) => self.complain(
                    "there is no leader: a majority of the voters must be up, with their data. If a majority has lost \
                     its data for good, start a new cluster with `regnal recover` or `regnal restore`",
                ),
            }
        }
    }

    fn complain(&mut self, complaint: &str) {
        if self.out.now >= self.complain_at {
            self.complain_at = self.out.now + COMPLAINT_PAUSE;
            note!(warn, self.out, "{complaint}");
        }
    }

    pub(super) fn handle_foreigner(&mut self, packet: &Packet, ours: ClusterId, theirs: ClusterId) {
        let Member { name, address, .. } = &*packet.from;
        self.complain(&format!(
            "refused {name:?} at {address:?}: it belongs to cluster {theirs}, and this is cluster {ours}"
        ));
        if let (Content::Hello { ticket, .. }, Some(_)) = (&packet.content, self.out.cluster()) {
            // So that its log names the cause too.
            self.greet(&packet.from, Some(*ticket), Report::NameUnknown);
        }
    }

    pub(super) fn handle_hello(&mut self, from: &Arc<Member>, ticket: Ticket, machine: &str, seed: Option<Seed>) {
        let charter = self.out.allegiance().charter();
        let first_seed = charter.and_then(|charter| charter.heritage.seed);
        let is_founder = charter.is_some_and(|charter| charter.proposal.founders.iter().any(|it| it.id == from.id));
        let report = match &mut self.phase {
            _ if machine != self.spec.name => Some(Report::OtherMachine(self.spec.name.into())),
            Phase::Founding(founding) if founding.seed() != seed => Some(Report::OtherSeed(founding.seed())),
            // Healing it would throw away the very state that its operator asked for.
            Phase::Serving(_) if seed.is_some() && !is_founder => Some(Report::OtherSeed(first_seed)),
            Phase::Founding(_) => Some(Founding::report(&self.out)),
            Phase::Serving(serving) => serving.judge_hello(&mut self.out, from),
        };
        if let Some(report) = report.or_else(|| self.member_report()) {
            self.greet(from, Some(ticket), report);
        }
    }

    fn member_report(&self) -> Option<Report> {
        let Phase::Serving(serving) = &self.phase else { return None };
        // Where they were last heard from, so that a leader that has moved can be found.
        let members = serving.core.membership().ids().filter_map(|id| serving.member(id, &self.out)).cloned().collect();
        Some(Report::Member { charter: self.out.allegiance().charter()?.clone(), members })
    }

    fn greet(&mut self, to: &Member, ticket: Option<Ticket>, report: Report) {
        self.out.send(to, Content::Greeting { ticket, report: Box::new(report) });
    }

    pub(super) fn handle_greeting(&mut self, from: &Member, has_cluster: bool, ticket: Option<Ticket>, report: Report) {
        if ticket.is_some_and(|ticket| !self.out.is_own(ticket)) {
            return;
        }
        // A seat that is not committed may have been overwritten, and then nobody else would ever tell this node.
        let is_seated = matches!(&self.phase, Phase::Serving(serving) if serving.core.committed_membership().seat(self.out.me.id).is_some());
        let is_newcomer = has_cluster && !is_seated;
        match (report, &mut self.phase) {
            (Report::Retired, _) if has_cluster => self.bar(Allegiance::Retired, Fault::Retired),
            (Report::NameTaken, _) if is_newcomer => self.begin_ending(Err(Fault::NameTaken(self.out.me.name.clone()))),
            (Report::OtherMachine(theirs), Phase::Founding(_)) if has_cluster => {
                self.begin_ending(Err(Fault::OtherMachine { theirs, ours: self.spec.name.into() }));
            }
            (Report::OtherMachine(theirs), _) => {
                self.complain(&format!("{:?} runs the state machine {theirs:?}, not {:?}", from.name, self.spec.name));
            }
            (Report::NameUnknown, _) => {
                self.complain(&format!("waiting to be added: the cluster has no member called {}", self.out.me.name));
            }
            (Report::Empty(promise), Phase::Founding(founding)) => {
                founding.hear(&self.config, from, ticket, Word::Empty(promise));
                self.try_to_found();
            }
            (Report::OtherSeed(seed), Phase::Founding(founding)) => {
                founding.hear(&self.config, from, ticket, Word::OtherSeed { seed, has_cluster });
            }
            (Report::Member { charter, members }, phase) => {
                if let Phase::Founding(founding) = phase {
                    founding.hear(&self.config, from, ticket, Word::InCluster);
                    if let Some(newer) = founding.find_successor(&charter) {
                        return self.complain(&format!(
                            "refused {:?}: its cluster {} is older than cluster {newer}, which was restored or \
                             recovered; stop what is left of the old one",
                            from.name, charter.id
                        ));
                    }
                    let is_wanted = self.config.cluster_id.is_none_or(|wanted| wanted == charter.id);
                    if is_wanted && founding.accepts(&self.out, from, ticket, &charter, &members) {
                        note!(info, self.out, cluster = %charter.id, id = %self.out.me.id, "joined the cluster");
                        let seeded = founding.seeded.take();
                        self.join(charter, seeded);
                    }
                }
                // A member that lags must not hide a leader that another has told of.
                self.reported.retain(|address| members.iter().all(|member| member.address != *address));
                self.reported.splice(..0, members.into_iter().map(|member| member.address));
                self.reported.truncate(2 * MAX_MEMBERS);
            }
            _ => {}
        }
    }

    pub(super) fn try_to_found(&mut self) {
        let Phase::Founding(founding) = &mut self.phase else { return };
        let Some(proposal) = founding.drive(&mut self.out, &self.config, false) else { return };
        let (wall, others) = (self.wall.0 + self.out.now.since(self.wall.1), proposal.founders[1..].to_vec());
        let (heritage, seeded) = (Heritage { seed: founding.seed(), eras: Vec::new() }, founding.seeded.take());
        let (epoch, founded_at) = match &seeded {
            Some(seeded) => (seeded.seed.epoch.successor(wall), wall.max(seeded.snapshot.checkpoint.time)),
            None => (Epoch::at(wall), wall),
        };
        let charter = Charter { id: ClusterId(self.rng.u64(..)), epoch, founded_at, proposal, heritage };
        note!(info, self.out, cluster = %charter.id, id = %self.out.me.id, "founded the cluster");
        self.join(charter, seeded);
        if let Some(announcement) = self.member_report() {
            others.iter().for_each(|other| self.greet(other, None, announcement.clone()));
        }
    }
}
