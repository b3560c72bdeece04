use super::attempt;
use crate::generated::admin_service_server::AdminService;
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use regnal_node::{RawNode, ReadError};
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
        Ok(attempt(&self.0, Some(Kind::Change(request.into_inner()))).await.into())
    }

    type BackupStream = BoxStream<'static, Result<proto::BackupChunk, Status>>;

    async fn backup(&self, _: Request<proto::Empty>) -> Result<Response<Self::BackupStream>, Status> {
        let chunks =
            self.0.backup().await.map_err(unavailable)?.into_stream().map_ok(|data| proto::BackupChunk { data });
        Ok(chunks.map_err(|error| Status::aborted(error.to_string())).boxed().into())
    }

    async fn take_snapshot(&self, _: Request<proto::Empty>) -> Result<Response<proto::SnapshotTaken>, Status> {
        Ok(proto::SnapshotTaken { index: self.0.snapshot().await.map_err(unavailable)?.0 }.into())
    }

    async fn transfer(&self, request: Request<proto::TransferRequest>) -> Result<Response<proto::Response>, Status> {
        Ok(attempt(&self.0, Some(Kind::Transfer(request.into_inner()))).await.into())
    }
}

fn unavailable(ReadError(cause): ReadError) -> Status {
    Status::unavailable(cause.to_string())
}
