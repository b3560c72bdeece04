//! Three etcd nodes with default settings, and as much of etcd's v3 API as the scenarios call.

use super::{Link, Store};
use crate::nodes::THREE;
use crate::rpc;
use anyhow::{Context, Result};
use bytes::Bytes;
use prost::Message;
use regnal_counter::{Processes, wait_until};
use std::{process::Command, time::Duration};
use tonic::codegen::http::uri::PathAndQuery;
use tonic::{Request, client::Grpc, transport::Channel};
use tonic_prost::ProstCodec;

const PROGRAM: &str = "etcd";
/// As in etcd's defaults.
const HEARTBEATS_IN_TIMEOUT: u128 = 10;

#[derive(Message)]
struct PutRequest {
    #[prost(bytes = "bytes", tag = 1)]
    key: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    value: Bytes,
}

#[derive(Message)]
struct RangeRequest {
    #[prost(bytes = "bytes", tag = 1)]
    key: Bytes,
}

#[derive(Message)]
struct RangeResponse {
    #[prost(message, repeated, tag = 2)]
    kvs: Vec<KeyValue>,
}

#[derive(Message)]
struct KeyValue {
    #[prost(bytes = "bytes", tag = 5)]
    value: Bytes,
}

#[derive(Message)]
struct StatusResponse {
    #[prost(message, required, tag = 1)]
    header: ResponseHeader,
    #[prost(uint64, tag = 4)]
    leader: u64,
}

#[derive(Message)]
struct ResponseHeader {
    #[prost(uint64, tag = 2)]
    member_id: u64,
}

pub(crate) fn check_installed() -> Result<()> {
    let version = Command::new(PROGRAM).arg("--version").output();
    version.map(drop).context("cannot run etcd; on Debian and Ubuntu, `apt-get install etcd-server` installs it")
}

pub(super) struct Etcd {
    processes: Processes,
    election_timeout: Option<Duration>,
}

/// The name under which a node's second port, for its peers, is reserved.
fn peer_port(name: &str) -> String {
    format!("{name}-peer")
}

impl Etcd {
    fn url(&self, port: &str) -> String {
        format!("http://{}", self.processes.address(port))
    }

    async fn agreed_leader(&self) -> Option<String> {
        let mut statuses = Vec::<StatusResponse>::new();
        for name in THREE {
            statuses.push(self.connect(name).await.ok()?.call("/etcdserverpb.Maintenance/Status", ()).await.ok()?);
        }
        let leads = |it: &StatusResponse| statuses.iter().all(|other| other.leader == it.header.member_id);
        statuses.iter().position(leads).map(|leader| THREE[leader].into())
    }
}

impl Store for Etcd {
    type Link = EtcdLink;

    fn start(election_timeout: Option<Duration>) -> Result<Etcd> {
        check_installed()?;
        let mut etcd = Etcd { processes: Processes::new(PROGRAM, &THREE)?, election_timeout };
        THREE.iter().try_for_each(|name| etcd.processes.reserve(&peer_port(name)))?;
        THREE.iter().try_for_each(|name| etcd.start_node(name))?;
        Ok(etcd)
    }

    fn start_node(&mut self, name: &str) -> Result<()> {
        let (for_clients, for_peers) = (self.url(name), self.url(&peer_port(name)));
        let members = THREE.map(|member| format!("{member}={}", self.url(&peer_port(member))));
        let mut flags = vec![
            format!("--name={name}"),
            format!("--data-dir={}", self.processes.data(name).display()),
            format!("--listen-client-urls={for_clients}"),
            format!("--advertise-client-urls={for_clients}"),
            format!("--listen-peer-urls={for_peers}"),
            format!("--initial-advertise-peer-urls={for_peers}"),
            format!("--initial-cluster={}", members.join(",")),
            // Or it would spend time on a warning for each slow call.
            "--logger=zap".into(),
            "--log-level=error".into(),
        ];
        if let Some(millis) = self.election_timeout.map(|timeout| timeout.as_millis()) {
            flags.push(format!("--election-timeout={millis}"));
            flags.push(format!("--heartbeat-interval={}", millis / HEARTBEATS_IN_TIMEOUT));
        }
        Ok(self.processes.start_as(name, &flags)?)
    }

    fn processes(&mut self) -> &mut Processes {
        &mut self.processes
    }

    async fn leader(&mut self) -> Result<String> {
        let probe = async || self.processes.check_running().err().map(Err).or(self.agreed_leader().await.map(Ok));
        Ok(wait_until("a leader that every etcd node follows", probe).await??)
    }

    async fn connect(&self, name: &str) -> Result<EtcdLink> {
        Ok(EtcdLink(Grpc::new(rpc::connect(self.processes.address(name)).await?)))
    }
}

#[derive(Clone)]
pub(super) struct EtcdLink(Grpc<Channel>);

impl EtcdLink {
    async fn call<R: Message + Default + 'static>(
        &mut self,
        method: &'static str,
        request: impl Message + 'static,
    ) -> Result<R> {
        self.0.ready().await?;
        let response = self.0.unary(Request::new(request), PathAndQuery::from_static(method), ProstCodec::default());
        Ok(response.await?.into_inner())
    }
}

impl Link for EtcdLink {
    async fn put(&mut self, key: Bytes, value: Bytes) -> Result<()> {
        self.call("/etcdserverpb.KV/Put", PutRequest { key, value }).await
    }

    async fn get(&mut self, key: Bytes) -> Result<Option<Bytes>> {
        let mut response: RangeResponse = self.call("/etcdserverpb.KV/Range", RangeRequest { key }).await?;
        Ok(response.kvs.pop().map(|row| row.value))
    }
}
