//! What the reader accepts, and how it refuses the rest.

use regnal_check::Builtin::{self, Counter, Kv, Register};
use regnal_check::{Budget, History, Outcome};
use serde_json::json;

const READ: &str = r#"{"process":0,"type":"invoke","f":"read"}"#;

fn error(model: Builtin, bytes: impl AsRef<[u8]>) -> String {
    History::read(bytes.as_ref()).and_then(|history| model.check(&history, Budget::default())).unwrap_err().to_string()
}

#[test]
fn untidy_files_are_read_with_their_true_line_numbers() {
    let lines = [
        "\u{feff}{\"process\":0,\"type\":\"invoke\",\"f\":\"read\",\"time\":3}",
        "  ",
        r#"{"process":"nemesis","type":"info","value":{"cut":["a"]}}"#,
        r#"{"process":0,"type":"ok","f":"read","value":7,"node":"a"}"#,
        r#"{"process":"b","type":"invoke","f":"write","key":3,"value":1}"#,
    ];
    let history = History::read(lines.join("\r\n").as_bytes()).unwrap();
    let seen: Vec<_> =
        history.operations().iter().map(|it| (it.invoked, it.completed, it.key.as_deref(), &it.outcome)).collect();
    assert_eq!(seen, [(1, Some(4), None, &Outcome::Ok(json!(7))), (5, None, Some("3"), &Outcome::Unknown)]);
}

#[test]
fn a_malformed_line_is_named() {
    let cases = [
        (Register, r#"{"process":0,"type":"ok""#, "EOF while parsing an object at column 24"),
        (Register, r#"[0,"ok","read",null]"#, "one JSON object"),
        (Register, r#"{"process":0,"type":"done","f":"read"}"#, "unknown variant `done`"),
        (Register, r#"{"process":0,"type":"ok"}"#, "missing field `f`"),
        (Register, r#"{"process":null,"type":"ok","f":"read"}"#, "`process` must be"),
        (Register, r#"{"process":1,"type":"ok","f":"read"}"#, "process 1 has no open operation"),
        (Register, READ, "operation on line 1 open"),
        (Register, r#"{"process":0,"type":"ok","f":"write"}"#, "differs from the invocation on line 1"),
        (Register, r#"{"process":0,"type":"ok","f":"read","key":"k"}"#, "differs from the invocation on line 1"),
        (Register, r#"{"process":1,"type":"invoke","f":"cas","value":[1]}"#, "takes [old, new]"),
        (Counter, r#"{"process":1,"type":"invoke","f":"add","value":1.5}"#, "integer, not 1.5"),
        (Counter, r#"{"process":0,"type":"ok","f":"read","value":"1"}"#, "integer, not \"1\""),
    ];
    for (model, line, reason) in cases {
        let message = error(model, format!("{READ}\n\n{line}\n"));
        assert!(message.starts_with("line 3: ") && message.contains(reason), "{line} gave {message}");
    }
    assert_eq!(error(Register, b"\n\xff\n"), "line 2: not UTF-8; save the file as UTF-8");
}

#[test]
fn the_wrong_model_is_an_error_even_for_operations_that_failed() {
    let message = error(Kv, format!("{READ}\n{}", READ.replace("invoke", "fail")));
    assert_eq!(message, "line 1: the kv model has `get`, `put` and `append`, not `read`");
}
