//! What an operator watches, and a node's memory under clients that misbehave.

use crate::support::{PATIENCE, PROGRAM, THREE, client};
use regnal::transport::wire::{WIRE_VERSION, proto};
use regnal_counter::{Processes, wait_until};
use std::{fs, iter::repeat_n};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::{net::TcpStream, sync::mpsc, task::JoinSet};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{metadata::MetadataValue, transport::Endpoint};

async fn scrape(address: &str) -> Option<String> {
    let (mut stream, mut page) = (TcpStream::connect(address).await.ok()?, String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await.ok()?;
    stream.read_to_string(&mut page).await.ok().map(|_| page)
}

#[tokio::test]
async fn metrics_follow_the_node_and_each_is_documented() {
    let (mut nodes, spare) = (Processes::new(PROGRAM, &["a"]).unwrap(), Processes::new(PROGRAM, &["m"]).unwrap());
    nodes.start_with("a", &["--metrics", spare.address("m")]).unwrap();
    let client = client(&nodes.peers(), PATIENCE);
    for total in 1..=3 {
        assert_eq!(client.write(1).await, Ok(Ok(total)));
    }
    let status = nodes.status("a").await.unwrap();
    let wanted = [
        format!(r#"regnal_term{{node="a"}} {}"#, status.term),
        format!(r#"regnal_applied_index{{node="a"}} {}"#, status.applied),
        r#"regnal_role{node="a",role="leader"} 1"#.into(),
        r#"regnal_role{node="a",role="candidate"} 0"#.into(),
        r#"regnal_elections_total{node="a"} 1"#.into(),
        r#"regnal_write_duration_seconds_count{node="a"} 3"#.into(),
    ];
    let is_complete = |page: &String| wanted.iter().all(|line| page.lines().any(|it| it == line));
    let page = wait_until("the metrics", async || scrape(spare.address("m")).await.filter(is_complete)).await.unwrap();
    assert!(!page.contains("regnal_sync_duration_seconds_count{node=\"a\"} 0\n"), "{page}");
    let docs = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/monitoring.md")).unwrap();
    for name in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(docs.contains(&format!("`{name}`")) && page.contains(&format!("# HELP {name} ")), "{name}");
    }
}

/// Asks for large answers, sends 40 MiB more, and reads nothing. Gives what keeps the connection open.
async fn flood(address: String) -> impl Send {
    let mut grpc =
        tonic::client::Grpc::new(Endpoint::new(format!("http://{address}")).unwrap().connect().await.unwrap());
    grpc.ready().await.unwrap();
    let (attempts, body) = mpsc::channel(1);
    let mut request = tonic::Request::new(ReceiverStream::new(body));
    request.metadata_mut().insert("regnal-version", WIRE_VERSION.into());
    request.metadata_mut().insert_bin("regnal-machine-bin", MetadataValue::from_bytes(b"counter"));
    let codec = tonic_prost::ProstCodec::<proto::Attempt, proto::Outcome>::default();
    let outcomes = grpc.streaming(request, "/regnal.v1.ClientService/Attempts".parse().unwrap(), codec).await;
    let read = |batch: Vec<u8>| proto::Operation { kind: Some(proto::operation::Kind::ReadStale(batch.into())) };
    let (many_queries, one_large) =
        (read(vec![0; 64 << 10]), read([&[0x80, 0x80, 0x10], &[0; 256 << 10][..]].concat()));
    for operation in repeat_n(many_queries, 16).chain(repeat_n(one_large, 160)) {
        // It fails once the node has cut the connection.
        let _ = attempts.send(proto::Attempt { id: 0, operation: Some(operation) }).await;
    }
    (grpc, attempts, outcomes.unwrap())
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn clients_that_never_read_leave_memory_flat_and_others_served() {
    let mut nodes = Processes::new(PROGRAM, &THREE).unwrap();
    let flags = ["--max-client-bytes", "64MiB", "--election-timeout", "3s"];
    THREE.into_iter().for_each(|name| nodes.start_with(name, &flags).unwrap());
    let leader = nodes.leader().await.unwrap();
    let modest = client(nodes.address(&leader.name), PATIENCE);
    // So that each answer has nine bytes more than its query.
    assert!(modest.write(i64::MAX / 2).await.is_ok());
    let peak_mib = |nodes: &Processes| {
        let status = fs::read_to_string(format!("/proc/{}/status", nodes.process_id(&leader.name).unwrap())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
    };
    let before = peak_mib(&nodes);
    let floods: JoinSet<_> = (0..24).map(|_| flood(nodes.address(&leader.name).into())).collect();
    let _still_open = tokio::time::timeout(4 * PATIENCE, floods.join_all()).await.unwrap();
    assert_eq!(modest.write(1).await, Ok(Ok(i64::MAX / 2 + 1)));
    let growth = peak_mib(&nodes) - before;
    println!("960 MiB were sent, and the node grew by {growth} MiB");
    assert!(growth < 320);
    assert_eq!(nodes.leader().await.unwrap().term, leader.term);
}
