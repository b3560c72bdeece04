//! Subscribers that count the commands that they are given.

use crate::load::seconds_since;
use crate::machines::Counting;
use anyhow::{Result, ensure};
use regnal::{Cause, Node, ReadError, Start, Subscription};
use regnal_counter::wait_until;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;
use tokio::task::JoinHandle;

pub(super) struct Subscribers(Vec<Subscriber>);

struct Subscriber {
    seen: Arc<AtomicU64>,
    task: JoinHandle<ReadError>,
}

impl Subscribers {
    pub(super) async fn start<M: Counting>(node: &Node<M>, count: u16) -> Result<Subscribers> {
        let mut subscribers = Vec::new();
        for _ in 0..count {
            let (subscription, seen) = (node.subscribe(Start::Now).await?, Arc::<AtomicU64>::default());
            subscribers.push(Subscriber { task: tokio::spawn(follow(subscription, seen.clone())), seen });
        }
        Ok(Subscribers(subscribers))
    }

    /// Waits until each has seen all the writes. One that fell behind the history is counted as lost.
    pub(super) async fn finish(self, writes: u64) -> Result<Value> {
        let (began, count, mut lost) = (Instant::now(), self.0.len(), 0);
        for Subscriber { seen, task } in self.0 {
            let is_done = async || (task.is_finished() || seen.load(Relaxed) >= writes).then_some(());
            wait_until("a subscriber to see every write", is_done).await?;
            if task.is_finished() {
                let error = task.await?;
                ensure!(matches!(error.0, Cause::Compacted { .. }), "a subscriber failed: {error}");
                lost += 1;
            } else {
                task.abort();
                ensure!(seen.load(Relaxed) == writes, "a subscriber saw {seen:?} of {writes} writes");
            }
        }
        Ok(json!({ "subscribers": count, "subscribers_lost": lost, "subscriber_lag_seconds": seconds_since(began) }))
    }
}

async fn follow<M: Counting>(mut subscription: Subscription<M>, seen: Arc<AtomicU64>) -> ReadError {
    let mut count = 0;
    loop {
        if let Err(error) = subscription.next().await {
            return error;
        }
        count += 1;
        seen.store(count, Relaxed);
    }
}
