//! One node of a run. It reads rules for its links from stdin, one JSON array a line, prints on stdout how many more
//! packets they have harmed, and logs JSON to stderr.

mod witness;

use regnal::store::StoreError;
use regnal::transport::{Faults, Faulty};
use regnal::{ByteSize, Config, Fault, Interface, Machine, StartError};
use std::{io, io::Write, path::PathBuf, process::ExitCode, thread, time::Duration};
use witness::Witness;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    pub(crate) workload: String,
    name: String,
    data: PathBuf,
    peers: String,
    seed: u64,
    #[arg(long)]
    insecure: bool,
}

/// The ways of stopping that a fault can excuse, by exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Retired = 10,
    StoreRefused = 11,
    DiskFull = 12,
}

pub(crate) fn main<M: Interface + Machine + Default>(options: Options) -> ExitCode {
    let logger = tracing_subscriber::fmt().json().flatten_event(true).with_target(false).with_writer(io::stderr);
    logger.with_env_filter("info,regnal_replica=debug,jepsen_like=debug").init();
    regnal::cli::main(async {
        let error = serve::<M>(options).await.err().unwrap_or_else(|| anyhow::anyhow!("it shut down"));
        tracing::error!("exiting: {error}");
        std::process::exit(classify(&error).map_or(1, |exit| exit as i32))
    })
}

async fn serve<M: Interface + Machine + Default>(options: Options) -> anyhow::Result<()> {
    // A paused node cannot notice that its input has closed.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGKILL)?;
    let faults = Faults::new(options.seed);
    // A node that starts during a partition must not slip a packet through.
    take_rules(&faults);
    thread::spawn({
        let faults = faults.clone();
        move || loop {
            take_rules(&faults);
        }
    });
    tokio::spawn(report_harm(faults.clone()));

    let mut config = Config::new(&options.name, options.data, &options.peers)?;
    config.insecure = Some(options.insecure);
    // Small enough that a fault of two seconds leaves a follower in need of a snapshot, or outlasts a leader's wait.
    config.snapshot_log_bytes = Some(ByteSize::kib(16));
    config.catch_up_patience = Some(Duration::from_secs(1));
    config.stall_timeout = Some(Duration::from_millis(1500));
    let builder = regnal::builder(config).wrap_transport(move |grpc| Faulty::new(grpc, &options.name, faults));
    Ok(builder.wrap_transport(Witness::new).start(M::default()).await?.stopped().await?)
}

/// Waits for the next rules. If the harness is gone, so is this process.
fn take_rules(faults: &Faults) {
    let mut line = String::new();
    match io::stdin().read_line(&mut line) {
        Ok(1..) => faults.set(serde_json::from_str(&line).expect("the harness sends rules")),
        _ => std::process::exit(1),
    }
}

async fn report_harm(faults: Faults) -> io::Result<()> {
    let mut reported = 0;
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let harmed = faults.harmed();
        if harmed > reported {
            writeln!(io::stdout(), "{}", harmed - reported)?;
            reported = harmed;
        }
    }
}

fn classify(error: &anyhow::Error) -> Option<Exit> {
    let fault = match error.downcast_ref() {
        Some(StartError::Data { fault, .. }) => fault,
        _ => error.downcast_ref()?,
    };
    match fault {
        Fault::Retired => Some(Exit::Retired),
        Fault::WentBack => Some(Exit::StoreRefused),
        Fault::Store(error) if matches!(**error, StoreError::Damaged(_)) => Some(Exit::StoreRefused),
        // RocksDB gives the cause only as text, and that of a background write only in its own log.
        _ if ["No space left", "could not write its files"].iter().any(|it| fault.to_string().contains(it)) => {
            Some(Exit::DiskFull)
        }
        _ => None,
    }
}
