//! What nodes write in their logs.

use parking_lot::Mutex;
use regnal_tests::{on_grpc, steady};
use std::{io, sync::Arc};
use tracing_subscriber::util::SubscriberInitExt;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn the_transports_warnings_name_their_node() {
    let (builder, log) = (on_grpc().tune(steady), Log::default());
    let writer = log.clone();
    let _on_this_thread = tracing_subscriber::fmt().with_ansi(false).with_writer(move || writer.clone()).set_default();
    let mut cluster = builder.start(3).await;
    cluster.crash("c").await;
    let warning = format!("cannot reach a peer node=a address={:?}", cluster.peer("c").address);
    cluster.wait_until("a warning", async || String::from_utf8_lossy(&log.0.lock()).contains(&warning)).await;
    cluster.finish().await;
}
