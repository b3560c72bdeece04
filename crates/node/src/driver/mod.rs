//! The one task that owns a replica. It decides nothing: it moves bytes and time.

mod eager;
mod mailbox;
mod meters;
mod status;
mod workers;

pub(crate) use mailbox::{Event, Mailbox};
pub(crate) use workers::Workers;

use crate::Clock;
use crate::calls::Dispatcher;
use crate::transport::Transport;
use eager::Eagerness;
use meters::{Meters, Stopwatch};
use regnal_core::Moment;
use regnal_replica::rescue::BackupLabel;
use regnal_replica::{Attempt, Caller, Effect, Fault, Input, Job, Replica, Request, Response, Role, Status};
use status::Publisher;
use std::collections::{BTreeMap, VecDeque};
use std::{future::poll_fn, sync::Arc, task::Poll, time::Duration};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{oneshot, watch};
use workers::DiskJob;

/// How often results that come at once are fed back before other tasks get a turn.
const ROUNDS_PER_TURN: usize = 16;

pub(crate) struct Parts {
    pub(crate) replica: Replica,
    pub(crate) clock: Clock,
    pub(crate) mailbox: Arc<Mailbox>,
    pub(crate) dispatcher: Dispatcher,
    pub(crate) transport: Box<dyn Transport>,
    pub(crate) workers: Workers,
    /// How long the node's own calls get to finish when it shuts down.
    pub(crate) drain_timeout: Duration,
}

struct Driver {
    parts: Parts,
    publisher: Publisher,
    meters: Meters,
    /// A store with no thread has no sync to wait for.
    eagerness: Option<Eagerness>,
    askers: BTreeMap<Caller, (Asker, Stopwatch)>,
    last_caller: Caller,
    jobs: VecDeque<Job>,
    drain: Drain,
    /// In this turn, and since it last yielded.
    has_sent: bool,
    has_failed: bool,
    result: Option<Result<(), Fault>>,
}

/// Who waits for a response.
enum Asker {
    OwnSession(Attempt),
    Remote(oneshot::Sender<Response>),
}

#[derive(Clone, Copy)]
enum Drain {
    NotAsked,
    Until(Moment),
    Over,
}

/// Runs the node until it stops, and its store and address are free again.
pub(crate) async fn run(parts: Parts, status: watch::Sender<Status>) -> Result<(), Fault> {
    let _closes_even_on_a_panic = CloseOnDrop(parts.mailbox.clone());
    let meters = Meters::new(status.borrow().name.clone());
    let publisher = Publisher::new(status);
    let eagerness = parts.workers.has_disk_thread().then(Eagerness::new);
    let mut driver = Driver {
        parts,
        publisher,
        meters,
        eagerness,
        askers: BTreeMap::new(),
        last_caller: Caller(0),
        jobs: VecDeque::new(),
        drain: Drain::NotAsked,
        has_sent: false,
        has_failed: false,
        result: None,
    };
    let (mut events, mut has_unwoken) = (Vec::new(), false);
    let result = loop {
        let has_more = driver.turn(&mut events).await;
        if let Some(result) = driver.result.take() {
            break result;
        }
        if has_unwoken {
            // The last group's batch leaves before the next group runs.
            tokio::task::yield_now().await;
        } else if driver.parts.dispatcher.has_many_unwoken() {
            driver.let_packets_leave().await;
        }
        has_unwoken = driver.parts.dispatcher.wake_callers();
        let has_more = has_more || has_unwoken;
        if has_more {
            tokio::task::yield_now().await;
        }
        tokio::task::consume_budget().await;
        driver.wait(&mut events, has_more).await;
    };
    driver.publisher.publish(&driver.parts.replica);
    let Driver { parts: Parts { mailbox, dispatcher, transport, workers, .. }, askers, publisher, .. } = driver;
    mailbox.close();
    drop((dispatcher, askers, publisher));
    let ((), finished) = tokio::join!(transport.close(), tokio::task::spawn_blocking(|| workers.finish()));
    result.and(finished.unwrap_or_else(|error| Err(Fault::Interrupted(error.to_string()))))
}

