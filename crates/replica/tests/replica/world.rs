//! Replicas in one thread, on a network and a clock that the test moves. A node's address is its name.

use crate::machines::Maker;
use regnal_core::{LoggedTime, Moment, NodeId};
use regnal_replica::machine::{Codec, Position, Postcard};
use regnal_replica::rescue::{BackupLabel, Survey, Takeover, restore};
use regnal_replica::store::{LogStore, MemoryStore, Table};
use regnal_replica::*;
use std::collections::{BTreeMap, VecDeque};
use std::{sync::Arc, time::Duration};

pub(crate) type Name = &'static str;

const TICK: Duration = Duration::from_millis(25);
/// Far more than any wait or burst needs.
const PATIENCE: usize = 2000;

pub(crate) struct World {
    pub(crate) hosts: BTreeMap<Name, Host>,
    pub(crate) in_flight: VecDeque<(Arc<str>, Packet)>,
    /// What the wall clock reads. Only a test moves it.
    pub(crate) wall: LoggedTime,
    pub(crate) tuning: Tuning,
    pub(crate) peers: String,
    pub(crate) machine: Maker,
    pub(crate) now: Moment,
    draws: u64,
    pub(crate) responses: BTreeMap<Caller, Response>,
}

#[derive(Default)]
pub(crate) struct Host {
    pub(crate) store: MemoryStore,
    pub(crate) process: Option<Process>,
    /// Its disk and its applier do nothing meanwhile.
    pub(crate) is_stalled: bool,
    /// The member that it claims to be, if not the one that is named after its address.
    pub(crate) alias: Option<Name>,
    /// Why its process stopped.
    pub(crate) fault: Option<Fault>,
}

pub(crate) struct Process {
    pub(crate) replica: Replica,
    applier: Applier,
    files: Files,
    chores: VecDeque<Effect>,
}

impl World {
    /// Empty stores, with nothing started. Snapshots are frequent, and travel in many chunks.
    pub(crate) fn new(machine: Maker, names: &[Name]) -> World {
        let mut tuning = Tuning { snapshot_log_bytes: 1000, ..Tuning::default() };
        tuning.raft.append_bytes = 128;
        World {
            hosts: names.iter().map(|&name| (name, Host::default())).collect(),
            in_flight: VecDeque::new(),
            wall: LoggedTime(1_000_000_000),
            tuning,
            peers: names.iter().map(|name| format!("{name}={name},")).collect(),
            machine,
            now: Moment(0),
            draws: u64::from(names[0].as_bytes()[0]) << 32,
            responses: BTreeMap::new(),
        }
    }

    pub(crate) fn names(&self) -> Vec<Name> {
        self.hosts.keys().copied().collect()
    }

    pub(crate) fn host(&mut self, name: &str) -> &mut Host {
        self.hosts.get_mut(name).unwrap()
    }

    pub(crate) fn status(&self, name: &str) -> Option<Status> {
        Some(self.hosts[name].process.as_ref()?.replica.status())
    }

    pub(crate) fn config(&self, name: &str) -> Config {
        let member = self.hosts[name].alias.unwrap_or(name);
        let peers = self.peers.replace(&format!("{member}={member},"), &format!("{member}={name},"));
        let mut config = Config::new(member, peers.parse().unwrap()).unwrap();
        config.tuning = self.tuning;
        config
    }

    fn draw(&mut self) -> u64 {
        self.draws += 1;
        self.draws
    }

    pub(crate) fn start(&mut self, name: &str) -> Result<(), Fault> {
        self.crash(name);
        let (config, entropy) = (self.config(name), Entropy { seed: self.draw(), wall: self.wall });
        let mut store = self.hosts[name].store.clone();
        let mut applier = Applier::new((self.machine)(), store.snapshots());
        let replica = Replica::start(config, &mut store, &mut applier, entropy, self.now).inspect_err(no_panic)?;
        let files = Files::new(store.snapshots());
        self.host(name).process = Some(Process { replica, applier, files, chores: VecDeque::new() });
        self.turn(name, None);
        Ok(())
    }

    pub(crate) fn start_all(&mut self) {
        self.names().into_iter().for_each(|name| self.start(name).unwrap());
    }

    pub(crate) fn crash(&mut self, name: &str) {
        self.host(name).process = None;
        self.host(name).store.rows().lose_unsynced();
    }

    pub(crate) fn wipe(&mut self, name: &str) {
        *self.host(name) = Host::default();
        self.start(name).unwrap();
    }

    /// Gives a node an input, if it runs, and carries out all that follows but for packets.
    pub(crate) fn turn(&mut self, name: &str, input: Option<Input>) {
        let Some(host) = self.hosts.get_mut(name) else { return };
        let Some(process) = &mut host.process else { return };
        process.replica.set_time(self.now);
        input.into_iter().for_each(|input| process.replica.handle(input));
        for _ in 0..PATIENCE {
            process.replica.flush();
            while let Some(effect) = process.replica.poll_effect() {
                match effect {
                    Effect::Send(address, packet) => self.in_flight.push_back((address, packet)),
                    Effect::Respond(caller, response) => assert!(self.responses.insert(caller, response).is_none()),
                    Effect::Changed(_) => {}
                    Effect::Stop(result) => {
                        host.fault = result.err().inspect(no_panic);
                        return host.process = None;
                    }
                    chore => process.chores.push_back(chore),
                }
            }
            let Some(chore) = process.chores.pop_front_if(|_| !host.is_stalled) else { return };
            let result = process.run(chore, &mut host.store);
            process.replica.handle(result);
        }
        panic!("{name} never comes to rest");
    }

