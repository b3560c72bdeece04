//! The generated code is committed, so that nobody needs `protoc`.

use std::{env, fs, path::Path};

const HEADER: &str = "// @generated from proto/counter/v1 by `REGENERATE=1 cargo test -p regnal-counter generated`.\n";

#[test]
fn the_code_matches_the_proto_file() {
    let (package, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let descriptors = protox::compile(["counter/v1/counter.proto"], [package.join("../../proto")]).unwrap();
    let encoded = prost::Message::encode_to_vec(&descriptors);
    tonic_prost_build::configure()
        .emit_rerun_if_changed(false)
        .out_dir(folder.path())
        .compile_fds(descriptors)
        .unwrap();
    let code = HEADER.to_owned() + &fs::read_to_string(folder.path().join("counter.v1.rs")).unwrap();
    for (file, fresh) in [("src/v1.rs", code.into_bytes()), ("src/descriptors.bin", encoded)] {
        if env::var_os("REGENERATE").is_some() {
            fs::write(package.join(file), &fresh).unwrap();
        }
        assert!(fs::read(package.join(file)).unwrap() == fresh, "{file} is stale: run again with REGENERATE=1");
    }
}
