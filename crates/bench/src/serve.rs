//! A node in a process of its own. It takes orders on stdin, and stops when that closes.

use crate::machines::{Hoard, Tally};
use anyhow::Result;
use regnal::transport::{Faults, Faulty, Rule};
use regnal::{Builder, Config, Interface, Machine};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, BufReader};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    config: Config,
    /// Replicate a large state beside the tally
    #[arg(long)]
    hoard: bool,
    #[arg(long, value_parser = humantime::parse_duration, default_value = "0s")]
    delay: Duration,
}

pub(crate) async fn run(Args { config, hoard, delay }: Args) -> Result<()> {
    regnal::cli::init_logging();
    if hoard {
        serve(config, delay, Hoard::default(), true).await
    } else {
        serve(config, delay, Tally::default(), false).await
    }
}

async fn serve<M: Interface + Machine>(config: Config, delay: Duration, machine: M, may_be_cut: bool) -> Result<()> {
    let faults = delays(delay);
    let node = builder(config, (may_be_cut || !delay.is_zero()).then(|| faults.clone())).start(machine).await?;
    let mut orders = BufReader::new(tokio::io::stdin()).lines();
    loop {
        tokio::select! {
            result = node.stopped() => return Ok(result?),
            order = orders.next_line() => match order?.as_deref() {
                Some("cut") => faults.add(Rule::cut()),
                Some(_heal) => faults.heal(),
                None => return Ok(()),
            },
        }
    }
}

/// Holds every packet back on its arrival.
pub(crate) fn delays(delay: Duration) -> Faults {
    let faults = Faults::new(0);
    faults.add_all((!delay.is_zero()).then(|| Rule::delay(delay, Duration::ZERO)));
    faults
}

pub(crate) fn builder<M: Interface + Machine>(config: Config, faults: Option<Faults>) -> Builder<M> {
    let name = config.name.clone().unwrap_or_default();
    match faults {
        Some(faults) => regnal::builder(config).wrap_transport(move |inner| Faulty::new(inner, &name, faults)),
        None => regnal::builder(config),
    }
}
