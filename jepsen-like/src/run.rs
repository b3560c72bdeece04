//! One run, from an empty folder to a verdict.

use crate::cluster::{Cluster, Slot};
use crate::nemesis::{Nemesis, Stalled};
use crate::recorder::Recorder;
use crate::verdict::{self, Evidence, Mark, Summary};
use crate::workload::{self, History, Pace, Worker};
use crate::{Settings, Workload, logs, report};
use anyhow::{Context, Result, anyhow};
use futures_util::future::{join_all, pending};
use indicatif::{ProgressBar, ProgressStyle};
use regnal::{Client, StopSignals, cli, cli::Failure};
use serde_json::Value;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{collections::BTreeMap, fs, fs::File, io::BufReader, panic, path::Path, rc::Rc, time::Duration};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

const WORKERS_PER_CLIENT: usize = 3;
/// Besides these, each slot has a client that calls it alone, so that a node that is cut off is still asked.
const ROAMING_CLIENTS: usize = 4;

/// A client's own task would otherwise panic unseen.
static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

/// A signal ended the run.
#[derive(Debug, thiserror::Error)]
#[error("it was interrupted")]
pub(crate) struct Interrupted;

/// What each member holds at the end.
pub(crate) type States = BTreeMap<Slot, Result<Value, regnal::ReadError>>;

pub(crate) async fn run<W: Workload>(settings: Settings) -> Result<(), Failure> {
    let out = settings.out();
    let summary = run_and_report::<W>(&settings, &out).await.map_err(|error| Failure::new(format!("{error:#}")))?;
    cli::print(format_args!("{summary}\nreport  {}\nrepeat  {}", out.join("report.html").display(), summary.command))?;
    match summary.mark {
        Mark::Passed => Ok(()),
        Mark::Undecided => Err(Failure::Unknown("the run is undecided, which is no pass".into())),
        Mark::Failed => Err(Failure::new("the run failed")),
    }
}

async fn run_and_report<W: Workload>(settings: &Settings, out: &Path) -> Result<Summary> {
    let default_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        HAS_PANICKED.store(true, Relaxed);
        default_hook(panic);
    }));
    let mut signals = StopSignals::catch()?;
    let history = claim_folder(out).with_context(|| format!("cannot use the folder {}", out.display()))?;
    let mut cluster = Cluster::create(settings, out)?;
    let addresses: Vec<_> = Slot::all().map(|slot| cluster.network.address(slot)).collect();
    let (recorder, workload) = (Rc::new(Recorder::new(history)), W::new(settings));

    let bar = ProgressBar::new(settings.time.as_millis() as u64);
    bar.set_style(ProgressStyle::with_template("{elapsed:>4} [{bar:30}] {wide_msg}")?.progress_chars("=> "));
    let ending = tokio::select! {
        states = exercise(&mut cluster, &workload, &recorder, &addresses, settings) => states,
        () = signals.next() => Err(Interrupted.into()),
        () = show_progress(&bar, &recorder) => unreachable!("it never ends"),
    };
    let duration = recorder.now();
    drop(cluster);
    bar.set_message("checking");

    recorder.flush().context("cannot write the history")?;
    let history = History::read(BufReader::new(File::open(out.join("history.jsonl"))?))?;
    let (samples, spans) = (recorder.samples.take(), recorder.spans.take());
    let (lines, has_panicked) = (logs::read_all(out, recorder.wall_start)?, HAS_PANICKED.load(Relaxed));
    let evidence = Evidence { duration, samples, spans, lines, has_panicked, addresses };
    let mut checks = vec![verdict::linearizable(W::MODEL, &history)?];
    if ending.is_ok() {
        checks.extend(workload.judge(&history));
    }
    checks.extend(verdict::judge(settings, W::CALLS_PER_OPERATION, &evidence, &ending));
    let summary = Summary::new(settings, &evidence, checks);
    fs::write(out.join("report.html"), report::render(&summary, &evidence)).context("cannot write the report")?;
    fs::write(out.join("summary.json"), serde_json::to_string(&summary)?).context("cannot write the summary")?;
    bar.finish_and_clear();
    Ok(summary)
}

