//! How empty nodes agree on one first membership, even if disks are wiped along the way.
//!
//! The first name proposes everyone's ids. Each node syncs a promise, and once *all* have promised,
//! the founder stores the charter. A node that has a charter never promises again, so a second list
//! can be founded only if nobody is left that accepted the first.
//!
//! A cluster can outgrow the peer list, and then outlive every node on it. Its survivors call the members that they
//! miss, so an empty node listens for a moment before it promises.

use super::note;
use super::outbox::Outbox;
use super::roll_call;
use super::seeded::{Seeded, describe};
use crate::{Allegiance, Ballot, Charter, ClusterId, Config, Content, Epoch, Proposal, Report, Seed, Ticket};
use regnal_core::{Member, Moment};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Debug)]
pub(super) struct Founding {
    /// The latest word from each peer, by name.
    heard: BTreeMap<Arc<str>, Heard>,
    /// A hello with a later ticket left after our latest promise was on disk.
    promised_at: Ticket,
    pub(super) seeded: Option<Seeded>,
    /// The newest restored or recovered cluster that has answered. What is left of an older one may still
    /// have a leader, and a seat for this name.
    successor: Option<(Epoch, ClusterId)>,
    listens_until: Moment,
    /// A node outside the peer list, whose cluster has a member of this node's name.
    survivor: Option<Arc<str>>,
}

#[derive(Debug)]
struct Heard {
    member: Member,
    /// Of the latest hello that it answered.
    ticket: Ticket,
    word: Word,
}

#[derive(Debug)]
pub(super) enum Word {
    Empty(Option<Proposal>),
    InCluster,
    /// It began otherwise than this node, and may have a cluster by now.
    OtherSeed {
        seed: Option<Seed>,
        has_cluster: bool,
    },
}

fn promise(out: &Outbox) -> Option<&Proposal> {
    match out.allegiance() {
        Allegiance::Empty(promise) => promise.as_ref(),
        _ => None,
    }
}

fn ballot_of(promise: Option<&Proposal>) -> Ballot {
    promise.map_or(Ballot(0), |proposal| proposal.ballot)
}

impl Founding {
    pub(super) fn new(out: &mut Outbox, config: &Config, seeded: Option<Seeded>) -> Founding {
        // A list of one is never outgrown, and a restore is meant to begin a new cluster.
        let may_be_outlived = config.peers().len() > 1 && seeded.is_none();
        let listens_until = if may_be_outlived { out.now + roll_call::listening_time(config) } else { out.now };
        let (heard, promised_at) = (BTreeMap::new(), out.ticket());
        Founding { heard, promised_at, seeded, successor: None, listens_until, survivor: None }
    }

    fn may_promise(&self, out: &Outbox, config: &Config) -> bool {
        config.cluster_id.is_none() && self.survivor.is_none() && out.now >= self.listens_until
    }

    /// Notes that `from` misses a member called `name` at this address. Says whether to greet it from now on.
    pub(super) fn hear_call(&mut self, config: &Config, from: &Member, name: &str) -> bool {
        // A listed peer is greeted anyway, and nothing is founded without it.
        let is_news = *name == *config.me().name && self.seeded.is_none() && !config.lists(&from.name);
        if is_news {
            self.survivor = Some(from.name.clone());
        }
        is_news
    }

    pub(super) fn seed(&self) -> Option<Seed> {
        self.seeded.as_ref().map(|seeded| seeded.seed)
    }

    /// Notes that a cluster exists. Gives the one that took over after it, if this node has heard of any.
    pub(super) fn find_successor(&mut self, charter: &Charter) -> Option<ClusterId> {
        self.successor = self.successor.max(charter.heritage.is_successor().then_some((charter.epoch, charter.id)));
        self.successor.filter(|(epoch, _)| *epoch > charter.epoch && self.seeded.is_none()).map(|(_, id)| id)
    }

