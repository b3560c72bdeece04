use serde_json::Value;
use std::process::{Command, Output};

fn run(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_regnal-sim")).args(arguments).output().unwrap()
}

fn totals(arguments: &[&str]) -> Value {
    let output = run(&[arguments, &["--json"]].concat());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn the_totals_do_not_depend_on_the_jobs_or_on_how_the_range_is_written() {
    let (one, two) = (totals(&["--seeds", "4..7"]), totals(&["--seeds", " 4 ..= 6 ", "--jobs", "2"]));
    assert_eq!(one["seeds"], 3);
    assert!(one["simulated_s"].is_f64() && one["wall_s"].is_f64() && one["digest"].is_string());
    for key in ["seeds", "events", "simulated_s", "digest", "branches"] {
        assert_eq!(one[key], two[key], "{key}");
    }
}

#[test]
fn a_time_limit_ends_an_open_range() {
    assert_eq!(totals(&["--seeds", "9..", "--time", "0s"])["seeds"], 0);
}

#[test]
fn a_replay_prints_the_events() {
    let output = run(&["--replay", "1"]);
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stdout).contains("now leader in term"));
}

#[test]
fn wrong_usage_names_its_cause() {
    let cases = [
        (["--seeds", "7..7"], "no seed in that range"),
        (["--seeds", "a..9"], "\"a\" is not a seed"),
        (["--jobs", "0"], "--jobs"),
        (["--time", "soon"], "--time"),
    ];
    for (arguments, cause) in cases {
        let output = run(&arguments);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{arguments:?}");
    }
}
