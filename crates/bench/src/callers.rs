//! Callers of a machine that counts bytes.

use crate::load::Call;
use crate::machines::Counting;
use anyhow::{Result, ensure};
use regnal::{Client, Node};
use serde_bytes::ByteBuf;

/// Writes a fresh copy of its payload, through a [`Node`] or a [`Client`].
pub(crate) struct Writer<T>(pub(crate) T, pub(crate) Vec<u8>);

impl<M: Counting> Call for Writer<Node<M>> {
    async fn call(&mut self) -> Result<()> {
        self.0.write(ByteBuf::from(&self.1[..]).into()).await?;
        Ok(())
    }
}

impl<M: Counting> Call for Writer<Client<M>> {
    async fn call(&mut self) -> Result<()> {
        self.0.write(ByteBuf::from(&self.1[..]).into()).await?;
        Ok(())
    }
}

/// Reads a machine that was sent one byte.
pub(crate) struct Reader<M>(pub(crate) Node<M>);

impl<M: Counting> Call for Reader<M> {
    async fn call(&mut self) -> Result<()> {
        ensure!(M::total(self.0.read(()).await?) == 1, "a read missed the write before it");
        Ok(())
    }
}
