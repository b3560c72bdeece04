//! One node's decisions: the core, and all that stands around it.

mod apply_queue;
mod archive;
mod change;
mod desk;
mod download;
mod effect;
mod founding;
mod greeting;
mod outbox;
mod roll_call;
mod seeded;
mod serving;
mod start;
mod steward;
mod view;

pub use effect::{Caller, Effect, Input};
pub use start::Entropy;
pub(crate) use start::{choose_state, visit_log};
pub use view::Usage;

use crate::machine::Spec;
use crate::{Allegiance, Cause, Charter, Config, Content, Done, Fault, FileDone, Packet, Request, Response};
use founding::Founding;
use outbox::Outbox;
use regnal_core::{Index, LoggedTime, Moment, WriteNumber};
use serving::Serving;
use std::sync::Arc;

/// Logs an event with the Lamport stamp that orders it among all nodes' events.
macro_rules! note {
    ($level:ident, $out:expr, $($rest:tt)+) => {
        tracing::$level!(counter = $out.clock().0, node = %$out.me.name, $($rest)+)
    };
}
use note;

/// A node, without its disk, network, clock or state machine.
///
/// Tell it the time with [`set_time`](Self::set_time), give it any number of inputs through
/// [`handle`](Self::handle), call [`flush`](Self::flush), and carry out what
/// [`poll_effect`](Self::poll_effect) gives. Come back by [`next_deadline`](Self::next_deadline).
#[derive(Debug)]
pub struct Replica {
    config: Config,
    spec: Spec,
    rng: fastrand::Rng,
    /// A reading of the wall clock, which only a founder uses.
    wall: (LoggedTime, Moment),
    out: Outbox,
    phase: Phase,
    /// When next to say hello, while there is no cluster or no leader.
    hello_at: Moment,
    /// When next to call the members that it misses, while it leads or has no leader.
    roll_call_at: Moment,
    /// Where others have said that members are, since this node last had a leader. The latest come first.
    reported: Vec<Arc<str>>,
    /// When a complaint may next be logged.
    complain_at: Moment,
    ending: Ending,
}

#[derive(Debug)]
enum Phase {
    Founding(Founding),
    Serving(Box<Serving>),
}

#[derive(Debug)]
enum Ending {
    Running,
    /// Leadership is handed over until then. After that only the disk is waited for.
    HandingOver(Result<(), Fault>, Moment),
    Syncing(Result<(), Fault>, Moment),
    Stopped,
}

impl Replica {
    /// Moves the clock on. Timers fire in the next flush.
    pub fn set_time(&mut self, now: Moment) {
        self.out.now = self.out.now.max(now);
        if let Phase::Serving(serving) = &mut self.phase {
            serving.core.set_time(now);
        }
    }

    /// Takes one input.
    pub fn handle(&mut self, input: Input) {
        match (input, &mut self.phase) {
            (Input::Request(caller, _) | Input::CheckedRequest(caller, _), _)
                if !matches!(self.ending, Ending::Running) =>
            {
                self.out.emit(Effect::Respond(caller, Response::Refused(Cause::Stopped)));
            }
            _ if matches!(self.ending, Ending::Stopped) => {}
            (Input::Request(caller, request), _) => {
                match request.check(&self.spec, self.config.tuning.max_command_bytes) {
                    Ok(()) => self.handle_request(caller, request),
                    Err(cause) => self.out.emit(Effect::Respond(caller, Response::Refused(cause))),
                }
            }
            (Input::CheckedRequest(caller, request), _) => self.handle_request(caller, request),
            (Input::Packet(packet), _) => self.handle_packet(packet),
            (Input::Synced(number), _) => self.handle_synced(number),
            (Input::Shutdown, _) => self.begin_ending(Ok(())),
            (Input::Done(Done::Failed(fault)) | Input::FileDone(FileDone::Failed(fault)) | Input::Failed(fault), _) => {
                self.stop(Err(fault));
            }
            (_, Phase::Founding(_)) => {}
            (Input::LinkClosed(peer), Phase::Serving(serving)) => serving.core.handle_link_closed(peer),
            (Input::Loaded(load, entries), Phase::Serving(serving)) => serving.core.handle_loaded(load, entries),
            (Input::Done(done), Phase::Serving(serving)) => serving.handle_done(&mut self.out, done),
            (Input::FileDone(done), Phase::Serving(serving)) => serving.handle_file_done(&mut self.out, done),
        }
        self.absorb();
    }

    /// Fires the timers that are due, and turns all inputs since the last flush into as few writes,
    /// packets and jobs as it can.
    pub fn flush(&mut self) {
        if matches!(self.ending, Ending::Stopped) {
            return;
        }
        self.say_hello_if_due();
        self.hand_over();
        if let Phase::Serving(serving) = &mut self.phase {
            serving.flush(&mut self.out);
        }
        self.absorb();
        self.call_roll_if_due();
        self.out.flush();
        if let Ending::Syncing(result, until) = &self.ending
            && (self.out.is_synced() || self.out.now >= *until)
        {
            self.stop(result.clone());
        }
    }

    /// Has the next flush start to save the state. Gives the index that [`snapshot`](Self::snapshot) will
    /// reach, unless the node has no cluster.
    pub fn request_snapshot(&mut self) -> Option<Index> {
        let Phase::Serving(serving) = &mut self.phase else { return None };
        let index = serving.queue.queued().last.index;
        serving.archive.save_through(index);
        Some(index)
    }

