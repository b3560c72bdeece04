use crate::support::{PROGRAM, Running, THREE, call, client, cluster, spawn};
use regnal_counter::Processes;
use regnal_kv::{Command, MAX_VALUE_BYTES};
use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

#[tokio::test]
async fn each_command_prints_its_result_alone_or_says_why_it_failed() {
    let nodes = cluster(&["a"]).await;
    for (line, expected) in [
        ("get k", Err("no value at k")),
        ("cas k old new", Err("not as expected")),
        ("put k -1 --if-absent", Ok("")),
        ("put k 2 --if-absent", Err("not as expected")),
        ("get k", Ok("-1\n")),
        ("cas k 1 3", Err("not as expected")),
        ("cas k -1 3", Ok("")),
        ("append k 4 --request-key once", Ok("")),
        ("append k 4 --request-key once", Ok("")),
        ("get k --raw", Ok("34")),
        ("append ka -- --stdin", Ok("")),
        ("put l 5", Ok("")),
        ("list k", Ok("k\t34\nka\t--stdin\n")),
        ("delete k", Ok("")),
        ("delete k", Ok("")),
        ("list", Ok("ka\t--stdin\nl\t5\n")),
        ("put k 6 --lock door --token 1.1.1.0", Err("does not hold the lock")),
    ] {
        let ran = call(&nodes, line).await;
        expected.map_or_else(|why| ran.failed(1, why), |output| ran.printed(output));
    }
}

#[tokio::test]
async fn wrong_usage_is_refused_before_any_call() {
    let nodes = Processes::new(PROGRAM, &["a"]).unwrap();
    for (line, why) in [
        ("put k", "required"),
        ("put k v --stdin", "cannot be used with"),
        ("put k v --lock door", "--token"),
        ("put k v --lock door --token 7", "not a position"),
        ("lock door --lease 10ms", "at least 1s"),
        ("lock door true", "unexpected argument"),
    ] {
        call(&nodes, line).await.failed(2, why);
    }
    let too_long = spawn(&nodes, &["put", "k", "--stdin"]).feed(&vec![0; MAX_VALUE_BYTES + 1]).await;
    too_long.end().await.failed(1, "a value may have at most");
}

#[tokio::test]
async fn keys_and_values_are_kept_byte_for_byte() {
    let nodes = cluster(&["a"]).await;
    let run =
        |arguments: &[&[u8]]| spawn(&nodes, &arguments.iter().map(|it| OsStr::from_bytes(it)).collect::<Vec<_>>());
    let (key, every_byte) = (&b" K\xff\t"[..], (0..=255).chain(*b"\r\n").collect::<Vec<u8>>());
    run(&[b"put", key, b"--stdin"]).feed(&every_byte).await.end().await.printed("");
    run(&[b"get", key, b"--raw"]).end().await.printed(&every_byte);
    run(&[b"put", key, b"\xc3\xa9\xc3 \"\\\n\x1b\xc2\x9b"]).end().await.printed("");
    run(&[b"put", b"", b""]).end().await.printed("");
    run(&[b"get", b""]).end().await.printed("\n");
    run(&[b"list"]).end().await.printed("\t\n K\\xff\\t\té\\xc3 \"\\\\\\n\\x1b\\xc2\\x9b\n");
}

#[tokio::test]
async fn a_long_list_comes_whole_and_in_order() {
    let nodes = cluster(&["a"]).await;
    let (client, value) = (client(&nodes.peers()), "x".repeat(100_000));
    for number in (0..10).rev() {
        client.write(Command::put(format!("k{number}"), value.clone())).await.unwrap().unwrap();
    }
    call(&nodes, "list k").await.printed((0..10).map(|number| format!("k{number}\t{value}\n")).collect::<String>());
}

/// The position of the next change, which must be `expected`.
async fn expect(watch: &mut Running, expected: &str) -> String {
    let line = watch.line().await;
    let (position, change) = line.split_once('\t').unwrap();
    assert_eq!(change, expected);
    position.into()
}

#[tokio::test]
async fn a_watch_shows_only_what_took_effect_under_its_prefix_and_outlives_any_node() {
    let mut nodes = cluster(&THREE).await;
    call(&nodes, "put k/early 0").await.printed("");
    let mut watch = spawn(&nodes, &["watch", "k/"]);
    assert_eq!(watch.remark().await, "watching");
    for line in ["put k/1 a", "put other b", "cas k/1 wrong c", "delete k/none", "cas k/1 a d", "delete k/1"] {
        call(&nodes, line).await;
    }
    let first = expect(&mut watch, "put\tk/1\ta").await;
    expect(&mut watch, "put\tk/1\td").await;
    expect(&mut watch, "delete\tk/1").await;
    for name in THREE {
        nodes.kill(name);
        call(&nodes, &format!("append k/2 {name}")).await.printed("");
        expect(&mut watch, &format!("append\tk/2\t{name}")).await;
        nodes.start(name).unwrap();
    }
    // Twice, since a restart must not use up the history that it replays.
    for _ in 0..2 {
        THREE.into_iter().for_each(|name| nodes.start(name).unwrap());
        expect(&mut spawn(&nodes, &["watch", "k/", "--after", &first]), "put\tk/1\td").await;
    }
}
