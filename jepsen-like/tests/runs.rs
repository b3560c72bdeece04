//! The command itself: that it can fail, and that it leaves nothing behind.

use nix::{sys::signal, unistd::Pid};
use std::process::{Child, Command, Output, Stdio};
use std::{fs, io, io::Write, os::unix::fs::MetadataExt, path::Path, thread, time::Duration, time::Instant};
use tempfile::{TempDir, tempdir};

const PROGRAM: &str = env!("CARGO_BIN_EXE_jepsen-like");

struct Run {
    child: Option<Child>,
    out: TempDir,
}

impl Run {
    fn start(arguments: &str) -> Run {
        Run::start_by(Command::new(PROGRAM), arguments)
    }

    fn start_by(mut command: Command, arguments: &str) -> Run {
        let out = tempdir().unwrap();
        command.arg("run").args(arguments.split(' ')).arg("--out").arg(out.path());
        Run { child: Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()), out }
    }

    /// Waits for its end, and gives what it printed.
    fn expect_status(&mut self, expected: i32) -> String {
        let Output { status, stdout, stderr } = self.child.take().unwrap().wait_with_output().unwrap();
        let text = String::from_utf8([stdout, stderr].concat()).unwrap();
        assert_eq!(status.code(), Some(expected), "{text}");
        text
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.out.path().join(file)).unwrap_or_default()
    }

    fn wait_for_event(&self, f: &str) {
        wait_until(f, || self.read("history.jsonl").contains(f));
    }

    fn signal(&self, signal: signal::Signal) {
        signal::kill(Pid::from_raw(self.child.as_ref().unwrap().id() as i32), signal).unwrap();
    }

    /// Whether any process or loop device still has a path in its folder.
    fn has_leftovers(&self) -> bool {
        let processes = Command::new("ps").args(["-A", "-ww", "-o", "args"]).output().unwrap().stdout;
        let devices = fs::read_dir("/sys/block").into_iter().flatten();
        let images = devices.filter_map(|device| fs::read(device.ok()?.path().join("loop/backing_file")).ok());
        let data = format!("{}/data-", self.out.path().display());
        images.chain([processes]).any(|text| String::from_utf8_lossy(&text).contains(&data))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        drop(self.child.take().map(|mut child| child.kill().and_then(|()| child.wait())));
    }
}

fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_so() {
        assert!(Instant::now() < deadline, "still waiting for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

fn has_root() -> bool {
    let has_root = tempdir().unwrap().path().metadata().unwrap().uid() == 0 && Path::new("/dev/loop-control").exists();
    if !has_root {
        // Not `eprintln!`, which a passing test keeps to itself.
        let notice = format!("SKIPPED {}: it needs root and loop devices\n", thread::current().name().unwrap());
        io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    has_root
}

#[test]
fn stale_reads_under_partitions_are_a_violation_that_the_report_shows() {
    let mut run = Run::start("--faults partition --reads stale --time 3s --seed 1");
    assert!(run.expect_status(1).contains("FAILED    linearizable"));
    assert!(run.read("report.html").contains("cannot be placed"));
    assert!(run.read("history.jsonl").contains("start-partition"));
}

#[test]
fn a_run_with_too_few_operations_fails() {
    let text = Run::start("--faults none --time 1s --rate 1").expect_status(1);
    assert!(text.contains("FAILED    enough operations") && text.contains("passed    linearizable"), "{text}");
}

#[test]
fn a_cluster_that_is_not_ready_in_time_fails() {
    assert!(Run::start("--patience 1us").expect_status(1).contains("FAILED    progress"));
}

#[test]
fn an_unknown_workload_or_fault_is_wrong_usage() {
    assert!(Run::start("--workload bank").expect_status(2).contains("choose from counter"));
    assert!(Run::start("--faults kill,flood").expect_status(2).contains("choose from partition"));
}

#[test]
fn a_fault_that_lacks_privileges_is_an_error() {
    let is_root = tempdir().unwrap().path().metadata().unwrap().uid() == 0;
    for arguments in ["--faults power", "--network netns"] {
        let mut command = Command::new(if is_root { "setpriv" } else { PROGRAM });
        if is_root {
            command.args(["--bounding-set=-all", "--inh-caps=-all", PROGRAM]);
        }
        assert!(Run::start_by(command, arguments).expect_status(1).contains("root on Linux"));
    }
}

#[test]
fn an_interrupted_run_is_undecided_and_leaves_only_its_report() {
    let mut run = Run::start("--faults pause --time 10m");
    run.wait_for_event("start-pause");
    assert!(run.has_leftovers());
    run.signal(signal::SIGINT);
    assert!(run.expect_status(3).contains("interrupted"));
    assert!(!run.has_leftovers() && run.read("report.html").contains("UNDECIDED"));
}

#[test]
fn killing_the_harness_ends_a_paused_node() {
    let run = Run::start("--faults pause --time 10m");
    run.wait_for_event("start-pause");
    run.signal(signal::SIGKILL);
    wait_until("the nodes to end", || !run.has_leftovers());
}

#[test]
fn killing_the_harness_frees_a_hung_disk() {
    if has_root() {
        let run = Run::start("--faults disk-hang --time 10m");
        run.wait_for_event("start-disk-hang");
        run.signal(signal::SIGKILL);
        wait_until("the nodes and disks to go", || !run.has_leftovers());
    }
}
