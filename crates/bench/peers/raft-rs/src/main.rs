//! Three raft-rs nodes on one thread, driven as `regnal-bench core` drives its cores. See README.md.

mod cluster;

use cluster::Cluster;
use std::str::FromStr;
use std::time::{Duration, Instant};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "usage: core --clients BATCH --payload BYTES --seconds S [--submit each|many]";
const WARM_UP: Duration = Duration::from_secs(1);
/// One round in this many is timed.
const SAMPLE_STRIDE: u64 = 31;

fn flag<T: FromStr>(name: &str, default: T) -> Result<T> {
    let mut words = std::env::args().skip_while(|word| word != name);
    let Some(_) = words.next() else { return Ok(default) };
    Ok(words.next().and_then(|value| value.parse().ok()).ok_or(format!("bad {name}; {USAGE}"))?)
}

fn main() -> Result<()> {
    let (batch, bytes, seconds) = (flag("--clients", 256_u64)?, flag("--payload", 16_u64)?, flag("--seconds", 4.0)?);
    let propose = match &*flag("--submit", String::from("each"))? {
        "each" => Cluster::propose_each,
        "many" => Cluster::propose_many,
        _ => Err(USAGE)?,
    };
    if std::env::args().nth(1).as_deref() != Some("core") || batch == 0 || bytes == 0 {
        Err(USAGE)?;
    }
    let (mut cluster, payload) = (Cluster::start()?, Vec::from_iter((0..bytes).map(|byte| byte as u8)));
    let mut round = || propose(&mut cluster, batch, &payload).and_then(|()| cluster.commit());

    let from = Instant::now() + WARM_UP;
    let until = from + Duration::try_from_secs_f64(seconds)?;
    let (mut rounds, mut samples) = (0, Vec::new());
    while let Some(began) = Some(Instant::now()).filter(|&now| now < until) {
        round()?;
        samples.extend(Some(began.elapsed()).filter(|_| began >= from));
        (1..SAMPLE_STRIDE).try_for_each(|_| round())?;
        rounds += SAMPLE_STRIDE;
    }
    cluster.check_total(rounds * batch * bytes)?;

    samples.sort_unstable();
    let rate = (samples.len() as u64 * SAMPLE_STRIDE * batch) as f64 / seconds;
    let micros = |percent: usize| samples.get(samples.len() * percent / 100).map(|it| it.as_secs_f64() * 1e6);
    let (p50, p99) = micros(50).zip(micros(99)).ok_or("no round was timed; give more --seconds")?;
    println!(
        r#"{{"system":"raft-rs-0.7.0","scenario":"core","clients":{batch},"payload":{bytes},"ops_per_s":{rate:.0},"p50_us":{p50:.3},"p99_us":{p99:.3}}}"#
    );
    Ok(())
}