    pub(super) fn report(out: &Outbox) -> Report {
        Report::Empty(promise(out).cloned())
    }

    /// Notes a peer's greeting, unless a later one has been heard.
    pub(super) fn hear(&mut self, config: &Config, from: &Member, ticket: Option<Ticket>, word: Word) {
        let is_peer = from.name != config.me().name && config.lists(&from.name);
        match (self.heard.get_mut(&from.name), ticket) {
            // One store's word only moves forward, whatever order its packets arrive in.
            (Some(heard), _) if heard.member.id == from.id => {
                heard.ticket = heard.ticket.max(ticket.unwrap_or_default());
                let is_news = match (&heard.word, &word) {
                    (Word::Empty(known), Word::Empty(promise)) => {
                        ballot_of(promise.as_ref()) >= ballot_of(known.as_ref())
                    }
                    (Word::Empty(_), _) => true,
                    (Word::OtherSeed { has_cluster, .. }, word) => !has_cluster && !matches!(word, Word::Empty(_)),
                    (Word::InCluster, _) => false,
                };
                if is_news {
                    (heard.member, heard.word) = (from.clone(), word);
                }
            }
            (heard, Some(ticket)) if is_peer && heard.as_ref().is_none_or(|heard| heard.ticket < ticket) => {
                self.heard.insert(from.name.clone(), Heard { member: from.clone(), ticket, word });
            }
            _ => {}
        }
    }

    /// Whether to take `charter`, as `from` reports it, for our own.
    pub(super) fn accepts(
        &self,
        out: &Outbox,
        from: &Member,
        ticket: Option<Ticket>,
        charter: &Charter,
        members: &[Member],
    ) -> bool {
        let (founders, is_me) = (&charter.proposal.founders, |member: &Member| member.id == out.me.id);
        if !founders.iter().any(is_me) {
            return self.seeded.is_none() && members.iter().any(is_me);
        }
        if charter.heritage.seed != self.seed() {
            return false;
        }
        // The founder alone may hold a list that its successor of the same name is about to outbid.
        // A second holder that was still there after our latest promise rules that out.
        let is_seconded = from.id != founders[0].id && ticket.is_some_and(|ticket| ticket > self.promised_at);
        promise(out) == Some(&charter.proposal) || is_seconded
    }

    pub(super) fn handle_proposal(
        &mut self,
        out: &mut Outbox,
        config: &Config,
        from: &Member,
        proposal: Proposal,
        replaces: Ballot,
    ) {
        let Proposal { ballot, founders } = &proposal;
        if !founders.iter().map(|founder| &founder.name).eq(config.peers().iter().map(|peer| &peer.name)) {
            let names: Vec<_> = founders.iter().map(|founder| &*founder.name).collect();
            return note!(
                warn,
                out,
                "{} has a different peer list, of {}; every node needs the same",
                from.name,
                names.join(", ")
            );
        }
        let promised = ballot_of(promise(out));
        let names_us = founders[0].id == from.id && founders.iter().any(|founder| founder.id == out.me.id);
        // A dead founder's late proposal must not take back a promise to its successor.
        if names_us && self.may_promise(out, config) && promised == replaces && *ballot > promised {
            self.make_promise(out, proposal);
        }
        out.send(from, Content::Greeting { ticket: None, report: Box::new(Founding::report(out)) });
    }

    fn make_promise(&mut self, out: &mut Outbox, proposal: Proposal) {
        out.save_allegiance(Allegiance::Empty(Some(proposal)));
        self.promised_at = out.ticket();
    }

