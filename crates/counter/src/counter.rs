//! The state machine, and how a node of it starts.

use regnal::{Config, Context, Postcard, StateMachine, Whole, cli::Failure};
use serde::{Deserialize, Serialize};

/// The replicated state: one total.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counter(i64);

/// An add was rejected, and the total is as it was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("not applied: adding {delta} to {total} would overflow the counter")]
pub struct Overflow {
    total: i64,
    delta: i64,
}

impl StateMachine for Counter {
    const NAME: &str = "counter";
    const QUICK: bool = true;

    type Command = i64;
    type Reply = Result<i64, Overflow>;
    type Query = ();
    type Answer = i64;
    type Codec = Postcard;
    type Snapshot = Whole;

    fn apply(&mut self, _: &Context, delta: i64) -> Result<i64, Overflow> {
        self.0 = self.0.checked_add(delta).ok_or(Overflow { total: self.0, delta })?;
        Ok(self.0)
    }

    fn query(&self, (): ()) -> i64 {
        self.0
    }
}

/// Runs a node until Ctrl-C or SIGTERM. It founds, resumes or rejoins its cluster, as need be.
pub async fn serve(config: Config) -> Result<(), Failure> {
    // `services` and `reflect` are optional: they add a plain gRPC API for callers that do not use `regnal::Client`.
    let builder = regnal::builder(config).services(crate::routes).reflect(crate::DESCRIPTORS);
    let node = builder.start(Counter::default()).await?;
    Ok(regnal::run_until_signal(&node).await?)
}
