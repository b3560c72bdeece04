//! gRPC reflection, which lets tools such as `grpcurl` call a node without its `.proto` files.

use tonic::service::Routes;
use tonic_reflection::server::Builder;

const OURS: &[u8] = include_bytes!("../descriptors.bin");

/// Some bytes are not an encoded `FileDescriptorSet`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the descriptors for reflection cannot be read: {0}")]
pub struct BadDescriptors(String);

/// Both versions of the service, since tools differ in which they ask for.
pub(super) fn routes(users: &[&[u8]]) -> Result<Routes, BadDescriptors> {
    let builder = || {
        let sets = [OURS, tonic_health::pb::FILE_DESCRIPTOR_SET].into_iter().chain(users.iter().copied());
        sets.fold(Builder::configure(), Builder::register_encoded_file_descriptor_set)
    };
    let bad = |error: tonic_reflection::server::Error| BadDescriptors(error.to_string());
    Ok(Routes::new(builder().build_v1().map_err(bad)?).add_service(builder().build_v1alpha().map_err(bad)?))
}
