//! Puts and gets, by callers that each have a key of their own.

use super::{Args, Link, Store};
use crate::load::{self, Call, Shape};
use crate::nodes::THREE;
use anyhow::{Result, ensure};
use bytes::Bytes;
use serde_json::Value;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokio::task::JoinSet;

/// A caller's key, and how often it has been written.
struct Row {
    key: Bytes,
    payload: Vec<u8>,
    puts: AtomicU64,
}

impl Row {
    fn all(shape: Shape) -> Vec<Arc<Row>> {
        let row =
            |caller| Row { key: format!("{caller:08}").into(), payload: shape.payload_of(caller), puts: 0.into() };
        (0..shape.clients as usize).map(row).map(Arc::new).collect()
    }

    /// It begins with the count of puts, so a replica that lacks the last one has another value.
    fn value(&self, puts: u64) -> Bytes {
        let mut value = self.payload.clone();
        value.iter_mut().zip(puts.to_le_bytes()).for_each(|(byte, count)| *byte = count);
        value.into()
    }
}

struct Putter<L>(L, Arc<Row>);

impl<L: Link> Call for Putter<L> {
    async fn call(&mut self) -> Result<()> {
        let puts = self.1.puts.fetch_add(1, Relaxed) + 1;
        self.0.put(self.1.key.clone(), self.1.value(puts)).await
    }
}

struct Getter<L> {
    link: L,
    key: Bytes,
    expected: Bytes,
}

impl<L> Getter<L> {
    fn new(link: L, row: &Row) -> Getter<L> {
        Getter { link, key: row.key.clone(), expected: row.value(row.puts.load(Relaxed)) }
    }
}

impl<L: Link> Call for Getter<L> {
    async fn call(&mut self) -> Result<()> {
        let found = self.link.get(self.key.clone()).await?;
        ensure!(found.as_ref() == Some(&self.expected), "{:?} does not have the value of its last put", self.key);
        Ok(())
    }
}

async fn call_each_once(callers: impl Iterator<Item = impl Call>) -> Result<()> {
    let calls: JoinSet<_> = callers.map(|mut caller| async move { caller.call().await }).collect();
    calls.join_all().await.into_iter().collect()
}

/// Gives the store, and each caller's link.
async fn start<S: Store>(args: &Args) -> Result<(S, Vec<S::Link>)> {
    let mut store = S::start(None)?;
    let leader = store.leader().await?;
    let links = args.connect(async || store.connect(args.target(&leader)).await).await?;
    Ok((store, links))
}

pub(super) async fn puts<S: Store>(args: &Args) -> Result<Value> {
    let ((store, links), rows) = (start::<S>(args).await?, Row::all(args.shape));
    let putter = |caller: usize| Putter(links[caller].clone(), rows[caller].clone());
    let measured = load::measure(args.shape.for_slow_calls(), putter).await?;
    for name in THREE {
        let link = store.connect(name).await?;
        call_each_once(rows.iter().map(|row| Getter::new(link.clone(), row))).await?;
    }
    Ok(measured.report)
}

pub(super) async fn gets<S: Store>(args: &Args) -> Result<Value> {
    let ((_store, links), rows) = (start::<S>(args).await?, Row::all(args.shape));
    call_each_once(links.iter().zip(&rows).map(|(link, row)| Putter(link.clone(), row.clone()))).await?;
    let getter = |caller: usize| Getter::new(links[caller].clone(), &rows[caller]);
    Ok(load::measure(args.shape.for_slow_calls(), getter).await?.report)
}
