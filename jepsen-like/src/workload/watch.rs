use super::{Append, History, Model, Worker, Workload, kv};
use crate::{Check, Settings};
use regnal::{Applied, Cause, Client, Position, ReadError, Start};
use regnal_kv::{Command, Edit, Kv, Query};
use serde_json::Value;
use std::{cell::Cell, cell::RefCell, collections::BTreeMap, time::Duration};

const NAME: &str = "one order";
/// After an error, which may come at once and again.
const PAUSE: Duration = Duration::from_millis(20);

/// [`Append`], while each client subscribes. All must see one order, with no gap, which is the order in the values.
#[derive(Debug, Default)]
pub struct Watch {
    append: Append,
    /// What each subscription delivered. A client begins another only if it is told that it has fallen behind.
    streams: RefCell<Vec<Vec<Delivery>>>,
    /// The clients that have yet to deliver the [`marker`].
    listening: Cell<usize>,
    is_finishing: Cell<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Delivery {
    position: Position,
    key: String,
    value: String,
}

/// Written after the last heal. A subscriber that has gone silent for good never delivers it.
fn marker() -> Command {
    Command::delete("marker")
}

impl Watch {
    /// Records deliveries up to the marker.
    async fn listen(&self, client: &Client<Kv>) {
        loop {
            let Ok(mut subscription) = client.subscribe(Start::Now).await else { continue };
            let stream = self.streams.borrow().len();
            self.streams.borrow_mut().push(Vec::new());
            loop {
                match subscription.next().await {
                    Ok(Applied { position, command: Command::Write(key, Edit::Append(value), _), .. }) => {
                        let delivery = Delivery { position, key: kv::text(&key), value: kv::text(&value) };
                        self.streams.borrow_mut()[stream].push(delivery);
                    }
                    Ok(applied) if applied.command == marker() => return,
                    Ok(_) => {}
                    Err(ReadError(Cause::Compacted { .. })) => break,
                    Err(_) => tokio::time::sleep(PAUSE).await,
                }
            }
        }
    }

    /// Ends if the client is tied to an address where no node is left, since membership changes use a spare one.
    async fn find_vacant(&self, client: &Client<Kv>) {
        let is_vacant =
            async || matches!(client.read_stale(Query::get("")).await, Err(ReadError(Cause::Unreachable(_))));
        while !(self.is_finishing.get() && is_vacant().await) {
            tokio::time::sleep(PAUSE).await;
        }
    }
}

impl Workload for Watch {
    const NAME: &str = "watch";
    const MODEL: Model = Append::MODEL;
    type Machine = Kv;

    fn new(_: &Settings) -> Watch {
        Watch::default()
    }

    fn idle_command() -> Command {
        Append::idle_command()
    }

    async fn step(&self, worker: &mut Worker<Kv>) {
        self.append.step(worker).await;
    }

    async fn finish(&self, worker: &mut Worker<Kv>) {
        self.is_finishing.set(true);
        while self.listening.get() > 0 {
            // Again and again, since a client may only now be subscribing.
            drop(worker.client().write(marker()).await);
            tokio::time::sleep(PAUSE).await;
        }
        self.append.finish(worker).await;
    }

    async fn state(&self, client: &Client<Kv>) -> Result<Value, ReadError> {
        self.append.state(client).await
    }

    async fn observe(&self, client: &Client<Kv>) {
        self.listening.update(|count| count + 1);
        tokio::select! {
            () = self.listen(client) => {}
            () = self.find_vacant(client) => {}
        }
        self.listening.update(|count| count - 1);
    }

    fn judge(&self, history: &History) -> Vec<Check> {
        let acknowledged = |f: &'static str| {
            let operations = history.operations().iter().filter(move |operation| &*operation.f == f);
            operations.filter_map(|it| Some((it.key.as_deref()?, it.acknowledgement()?.1.as_str()?)))
        };
        // The last read of each key wins, and `finish` made it after the last delivery.
        let (values, streams) = (acknowledged("get").collect(), self.streams.borrow());
        vec![match find_disorder(&streams, &values, acknowledged("append").count()) {
            Some(disorder) => Check::new(NAME, false, disorder),
            None => {
                let deliveries: usize = streams.iter().map(Vec::len).sum();
                Check::new(NAME, true, format!("{deliveries} deliveries to {} subscriptions", streams.len()))
            }
        }]
    }
}

fn find_disorder(streams: &[Vec<Delivery>], values: &BTreeMap<&str, &str>, appends: usize) -> Option<String> {
    let order: BTreeMap<_, _> = streams.iter().flatten().map(|delivery| (delivery.position, delivery)).collect();
    for (number, stream) in streams.iter().enumerate().filter(|(_, stream)| !stream.is_empty()) {
        let mut expected = order.range(stream[0].position..).map(|(_, &delivery)| delivery);
        let mut seen = BTreeMap::<&str, String>::new();
        for delivery in stream {
            let next = expected.next();
            if next != Some(delivery) {
                return Some(format!("subscription {number} strays\nit got {delivery:?}\nothers got {next:?}"));
            }
            seen.entry(&delivery.key).or_default().push_str(&delivery.value);
        }
        let is_stray = |(key, seen): &(&str, String)| !values.get(key).is_some_and(|value| value.contains(seen));
        if let Some((key, seen)) = seen.into_iter().find(is_stray) {
            let value = values.get(key).unwrap_or(&"");
            return Some(format!("subscription {number} strays on key {key:?}\nit got {seen}\nthe value is {value}"));
        }
    }
    (order.len() * 2 < appends).then(|| format!("only {} of {appends} appends were delivered", order.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each subscription's deliveries are written as their values' digits, which are also their positions.
    fn disorder(streams: &[&str], value: &str) -> Option<String> {
        let delivery = |digit: char| Delivery {
            position: format!("1.1.{digit}.0").parse().unwrap(),
            key: "k".into(),
            value: digit.into(),
        };
        let streams: Vec<_> = streams.iter().map(|stream| stream.chars().map(delivery).collect()).collect();
        find_disorder(&streams, &[("k", value)].into(), value.len())
    }

    #[test]
    fn subscribers_may_begin_and_end_anywhere_in_the_order() {
        assert_eq!(disorder(&["123", "2345", "", "5"], "123456"), None);
    }

    #[test]
    fn a_gap_a_repeat_a_swap_a_phantom_or_silence_fails() {
        for streams in [&["123", "13"][..], &["13", "13"], &["1223"], &["132"], &["1234"], &["", "1"]] {
            assert!(disorder(streams, "123").is_some(), "{streams:?}");
        }
    }
}
