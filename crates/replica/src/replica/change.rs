//! Turns an operator's change, by name, into the next membership.

use crate::{Cause, Change};
use regnal_core::{Core, Membership, NodeId, Peer, Revision, Seat, Standing};

fn invalid<T>(why: String) -> Result<T, Cause> {
    Err(Cause::Invalid(why))
}

/// The membership to log for an attempt at `change`.
///
/// Each change moves the revision on, even one that alters nothing. So once it is made, no attempt at it or at
/// an earlier change can take effect, however long that was stuck.
pub(super) fn plan(
    core: &Core,
    change: &Change,
    revision: Option<Revision>,
    repeated: bool,
) -> Result<Membership, Cause> {
    let current = &**core.membership();
    match revision {
        Some(revision) if revision == current.revision => {
            Ok(Membership { revision: Revision(revision.0.wrapping_add(1)), ..edit(core, change, false)? })
        }
        // It is logged again as it is, since only a commit shows that this leader's view is the latest.
        Some(_) if repeated && edit(core, change, true).as_ref() == Ok(current) => Ok(current.clone()),
        _ => Err(Cause::Outdated(current.revision)),
    }
}

/// The membership with `change` made. Parts that hold already are passed over.
fn edit(core: &Core, change: &Change, may_be_gone: bool) -> Result<Membership, Cause> {
    let mut next = (**core.membership()).clone();
    for name in &change.remove {
        remove(&mut next, name).or_else(|unknown| if may_be_gone { Ok(()) } else { Err(unknown) })?;
    }
    for name in &change.demote {
        if let Some(seat) = holder(&mut next, name)?.filter(|seat| seat.standing == Standing::Voter) {
            seat.standing = Standing::Demoting;
        }
    }
    for name in &change.promote {
        match holder(&mut next, name)? {
            Some(seat) if seat.standing == Standing::Voter => {}
            Some(seat) if core.is_caught_up(seat.member.id) => seat.standing = Standing::Promoting,
            Some(_) => return Err(Cause::NotReady(format!("{name} has not caught up"))),
            None => return Err(Cause::NotReady(format!("{name} has not joined yet"))),
        }
    }
    for Peer { name, address } in &change.readdress {
        holder(&mut next, name)?;
        let seats = next.seats.iter_mut().filter(|seat| seat.member.name == *name).map(|seat| &mut seat.member.address);
        let invited = next.invited.iter_mut().filter(|peer| peer.name == *name).map(|peer| &mut peer.address);
        seats.chain(invited).for_each(|old| *old = address.clone());
    }
    for peer in &change.add {
        let known = next.peers().find(|known| known.name == peer.name).map(|known| known.address);
        match known {
            Some(address) if address.eq_ignore_ascii_case(&peer.address) => {}
            Some(address) => return invalid(format!("{} is a member already, at {address}", peer.name)),
            None => next.invited.push(peer.clone()),
        }
    }
    for Peer { name, address } in change.add.iter().chain(&change.readdress) {
        let is_there = |other: &Peer| other.name != *name && other.address.eq_ignore_ascii_case(address);
        if let Some(Peer { name: other, .. }) = next.peers().find(is_there) {
            return invalid(format!("{address} is the address of {other}"));
        }
    }
    next.validate().or_else(|why| invalid(format!("that membership is impossible: {why}")))?;
    Ok(next)
}

/// The seat of `name` that is no heir, or `None` if the name is only invited.
fn holder<'a>(membership: &'a mut Membership, name: &str) -> Result<Option<&'a mut Seat>, Cause> {
    let is_invited = membership.invited.iter().any(|peer| *peer.name == *name);
    match membership.seats.iter_mut().find(|seat| *seat.member.name == *name && seat.replaces.is_none()) {
        None if !is_invited => invalid(format!("there is no member called {name}")),
        seat => Ok(seat),
    }
}

fn remove(membership: &mut Membership, name: &str) -> Result<(), Cause> {
    holder(membership, name)?;
    membership.invited.retain(|peer| *peer.name != *name);
    let named: Vec<_> =
        membership.seats.iter().filter(|seat| *seat.member.name == *name).map(|seat| seat.member.id).collect();
    named.into_iter().for_each(|id| *membership = without(membership, id));
    Ok(())
}

/// A learner goes at once, and a voter by way of a joint membership.
pub(super) fn without(membership: &Membership, id: NodeId) -> Membership {
    let mut next = membership.clone();
    match next.seats.iter_mut().find(|seat| seat.member.id == id && seat.standing.is_outgoing()) {
        Some(voter) => voter.standing = Standing::Leaving,
        None => next.retire(id),
    }
    next
}

pub(super) fn with_heir_seated(membership: &Membership, heir: NodeId, predecessor: NodeId) -> Membership {
    let mut next = without(membership, predecessor);
    for seat in next.seats.iter_mut().filter(|seat| seat.member.id == heir) {
        seat.standing = if membership.is_voter(predecessor) { Standing::Promoting } else { Standing::Learner };
    }
    next
}

/// The silent voters of `next`, if the rest of them are no quorum.
pub(super) fn silent_majority(core: &Core, next: &Membership) -> Option<String> {
    let is_silent = |seat: &&Seat| seat.standing != Standing::Learner && !core.is_live(seat.member.id);
    let silent = next.seats.iter().filter(is_silent).map(|seat| &*seat.member.name);
    (!next.has_quorum(|id| core.is_live(id))).then(|| silent.collect::<Vec<_>>().join(", "))
}

pub(super) fn describe(membership: &Membership) -> String {
    let seats = membership.seats.iter().map(|seat| format!("{} ({})", seat.member.name, seat.standing));
    let invited = membership.invited.iter().map(|peer| format!("{} (invited)", peer.name));
    seats.chain(invited).collect::<Vec<_>>().join(", ")
}
