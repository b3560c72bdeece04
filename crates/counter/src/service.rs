//! The `counter.v1` service, for clients in any language.

use crate::Counter;
use crate::v1::{AddRequest, GetRequest, Total, counter_server};
use regnal::Node;
use regnal::grpc::{Routes, read_error_status, write_error_status};
use tonic::{Request, Response, Status};

/// Describes `counter.v1` to tools that use reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!("descriptors.bin");

/// The `counter.v1` service, on `node`.
pub fn routes(node: &Node<Counter>) -> Routes {
    Routes::new(counter_server::CounterServer::new(Service(node.clone())))
}

struct Service(Node<Counter>);

#[tonic::async_trait]
impl counter_server::Counter for Service {
    async fn add(&self, request: Request<AddRequest>) -> Result<Response<Total>, Status> {
        let AddRequest { delta, request_key } = request.into_inner();
        let reply = match request_key.as_bytes() {
            [] => self.0.write(delta).await,
            key => self.0.write_keyed(key, delta).await,
        };
        let total =
            reply.map_err(write_error_status)?.map_err(|overflow| Status::out_of_range(overflow.to_string()))?;
        Ok(Total { total }.into())
    }

    async fn get(&self, _: Request<GetRequest>) -> Result<Response<Total>, Status> {
        Ok(Total { total: self.0.read(()).await.map_err(read_error_status)? }.into())
    }
}
