//! A packet on a stream: its length in four bytes, and then its encoding.

use regnal::transport::{MAX_PACKET_BYTES, Packet, wire::Wire};
use std::io;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub(super) async fn write(stream: &mut (impl AsyncWrite + Unpin), packet: &Packet) -> io::Result<()> {
    let bytes = packet.encode();
    stream.write_u32(within_limit(bytes.len())?).await?;
    stream.write_all(&bytes).await
}

pub(super) async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Packet> {
    let length = within_limit(stream.read_u32().await? as usize)?;
    let mut bytes = vec![0; length as usize];
    stream.read_exact(&mut bytes).await?;
    Packet::decode(bytes.into()).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

fn within_limit(length: usize) -> io::Result<u32> {
    if length > MAX_PACKET_BYTES {
        let why = format!("a packet of {length} bytes is over the limit of {MAX_PACKET_BYTES}");
        return Err(io::Error::new(io::ErrorKind::InvalidData, why));
    }
    Ok(length as u32)
}
