use crate::checks::vet_machine;
use crate::dice::Dice;
use crate::failure::{Checked, Violation};
use crate::subject::{Source, Subject, Workload};
use crate::trace::Tracer;
use crate::world::World;
use crate::{Failure, Line, Report, Rule};
use proptest::strategy::{Strategy, ValueTree};
use regnal_replica::machine::{Codec, Interface, Machine};
use regnal_replica::panic_text;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{collections::VecDeque, fmt::Debug, marker::PhantomData};

/// How many events a failure shows.
const LAST_EVENTS: usize = 40;

/// Tests the machine `M` in simulated clusters.
///
/// Results are compared in their encoded form, so equal replies and answers must encode to equal bytes.
pub struct Sim<M> {
    subject: Subject,
    machine: PhantomData<fn() -> M>,
}

impl<M: Interface + Machine> Sim<M> {
    /// `new_machine` gives the machine in its first state.
    pub fn new(new_machine: impl Fn() -> M + 'static) -> Sim<M> {
        let subject = Subject { new_machine: Box::new(move || Box::new(new_machine())), commands: None, queries: None };
        Sim { subject, machine: PhantomData }
    }

    /// Where the clients' commands come from. A run fails without this.
    pub fn commands(mut self, strategy: impl Strategy<Value = M::Command> + 'static) -> Sim<M>
    where
        M::Command: Debug,
    {
        self.subject.commands = Some(source::<M::Codec, _>(strategy));
        self
    }

    /// Where their queries come from. Without this, they only write.
    pub fn queries(mut self, strategy: impl Strategy<Value = M::Query> + 'static) -> Sim<M>
    where
        M::Query: Debug,
    {
        self.subject.queries = Some(source::<M::Codec, _>(strategy));
        self
    }

    /// Runs a cluster for each seed, up to the first that breaks a rule.
    pub fn run_seeds(&self, seeds: impl IntoIterator<Item = u64>) -> Result<Report, Failure> {
        let mut total = Report::default();
        for seed in seeds {
            total.add(&self.run(seed, None).map_err(|violation| self.explain(seed, *violation))?);
        }
        Ok(total)
    }

    /// Runs one seed, and gives every event to `show` as it happens.
    pub fn replay(&self, seed: u64, mut show: impl FnMut(Line)) -> Result<Report, Failure> {
        self.run(seed, Some(&mut show)).map_err(|violation| self.explain(seed, *violation))
    }

    fn run<'a>(&'a self, seed: u64, tracer: Tracer<'a>) -> Checked<Report> {
        let outcome = catch_unwind(AssertUnwindSafe(move || {
            let mut dice = Dice::new(seed);
            let mut workload = Workload::new(&self.subject, [dice.number(), dice.number()]);
            vet_machine(&mut workload, &mut dice)?;
            World::new(dice, workload, tracer).run()
        }));
        outcome.unwrap_or_else(|panic| {
            let detail = format!("panicked: {}", panic_text(&*panic));
            Err(Box::new(Violation { rule: Rule::NoFailure, detail }))
        })
    }

    /// Describing events is slow, so only a second run of a failed seed does it.
    fn explain(&self, seed: u64, Violation { rule, detail }: Violation) -> Failure {
        let mut last = VecDeque::new();
        let mut keep = |line| {
            last.truncate(LAST_EVENTS - 1);
            last.push_front(line);
        };
        let again = self.run(seed, Some(&mut keep)).err();
        let replays = again.is_some_and(|again| (again.rule, &again.detail) == (rule, &detail));
        let mut events: Vec<Line> = last.into_iter().rev().filter(|_| replays).collect();
        events.sort_by(|a, b| a.stamp.cmp(&b.stamp));
        Failure { seed, rule, detail, events, replays, machine: M::MACHINE }
    }
}

fn source<C: Codec<T>, T: Debug>(strategy: impl Strategy<Value = T> + 'static) -> Source {
    Source {
        draw: Box::new(move |runner| {
            let value = strategy.new_tree(runner).map_err(|why| format!("a strategy gives no value: {why}"))?.current();
            let mut bytes = Vec::new();
            let survives = C::encode(&value, &mut bytes).and_then(|()| C::decode(&bytes));
            survives.map(|_| bytes).map_err(|error| format!("{value:?} does not survive encoding: {error}"))
        }),
        describe: |bytes| C::decode(bytes).map_or_else(|error| error.to_string(), |value| format!("{value:?}")),
    }
}
