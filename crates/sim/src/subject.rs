//! The machine under test, in terms of bytes.

use crate::failure::{Checked, broken};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use regnal_replica::machine::{Context, Machine};

/// Draws an encoded command or query.
pub(crate) type Draw = Box<dyn Fn(&mut TestRunner) -> Result<Vec<u8>, String>>;

pub(crate) struct Subject {
    pub(crate) new_machine: Box<dyn Fn() -> Box<dyn Machine>>,
    pub(crate) commands: Option<Source>,
    pub(crate) queries: Option<Source>,
}

pub(crate) struct Source {
    pub(crate) draw: Draw,
    pub(crate) describe: fn(&[u8]) -> String,
}

/// One run's supply of machines, commands and queries.
pub(crate) struct Workload<'a> {
    subject: &'a Subject,
    runner: TestRunner,
}

impl<'a> Workload<'a> {
    pub(crate) fn new(subject: &'a Subject, seed: [u64; 2]) -> Workload<'a> {
        let rng = TestRng::from_seed(RngAlgorithm::XorShift, seed.map(u64::to_le_bytes).as_flattened());
        // The limit counts a filter's rejects over the runner's whole life, which is many values here.
        let config = Config { max_local_rejects: 1 << 24, failure_persistence: None, ..Config::default() };
        Workload { subject, runner: TestRunner::new_with_rng(config, rng) }
    }

    pub(crate) fn machine(&self) -> Box<dyn Machine> {
        (self.subject.new_machine)()
    }

    pub(crate) fn command(&mut self) -> Checked<Vec<u8>> {
        let Some(source) = &self.subject.commands else {
            broken!(NoFailure, "there are no commands: call .commands(..)")
        };
        self.draw(source)
    }

    pub(crate) fn has_queries(&self) -> bool {
        self.subject.queries.is_some()
    }

    pub(crate) fn query(&mut self) -> Checked<Option<Vec<u8>>> {
        self.subject.queries.as_ref().map(|source| self.draw(source)).transpose()
    }

    fn draw(&mut self, source: &Source) -> Checked<Vec<u8>> {
        match (source.draw)(&mut self.runner) {
            Ok(bytes) => Ok(bytes),
            Err(cause) => broken!(NoFailure, "{cause}"),
        }
    }

    pub(crate) fn describe_command(&self, command: &[u8]) -> String {
        self.subject.commands.iter().map(|source| (source.describe)(command)).collect()
    }

    pub(crate) fn describe_query(&self, query: &[u8]) -> String {
        self.subject.queries.iter().map(|source| (source.describe)(query)).collect()
    }
}

pub(crate) fn apply(machine: &mut dyn Machine, context: &Context, command: &[u8]) -> Checked<Vec<u8>> {
    let mut reply = Vec::new();
    match machine.apply_bytes(context, command, &mut reply) {
        Ok(()) => Ok(reply),
        Err(error) => broken!(NoFailure, "the command at {} cannot be decoded: {error}", context.position),
    }
}

pub(crate) fn ask(machine: &dyn Machine, query: &[u8]) -> Checked<Vec<u8>> {
    let mut answer = Vec::new();
    match machine.query_bytes(query, &mut answer) {
        Ok(()) => Ok(answer),
        Err(error) => broken!(NoFailure, "a query cannot be decoded: {error}"),
    }
}
