//! What the workloads on the key-value example share. Its state is on disk.

use super::Mishap;
use regnal::{Client, ReadError};
use regnal_kv::{Answer, Command, Kv, Query};
use serde_json::Value;

pub(super) fn idle_command() -> Command {
    Command::delete("idle")
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

pub(super) fn value(answer: Answer) -> Option<String> {
    answer.value().map(|bytes| text(&bytes))
}

/// Applies `command`, and gives `value` for the `ok` event.
pub(super) async fn apply(client: &Client<Kv>, command: Command, value: Value) -> Result<Value, Mishap> {
    client.write(command).await?.map(|_| value).map_err(|refusal| Mishap::Failed(refusal.to_string()))
}

pub(super) async fn all_rows(client: &Client<Kv>) -> Result<Value, ReadError> {
    let (mut all, mut after) = (serde_json::Map::new(), None);
    loop {
        let rows = client.read_stale(Query::List { prefix: "".into(), after }).await?.rows();
        let Some((last, _)) = rows.last() else { return Ok(all.into()) };
        after = Some(last.clone());
        all.extend(rows.iter().map(|(key, value)| (text(key), text(value).into())));
    }
}
