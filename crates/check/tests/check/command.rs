//! The command's output and exit status.

use std::{fs, process::Command};

const EVENTS: &str = r#"{"process":0,"type":"invoke","f":"put","key":"k","value":"a"}
{"process":0,"type":"ok","f":"put","key":"k","value":"a"}
{"process":1,"type":"invoke","f":"append","key":"k","value":"b"}
{"process":1,"type":"info","f":"append","key":"k","value":"b"}
{"process":0,"type":"invoke","f":"get","key":"k","value":null}
{"process":2,"type":"invoke","f":"get","key":"k","value":null}
{"process":0,"type":"ok","f":"get","key":"k","value":"ab"}
{"process":2,"type":"ok","f":"get","key":"k","value":"a"}
"#;

fn run(arguments: &[&str], events: Option<&str>) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    if let Some(events) = events {
        fs::write(folder.path().join("h.jsonl"), events).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_regnal-check"));
    let output = command.current_dir(&folder).args(arguments).arg("h.jsonl").output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn a_pass_exits_0_with_the_model_in_any_case() {
    assert_eq!(run(&["--model", "KV"], Some(EVENTS)), (0, "linearizable (operations: 4)\n".into(), String::new()));
}

#[test]
fn a_violation_exits_1_and_shows_the_operations_around_it() {
    let expected = r#"violation on key "k"
first operation that cannot be placed:
  lines 6-8: process 2 get -> ok ""
last finished before it:
  lines 1-2: process 0 put "a" -> ok "a"
concurrent with it:
  lines 5-7: process 0 get -> ok "ab"
latest of unknown outcome:
  lines 3-4: process 1 append "b" -> unknown
"#;
    let events = EVENTS.replace(r#""get","key":"k","value":"a""#, r#""get","key":"k","value":"""#);
    assert_eq!(run(&["--model", "kv"], Some(&events)), (1, expected.into(), String::new()));
}

#[test]
fn wrong_usage_and_bad_input_exit_2() {
    let cases =
        [("queue", Some(EVENTS), "register, kv, counter"), ("kv", None, "h.jsonl"), ("kv", Some("\n{"), "line 2")];
    for (model, events, mention) in cases {
        let (status, stdout, stderr) = run(&["--model", model], events);
        assert_eq!((status, stdout.as_str()), (2, ""));
        assert!(stderr.contains(mention), "{stderr}");
    }
}

#[test]
fn a_spent_budget_exits_3() {
    let (status, stdout, _) = run(&["--model", "kv", "--budget", "1"], Some(EVENTS));
    assert_eq!((status, stdout.lines().next()), (3, Some("undecided: the step budget ran out")));
}
