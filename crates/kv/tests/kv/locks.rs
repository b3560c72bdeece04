use crate::support::{PATIENCE, Running, call, client, cluster, patiently, spawn};
use nix::sys::signal::Signal;
use regnal::{Position, Start};
use regnal_counter::Processes;
use regnal_kv::{Command, Lock, LockError, Outcome};
use std::task::{Context, Poll, Waker};
use std::{pin::pin, time::Duration};

/// Starts `lock door`, and waits until its claim is queued.
async fn queue_up(nodes: &Processes, arguments: &[&str]) -> Running {
    let mut commands = client(&nodes.peers()).subscribe(Start::Now).await.unwrap();
    let running = spawn(nodes, &[&["lock", "door"], arguments].concat());
    while !matches!(patiently(commands.next()).await.unwrap().command, Command::Join(..)) {}
    running
}

#[tokio::test]
async fn a_command_runs_with_no_shell_and_gives_its_status_and_its_writes_are_guarded() {
    let nodes = cluster(&["a"]).await;
    call(&nodes, "lock door -- echo $HOME;* --timeout").await.printed("$HOME;* --timeout\n");
    call(&nodes, "lock door -- /no/such/program").await.failed(1, "cannot run /no/such/program");
    let script = r#""$KV" put k "$REGNAL_LOCK" && REGNAL_LOCK_TOKEN=1.1.1.0 "$KV" put k forged || exit 7"#;
    spawn(&nodes, &["lock", "door", "--", "sh", "-c", script]).end().await.failed(7, "does not hold the lock");
    call(&nodes, "get k").await.printed("door\n");
}

#[tokio::test]
async fn waiters_get_rising_tokens_in_order_and_those_that_left_or_died_block_nobody() {
    let nodes = cluster(&["a"]).await;
    let mut holder = queue_up(&nodes, &["--lease", "1h"]).await;
    let mut tokens: Vec<Position> = vec![holder.line().await.parse().unwrap()];
    call(&nodes, "lock door --lease 1h --wait 50ms").await.failed(1, "still held");
    let interrupted = queue_up(&nodes, &["--lease", "1h"]).await;
    interrupted.signal(Signal::SIGINT);
    interrupted.end().await.failed(1, "interrupted");
    queue_up(&nodes, &["--lease", "1s"]).await.signal(Signal::SIGKILL);
    let mut waiters = Vec::new();
    for name in ["1", "2", "3"] {
        let script = format!(r#""$KV" append order {name} && echo "$REGNAL_LOCK_TOKEN""#);
        waiters.push(queue_up(&nodes, &["--lease", "1h", "--", "sh", "-c", &script]).await);
    }
    call(&nodes, "get order").await.failed(1, "no value");
    holder.signal(Signal::SIGTERM);
    holder.end().await.printed("");
    for waiter in &mut waiters {
        tokens.push(waiter.line().await.parse().unwrap());
    }
    assert!(tokens.is_sorted_by(|earlier, later| earlier < later), "{tokens:?}");
    call(&nodes, "get order").await.printed("123\n");
}

#[tokio::test]
async fn a_holder_paused_past_its_lease_overwrites_a_newer_one_unless_its_token_is_checked() {
    let nodes = cluster(&["a"]).await;
    let mut paused = spawn(&nodes, &["lock", "door", "--lease", "2s"]);
    let token = paused.line().await;
    paused.signal(Signal::SIGSTOP);
    spawn(&nodes, &["lock", "door", "--", "sh", "-c", r#""$KV" put k newer"#]).end().await.printed("");

    call(&nodes, &format!("put k late --lock door --token {token}")).await.failed(1, "does not hold the lock");
    call(&nodes, "get k").await.printed("newer\n");
    call(&nodes, "put k late").await.printed("");
    call(&nodes, "get k").await.printed("late\n");

    paused.signal(Signal::SIGCONT);
    paused.end().await.failed(1, "could not be renewed");
}

#[tokio::test]
async fn a_command_and_its_children_are_stopped_when_the_lease_cannot_be_renewed() {
    let mut nodes = cluster(&["a"]).await;
    // Both ignore SIGTERM, and would keep the output open for longer than the test waits.
    let script = format!("trap '' TERM; sleep {} & echo began; wait", 2 * PATIENCE.as_secs());
    let mut holder = spawn(&nodes, &["lock", "door", "--lease", "2s", "--", "sh", "-c", &script]);
    assert_eq!(holder.line().await, "began");
    nodes.kill("a");
    holder.end().await.failed(1, "the command was stopped");
}

#[tokio::test]
async fn a_signal_is_passed_on_to_the_command_and_the_lock_is_released() {
    let nodes = cluster(&["a"]).await;
    let mut holder = spawn(&nodes, &["lock", "door", "--lease", "1h", "--", "sh", "-c", "echo began; exec cat"]);
    assert_eq!(holder.line().await, "began");
    holder.signal(Signal::SIGTERM);
    holder.end().await.failed(128 + Signal::SIGTERM as i32, "");
    call(&nodes, "lock door -- true").await.printed("");
}

#[tokio::test]
async fn a_lock_that_is_kept_outlasts_its_lease_and_a_waiter_that_lapsed_joins_again() {
    let nodes = cluster(&["a"]).await;
    let (client, lease) = (client(&nodes.peers()), Duration::from_secs(3));
    let mut commands = client.subscribe(Start::Now).await.unwrap();
    let mut lock = Lock::join(&client, "door", lease).await.unwrap();
    let mut waiter = Lock::join(&client, "door", lease).await.unwrap();
    let guard = lock.granted().await.unwrap();
    let outlasting = async {
        let _holder_joined = commands.next().await;
        let lapse = commands.next().await.unwrap().time + lease;
        while commands.next().await.unwrap().time < lapse {}
    };
    tokio::select! {
        lost = lock.keep() => panic!("{lost}"),
        () = patiently(outlasting) => {}
    }
    assert_eq!(client.write(Command::put("k", "v").guarded(guard.clone())).await, Ok(Ok(Outcome::Done)));
    lock.release().await.unwrap();
    assert!(patiently(waiter.granted()).await.unwrap().token.index.0 > guard.token.index.0 + 2);
}

#[tokio::test]
async fn a_holder_whose_renewals_all_come_back_late_gives_up() {
    let nodes = cluster(&["a"]).await;
    let lease = Duration::from_millis(1500);
    let mut lock = Lock::join(&client(&nodes.peers()), "door", lease).await.unwrap();
    let mut granted = pin!(lock.granted());
    // As on a slow network: each reply is seen too late to leave most of the lease, and in time to renew it.
    let slowly = async {
        loop {
            tokio::time::sleep(lease / 3).await;
            if let Poll::Ready(result) = granted.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                break result;
            }
        }
    };
    assert_eq!(patiently(slowly).await, Err(LockError::Lapsed));
}
