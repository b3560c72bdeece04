//! The network and the disks that users run on.

use regnal_grpc::{GrpcTransport, Routes, Security, Services};
use regnal_node::testing::{Disk, Network};
use regnal_node::{RawNode, transport::Transport};
use regnal_replica::store::{LogStore, StoreError};
use regnal_rocksdb::RocksStore;
use std::hash::{BuildHasher, RandomState};
use std::{collections::BTreeMap, error::Error};

/// gRPC on loopback, with the client and admin services.
#[derive(Default)]
pub struct Loopback {
    unserved: BTreeMap<String, Services>,
}

/// Linux has a whole block of loopback addresses. On one of its own, a node that is down keeps its port
/// from other tests.
fn new_address() -> String {
    let [a, b, c, ..] = RandomState::new().hash_one(()).to_le_bytes().map(|byte| byte % 250 + 1);
    if cfg!(target_os = "linux") { format!("127.{a}.{b}.{c}:0") } else { "127.0.0.1:0".into() }
}

impl Network for Loopback {
    fn listen(&mut self, address: Option<&str>) -> Result<(Box<dyn Transport>, String), Box<dyn Error + Send + Sync>> {
        let transport = GrpcTransport::bind(&address.map_or_else(new_address, str::to_owned), Security::default())?;
        let address = transport.local_addr().to_string();
        self.unserved.insert(address.clone(), transport.services());
        Ok((Box::new(transport), address))
    }

    fn serve(&mut self, address: &str, node: &RawNode) {
        self.unserved.remove(address).expect("it was listening").serve(node, Routes::default());
    }
}

/// RocksDB in a temporary folder.
pub struct Folder(tempfile::TempDir);

impl Default for Folder {
    fn default() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }
}

impl Disk for Folder {
    fn open(&self) -> Result<Box<dyn LogStore>, StoreError> {
        Ok(Box::new(RocksStore::open(self.0.path())?))
    }
}