struct CloseOnDrop(Arc<Mailbox>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Driver {
    /// Says whether there is more to do at once.
    async fn turn(&mut self, events: &mut Vec<Event>) -> bool {
        self.has_sent = false;
        let now = self.parts.clock.now();
        self.parts.replica.set_time(now);
        self.meters.set_time(now, &self.parts.replica);
        events.drain(..).for_each(|event| self.handle_event(event));
        let mut has_more = true;
        for _ in 0..ROUNDS_PER_TURN {
            if !has_more || self.result.is_some() {
                break;
            }
            self.parts.dispatcher.flush(now);
            while let Some((attempt, request)) = self.parts.dispatcher.poll_request() {
                let caller = self.enrol(Asker::OwnSession(attempt), &request);
                self.parts.replica.handle(Input::CheckedRequest(caller, request));
            }
            self.drain_if_closed(now);
            self.parts.replica.flush();
            has_more = false;
            // A job may run here and now, so the disk is set to work first.
            while let Some(effect) = self.next_effect() {
                if matches!(&effect, Effect::Run(job) if self.parts.workers.may_hold_up_driver(job)) {
                    self.let_packets_leave().await;
                    // The disk's thread may be waiting for this very core.
                    self.eagerness.iter_mut().for_each(Eagerness::give_way);
                }
                has_more |= self.carry_out(effect);
            }
        }
        self.publisher.update(now, &self.parts.replica);
        has_more
    }

    /// Takes the events that have come, and unless it `has_more` to do, waits for those, for callers or for a deadline.
    async fn wait(&mut self, events: &mut Vec<Event>, has_more: bool) {
        let (deadline, is_expected) = (self.next_deadline(), self.parts.replica.has_write_under_way());
        let Parts { mailbox, dispatcher, clock, .. } = &mut self.parts;
        let news = poll_fn(|context| {
            let has_news = mailbox.poll_take(context, events) || has_more || dispatcher.poll_news(context);
            if has_news || clock.poll_alarm(context, deadline) { Poll::Ready(()) } else { Poll::Pending }
        });
        match &mut self.eagerness {
            Some(eagerness) => eagerness.news(is_expected, news).await,
            None => news.await,
        }
    }

    /// On one thread, what was just sent would wait behind any long work here, while the peers' disks stood idle.
    async fn let_packets_leave(&mut self) {
        let is_on_one_thread = || Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread;
        if std::mem::take(&mut self.has_sent) && self.parts.workers.has_disk_thread() && is_on_one_thread() {
            tokio::task::yield_now().await;
        }
    }

    /// Jobs keep their order, and come after the other effects.
    fn next_effect(&mut self) -> Option<Effect> {
        while let Some(effect) = self.parts.replica.poll_effect() {
            let Effect::Run(job) = effect else { return Some(effect) };
            self.jobs.push_back(job);
        }
        self.jobs.pop_front().map(Effect::Run)
    }

    fn handle_event(&mut self, event: Event) {
        match event {
            Event::Input(input) => {
                if let Input::Done(_) = input {
                    self.parts.workers.note_applied();
                }
                self.parts.replica.handle(input);
            }
            Event::Attempt(request, sender) => {
                let caller = self.enrol(Asker::Remote(sender), &request);
                self.parts.replica.handle(Input::CheckedRequest(caller, request));
            }
            Event::Status(sender) => drop(sender.send(self.parts.replica.status())),
            Event::Backup(pieces) => {
                if let Status { cluster: Some(cluster), epoch, .. } = self.parts.replica.status() {
                    self.parts.workers.export(BackupLabel { cluster, epoch, taken_at: crate::clock::wall() }, pieces);
                }
            }
            Event::Exported(export, pieces) => self.parts.workers.send_backup(*export, pieces),
            Event::Snapshot(sender) => drop(sender.send(self.parts.replica.request_snapshot())),
            Event::Abort => self.result = Some(Ok(())),
        }
    }

    fn enrol(&mut self, asker: Asker, request: &Request) -> Caller {
        self.last_caller.0 += 1;
        self.askers.insert(self.last_caller, (asker, self.meters.start(request)));
        self.last_caller
    }

    /// Once the callers are closed, lets their calls finish and then shuts the replica down.
    fn drain_if_closed(&mut self, now: Moment) {
        if matches!(self.drain, Drain::NotAsked) && self.parts.dispatcher.is_closed() {
            self.drain = Drain::Until(now + self.parts.drain_timeout);
        }
        if matches!(self.drain, Drain::Until(until) if now >= until || self.parts.dispatcher.is_finished()) {
            self.drain = Drain::Over;
            self.parts.replica.handle(Input::Shutdown);
        }
    }

    /// Says whether that left the replica or the session with something to flush.
    fn carry_out(&mut self, effect: Effect) -> bool {
        let Parts { replica, dispatcher, transport, workers, .. } = &mut self.parts;
        let mut is_session_stirred = false;
        let mut result = None;
        match effect {
            // After a failure nothing more may reach the store.
            Effect::Write(..) if self.has_failed => {}
            Effect::Send(address, packet) => {
                transport.send(&address, packet);
                self.has_sent = true;
            }
            Effect::Write(number, write) => result = workers.run_on_disk(DiskJob::Write(number, write)),
            Effect::Load(load) => result = workers.run_on_disk(DiskJob::Load(load)),
            Effect::Run(job) => {
                // A follower waits for its disk, if that takes time. Either role may have callers to run.
                let is_waiting =
                    (replica.role() == Role::Leader || workers.has_disk_thread()) && !dispatcher.has_unwoken();
                result = workers.apply(job, is_waiting);
            }
            Effect::File(job) => workers.run_on_files(job),
            Effect::Save(save) => result = workers.save(save).err().map(Input::Failed),
            Effect::Respond(caller, response) => {
                let (asker, stopwatch) = self.askers.remove(&caller).expect("each request is answered once");
                self.meters.stop(stopwatch, &response);
                match asker {
                    Asker::Remote(sender) => drop(sender.send(response)),
                    Asker::OwnSession(attempt) => {
                        dispatcher.handle_response(attempt, response);
                        is_session_stirred = true;
                    }
                }
            }
            Effect::Changed(transition) => {
                self.meters.note_transition(transition);
                dispatcher.wake();
                is_session_stirred = true;
            }
            Effect::Stop(stopped) => self.result = Some(stopped),
        }
        self.has_failed |= matches!(result, Some(Input::Failed(_)));
        result.map(|input| replica.handle(input)).is_some() || is_session_stirred
    }

    fn next_deadline(&self) -> Moment {
        let drain_at = if let Drain::Until(until) = self.drain { until } else { Moment::NEVER };
        let Parts { replica, dispatcher, .. } = &self.parts;
        replica.next_deadline().min(dispatcher.next_deadline()).min(self.publisher.next_deadline()).min(drain_at)
    }
}
