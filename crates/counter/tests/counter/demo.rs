use crate::support::{PATIENCE, PROGRAM};
use nix::{errno::Errno, sys::signal, unistd::Pid};
use std::{fs, process::Stdio};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

/// Runs the demo, calls `on_line` with each line and its process id, and checks that it leaves nothing behind.
async fn run_demo(on_line: impl Fn(&str, Pid)) -> (Option<i32>, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(PROGRAM);
    command.arg("demo").env("TMPDIR", folder.path()).process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut demo = command.spawn().unwrap();
    let (id, mut printed) = (Pid::from_raw(demo.id().unwrap().cast_signed()), Vec::new());
    let watch = async {
        let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
        while let Some(line) = lines.next_line().await.unwrap() {
            on_line(&line, id);
            printed.push(line);
        }
        demo.wait_with_output().await.unwrap()
    };
    let output = tokio::time::timeout(PATIENCE, watch).await;
    assert_eq!(signal::killpg(id, signal::SIGKILL), Err(Errno::ESRCH), "a process was left");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0, "a folder was left");
    let output = output.unwrap();
    printed.extend(String::from_utf8_lossy(&output.stderr).lines().map(String::from));
    (output.status.code(), printed)
}

#[tokio::test]
async fn the_demo_keeps_its_total_and_leaves_nothing() {
    let (status, lines) = run_demo(|_, _| {}).await;
    assert_eq!((status, &**lines.last().unwrap()), (Some(0), "The total is still 11111, on every node."), "{lines:?}");
    assert!(lines.iter().any(|line| line.contains("back as a follower")), "{lines:?}");
}

#[tokio::test]
async fn an_interrupted_demo_leaves_nothing() {
    // A terminal signals the whole group, and `kill` only the demo.
    for send in [signal::killpg, signal::kill] {
        let interrupt = |line: &str, id| {
            if line.starts_with("Started") {
                send(id, signal::SIGINT).unwrap();
            }
        };
        let (status, lines) = run_demo(interrupt).await;
        assert_eq!((status, &**lines.last().unwrap()), (Some(1), "error: the demo was interrupted"), "{lines:?}");
    }
}

#[test]
fn the_file_to_copy_has_at_most_60_lines() {
    assert!(include_str!("../../src/counter.rs").lines().count() <= 60);
}