    pub(crate) fn deliver_one(&mut self) {
        if let Some((address, packet)) = self.in_flight.pop_front() {
            self.turn(&address, Some(Input::Packet(packet)));
        }
    }

    pub(crate) fn advance(&mut self, span: Duration) {
        self.now = self.now + span;
        self.names().into_iter().for_each(|name| self.turn(name, None));
    }

    /// Delivers a packet, or if there is none, lets a moment pass.
    pub(crate) fn step(&mut self) {
        if self.in_flight.is_empty() { self.advance(TICK) } else { self.deliver_one() }
    }

    #[track_caller]
    pub(crate) fn run_until<T>(&mut self, mut probe: impl FnMut(&mut World) -> Option<T>) -> T {
        let found = (0..10 * PATIENCE).find_map(|_| probe(self).or_else(|| (self.step(), None).1));
        found.unwrap_or_else(|| panic!("{:?}", self.names().iter().map(|name| self.status(name)).collect::<Vec<_>>()))
    }

    #[track_caller]
    pub(crate) fn await_role(&mut self, name: &str, roles: &[Role]) -> Status {
        self.run_until(|world| world.status(name).filter(|it| it.leader.is_some() && roles.contains(&it.role)))
    }

    pub(crate) fn send(&mut self, name: &str, request: Request) -> Caller {
        let caller = Caller(self.draw());
        self.turn(name, Some(Input::Request(caller, request)));
        caller
    }

    #[track_caller]
    pub(crate) fn call(&mut self, name: &str, request: Request) -> Response {
        self.await_role(name, &[Role::Leader, Role::Follower, Role::Learner]);
        let caller = self.send(name, request);
        self.run_until(|world| world.responses.remove(&caller))
    }

    /// An attempt at `change`, for the membership that the node `name` has now.
    pub(crate) fn attempt_at(&self, name: &str, change: Change) -> Request {
        let core = self.hosts[name].process.as_ref().unwrap().replica.core().unwrap();
        Request::Change { change: change.into(), revision: Some(core.membership().revision), repeated: false }
    }

    /// Writes `count` entries in a new session. Gives the last.
    #[track_caller]
    pub(crate) fn write(&mut self, name: &str, count: u64) -> SealedBatch {
        let Response::Opened(session) = self.call(name, Request::Open) else { panic!("no session") };
        for number in 1..=count {
            let response = self.call(name, Request::Write(command(session, number)));
            assert!(matches!(response, Response::Replies(_)), "{response:?}");
        }
        command(session, count)
    }

    /// The position of every command, by a linearizable read.
    #[track_caller]
    pub(crate) fn read(&mut self, name: &str) -> Vec<Position> {
        let read = Request::Read { queries: [[0; 0]].into_iter().collect(), freshness: Freshness::Linearizable };
        self.run_until(|world| match world.call(name, read.clone()) {
            Response::Answers { answers, .. } => Some(Postcard::decode(answers.iter().next().unwrap()).unwrap()),
            _ => None,
        })
    }

    pub(crate) fn backup(&mut self, name: &str) -> Vec<u8> {
        self.read(name);
        let (status, mut file) = (self.status(name).unwrap(), Vec::new());
        let label = BackupLabel { cluster: status.cluster.unwrap(), epoch: status.epoch, taken_at: self.wall };
        self.host(name).process.as_ref().unwrap().applier.export(label).unwrap().write_to(&mut file).unwrap();
        file
    }

    pub(crate) fn restore(&mut self, name: &str, backup: &[u8]) -> Result<(), rescue::RescueError> {
        let (config, id) = (self.config(name), NodeId(self.draw()));
        *self.host(name) = Host::default();
        restore(backup, &config, id, &mut self.host(name).store).map(drop)
    }

    pub(crate) fn recover(&mut self, name: &str) -> Result<Takeover, rescue::RescueError> {
        self.crash(name);
        let (mut store, entropy) = (self.hosts[name].store.clone(), Entropy { seed: self.draw(), wall: self.wall });
        let table = (self.machine)().spec().is_on_disk.then(|| store.rows().clone());
        let survey = Survey::verified(&mut store, table.as_ref().map(|table| table as &dyn Table))?;
        let takeover = Takeover::plan(&survey, entropy)?;
        store.write(std::slice::from_ref(&takeover.write))?;
        Ok(takeover)
    }
}

impl Process {
    fn run(&mut self, chore: Effect, store: &mut MemoryStore) -> Input {
        match chore {
            Effect::Write(number, write) => store.write(&[*write]).map(|()| Input::Synced(number)).unwrap(),
            Effect::Load(load) => Input::Loaded(load, store.entries(load.first, load.last, load.max_bytes).unwrap()),
            Effect::Run(job) => Input::Done(self.applier.run(job)),
            Effect::File(job) => Input::FileDone(self.files.run(job)),
            Effect::Save(save) => Input::FileDone(save.run(&*store.snapshots())),
            other => unreachable!("{other:?} is no chore"),
        }
    }
}

pub(crate) fn command(session: SessionId, number: u64) -> SealedBatch {
    let (sequence, commands) = (Sequence(number), [[7]].into_iter().collect());
    SealedBatch { session, sequence, floor: sequence, commands, keys: Batch::default() }
}

/// The applier turns its own panics into faults too.
fn no_panic(fault: &Fault) {
    assert!(!fault.to_string().contains("panicked"), "{fault}");
}
