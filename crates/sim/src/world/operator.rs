//! Someone who keeps a process running for every member, and changes the membership on a whim.

use super::World;
use super::host::{HostId, MAX_HOSTS};
use crate::Branch;
use crate::failure::Checked;
use regnal_core::{Index, Peer, Standing};
use regnal_replica::{Change, Config, Operation, Peers};
use std::{collections::BTreeSet, sync::Arc};

const NAMES: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

impl World<'_> {
    /// The names that need a process.
    pub(super) fn roster(&self) -> BTreeSet<Arc<str>> {
        if self.ledger.leaders() == 0 {
            return NAMES[..self.plan.founders].iter().map(|&name| name.into()).collect();
        }
        let seated = self.ledger.memberships().flat_map(|members| &members.seats).map(|seat| &seat.member.name);
        let invited = self.ledger.memberships().flat_map(|members| &members.invited).map(|peer| &peer.name);
        seated.chain(invited).cloned().collect()
    }

    pub(super) fn is_seated(&self, at: HostId) -> bool {
        self.hosts[at].id().is_some_and(|id| self.ledger.memberships().any(|members| members.seat(id).is_some()))
    }

    fn has_committed(&self) -> bool {
        self.ledger.commit().index > Index(0)
    }

    /// The host that runs `name`: of several, one with a seat.
    fn home_of(&self, name: &str) -> Option<HostId> {
        (0..MAX_HOSTS).filter(|&at| self.hosts[at].is_named(name)).max_by_key(|&at| self.is_seated(at))
    }

    /// Gives each member a host, and takes hosts away from those that have left.
    pub(super) fn tend(&mut self) -> Checked {
        let roster = self.roster();
        for at in 0..MAX_HOSTS {
            // Late, so that a removed node has time to find out and stop by itself.
            if self.hosts[at].name.as_ref().is_some_and(|name| !roster.contains(name)) && self.dice.one_in(30) {
                self.vacate(at)?;
            }
            self.guide(at)?;
        }
        for name in roster {
            if self.home_of(&name).is_none() {
                self.provide(name);
            }
        }
        Ok(())
    }

    /// A node may never find a leader whose address it lacks. In the end it gets a new list, or, if
    /// it has the leader's own name, is taken away.
    fn guide(&mut self, at: HostId) -> Checked {
        let (host, leader) = (&self.hosts[at], self.hosts.iter().find(|host| host.leads()));
        let Some((process, leader)) = host.process.as_ref().zip(leader) else { return Ok(()) };
        let core = process.replica.core().filter(|_| self.is_seated(at));
        let members = core.iter().flat_map(|core| &core.membership().seats).map(|seat| &seat.member.address);
        let mut known = process.config.peers().iter().map(|peer| &peer.address).chain(members);
        let has_leader = core.is_some_and(|core| core.leader().is_some());
        if has_leader || known.any(|address| *address == leader.address) || !self.dice.one_in(8) {
            Ok(())
        } else if leader.name == host.name && !self.is_seated(at) {
            self.vacate(at)
        } else {
            self.crash(at)
        }
    }

    fn provide(&mut self, name: Arc<str>) -> Option<HostId> {
        let at = self.hosts.iter().position(|host| host.name.is_none())?;
        self.hosts[at].has_had_rival = false;
        self.hosts[at].name = Some(name);
        self.start_later(at);
        Some(at)
    }

    /// The command line for a host: the peers as they are now, and sometimes the cluster's id.
    pub(super) fn configure(&mut self, at: HostId) -> Config {
        let me = self.hosts[at].name.clone().expect("only a named host starts");
        let peer = |name, at: HostId| Peer { name, address: self.hosts[at].address.clone() };
        let others = self.roster().into_iter().filter(|name| *name != me);
        let mut peers: Vec<_> = others.filter_map(|name| self.home_of(&name).map(|home| peer(name, home))).collect();
        // Without the id, empty nodes that know only each other would be right to found a cluster.
        let is_held = |peer: &Peer| {
            self.hosts.iter().any(|host| host.address == peer.address && host.disk.synced.charter().is_some())
        };
        let needs_id = !peers.iter().any(is_held) || self.hosts[at].has_had_rival || !self.has_majority(None);
        peers.push(peer(me.clone(), at));
        let mut config = Peers::new(peers).and_then(|peers| Config::new(&me, peers)).expect("the names are valid");
        config.tuning = self.plan.tuning;
        if self.ledger.leaders() > 0 && (needs_id || self.dice.one_in(4)) {
            config.cluster_id = self.ledger.charter().map(|charter| charter.id);
        }
        config
    }

    /// Starts a second process under a member's name, on an empty disk.
    pub(super) fn duplicate(&mut self, at: HostId) {
        // Leave room for the roster.
        let has_room = self.hosts.iter().filter(|host| host.name.is_some()).count() < NAMES.len();
        if let Some(name) = self.hosts[at].name.clone().filter(|_| self.has_committed() && has_room) {
            self.provide(name.clone());
            self.hosts.iter_mut().filter(|host| host.is_named(&name)).for_each(|host| host.has_had_rival = true);
        }
    }

    /// Carries a member's disk to another address. A later change may tell the cluster, or may not.
    pub(super) fn relocate(&mut self, from: HostId) -> Checked {
        let may_move = self.has_committed() && self.hosts[from].disk.synced.charter().is_some();
        let Some(to) = self.hosts[from].name.clone().filter(|_| may_move).and_then(|name| self.provide(name)) else {
            return Ok(());
        };
        self.report.reach(Branch::Moved);
        self.crash(from)?;
        self.hosts[to].disk = std::mem::take(&mut self.hosts[from].disk);
        self.hosts[to].has_had_rival = self.hosts[from].has_had_rival;
        self.hosts[from].name = None;
        Ok(())
    }

    /// One or more steps at once. Some make no sense, and must be refused.
    pub(super) fn draw_change(&mut self) -> Option<Operation> {
        let members = self.ledger.memberships().next().filter(|_| self.has_committed())?.clone();
        let (mut change, is_small) = (Change::default(), members.incoming().count() < 4);
        let mut named = BTreeSet::new();
        for _ in 0..self.dice.pick(&[1, 1, 2, 3]) {
            let learners = members.seats.iter().filter(|seat| seat.standing == Standing::Learner);
            let learner = self.dice.choose(learners).filter(|_| !self.dice.one_in(4));
            let member = &learner.or_else(|| self.dice.choose(members.seats.iter()))?.member;
            let home = self.home_of(&member.name).map(|home| self.hosts[home].address.clone());
            if learner.is_none() && self.dice.one_in(if is_small { 2 } else { 4 }) {
                change.add.extend(self.recruit());
            } else if named.insert(member.name.clone()) {
                match home.filter(|home| *home != member.address) {
                    Some(address) => change.readdress.push(Peer { name: member.name.clone(), address }),
                    None if learner.is_some() => change.promote.push(member.name.clone()),
                    None if self.dice.one_in(2) => change.demote.push(member.name.clone()),
                    None => change.remove.push(member.name.clone()),
                }
            }
        }
        (change != Change::default()).then(|| Operation::Change(Box::new(change)))
    }

    fn recruit(&mut self) -> Option<Peer> {
        let roster = self.roster();
        let unused = NAMES
            .into_iter()
            .filter(|&name| !roster.contains(name) && !self.hosts.iter().any(|host| host.is_named(name)));
        let name: Arc<str> = self.dice.choose(unused)?.into();
        let at = self.provide(name.clone())?;
        Some(Peer { name, address: self.hosts[at].address.clone() })
    }
}
