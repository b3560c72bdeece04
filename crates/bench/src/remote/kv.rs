//! Three `regnal-kv` nodes with default settings, called through [`Client`].

use super::{Link, Store};
use crate::nodes::{self, THREE};
use anyhow::Result;
use bytes::Bytes;
use regnal::Client;
use regnal_counter::Processes;
use regnal_kv::{Command, Kv, Query};
use std::time::Duration;

pub(super) struct RegnalKv(Processes);

impl Store for RegnalKv {
    type Link = Client<Kv>;

    fn start(election_timeout: Option<Duration>) -> Result<RegnalKv> {
        let mut processes = nodes::plan("regnal-kv", &THREE)?;
        if let Some(timeout) = election_timeout {
            processes.add_flags(&[&format!("--election-timeout={}ms", timeout.as_millis())]);
        }
        THREE.iter().try_for_each(|name| processes.start(name))?;
        Ok(RegnalKv(processes))
    }

    fn start_node(&mut self, name: &str) -> Result<()> {
        Ok(self.0.start(name)?)
    }

    fn processes(&mut self) -> &mut Processes {
        &mut self.0
    }

    async fn leader(&mut self) -> Result<String> {
        Ok(self.0.leader().await?.name.to_string())
    }

    async fn connect(&self, name: &str) -> Result<Client<Kv>> {
        Ok(Client::new(self.0.address(name))?)
    }
}

impl Link for Client<Kv> {
    async fn put(&mut self, key: Bytes, value: Bytes) -> Result<()> {
        self.write(Command::put(key, value)).await??;
        Ok(())
    }

    async fn get(&mut self, key: Bytes) -> Result<Option<Bytes>> {
        Ok(self.read(Query::get(key)).await?.value())
    }
}
