//! What a client and a node tell each other, in metadata, before any attempt is sent.

use regnal_replica::{ClusterId, wire::WIRE_VERSION};
use tonic::Status;
use tonic::metadata::{MetadataMap, MetadataValue};

const VERSION_KEY: &str = "regnal-version";
const MACHINE_KEY: &str = "regnal-machine-bin";
const CLUSTER_KEY: &str = "regnal-cluster";

pub(crate) fn introduce_client(metadata: &mut MetadataMap, machine: &str) {
    metadata.insert(VERSION_KEY, WIRE_VERSION.into());
    metadata.insert_bin(MACHINE_KEY, MetadataValue::from_bytes(machine.as_bytes()));
}

/// Refuses with `FAILED_PRECONDITION`, which tells the client that trying again is no use. Says whether the
/// client may write and read: one that names no machine may not.
pub(crate) fn check_client(metadata: &MetadataMap, machine: &str) -> Result<bool, Status> {
    let version = metadata.get(VERSION_KEY).and_then(|version| version.to_str().ok()).unwrap_or("none");
    if version.parse() != Ok(WIRE_VERSION) {
        let why = format!("the client has wire version {version}, and the node knows only version {WIRE_VERSION}");
        return Err(Status::failed_precondition(why));
    }
    let wanted = metadata.get_bin(MACHINE_KEY).and_then(|name| name.to_bytes().ok()).unwrap_or_default();
    if wanted != machine && !wanted.is_empty() {
        let why = format!("the node runs the state machine {machine:?}, not {:?}", String::from_utf8_lossy(&wanted));
        return Err(Status::failed_precondition(why));
    }
    Ok(!wanted.is_empty())
}

pub(crate) fn introduce_node(metadata: &mut MetadataMap, cluster: Option<ClusterId>) {
    if let Some(cluster) = cluster {
        metadata.insert(CLUSTER_KEY, cluster.to_string().parse().expect("hex digits are ASCII"));
    }
}

pub(crate) fn cluster_of_node(metadata: &MetadataMap) -> Option<ClusterId> {
    metadata.get(CLUSTER_KEY)?.to_str().ok()?.parse().ok()
}
