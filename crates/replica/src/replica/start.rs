//! Starting from what a store holds.

use super::archive::Archive;
use super::founding::Founding;
use super::outbox::Outbox;
use super::seeded::Seeded;
use super::serving::Serving;
use super::{Effect, Ending, Phase, Replica, note};
use crate::machine::Spec;
use crate::store::{LogStore, Stored};
use crate::{Allegiance, Applier, Charter, Config, ConfigError, Done, Fault, Identity, Job, MAX_NAME_BYTES};
use regnal_core::{
    Checkpoint, Core, Entry, FileNumber, HardState, Index, LoggedTime, Moment, NodeId, Recovered, Recovery,
};

const SCAN_BYTES: usize = 1 << 20;

/// What a replica may know of the world outside it.
#[derive(Clone, Copy, Debug)]
pub struct Entropy {
    /// Fresh randomness, different for every start. A new store's id comes from it.
    pub seed: u64,
    /// The wall clock. It matters only if this node founds a cluster.
    pub wall: LoggedTime,
}

impl Replica {
    /// Reads the store and restores its snapshot into `applier`, which must be new.
    ///
    /// This is the only time that a replica touches either itself.
    pub fn start(
        config: Config,
        store: &mut dyn LogStore,
        applier: &mut Applier,
        entropy: Entropy,
        now: Moment,
    ) -> Result<Replica, Fault> {
        config.tuning.validate()?;
        let (spec, mut rng, stored) = (applier.spec(), fastrand::Rng::with_seed(entropy.seed), store.stored()?);
        let fresh = || Identity {
            id: NodeId(rng.u64(..)),
            name: config.me().name.clone(),
            machine: spec.id(),
            allegiance: Allegiance::Empty(None),
            seed: None,
        };
        // A store that has promised nothing is nobody's yet, so a mistyped name need not stick to it.
        let is_blank = stored.snapshot.is_none() && stored.last == Index(0);
        let is_misnamed = |identity: &Identity| {
            is_blank
                && identity.allegiance == Allegiance::Empty(None)
                && check_identity(identity, &config, spec).is_err()
        };
        let identity = stored.identity.clone().filter(|identity| !is_misnamed(identity)).unwrap_or_else(fresh);
        let is_new = stored.identity.as_ref() != Some(&identity);
        check_identity(&identity, &config, spec)?;
        let (allegiance, seed) = (identity.allegiance.clone(), identity.seed);
        let mut out =
            Outbox::new(now, identity, config.me().address.clone(), stored.ceiling, config.tuning.clock_block);
        if is_new {
            out.save_allegiance(allegiance.clone());
        }
        let mut in_use = None;
        let phase = match allegiance {
            Allegiance::Retired(_) => return Err(Fault::Retired),
            Allegiance::WentBack(_) => return Err(Fault::WentBack),
            Allegiance::Empty(_) if let Some(seed) = seed => {
                let seeded = Seeded::open(seed, store, &stored, applier)?;
                note!(info, out, "holding {seed}");
                in_use = Some(seeded.snapshot.file.number);
                Phase::Founding(Founding::new(&mut out, &config, Some(seeded)))
            }
            Allegiance::Empty(_) if stored.last > Index(0) || stored.hard_state != HardState::default() => {
                return Err(Fault::damaged("the store has a log, but no record of its cluster"));
            }
            Allegiance::Empty(_) if applier.open_table(store)?.is_some() => {
                return Err(Fault::damaged("the store has a machine's state, but no record of its cluster"));
            }
            Allegiance::Empty(_) => Phase::Founding(Founding::new(&mut out, &config, None)),
            Allegiance::Member(charter) => {
                let (checkpoint, job) = choose_state(&stored, &charter, applier.open_table(store)?, spec.is_on_disk);
                if spec.is_on_disk && checkpoint.last.index < stored.base.index {
                    let base = stored.base.index;
                    return Err(Fault::damaged(format!(
                        "the machine's table had reached entry {base}, and has lost it"
                    )));
                }
                let current = stored.snapshot.clone().filter(|_| matches!(job, Job::Restore(_)));
                in_use = current.as_ref().map(|snapshot| snapshot.file.number);
                let last_file = stored.snapshot.as_ref().map(|snapshot| snapshot.file.number).unwrap_or_default();
                let mut archive = Archive::new(config.tuning, spec.is_on_disk, current, last_file);
                let recovered = scan_log(store, &stored, &checkpoint, &mut archive)?;
                match job {
                    Job::Begin(_) if spec.is_on_disk => archive.note_resumed(checkpoint.last.index),
                    _ => archive.note_restored(),
                }
                let core = Core::new(out.me.id, config.tuning.raft, recovered, now, rng.u64(..));
                check_peer_list(&config, &core)?;
                let mut serving = Serving::new(&config, spec, &charter, core, checkpoint, archive);
                match applier.run(job) {
                    Done::Failed(fault) => return Err(fault),
                    done => serving.handle_done(&mut out, done),
                }
                note!(info, out, cluster = %charter.id, id = %out.me.id, term = %stored.hard_state.term, "resuming");
                Phase::Serving(Box::new(serving))
            }
        };
        for leftover in store.snapshots().list()?.into_iter().filter(|&number| Some(number) != in_use) {
            store.snapshots().remove(leftover)?;
        }
        let (wall, ending) = ((entropy.wall, now), Ending::Running);
        let (hello_at, roll_call_at, complain_at, reported) = (now, Moment::NEVER, now, Vec::new());
        Ok(Replica { config, spec, rng, wall, out, phase, hello_at, roll_call_at, reported, complain_at, ending })
    }

