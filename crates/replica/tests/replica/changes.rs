//! A change of membership is made at most once, and its caller is told the truth.

use crate::machines::BOTH;
use crate::rescue::cluster;
use crate::world::{Name, World};
use regnal_core::{Body, Message, Moment, Standing};
use regnal_replica::*;
use std::{sync::Arc, time::Duration};

/// An operator's call, whose attempts the test carries or withholds.
pub(crate) struct Call(Session);

impl Call {
    pub(crate) fn new(change: Change) -> Call {
        let mut session = Session::new(Duration::MAX);
        session.submit(Operation::Change(change.into()), Moment::NEVER);
        Call(session)
    }

    fn next_attempt(&mut self) -> (Attempt, Request) {
        self.0.wake();
        self.0.flush();
        self.0.poll_request().unwrap()
    }

    fn try_once(&mut self, world: &mut World, through: &str) {
        let (attempt, request) = self.next_attempt();
        self.0.handle_response(attempt, world.call(through, request));
    }

    /// Gives the next attempt, of which the caller hears no more.
    fn lose_one(&mut self) -> Request {
        let (attempt, request) = self.next_attempt();
        self.0.handle_response(attempt, Response::Lost(Cause::TimedOut));
        request
    }

    #[track_caller]
    pub(crate) fn finish(mut self, world: &mut World, through: &str) -> Response {
        world.run_until(|world| {
            self.try_once(world, through);
            Some(self.0.poll_outcome()?.1)
        })
    }
}

fn named(names: &[Name]) -> Vec<Arc<str>> {
    names.iter().map(|&name| name.into()).collect()
}

pub(crate) fn promote(names: &[Name]) -> Change {
    Change { promote: named(names), ..Change::default() }
}

pub(crate) fn remove(names: &[Name]) -> Change {
    Change { remove: named(names), ..Change::default() }
}

fn demote(names: &[Name]) -> Change {
    Change { demote: named(names), ..Change::default() }
}

/// Three nodes, and a call whose next attempt can take effect.
fn begin(change: Change) -> (World, Call) {
    let (mut world, mut call) = (cluster(BOTH[0], &["a", "b", "c"], 1), Call::new(change));
    call.try_once(&mut world, "b");
    (world, call)
}

#[track_caller]
fn make(world: &mut World, change: Change) {
    assert_eq!(Call::new(change).finish(world, "a"), Response::Done);
}

fn standing_of(world: &mut World, name: &str) -> Option<Standing> {
    world.read("a");
    let members = world.status("a").unwrap().membership;
    members.seats.iter().find(|seat| *seat.member.name == *name).map(|seat| seat.standing)
}

#[test]
fn a_stuck_attempt_does_nothing_once_its_retry_was_made_and_undone() {
    // The second alters nothing when it is made, and would later.
    for (change, undoing, standing) in
        [(demote(&["c"]), promote(&["c"]), Standing::Voter), (promote(&["c"]), demote(&["c"]), Standing::Learner)]
    {
        let (mut world, mut call) = begin(change);
        let stuck = call.lose_one();
        assert_eq!(call.finish(&mut world, "b"), Response::Done);
        make(&mut world, undoing);
        // So that only snapshots remember.
        world.write("a", 30);
        world.start_all();
        world.read("b");
        assert!(matches!(world.call("b", stuck), Response::Refused(Cause::Outdated(_))));
        assert_eq!(standing_of(&mut world, "c"), Some(standing));
    }
}

#[test]
fn a_retry_does_not_repeat_a_change_that_was_made_and_undone() {
    let (mut world, mut call) = begin(demote(&["c"]));
    assert_eq!(world.call("b", call.lose_one()), Response::Done);
    make(&mut world, promote(&["c"]));
    assert!(matches!(call.finish(&mut world, "b"), Response::Lost(Cause::Outdated(_))));
    assert_eq!(standing_of(&mut world, "c"), Some(Standing::Voter));
}

#[test]
fn a_retry_is_done_if_the_attempt_before_it_was() {
    let (mut world, mut call) = begin(remove(&["c"]));
    assert_eq!(world.call("b", call.lose_one()), Response::Done);
    assert_eq!(call.finish(&mut world, "b"), Response::Done);
}

#[test]
fn a_change_with_no_attempt_in_doubt_follows_another_that_came_between() {
    let (mut world, call) = begin(demote(&["c"]));
    make(&mut world, demote(&["b"]));
    assert_eq!(call.finish(&mut world, "b"), Response::Done);
    assert_eq!(standing_of(&mut world, "c"), Some(Standing::Learner));
}

#[test]
fn a_change_in_doubt_is_still_made_after_the_leader_has_healed_a_member() {
    let (mut world, mut call) = begin(demote(&["b"]));
    call.lose_one();
    world.wipe("c");
    world.await_role("c", &[Role::Follower]);
    assert_eq!(call.finish(&mut world, "b"), Response::Done);
    assert_eq!(standing_of(&mut world, "b"), Some(Standing::Learner));
}

#[test]
fn a_change_that_never_learned_a_revision_is_not_applied_and_never_will_be() {
    let (mut world, mut call) = (cluster(BOTH[0], &["a", "b", "c"], 1), Call::new(demote(&["c"])));
    let stuck = [call.lose_one(), call.lose_one()];
    call.0.abandon(&Cause::Stopped);
    assert_eq!(call.0.poll_outcome().unwrap().1, Response::Refused(Cause::Stopped));
    stuck.into_iter().for_each(|request| drop(world.call("b", request)));
    assert_eq!(standing_of(&mut world, "c"), Some(Standing::Voter));
}

#[test]
fn a_learner_that_answers_and_lags_is_promoted_only_once_it_has_caught_up() {
    let mut world = cluster(BOTH[0], &["a", "b", "c"], 1);
    make(&mut world, demote(&["c"]));
    world.read("c");
    world.host("c").is_stalled = true;
    world.write("a", 1);
    let until = world.now + world.tuning.raft.election_timeout * 3;
    let mut answers = 0;
    world.run_until(|world| {
        let is_answer = |(_, packet): &(_, Packet)| {
            *packet.from.name == *"c"
                && matches!(packet.content, Content::Raft(Message { body: Body::HeartbeatReply { .. }, .. }))
        };
        answers += usize::from(world.in_flight.front().is_some_and(is_answer));
        (world.now >= until).then_some(())
    });
    assert!(answers > 10);
    let refusal = Response::Refused(Cause::NotReady("c has not caught up".into()));
    assert_eq!(world.call("a", world.attempt_at("a", promote(&["c"]))), refusal);
    world.host("c").is_stalled = false;
    make(&mut world, promote(&["c"]));
}
