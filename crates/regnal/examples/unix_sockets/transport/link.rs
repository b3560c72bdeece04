//! The way out to one peer on one lane: a bounded queue, and a task that connects whenever it has packets.

use super::frame;
use regnal::transport::{Inbox, Lane, Packet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, sync::Arc, time::Duration};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufWriter};
use tokio::time::{sleep, timeout};
use tokio::{net::UnixStream, sync::mpsc};

const CONTROL_QUEUE_BYTES: usize = 4 << 20;
const BULK_QUEUE_BYTES: usize = 64 << 20;
const RECONNECT_PAUSE: Duration = Duration::from_millis(20);
/// A link with nothing to send for this long ends, so that former peers are forgotten.
const IDLE_LIMIT: Duration = Duration::from_secs(60);

/// Dropping it lets the task send what is queued, and end.
pub(super) struct Link {
    packets: mpsc::UnboundedSender<Packet>,
    queued_bytes: Arc<AtomicUsize>,
    max_bytes: usize,
}

struct Queue {
    packets: mpsc::UnboundedReceiver<Packet>,
    queued_bytes: Arc<AtomicUsize>,
}

impl Link {
    /// A link, and the task that serves it.
    pub(super) fn new(address: Arc<str>, lane: Lane, inbox: Arc<dyn Inbox>) -> (Link, impl Future<Output = ()>) {
        let ((sender, packets), queued_bytes) = (mpsc::unbounded_channel(), Arc::<AtomicUsize>::default());
        let max_bytes = if lane == Lane::Bulk { BULK_QUEUE_BYTES } else { CONTROL_QUEUE_BYTES };
        let link = Link { packets: sender, queued_bytes: queued_bytes.clone(), max_bytes };
        (link, Queue { packets, queued_bytes }.serve(address, inbox))
    }

    pub(super) fn is_open(&self) -> bool {
        !self.packets.is_closed()
    }

    /// Below the limit a packet of any size gets in, or the largest would never be sent.
    pub(super) fn push(&self, packet: Packet) {
        if self.queued_bytes.load(Relaxed) < self.max_bytes {
            self.queued_bytes.fetch_add(packet.weight(), Relaxed);
            // If the task has just ended, this packet is lost and the next makes a new link.
            let _ = self.packets.send(packet);
        }
    }
}

impl Queue {
    async fn serve(mut self, address: Arc<str>, inbox: Arc<dyn Inbox>) {
        while let Some(first) = self.next().await {
            let Err(error) = self.send_from(first, &address).await else { return };
            inbox.link_failed(&address, &error.to_string());
            // These would be stale by the time that the peer is back.
            for _ in 0..self.packets.len() {
                self.next().await;
            }
            sleep(RECONNECT_PAUSE).await;
        }
    }

    /// Sends on one connection, until that fails or the link ends.
    async fn send_from(&mut self, first: Packet, address: &str) -> io::Result<()> {
        let (mut reader, writer) = UnixStream::connect(address).await?.into_split();
        let (mut writer, mut next) = (BufWriter::new(writer), Some(first));
        while let Some(packet) = next {
            frame::write(&mut writer, &packet).await?;
            // Packets that are queued together leave in one write.
            if self.packets.is_empty() {
                writer.flush().await?;
            }
            next = tokio::select! {
                biased;
                next = self.next() => next,
                // The peer never writes. Seeing it leave now spares the first packet to its successor.
                _ = reader.read_u8() => return Err(io::Error::other("the peer closed the connection")),
            };
        }
        Ok(())
    }

    async fn next(&mut self) -> Option<Packet> {
        let packet = timeout(IDLE_LIMIT, self.packets.recv()).await.ok()??;
        self.queued_bytes.fetch_sub(packet.weight(), Relaxed);
        Some(packet)
    }
}