    /// The next thing to do.
    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.out.poll_effect()
    }

    /// When to flush again, if no input comes sooner.
    pub fn next_deadline(&self) -> Moment {
        let ending_at = match self.ending {
            Ending::Running => Moment::NEVER,
            Ending::HandingOver(_, until) | Ending::Syncing(_, until) => until,
            Ending::Stopped => return Moment::NEVER,
        };
        match &self.phase {
            Phase::Founding(_) => self.hello_at.min(ending_at),
            Phase::Serving(serving) => {
                // A leader calls the roll when it wakes for a heartbeat.
                let roll_call_at = if serving.core.is_leader() { Moment::NEVER } else { self.roll_call_at };
                serving.next_deadline().min(self.hello_at).min(roll_call_at).min(ending_at)
            }
        }
    }

    fn handle_request(&mut self, caller: Caller, request: Request) {
        match &mut self.phase {
            Phase::Serving(serving) => serving.handle_request(&mut self.out, caller, request),
            Phase::Founding(_) => self.out.emit(Effect::Respond(caller, Response::Refused(Cause::NotJoined))),
        }
    }

    fn handle_packet(&mut self, packet: Packet) {
        if packet.to.is_some_and(|to| to != self.out.me.id) || packet.from.id == self.out.me.id {
            return;
        }
        // Before any clock or term is looked at: another cluster's mean nothing here.
        if let (Some(ours), Some(theirs)) = (self.out.cluster().or(self.config.cluster_id), packet.cluster)
            && ours != theirs
        {
            return self.handle_foreigner(&packet, ours, theirs);
        }
        // A transport can vouch for a sender's name, and all that follows goes by its id.
        let seat = self.core().and_then(|core| core.membership().seat(packet.from.id));
        if seat.is_some_and(|seat| seat.member.name != packet.from.name) {
            return;
        }
        let Some(Packet { cluster, from, to, content, .. }) = self.out.receive(packet) else { return };
        match (content, &mut self.phase) {
            (Content::Hello { ticket, machine, seed }, _) => self.handle_hello(&from, ticket, &machine, seed),
            (Content::Call(name), _) if cluster.is_some() => self.handle_call(&from, &name),
            _ if to.is_none() => {}
            (Content::Greeting { ticket, report }, _) => {
                self.handle_greeting(&from, cluster.is_some(), ticket, *report)
            }
            (Content::Propose { proposal, replaces }, Phase::Founding(founding)) => {
                founding.handle_proposal(&mut self.out, &self.config, &from, proposal, replaces);
            }
            (content, Phase::Serving(serving)) if cluster.is_some() => {
                serving.handle_content(&mut self.out, from, content)
            }
            _ => {}
        }
    }

    fn handle_synced(&mut self, number: WriteNumber) {
        while let Some(write) = self.out.complete_write(number) {
            if let Phase::Serving(serving) = &mut self.phase {
                serving.handle_synced(&mut self.out, write);
            }
        }
        for packet in self.out.release() {
            self.absorb();
            if !matches!(self.ending, Ending::Stopped) {
                self.handle_packet(packet);
            }
        }
        self.try_to_found();
    }

    /// Acts on what the core has to say, before the next input can be mistaken for part of it.
    fn absorb(&mut self) {
        let Phase::Serving(serving) = &mut self.phase else { return };
        serving.absorb(&mut self.out);
        if serving.went_back {
            self.bar(Allegiance::WentBack, Fault::WentBack);
        } else if serving.is_retired {
            self.bar(Allegiance::Retired, Fault::Retired);
        }
    }

    /// Stops, and notes on disk that this store must not be started again.
    fn bar(&mut self, allegiance: fn(Charter) -> Allegiance, fault: Fault) {
        if let Allegiance::Member(charter) = self.out.allegiance() {
            self.out.save_allegiance(allegiance(charter.clone()));
        }
        self.begin_ending(Err(fault));
    }

    fn begin_ending(&mut self, result: Result<(), Fault>) {
        if matches!(self.ending, Ending::Running) {
            self.ending = Ending::HandingOver(result, self.out.now + self.config.tuning.raft.silence_limit());
            if let Phase::Serving(serving) = &mut self.phase {
                serving.begin_handover();
            }
        }
    }

    fn hand_over(&mut self) {
        let Ending::HandingOver(result, until) = &self.ending else { return };
        if let Phase::Serving(serving) = &mut self.phase {
            if serving.is_handing_over() && self.out.now < *until {
                return;
            }
            serving.core.save_commit();
        }
        self.ending = Ending::Syncing(result.clone(), self.out.now + self.config.tuning.raft.stall_timeout);
    }

    fn stop(&mut self, result: Result<(), Fault>) {
        match &result {
            Ok(()) => note!(info, self.out, "stopped"),
            Err(fault) => note!(error, self.out, "stopped: {fault}"),
        }
        if let Phase::Serving(serving) = &mut self.phase {
            serving.desk.abandon_all(&mut self.out, &Cause::Stopped);
        }
        self.out.emit(Effect::Stop(result));
        self.ending = Ending::Stopped;
    }
}
