//! Tasks that run only while their node leads.

use regnal_node::{Node, testing::Name};
use regnal_replica::Fault;
use regnal_replica::machine::{Fenced, Position};
use regnal_tests::{Command, Ledger, cut_off_an_unwitting_leader, in_memory, steady};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

/// Where a task began, its token, and a channel that closes when it is dropped.
type Run = (Name, Position, oneshot::Receiver<()>);

fn lead(name: Name, node: &Node<Ledger>, runs: &mpsc::UnboundedSender<Run>) -> JoinHandle<Result<Option<()>, Fault>> {
    let (node, runs) = (node.clone(), runs.clone());
    tokio::spawn(async move {
        let task = async |token| {
            let (_alive, dropped) = oneshot::channel();
            runs.send((name, token, dropped)).unwrap();
            std::future::pending().await
        };
        node.while_leading(task).await
    })
}

#[tokio::test]
async fn a_task_runs_on_each_leader_in_turn_with_a_higher_token_and_is_dropped_on_step_down() {
    let mut cluster = in_memory().tune(steady).start(3).await;
    let (sender, mut runs) = mpsc::unbounded_channel();
    let [a, b, c] = ["a", "b", "c"].map(|name| lead(name, &cluster[name], &sender));
    let mut run = cluster.within("a task", runs.recv()).await.unwrap();
    for next in ["b", "a", "c"] {
        assert_eq!(run.2.try_recv(), Err(oneshot::error::TryRecvError::Empty));
        cluster[next].transfer_leadership(next).await.unwrap();
        cluster.within("the old task to be dropped", run.2).await.unwrap_err();
        let old_token = run.1;
        run = cluster.within("the next task", runs.recv()).await.unwrap();
        assert!(run.0 == next && run.1 > old_token, "{run:?} after {old_token}");
    }
    for (name, task) in [("a", a), ("b", b), ("c", c)] {
        cluster.crash(name).await;
        assert!(matches!(cluster.within("the wait to end", task).await, Ok(Ok(None))));
    }
    assert!(run.2.await.is_err() && runs.is_empty());
}

#[tokio::test]
async fn the_token_shuts_out_a_leader_that_does_not_know_that_it_was_replaced() {
    let mut cluster = in_memory().start(3).await;
    let old = cut_off_an_unwitting_leader(&mut cluster).await;
    let token_on = async |name| cluster[name].while_leading(async |token| token).await.unwrap().unwrap();
    let new_token = cluster.within("a new leader's task", async {
        tokio::select! {
            token = token_on("b") => token,
            token = token_on("c") => token,
        }
    });
    let mut resource = Fenced::new(());
    resource.access(new_token.await).unwrap();
    resource.access(token_on(old).await).unwrap_err();
}

#[tokio::test]
async fn a_fault_ends_the_task_and_is_reported() {
    let cluster = in_memory().start(1).await;
    let node = &cluster["a"];
    let task = async |_| {
        node.write(Command::Panic).await.unwrap_err();
        std::future::pending::<()>().await
    };
    assert!(matches!(cluster.within("a fault", node.while_leading(task)).await, Err(Fault::Machine { .. })));
}
