//! `serve`, `add` and `get`, with good input and bad.

use crate::support::{PROGRAM, THREE, call, cluster, run, serve};
use regnal_counter::{Processes, wait_until};
use std::{fs, net::TcpListener};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[tokio::test]
async fn add_and_get_print_the_total_alone() {
    let nodes = cluster(&["a"]).await;
    call(&nodes, &["get"]).await.printed("0");
    call(&nodes, &["add", " +5\r"]).await.printed("5");
    call(&nodes, &["add", "-7", "--timeout", "30 S"]).await.printed("-2");
    for _ in 0..2 {
        call(&nodes, &["add", "3", "--request-key", "once"]).await.printed("1");
    }
    call(&nodes, &["get"]).await.printed("1");
}

#[tokio::test]
async fn an_overflow_in_either_direction_is_an_error_and_changes_nothing() {
    let (nodes, max, min) = (cluster(&["a"]).await, i64::MAX.to_string(), i64::MIN.to_string());
    call(&nodes, &["add", &max]).await.printed(&max);
    call(&nodes, &["add", "1"]).await.failed(1, &format!("adding 1 to {max} would overflow"));
    call(&nodes, &["add", &min]).await.printed("-1");
    call(&nodes, &["add", &min]).await.failed(1, "would overflow");
    call(&nodes, &["get"]).await.printed("-1");
}

#[tokio::test]
async fn wrong_usage_exits_2_and_leaves_no_folder() {
    let nodes = Processes::new(PROGRAM, &["a"]).unwrap();
    call(&nodes, &["add", "1.5"]).await.failed(2, "invalid digit");
    call(&nodes, &["add", "9223372036854775808"]).await.failed(2, "too large");
    call(&nodes, &["get", "--timeout", "2"]).await.failed(2, "unit");
    call(&nodes, &["get", "--timeout", "0s"]).await.failed(2, "must not be zero");
    let a = nodes.peers();
    for (peers, why) in [
        (String::new(), "it is empty"),
        (nodes.address("a").into(), "write NAME=HOST:PORT"),
        (format!("{a},{a}"), "names a twice"),
        (format!("{a},b={}", nodes.address("a")), "have the same address"),
        (format!("{a},b=localhost"), "it has no port"),
        (format!("{a},b=localhost:70000"), "up to 65535"),
        (a.replace("a=", "b="), "is not in the peer list"),
    ] {
        serve(&nodes, "a", "a", &peers).await.failed(2, why);
    }
    assert!(!nodes.data("a").exists());
}

#[tokio::test]
async fn flags_win_over_variables_and_variables_over_the_file() {
    let nodes = Processes::new(PROGRAM, &["a"]).unwrap();
    let file = nodes.data("node.toml");
    fs::write(&file, format!("name = 'file'\ndata = 'a'\npeers = '{}'", nodes.peers())).unwrap();
    for (variable, flag, winner) in
        [(None, None, "file"), (Some("env"), None, "env"), (Some("env"), Some("flag"), "flag")]
    {
        let mut command = nodes.command();
        command.arg("serve").env("REGNAL_CONFIG", &file).envs(variable.map(|name| ("REGNAL_NAME", name)));
        command.args(flag.map(|name| format!("--name={name}")));
        run(command).await.failed(2, &format!("name, {winner}, is not in the peer list"));
    }
}

#[tokio::test]
async fn a_port_or_folder_that_is_someone_elses_is_refused_and_nothing_is_lost() {
    let mut nodes = cluster(&["a"]).await;
    call(&nodes, &["add", "3"]).await.printed("3");
    serve(&nodes, "a", "other", &nodes.peers()).await.failed(1, "already in use");
    assert!(!nodes.data("other").exists());
    let spare = Processes::new(PROGRAM, &["a"]).unwrap();
    serve(&nodes, "a", "a", &spare.peers()).await.failed(1, "is in use by another node");
    nodes.kill("a");
    serve(&nodes, "b", "a", &nodes.peers().replace("a=", "b=")).await.failed(1, "belongs to node a, not to b");
    nodes.start("a").unwrap();
    call(&nodes, &["get", "--timeout", "30s"]).await.printed("3");
}

