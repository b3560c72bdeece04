//! Callers, each with a real session. Their links lose and delay, but never repeat an attempt.

use super::host::HostId;
use super::stages::Stage;
use super::{Event, Mishap, World};
use crate::checks::CallNumber;
use crate::failure::Checked;
use crate::plan::Load;
use crate::{Branch, trace};
use regnal_core::{Index, Moment};
use regnal_replica::{Attempt, Batch, CallId, Cause, Freshness, Input, Operation, Request, Response, Session};
use std::{collections::BTreeMap, time::Duration};

pub(super) type ClientId = usize;

/// The client that makes the operator's calls, and no others.
pub(super) const OPERATOR: ClientId = 0;
/// A client with this many calls under way starts no more.
const MAX_CALLS: usize = 24;
/// How many of its latest request keys a client may use again.
const KEPT_KEYS: usize = 6;

pub(super) struct Client {
    session: Session,
    /// Counts its sessions, so that a response to one does not reach the next.
    life: u32,
    calls: BTreeMap<CallId, CallNumber>,
    first_route: usize,
    /// Where the next attempt goes, whatever its route.
    aim: Option<HostId>,
    alarm_at: Moment,
    /// Request keys, each with its command.
    keys: Vec<(Vec<u8>, Vec<u8>)>,
}

/// Who waits for a response.
#[derive(Clone, Copy, Debug)]
pub(super) struct Asker {
    client: ClientId,
    life: u32,
    attempt: Attempt,
}

