//! Does for a simulated process what the node's driver does for a real one: moves bytes and time.

use super::host::{HostId, Process, Run};
use super::{Event, World};
use crate::failure::{Checked, broken};
use crate::{Branch, trace};
use regnal_core::{Body, LogStart, Message, Moment, Payload, Reason, RoleKind, Transition};
use regnal_replica::store::Write;
use regnal_replica::{Allegiance, Cause, Content, Effect, Fault, Input, Packet, Response};

/// Why a process goes no further.
enum End {
    Crashed,
    Stopped(Result<(), Fault>),
}

impl World<'_> {
    /// Gives an input to whichever process runs on a host.
    pub(super) fn post(&mut self, at: HostId, input: Input) -> Checked {
        let Some(process) = &mut self.hosts[at].process else { return Ok(()) };
        process.mailbox.push(input);
        self.wake(at)
    }

    pub(super) fn ring(&mut self, run: Run) -> Checked {
        let Some(process) = self.hosts[run.host].process_of(run).filter(|process| process.alarm_at == self.now) else {
            return Ok(());
        };
        process.alarm_at = Moment::NEVER;
        self.report.events += 1;
        self.wake(run.host)
    }

    pub(super) fn resume(&mut self, run: Run) -> Checked {
        let Some(process) = self.hosts[run.host].process_of(run) else { return Ok(()) };
        process.is_turn_scheduled = false;
        self.wake(run.host)
    }

    /// Has a process take a turn as soon as it can.
    pub(super) fn wake(&mut self, at: HostId) -> Checked {
        let Some(mut process) = self.hosts[at].process.take() else { return Ok(()) };
        let mut end = None;
        if self.now >= process.busy_until {
            end = self.turn(&mut process)?;
        } else if !std::mem::replace(&mut process.is_turn_scheduled, true) {
            self.agenda.push(process.busy_until, Event::Turn(process.run));
        }
        self.hosts[at].process = Some(process);
        match end {
            None => Ok(()),
            Some(End::Crashed) => self.strike_down(at),
            Some(End::Stopped(result)) => self.handle_stop(at, result),
        }
    }

    fn turn(&mut self, process: &mut Process) -> Checked<Option<End>> {
        let at = process.run.host;
        process.replica.set_time(process.clock.read(self.now));
        self.report.events += process.mailbox.len() as u64;
        for input in process.mailbox.drain(..) {
            if let Input::Synced(synced) = input {
                process.observed.unsynced.retain(|(number, _)| *number > synced);
            }
            let text = self.tracer.is_some().then(|| trace::input(&input));
            process.replica.handle(input);
            self.trace(at, process.replica.clock(), || text.unwrap_or_default());
        }
        process.replica.flush();
        self.hosts[at].stamp = process.replica.clock();
        let mut end = None;
        while let Some(effect) = process.replica.poll_effect() {
            // After a crash the rest is still inspected, since the effects before it may rest on it.
            self.inspect_effect(process, &effect)?;
            if !matches!(end, Some(End::Crashed)) {
                let next = self.carry_out(process, effect)?;
                end = end.or(next);
            }
        }
        self.inspect_state(process, matches!(end, Some(End::Stopped(_))))?;
        process.busy_until = Moment(self.now.0 + 1) + self.dice.within(self.plan.pace.turn);
        let due = process.clock.reaches(process.replica.next_deadline()).max(process.busy_until);
        if due < process.alarm_at {
            process.alarm_at = due;
            self.agenda.push(due, Event::Alarm(process.run));
        }
        Ok(end)
    }

    fn carry_out(&mut self, process: &mut Process, effect: Effect) -> Checked<Option<End>> {
        let (at, stamp) = (process.run.host, process.replica.clock());
        let mut step = None;
        match effect {
            Effect::Send(address, packet) => {
                self.trace(at, packet.stamp, || format!("> {address} {}", trace::packet(&packet)));
                step = step_of_packet(&packet);
                if let Content::Raft(Message { body: Body::Offer(_), .. }) = packet.content {
                    self.spoil_offer(at);
                }
                self.send(at, &address, &packet);
            }
            Effect::Write(number, write) => {
                self.trace(at, stamp, || format!("write #{}: {}", number.0, trace::write(&write)));
                step = step_of_write(&write);
                process.workers.write(number, *write);
            }
            Effect::Load(load) => process.workers.load(load),
            Effect::Run(job) => process.workers.apply(job),
            Effect::File(job) => process.workers.run_on_files(job),
            Effect::Save(save) => process.workers.save(save),
            Effect::Respond(caller, response) => {
                self.trace(at, stamp, || format!("response {}: {}", caller.0, trace::response(&response)));
                let Some(asker) = process.askers.remove(&caller) else {
                    broken!(AtMostOnce, "request {} was answered twice", caller.0);
                };
                self.report.reach_if(response == Response::Refused(Cause::Overloaded), Branch::Overloaded);
                step = matches!(response, Response::Replies(_)).then_some(Branch::CrashAtReply);
                self.respond(asker, response);
            }
            Effect::Changed(transition) => {
                let Transition { role, term, reason, .. } = transition;
                self.trace(at, stamp, || format!("now {role} in term {term}: {reason}"));
                branch_of(reason).into_iter().for_each(|branch| self.report.reach(branch));
                if role == RoleKind::Leader {
                    step = Some(Branch::CrashAtElection);
                    self.rush(at)?;
                }
            }
            Effect::Stop(result) => return Ok(Some(End::Stopped(result))),
        }
        self.start_workers(process);
        Ok(step.is_some_and(|step| self.ambush(at, step)).then_some(End::Crashed))
    }
}

fn step_of_packet(packet: &Packet) -> Option<Branch> {
    let Content::Raft(Message { body, .. }) = &packet.content else { return None };
    match body {
        Body::VoteReply { granted: true } => Some(Branch::CrashAtVote),
        Body::Append { run, .. } if !run.entries().is_empty() => Some(Branch::CrashAtAppend),
        Body::Accepted { .. } => Some(Branch::CrashAtAcknowledgement),
        _ => None,
    }
}

fn step_of_write(write: &Write) -> Option<Branch> {
    let changes_members = || write.log.entries.iter().any(|entry| matches!(entry.payload, Payload::Membership(_)));
    match (write.identity.as_ref().map(|identity| &identity.allegiance), write.log.start) {
        (Some(Allegiance::Empty(Some(_))), _) => Some(Branch::CrashAtPromise),
        (Some(Allegiance::Member(_)), _) => Some(Branch::CrashAtCharter),
        (_, Some(LogStart::Reset(_))) => Some(Branch::CrashAtInstall),
        (_, Some(LogStart::Compact(_))) => Some(Branch::CrashAtCompaction),
        _ => changes_members().then_some(Branch::CrashAtChange),
    }
}

fn branch_of(reason: Reason) -> Option<Branch> {
    match reason {
        Reason::LinkClosed => Some(Branch::LinkClosed),
        Reason::Ordered => Some(Branch::HandedOver),
        Reason::LostPoll => Some(Branch::VoteLost),
        Reason::NoQuorum => Some(Branch::NoQuorum),
        Reason::DiskStalled => Some(Branch::DiskStalled),
        Reason::ReplicationStalled => Some(Branch::ReplicationStalled),
        _ => None,
    }
}
