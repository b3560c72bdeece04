//! Making a new cluster of one survivor.

use super::{RescueError, Survey};
use crate::heritage::{MAX_ERAS, handover, leaves_room};
use crate::store::Write;
use crate::{Allegiance, Ballot, Charter, ClusterId, Entropy, Era, Heritage, Identity, Proposal};
use regnal_core::{MAX_MEMBERS, Member, Membership, NodeId, Peer};
use std::collections::BTreeMap;

/// A recovery that is yet to be made.
#[derive(Clone, Debug)]
pub struct Takeover {
    /// The new cluster, whose one founder is the survivor.
    pub charter: Charter,
    /// The other members of the old cluster. They may join from empty stores, as learners.
    pub invited: Vec<Peer>,
    /// Makes the recovery. It is one write, so a crash leaves the store in the old cluster or in the new.
    pub write: Write,
}

impl Takeover {
    /// Plans to commit the store's whole log, and to leave its node the only voter of a new cluster.
    pub fn plan(survey: &Survey, entropy: Entropy) -> Result<Takeover, RescueError> {
        let refusal = |why: &str| RescueError::Refused(format!("this store cannot be recovered: {why}"));
        let stored = &survey.stored;
        let member = stored.identity.as_ref().and_then(|identity| Some((identity, identity.allegiance.charter()?)));
        let (identity, old) = member.ok_or_else(|| refusal("it has never been part of a cluster"))?;
        if stored.last.0 == 0 {
            return Err(refusal(
                "it has none of its cluster's data. Try another survivor, or `regnal restore`. If the cluster was \
                 cut short while it was being founded, and never served, move every node's folder aside and start again",
            ));
        }
        let address = survey.address.clone().ok_or_else(|| refusal("it was still catching up as a newcomer"))?;
        // No node will ever replay what lies before this log, and what comes after it is the new cluster's.
        let within_log = |era: &Era| Era { last: era.last.min(stored.last), ..*era };
        let mut eras: Vec<_> =
            old.heritage.eras.iter().filter(|era| era.last > stored.base.index).map(within_log).collect();
        eras.push(Era { epoch: old.epoch, last: stored.last });
        if eras.len() > MAX_ERAS || !leaves_room(old.epoch, stored.hard_state.term, stored.last) {
            return Err(refusal("it has run out of epochs, terms or indexes"));
        }

        // A new id, which no membership in the log can have retired.
        let mut rng = fastrand::Rng::with_seed(entropy.seed);
        let me = Member { id: NodeId(rng.u64(..)), name: identity.name.clone(), address };
        let others = survey.membership.peers().filter(|peer| peer.name != me.name);
        let by_name: BTreeMap<_, _> = others.map(|peer| (peer.name.clone(), peer)).collect();
        let invited: Vec<_> = by_name.into_values().take(MAX_MEMBERS - 1).collect();
        let members = Membership { invited: invited.clone(), ..Membership::of_voters([me.clone()]) };
        let charter = Charter {
            id: ClusterId(rng.u64(..)),
            epoch: old.epoch.successor(entropy.wall),
            founded_at: old.founded_at,
            proposal: Proposal { ballot: Ballot(1), founders: vec![me.clone()] },
            heritage: Heritage { seed: None, eras },
        };
        let allegiance = Allegiance::Member(charter.clone());
        let write = Write {
            identity: Some(Identity { id: me.id, allegiance, seed: None, ..identity.clone() }),
            log: handover(stored.hard_state.term, stored.last, survey.time, members.into()),
            ..Write::default()
        };
        Ok(Takeover { charter, invited, write })
    }
}
