//! Far more load than a cluster can take. Memory is read from `/proc`.

use crate::client::PATIENT;
use crate::fleet::{ATTEMPTS, Fleet, QUEUE_BYTES, bind, raw_call};
use crate::port::Slow;
use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use regnal_grpc::{Client, ClientOptions, Security};
use regnal_node::WriteError;
use regnal_replica::wire::proto::{Attempt, Operation, operation::Kind};
use regnal_replica::{Batch, Cause, machine::StateMachine};
use std::{env, fs, process::Command};

/// Set for the copy of this test that has a process to itself, and so can measure it.
const ALONE_VARIABLE: &str = "REGNAL_TEST_ALONE";
const NAME: &str = "overload::tenfold_load_and_a_client_that_never_reads_give_refusals_flat_memory_and_no_election";
const COMMAND_BYTES: usize = 16 << 10;

#[test]
fn tenfold_load_and_a_client_that_never_reads_give_refusals_flat_memory_and_no_election() {
    if env::var_os(ALONE_VARIABLE).is_some() {
        return overload();
    }
    let mut alone = Command::new(env::current_exe().unwrap());
    let output = alone.args(["--exact", NAME]).env(ALONE_VARIABLE, "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}

#[tokio::main(flavor = "current_thread")]
async fn overload() {
    let fleet = Fleet::<Slow>::on([(); 3].map(|()| bind(Security::default()))).await;
    let options = ClientOptions { timeout: PATIENT, max_pending_bytes: QUEUE_BYTES / 4, ..ClientOptions::default() };
    let (client, terms) = (Client::<Slow>::with_options(fleet.peers.parse().unwrap(), options), fleet.terms().await);
    let (never_read, _outcomes) = raw_call(fleet.sockets[0], ATTEMPTS, "1", Slow::NAME).await.unwrap();
    let a_quarter_mebibyte = Batch::from_iter([[0x80, 0x80, 0x10]]);
    let read = Operation { kind: Some(Kind::ReadStale(a_quarter_mebibyte.bytes().clone())) };
    let (mut open, mut offered, mut applied, mut peaks) = (FuturesUnordered::new(), 0, 0, vec![peak_mebibytes()]);
    for goal in [600, 2400] {
        while applied < goal {
            // By count and not by the clock, so that it is tenfold on any machine.
            while offered < 10 * (applied + 1) || open.is_empty() {
                offered += 1;
                let command = "x".repeat(COMMAND_BYTES);
                let mut write = match offered % 2 {
                    0 => client.write(command).boxed_local(),
                    _ => fleet.nodes[1].write(command).boxed_local(),
                };
                // A refusal yields once, and needs no other task to have run.
                match write.as_mut().now_or_never().or_else(|| write.as_mut().now_or_never()) {
                    Some(outcome) => assert_eq!(outcome, Err(WriteError::NotApplied(Cause::Overloaded))),
                    None => open.push(write),
                }
            }
            open.next().await.unwrap().unwrap();
            applied += 1;
            never_read.send(Attempt { id: applied as u64, operation: Some(read.clone()) }).await.unwrap();
        }
        peaks.push(peak_mebibytes());
    }
    // Between the last two, over 250 MiB of commands were offered, and 450 MiB of answers asked for.
    assert!(peaks[1] - peaks[0] < 80 && peaks[2] - peaks[1] < 48, "memory grew: {peaks:?} MiB");
    applied += open.map(Result::unwrap).count().await;
    assert_eq!((client.read(0).await.unwrap().0, fleet.terms().await), (applied, terms));
    println!("{applied} of {offered} writes were applied, and memory peaked at {peaks:?} MiB");
}

fn peak_mebibytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
    kibibytes.trim().parse::<usize>().unwrap() >> 10
}
