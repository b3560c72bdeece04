//! The generated code is committed, so that users need no `protoc`.
//! After changing `proto/`, rewrite it with `REGENERATE=1 cargo test -p regnal-grpc generated`.

use std::{env, fs, path::Path};
use tonic_prost_build::{Config, configure};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const HEADER: &str = "// @generated from proto/regnal/v1 by `REGENERATE=1 cargo test -p regnal-grpc generated`.\n";

/// The messages that `wire::List` stands in for.
const LISTS: &str = "AppliedBatches Entries Eras Peers Members Seats Steps FollowerStatuses PeerErrors \
    SessionStates KeptReplies KeyedReplies";

fn check(file: &str, services: bool, mut config: Config) {
    let root = Path::new(ROOT);
    let descriptors = protox::compile(["regnal/v1/raft.proto"], [root.join("proto")]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    if services {
        config.service_generator(configure().build_transport(false).service_generator());
    }
    config.out_dir(folder.path()).compile_fds(descriptors).unwrap();
    let code = HEADER.to_owned() + &fs::read_to_string(folder.path().join("regnal.v1.rs")).unwrap();
    compare(file, code.as_bytes());
}

fn compare(file: &str, fresh: &[u8]) {
    let path = Path::new(ROOT).join(file);
    if env::var_os("REGENERATE").is_some() {
        fs::write(&path, fresh).unwrap();
    }
    assert!(fs::read(path).unwrap() == fresh, "{file} is stale: run again with REGENERATE=1");
}

#[test]
fn descriptors_for_reflection_match_the_proto_files() {
    let mut compiler = protox::Compiler::new([Path::new(ROOT).join("proto")]).unwrap();
    compiler.include_imports(true).open_file("regnal/v1/raft.proto").unwrap();
    compare("crates/grpc/src/descriptors.bin", &compiler.encode_file_descriptor_set());
}

#[test]
fn messages_match_the_proto_files() {
    let mut config = Config::new();
    config.bytes(["."]);
    // Rare and large, so they would make every packet and entry larger.
    for field in ["Entry.payload.membership", "Raft.body.offer", "Packet.Greeting.report"] {
        config.boxed(format!(".regnal.v1.{field}"));
    }
    for list in LISTS.split(' ') {
        config.extern_path(format!(".regnal.v1.{list}"), format!("crate::wire::list::named::{list}"));
    }
    check("crates/replica/src/wire/proto.rs", false, config);
}

#[test]
fn services_match_the_proto_files() {
    let mut config = Config::new();
    config.extern_path(".regnal.v1", "::regnal_replica::wire::proto");
    check("crates/grpc/src/generated.rs", true, config);
}
