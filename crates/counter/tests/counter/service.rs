use crate::support::{THREE, cluster};
use regnal_counter::v1::{AddRequest, GetRequest, counter_client::CounterClient};
use regnal_counter::{Processes, wait_until};
use tonic::{Code, Status, transport::Channel};

async fn connect(nodes: &Processes, name: &str) -> CounterClient<Channel> {
    CounterClient::connect(format!("http://{}", nodes.address(name))).await.unwrap()
}

async fn add(client: &CounterClient<Channel>, delta: i64, key: &str) -> Result<i64, Status> {
    Ok(client.clone().add(AddRequest { delta, request_key: key.into() }).await?.into_inner().total)
}

async fn get(client: &CounterClient<Channel>) -> i64 {
    client.clone().get(GetRequest {}).await.unwrap().into_inner().total
}

#[tokio::test]
async fn a_retry_with_a_request_key_across_a_failover_applies_once() {
    let mut nodes = cluster(&THREE).await;
    let leader = nodes.leader().await.unwrap().name;
    let first = connect(&nodes, &leader).await;
    assert_eq!(add(&first, 1000, "answered").await.unwrap(), 1000);

    // The kill meets these at every stage, from not yet sent to answered.
    let keys = || (0..200).map(|number| format!("in flight {number}"));
    let attempt = |key: String| {
        let first = first.clone();
        async move { add(&first, 1, &key).await }
    };
    let mut attempts: tokio::task::JoinSet<_> = keys().map(attempt).collect();
    attempts.join_next().await;
    nodes.kill(&leader);
    attempts.shutdown().await;

    let successor = nodes.leader().await.unwrap().name;
    let second = connect(&nodes, &successor).await;
    assert_eq!(add(&second, 1000, "answered").await.unwrap(), 1000);
    for key in keys() {
        wait_until("a retry to succeed", async || add(&second, 1, &key).await.ok()).await.unwrap();
    }
    assert_eq!(get(&second).await, 1200);
}

#[tokio::test]
async fn an_add_that_is_rejected_has_a_code_that_says_so() {
    let nodes = cluster(&["a"]).await;
    let client = connect(&nodes, "a").await;
    assert_eq!((add(&client, 2, "").await.unwrap(), add(&client, 2, "").await.unwrap()), (2, 4));
    assert_eq!(add(&client, -1, "key").await.unwrap(), 3);
    let long = "k".repeat(100_000);
    for (delta, key, code) in
        [(i64::MAX, "", Code::OutOfRange), (5, "key", Code::InvalidArgument), (5, &long, Code::InvalidArgument)]
    {
        assert_eq!(add(&client, delta, key).await.unwrap_err().code(), code);
    }
    assert_eq!(get(&client).await, 3);
}