impl World<'_> {
    pub(super) fn hire_clients(&mut self) {
        for id in 0..=self.plan.load.clients {
            let client = self.new_client(0);
            self.clients.push(client);
            if id != OPERATOR {
                self.schedule(Duration::ZERO, Event::Burst(id));
            }
        }
    }

    fn new_client(&mut self, life: u32) -> Client {
        let session = Session::new(self.plan.timeout() * self.dice.pick(&[1, 2, 6]) / 2);
        let first_route = self.dice.below(self.hosts.len());
        Client {
            session,
            life,
            calls: BTreeMap::new(),
            first_route,
            aim: None,
            alarm_at: Moment::NEVER,
            keys: Vec::new(),
        }
    }

    pub(super) fn are_clients_idle(&self) -> bool {
        self.clients.iter().all(|client| client.session.is_idle())
    }

    pub(super) fn burst(&mut self, id: ClientId) -> Checked {
        let (max_calls, load) = match self.stage {
            Stage::Storm => (MAX_CALLS, self.plan.load),
            // A cluster that is given more than it can take is not expected to answer in time.
            Stage::Calm { .. } if id == OPERATOR + 1 => {
                (2, Load { think: self.plan.timeout() / 4, reads: 2, ..self.plan.load })
            }
            _ => return Ok(()),
        };
        let pause = self.dice.within(load.think * 2);
        self.schedule(pause, Event::Burst(id));
        if self.stage == Stage::Storm && self.dice.one_in(load.giving_up) {
            self.give_up(id)?;
        }
        for _ in
            0..(1 + self.dice.below(load.longest_burst)).min(max_calls.saturating_sub(self.clients[id].calls.len()))
        {
            let read = if self.dice.one_in(load.reads) { self.draw_read()? } else { None };
            let operation = read.map_or_else(|| self.draw_write(id), Ok)?;
            self.submit(id, operation);
        }
        self.flush_client(id)
    }

    /// A leader's first moments are its most delicate, so callers sometimes go straight to it.
    pub(super) fn rush(&mut self, leader: HostId) -> Checked {
        if self.stage != Stage::Storm || self.dice.one_in(2) {
            return Ok(());
        }
        let (id, operation) = match self.dice.one_in(2) && self.plan.mishaps.contains(&Mishap::Change) {
            true => (OPERATOR, self.draw_change()),
            false => (1 + self.dice.below(self.plan.load.clients), self.draw_read()?),
        };
        let Some(operation) = operation else { return Ok(()) };
        self.clients[id].aim = Some(leader);
        self.submit(id, operation);
        self.flush_client(id)
    }

    fn draw_read(&mut self) -> Checked<Option<Operation>> {
        if self.dice.one_in(16) {
            let behind = 1 + self.dice.below(30) as u64;
            return Ok(Some(Operation::Follow(None, Index(self.witness.seen().0.saturating_sub(behind) + 1))));
        }
        let queries = (0..self.dice.pick(&[1, 1, 3])).map(|_| self.workload.query());
        let queries = queries.collect::<Checked<Option<Batch>>>()?;
        let freshness = if self.dice.one_in(8) { Freshness::Stale } else { Freshness::Linearizable };
        Ok(queries.map(|queries| Operation::Read(queries, freshness)))
    }

    fn draw_write(&mut self, id: ClientId) -> Checked<Operation> {
        let commands = (0..self.dice.pick(&[1, 1, 1, 4])).map(|_| self.workload.command());
        let (mut commands, mut keys) = (commands.collect::<Checked<Vec<_>>>()?, Vec::new());
        if self.dice.one_in(self.plan.load.keys) {
            keys = commands.iter_mut().map(|command| self.draw_key(id, command)).collect();
        }
        Ok(Operation::Write { commands: commands.iter().collect(), keys: keys.iter().collect() })
    }

    /// A new key, or an earlier one. An earlier one mostly comes with its own command, as a retry would.
    fn draw_key(&mut self, id: ClientId, command: &mut Vec<u8>) -> Vec<u8> {
        let kept = &mut self.clients[id].keys;
        if let Some((key, first)) = self.dice.choose(kept.iter()).filter(|_| self.dice.one_in(2)) {
            if !self.dice.one_in(6) {
                command.clone_from(first);
            }
            return key.clone();
        }
        let key = self.dice.number().to_le_bytes().to_vec();
        kept.truncate(KEPT_KEYS - 1);
        kept.insert(0, (key.clone(), command.clone()));
        key
    }

    pub(super) fn submit(&mut self, id: ClientId, operation: Operation) {
        let patience = if self.stage == Stage::Storm { self.spell() } else { self.plan.timeout() * 10 };
        let client = &mut self.clients[id];
        client.session.set_time(self.now);
        client
            .calls
            .insert(client.session.submit(operation.clone(), self.now + patience), self.witness.begin(operation));
        self.report.events += 1;
    }

    /// The caller closes its session with calls under way, or its process ends.
    fn give_up(&mut self, id: ClientId) -> Checked {
        self.report.reach(Branch::GaveUp);
        let session = &mut self.clients[id].session;
        if self.dice.one_in(2) {
            session.close(self.now + self.plan.timeout());
            return Ok(());
        }
        session.abandon(&Cause::Stopped);
        self.flush_client(id)?;
        self.clients[id] = self.new_client(self.clients[id].life + 1);
        Ok(())
    }

    pub(super) fn wake_client(&mut self, id: ClientId) -> Checked {
        if self.clients[id].alarm_at != self.now {
            return Ok(());
        }
        self.clients[id].alarm_at = Moment::NEVER;
        self.report.events += 1;
        self.flush_client(id)
    }

    pub(super) fn flush_client(&mut self, id: ClientId) -> Checked {
        self.clients[id].session.set_time(self.now);
        self.clients[id].session.flush();
        while let Some((attempt, request)) = self.clients[id].session.poll_request() {
            self.attempt(id, attempt, request)?;
        }
        while let Some((call, outcome)) = self.clients[id].session.poll_outcome() {
            let number = self.clients[id].calls.remove(&call).expect("each call ends once");
            self.announce(|_| format!("client {id} ends {number}: {}", trace::response(&outcome)));
            self.stage.note_outcome(number, &outcome, self.witness.is_stale_read(number));
            self.witness.end(number, outcome, &mut self.report)?;
        }
        let client = &mut self.clients[id];
        let due = client.session.next_deadline();
        if due < client.alarm_at {
            client.alarm_at = due.max(self.now);
            self.agenda.push(client.alarm_at, Event::ClientAlarm(id));
        }
        Ok(())
    }

    fn attempt(&mut self, id: ClientId, attempt: Attempt, request: Request) -> Checked {
        let client = &mut self.clients[id];
        if let Request::Write(batch) = &request {
            self.witness.note_attempt(client.calls[&attempt.call], batch)?;
        }
        let mut named = (0..self.hosts.len()).filter(|&at| self.hosts[at].name.is_some());
        let routed = named.nth((client.first_route + attempt.route) % named.clone().count().max(1));
        let (to, asker) = (client.aim.take().or(routed).unwrap_or(0), Asker { client: id, life: client.life, attempt });
        self.carry(Event::Request(to, asker, request));
        Ok(())
    }

    pub(super) fn respond(&mut self, asker: Asker, response: Response) {
        self.carry(Event::Response(asker, response));
    }

    fn carry(&mut self, event: Event) {
        let (noise, is_exposed) = (self.plan.noise, self.stage == Stage::Storm);
        if !(is_exposed && self.dice.one_in(noise.loss)) {
            let is_late = is_exposed && self.dice.one_in(noise.late);
            let delay = if is_late { self.spell() } else { self.dice.around(self.plan.pace.network) };
            self.schedule(delay, event);
        }
    }

    pub(super) fn take_request(&mut self, at: HostId, asker: Asker, request: Request) -> Checked {
        let Some(process) = &mut self.hosts[at].process else {
            self.respond(asker, Response::Refused(Cause::Unreachable("nothing listens there".into())));
            return Ok(());
        };
        process.last_caller.0 += 1;
        let caller = process.last_caller;
        process.askers.insert(caller, asker);
        self.post(at, Input::Request(caller, request))
    }

    pub(super) fn take_response(&mut self, asker: Asker, response: Response) -> Checked {
        let client = &mut self.clients[asker.client];
        if client.life != asker.life {
            return Ok(());
        }
        client.session.set_time(self.now);
        client.session.handle_response(asker.attempt, response);
        self.report.events += 1;
        self.flush_client(asker.client)
    }
}