    /// The founder's next step. Gives the proposal once everyone has promised it.
    pub(super) fn drive(&mut self, out: &mut Outbox, config: &Config, may_resend: bool) -> Option<Proposal> {
        let (first, others) = config.peers().split_first()?;
        if first.name != out.me.name || !self.may_promise(out, config) {
            return None;
        }
        let empty_peer = |name| match self.heard.get(name)? {
            Heard { member, word: Word::Empty(promise), .. } => Some((member.clone(), promise.clone())),
            _ => None,
        };
        let peers: Vec<_> = others.iter().map(|peer| empty_peer(&peer.name)).collect::<Option<_>>()?;
        let founders: Vec<_> = [&*out.me].into_iter().chain(peers.iter().map(|(member, _)| member)).cloned().collect();
        let is_winnable = |ours: &&Proposal| {
            let is_beatable = |theirs: Option<&Proposal>| theirs == Some(ours) || ballot_of(theirs) < ours.ballot;
            ours.founders == founders && peers.iter().all(|(_, theirs)| is_beatable(theirs.as_ref()))
        };
        let proposal = match promise(out).filter(is_winnable) {
            Some(ours) if peers.iter().all(|(_, theirs)| theirs.as_ref() == Some(ours)) => {
                return out.is_identity_synced().then(|| ours.clone());
            }
            Some(ours) if may_resend => ours.clone(),
            Some(_) => return None,
            None => {
                let highest = peers
                    .iter()
                    .map(|(_, theirs)| ballot_of(theirs.as_ref()))
                    .fold(ballot_of(promise(out)), Ballot::max);
                let proposal = Proposal { ballot: Ballot(highest.0.saturating_add(1)), founders };
                self.make_promise(out, proposal.clone());
                proposal
            }
        };
        for (member, theirs) in peers.iter().filter(|(_, theirs)| theirs.as_ref() != Some(&proposal)) {
            out.send(member, Content::Propose { proposal: proposal.clone(), replaces: ballot_of(theirs.as_ref()) });
        }
        None
    }

    /// What this node waits for, in words.
    pub(super) fn wait(&self, config: &Config) -> String {
        let is_silent = |name: &&Arc<str>| **name != config.me().name && !self.heard.contains_key(*name);
        let silent: Vec<_> =
            config.peers().iter().map(|peer| &peer.name).filter(is_silent).map(|name| &**name).collect();
        let other_seed = |(name, heard): (_, &Heard)| match heard.word {
            Word::OtherSeed { seed, .. } => Some(format!("{name} holds {}", describe(seed))),
            _ => None,
        };
        let other_seeds: Vec<_> = self.heard.iter().filter_map(other_seed).collect();
        let first_to_say =
            |is_it: fn(&Word) -> bool| self.heard.iter().find(|(_, heard)| is_it(&heard.word)).map(|(name, _)| name);
        if let Some(name) = first_to_say(|word| matches!(word, Word::OtherSeed { has_cluster: true, .. })) {
            format!(
                "this node holds {}, but {name} is in a cluster already, which only an empty node can join. To join \
                 it, start this node alone on an empty folder: that cluster may have writes that the backup lacks",
                describe(self.seed())
            )
        } else if !other_seeds.is_empty() {
            format!(
                "this node holds {}, but {}. A cluster is founded only when every peer holds the same backup: give \
                 each an empty folder and `regnal restore` the same file",
                describe(self.seed()),
                other_seeds.join(", and ")
            )
        } else if let Some(name) = first_to_say(|word| matches!(word, Word::InCluster)).or(self.survivor.as_ref()) {
            format!(
                "{name} is in a cluster; waiting for its leader to let this empty node in. That takes a majority of \
                 the voters, with their data. If a majority has lost its data, nothing can be served: bring those \
                 disks back, or start a new cluster, from a survivor with `regnal recover` or from a backup with \
                 `regnal restore`. If that cluster is no longer wanted, stop its nodes and restart this one"
            )
        } else if let Some(id) = config.cluster_id {
            format!("waiting to hear from a member of cluster {id}")
        } else if silent.is_empty() {
            format!("waiting for {} to found the cluster", config.peers()[0].name)
        } else {
            format!("waiting for {}: a new cluster needs every peer to be up", silent.join(", "))
        }
    }
}
