use super::attempt;
use crate::generated::admin_service_server::AdminService;
use regnal_node::RawNode;
use regnal_replica::wire::proto::request::Kind;
use regnal_replica::wire::{Convert, proto};
use tonic::{Request, Response, Status};

pub(super) struct Admin(pub(super) RawNode);

#[tonic::async_trait]
impl AdminService for Admin {
    async fn get_status(&self, _: Request<proto::Empty>) -> Result<Response<proto::Status>, Status> {
        Ok(self.0.status().await.to_proto().into())
    }

    async fn change(&self, request: Request<proto::ChangeRequest>) -> Result<Response<proto::Response>, Status> {
        let (_, response) = attempt(&self.0, Some(Kind::Change(request.into_inner())));
        Ok(response.await.into())
    }

    async fn transfer(&self, request: Request<proto::TransferRequest>) -> Result<Response<proto::Response>, Status> {
        let (_, response) = attempt(&self.0, Some(Kind::Transfer(request.into_inner())));
        Ok(response.await.into())
    }
}