#[tokio::test]
async fn a_full_queue_refuses_and_what_it_holds_is_applied() {
    let mut nodes = Processes::new(PROGRAM, &["a", "b"]).unwrap();
    let flags = ["--max-command-bytes", "256KiB", "--max-pending-bytes", "256KiB", "--call-timeout", "30s"];
    nodes.start_with("a", &flags).unwrap();
    nodes.logged("a", "listening").await.unwrap();
    let service = regnal_counter::v1::counter_client::CounterClient::connect(format!("http://{}", nodes.address("a")));
    let service = service.await.unwrap();
    let add = |number: usize| {
        let (mut service, request_key) = (service.clone(), format!("{number:0256}"));
        async move { service.add(regnal_counter::v1::AddRequest { delta: 1, request_key }).await }
    };
    // With no cluster yet, only a refusal can end a call.
    let mut calls: tokio::task::JoinSet<_> = (0..1200).map(add).collect();
    let mut refusals = vec![calls.join_next().await.unwrap().unwrap().unwrap_err()];
    nodes.start("b").unwrap();
    refusals.extend(calls.join_all().await.into_iter().filter_map(Result::err));
    assert!(refusals.iter().all(|it| it.message() == "not applied: too many requests are waiting"), "{refusals:?}");
    call(&nodes, &["get"]).await.printed(&(1200 - refusals.len()).to_string());
}

#[tokio::test]
async fn without_a_quorum_the_error_says_so_and_nothing_is_applied() {
    let mut nodes = cluster(&THREE).await;
    call(&nodes, &["add", "1"]).await.printed("1");
    ["a", "c"].into_iter().for_each(|name| nodes.kill(name));
    let is_leaderless = async || nodes.status("b").await.ok().filter(|status| status.leader.is_none());
    wait_until("b to miss its leader", is_leaderless).await.unwrap();
    call(&nodes, &["add", "1", "--timeout", "1s"]).await.failed(1, "not applied: there is no leader: a majority");
    call(&nodes, &["get", "--timeout", "1s"]).await.failed(1, "there is no leader: a majority");
    nodes.kill("b");
    call(&nodes, &["add", "1", "--timeout", "300ms"]).await.failed(1, "not applied: the node cannot be reached");
    THREE.into_iter().for_each(|name| nodes.start(name).unwrap());
    call(&nodes, &["get", "--timeout", "30s"]).await.printed("1");
}

#[tokio::test]
async fn an_endpoint_that_never_answers_is_passed_over() {
    let (nodes, silent) = (cluster(&["a"]).await, TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoints = format!("{},{}", silent.local_addr().unwrap(), nodes.address("a"));
    let mut command = nodes.command();
    command.args(["add", "1", "--timeout", "30s"]).env("REGNAL_ENDPOINTS", endpoints);
    run(command).await.printed("1");
}

#[tokio::test]
async fn garbage_on_the_port_is_hung_up_on_and_harms_nothing() {
    let nodes = cluster(&["a"]).await;
    let mut rng = fastrand::Rng::with_seed(0);
    for opening in ["", "GET / HTTP/1.1\r\nHost: a\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"] {
        let garbage: Vec<u8> = opening.bytes().chain((0..4096).map(|_| rng.u8(..))).collect();
        let mut stream = tokio::net::TcpStream::connect(nodes.address("a")).await.unwrap();
        // A reset is as good a way to hang up as any.
        let _ = stream.write_all(&garbage).await.and(stream.shutdown().await);
        let _ = tokio::time::timeout(crate::support::PATIENCE, stream.read_to_end(&mut Vec::new())).await.unwrap();
    }
    call(&nodes, &["add", "1"]).await.printed("1");
    assert!(!nodes.log("a").contains("panicked"));
}
