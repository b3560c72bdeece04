//! One run: hosts, a network, clients, an operator and bad luck, all on one agenda.

mod agenda;
mod clients;
mod clock;
mod driver;
mod host;
mod inspection;
mod lifecycle;
mod mishaps;
mod network;
mod operator;
mod stages;
mod workers;

pub(crate) use mishaps::Mishap;

use crate::checks::{Ledger, Witness};
use crate::dice::{Dice, mix};
use crate::failure::Checked;
use crate::plan::Plan;
use crate::subject::Workload;
use crate::trace::Tracer;
use crate::{Line, Report};
use agenda::Agenda;
use bytes::Bytes;
use clients::{Asker, Client, ClientId};
use host::{Host, HostId, MAX_HOSTS, Run};
use network::Network;
use regnal_clock::{Stamp, Time};
use regnal_core::{Moment, NodeId};
use regnal_replica::{Input, Request, Response};
use stages::Stage;
use std::time::Duration;
use workers::Task;

pub(crate) struct World<'a> {
    plan: Plan,
    dice: Dice,
    workload: Workload<'a>,
    now: Moment,
    agenda: Agenda<Event>,
    stage: Stage,
    hosts: Vec<Host>,
    network: Network,
    clients: Vec<Client>,
    ledger: Ledger,
    witness: Witness,
    report: Report,
    tracer: Tracer<'a>,
}

enum Event {
    Packet(HostId, Bytes),
    LinkClosed(HostId, NodeId),
    Request(HostId, Asker, Request),
    Response(Asker, Response),
    /// A process takes what has arrived.
    Turn(Run),
    Alarm(Run),
    Work(Run, Task),
    Start(HostId),
    Burst(ClientId),
    ClientAlarm(ClientId),
    Mishap,
    /// The operator looks at the cluster, and the run may enter its next stage.
    Review,
}

impl<'a> World<'a> {
    pub(crate) fn new(mut dice: Dice, workload: Workload<'a>, tracer: Tracer<'a>) -> World<'a> {
        World {
            plan: Plan::draw(&mut dice),
            dice,
            now: Moment(0),
            agenda: Agenda::new(),
            stage: Stage::Storm,
            hosts: (0..MAX_HOSTS).map(Host::vacant).collect(),
            network: Network::default(),
            clients: Vec::new(),
            ledger: Ledger::default(),
            witness: Witness::new(workload.machine()),
            report: Report::default(),
            workload,
            tracer,
        }
    }

    pub(crate) fn run(mut self) -> Checked<Report> {
        self.announce(|world| format!("{:?}", world.plan));
        self.hire_clients();
        self.schedule(Duration::ZERO, Event::Review);
        self.schedule(Duration::ZERO, Event::Mishap);
        while self.stage != Stage::Over {
            let (now, event) = self.agenda.pop().expect("there is always a next review");
            self.now = now;
            self.report.digest = mix(self.report.digest, now.0);
            self.dispatch(event)?;
        }
        self.witness.finish(&self.workload)?;
        self.report.seeds = 1;
        self.report.simulated = self.now.since(Moment(0));
        self.report.leader_changes = self.ledger.leaders().saturating_sub(1);
        Ok(self.report)
    }

    fn dispatch(&mut self, event: Event) -> Checked {
        match event {
            Event::Packet(to, bytes) => self.receive(to, bytes),
            Event::LinkClosed(at, peer) => self.post(at, Input::LinkClosed(peer)),
            Event::Request(at, asker, request) => self.take_request(at, asker, request),
            Event::Response(asker, response) => self.take_response(asker, response),
            Event::Turn(run) => self.resume(run),
            Event::Alarm(run) => self.ring(run),
            Event::Work(run, task) => self.work(run, task),
            Event::Start(at) => self.start(at),
            Event::Burst(client) => self.burst(client),
            Event::ClientAlarm(client) => self.wake_client(client),
            Event::Mishap => self.next_mishap(),
            Event::Review => self.review(),
        }
    }

    fn schedule(&mut self, delay: Duration, event: Event) {
        self.agenda.push(self.now + delay, event);
    }

    /// A length for a fault: often about an election timeout, and sometimes far less or more.
    fn spell(&mut self) -> Duration {
        let quarters = self.dice.pick(&[1, 4, 8, 16, 40]);
        self.dice.within(self.plan.timeout() * quarters / 4)
    }

    /// Traces an event on a host whose Lamport clock is at `counter`.
    fn trace(&mut self, at: HostId, counter: Time, text: impl FnOnce() -> String) {
        if let Some(show) = &mut self.tracer {
            let stamp = Stamp { counter, node: self.hosts[at].label() };
            show(Line { at: self.now.since(Moment(0)), stamp, text: text() });
        }
    }

    /// Traces something that is done to the cluster. It comes after all that has happened there.
    fn announce(&mut self, text: impl FnOnce(&World) -> String) {
        if let Some(show) = self.tracer.take() {
            let stamp =
                Stamp { counter: self.hosts.iter().map(|host| host.stamp).max().unwrap_or_default(), node: "~".into() };
            show(Line { at: self.now.since(Moment(0)), stamp, text: text(self) });
            self.tracer = Some(show);
        }
    }
}