/// Gives the empty history file. An earlier run's verdict goes first, so that it is never taken for this one's.
fn claim_folder(out: &Path) -> Result<File> {
    fs::create_dir_all(out)?;
    let history = File::options().create(true).append(true).open(out.join("history.jsonl"))?;
    history.try_lock().map_err(|_| anyhow!("another run is using it"))?;
    let verdicts = ["report.html", "summary.json"].map(|name| out.join(name));
    verdicts.iter().filter(|path| path.exists()).try_for_each(fs::remove_file)?;
    history.set_len(0)?;
    Ok(history)
}

async fn exercise<W: Workload>(
    cluster: &mut Cluster,
    workload: &W,
    recorder: &Rc<Recorder>,
    addresses: &[String],
    settings: &Settings,
) -> Result<States> {
    let mut nemesis = Nemesis::new(cluster, recorder, |address| Box::pin(probe::<W>(address)), settings.patience);
    nemesis.found().await?;

    let roaming = (0..ROAMING_CLIENTS).map(|first| [&addresses[first..], &addresses[..first]].concat());
    let pinned = addresses.iter().map(|address| vec![address.clone()]);
    let clients: Vec<Client<W::Machine>> = roaming.chain(pinned).map(|list| workload::client(&list)).collect();
    let mut rng = fastrand::Rng::with_seed(!settings.seed);
    let shares = clients.iter().cycle().take(clients.len() * WORKERS_PER_CLIENT).enumerate();
    let mut workers: Vec<_> = shares
        .map(|(process, client)| Worker::new(process, client.clone(), rng.fork(), recorder.clone(), settings.reads))
        .collect();

    let (pace, is_over) = (Pace::new(settings.rate), watch::Sender::new(false));
    let work = async |worker: &mut Worker<W::Machine>| {
        let mut is_over = is_over.subscribe();
        loop {
            tokio::select! {
                () = pace.wait_for_turn() => workload.step(worker).await,
                _ = is_over.changed() => break,
            }
        }
    };
    let strike = async {
        nemesis.run(settings).await?;
        is_over.send_replace(true);
        sleep(settings.patience).await;
        Err(Stalled("after the last heal, an operation never ended".into()).into())
    };
    let mut observe = std::pin::pin!(async {
        join_all(clients.iter().map(|client| workload.observe(client))).await;
        pending::<()>().await;
    });
    tokio::select! {
        _ = join_all(workers.iter_mut().map(work)) => {}
        failure = strike => return failure,
        () = &mut observe => unreachable!("it never ends"),
    }
    tokio::select! {
        finished = timeout(settings.patience, workload.finish(&mut workers[0])) => {
            finished.context("after the last heal, a read got no answer or a subscriber stayed silent")?;
        }
        () = observe => unreachable!("it never ends"),
    }
    let states = final_states(cluster, workload, settings.patience).await;
    cluster.tend().map(|()| states)
}

async fn probe<W: Workload>(address: String) -> bool {
    // A call may take longer than a worker's, since what counts here is only that it ends.
    let client = Client::<W::Machine>::new(&address).expect("the harness made the address");
    client.write(W::idle_command()).await.is_ok()
}

/// Asks again while they differ, since a node may lag, and a write of unknown outcome may land late.
async fn final_states<W: Workload>(cluster: &Cluster, workload: &W, patience: Duration) -> States {
    let deadline = Instant::now() + patience;
    let ask = async |&slot: &Slot| (slot, workload.state(&workload::client(&[cluster.network.address(slot)])).await);
    loop {
        let states = join_all(cluster.members.iter().map(ask)).await.into_iter().collect();
        if verdict::replicas_equal(&states).mark == Mark::Passed || Instant::now() > deadline {
            return states;
        }
        sleep(Duration::from_millis(100)).await;
    }
}

async fn show_progress(bar: &ProgressBar, recorder: &Recorder) {
    loop {
        let in_force: Vec<_> = (recorder.spans.borrow().iter().filter(|span| span.ended.is_none()))
            .map(|span| format!(", {} ({})", span.kind, span.what))
            .collect();
        bar.set_position(recorder.now().as_millis() as u64);
        bar.set_message(format!("{} operations{}", recorder.samples.borrow().len(), in_force.concat()));
        sleep(Duration::from_millis(200)).await;
    }
}