    /// Leaves founding behind, with an empty log or with the backup that the store holds.
    pub(super) fn join(&mut self, charter: Charter, seeded: Option<Seeded>) {
        let (tuning, is_on_disk) = (self.config.tuning, self.spec.is_on_disk);
        self.out.save_allegiance(Allegiance::Member(charter.clone()));
        let (checkpoint, recovery, archive) = match seeded {
            Some(seeded) => {
                let recovery = seeded.hand_over(&mut self.out, &charter);
                let (checkpoint, last_file) = (seeded.snapshot.checkpoint.clone(), seeded.snapshot.file.number);
                let mut archive = Archive::new(tuning, is_on_disk, Some(seeded.snapshot), last_file);
                archive.note_restored();
                (checkpoint, recovery, archive)
            }
            None => {
                let checkpoint = charter.checkpoint();
                self.out.emit(Effect::Run(Job::Begin(checkpoint.clone())));
                let recovery = Recovery::new(HardState::default(), checkpoint.last, &checkpoint);
                (checkpoint, recovery, Archive::new(tuning, is_on_disk, None, FileNumber::default()))
            }
        };
        let recovered = recovery.finish().expect("a new log is whole");
        let mut core = Core::new(self.out.me.id, tuning.raft, recovered, self.out.now, self.rng.u64(..));
        if charter.proposal.founders[0].id == self.out.me.id {
            core.hurry();
        }
        let serving = Serving::new(&self.config, self.spec, &charter, core, checkpoint, archive);
        self.phase = Phase::Serving(Box::new(serving));
    }
}

/// Where the machine starts, and the job that puts it there.
pub(crate) fn choose_state(
    stored: &Stored,
    charter: &Charter,
    table: Option<Checkpoint>,
    is_on_disk: bool,
) -> (Checkpoint, Job) {
    let at_hand = table.unwrap_or_else(|| charter.checkpoint());
    // A table is behind the log's start only if an install was cut short.
    let is_usable = is_on_disk && at_hand.last.index >= stored.base.index;
    match &stored.snapshot {
        Some(snapshot) if !is_usable => (snapshot.checkpoint.clone(), Job::Restore(snapshot.clone())),
        _ => (at_hand.clone(), Job::Begin(at_hand)),
    }
}

fn check_identity(identity: &Identity, config: &Config, spec: Spec) -> Result<(), ConfigError> {
    let Identity { name, machine, allegiance, .. } = identity;
    let problem = if !(1..=MAX_NAME_BYTES).contains(&spec.name.len()) {
        format!("a state machine's name must have from 1 to {MAX_NAME_BYTES} bytes")
    } else if *name != config.me().name {
        format!("the data belongs to node {name}, not to {}", config.me().name)
    } else if let Err(ConfigError(problem)) = spec.id().check(machine) {
        problem
    } else if let (Some(charter), Some(wanted)) = (allegiance.charter(), config.cluster_id)
        && charter.id != wanted
    {
        format!("the data belongs to cluster {}, not to {wanted}", charter.id)
    } else {
        return Ok(());
    };
    Err(ConfigError(problem))
}

fn check_peer_list(config: &Config, core: &Core) -> Result<(), ConfigError> {
    let why = "the peer list names no majority of the cluster, and those few would found a second cluster if they lost \
               their disks; list the others too, or give the cluster id";
    match config.founders().could_split(core.membership()) {
        true if config.peers().len() == 1 => return Err(ConfigError(why.into())),
        // A leader with a longer list may have grown the cluster, which must still come back after a power cut.
        true => tracing::warn!(node = %config.me().name, "{why}"),
        false => {}
    }
    Ok(())
}

fn scan_log(
    store: &mut dyn LogStore,
    stored: &Stored,
    checkpoint: &Checkpoint,
    archive: &mut Archive,
) -> Result<Recovered, Fault> {
    let mut recovery = Recovery::new(stored.hard_state, stored.base, checkpoint);
    visit_log(store, stored, |entry| {
        // Those after the snapshot are counted as they are applied again.
        if entry.position.index <= checkpoint.last.index {
            archive.count(entry);
        }
        recovery.push(entry).map_err(Fault::damaged)
    })?;
    recovery.finish().map_err(Fault::damaged)
}

/// Shows `visit` each entry in order, with few in memory at a time.
pub(crate) fn visit_log(
    store: &mut dyn LogStore,
    stored: &Stored,
    mut visit: impl FnMut(&Entry) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut next = stored.base.index.next();
    while next <= stored.last {
        let entries = store.entries(next, stored.last, SCAN_BYTES)?;
        let last = entries.last().ok_or_else(|| Fault::damaged(format!("entry {next} is missing")))?;
        next = last.position.index.next();
        entries.iter().try_for_each(&mut visit)?;
    }
    Ok(())
}
