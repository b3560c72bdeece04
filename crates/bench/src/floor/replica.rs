//! A process that syncs a stream of batches and says how far it is, and the way to call it.

use super::store::Store;
use crate::rpc::{self, WINDOW_BYTES};
use anyhow::Result;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use regnal_counter::wait_until;
use std::{convert::Infallible, future::ready, net::SocketAddr, path::PathBuf, sync::Arc};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::codegen::http::{self, uri::PathAndQuery};
use tonic::transport::{Server, server::TcpIncoming};
use tonic::{Request, Response, Status, Streaming, body::Body};
use tonic_prost::ProstCodec;
use tower::service_fn;

const MAX_FRAMES_IN_SYNC: usize = 64;
const HTTP2_FRAME_BYTES: u32 = 1 << 20;

#[derive(prost::Message)]
pub(super) struct Frame {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    pub(super) batches: Vec<Bytes>,
}

#[derive(prost::Message)]
pub(super) struct Ack {
    #[prost(uint64, tag = 1)]
    pub(super) synced: u64,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long)]
    listen: SocketAddr,
    #[arg(long)]
    data: PathBuf,
}

/// Serves until stdin closes.
pub(crate) async fn run(Args { listen, data }: Args) -> Result<()> {
    let store = Arc::new(Mutex::new(Store::create(&data)?));
    let service = service_fn(move |request: http::Request<Body>| {
        let store = store.clone();
        let append = service_fn(move |frames: Request<Streaming<Frame>>| {
            ready(Ok::<_, Status>(Response::new(acknowledge(store.clone(), frames.into_inner()))))
        });
        let mut grpc = tonic::server::Grpc::new(ProstCodec::default()).max_decoding_message_size(usize::MAX);
        async move { Ok::<_, Infallible>(grpc.streaming(append, request).await) }
    });
    let server =
        Server::builder().initial_stream_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES);
    let incoming = TcpIncoming::bind(listen)?.with_nodelay(Some(true));
    tokio::select! {
        served = server.max_frame_size(HTTP2_FRAME_BYTES).serve_with_incoming(service, incoming) => Ok(served?),
        _ = tokio::task::spawn_blocking(|| std::io::stdin().lines().count()) => Ok(()),
    }
}

/// It syncs on the runtime's own thread, which has nothing else to do, and so saves two wake-ups.
fn acknowledge(store: Arc<Mutex<Store>>, frames: Streaming<Frame>) -> impl Stream<Item = Result<Ack, Status>> {
    frames.ready_chunks(MAX_FRAMES_IN_SYNC).map(move |frames| {
        let frames = frames.into_iter().collect::<Result<Vec<_>, _>>()?;
        let synced = store.lock().append(frames.into_iter().flat_map(|frame| frame.batches));
        Ok(Ack { synced: synced.map_err(|error| Status::internal(error.to_string()))? })
    })
}

/// Waits for a replica to listen, and opens its stream.
pub(super) async fn connect(address: &str) -> Result<(UnboundedSender<Frame>, Streaming<Ack>)> {
    let channel = wait_until("a replica to listen", async || rpc::connect(address).await.ok()).await?;
    let (mut grpc, (sender, frames)) = (tonic::client::Grpc::new(channel), unbounded_channel());
    grpc.ready().await?;
    let request = Request::new(UnboundedReceiverStream::new(frames));
    let acks = grpc.streaming(request, PathAndQuery::from_static("/floor.Replica/Append"), ProstCodec::default());
    Ok((sender, acks.await?.into_inner()))
}
