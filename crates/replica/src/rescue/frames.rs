//! A stream of bytes in checksummed frames, written and read with no length known in advance.
//!
//! A frame is its length, its bytes, and the CRC32C of every length and byte so far, so frames cannot be
//! dropped or swapped either. An empty frame is the last.

use super::RescueError;
use std::io::{self, BufRead, Read, Write};

const MAX_FRAME_BYTES: usize = 256 << 10;

pub(super) struct FrameWriter<W> {
    out: W,
    frame: Vec<u8>,
    checksum: u32,
}

impl<W: Write> FrameWriter<W> {
    pub(super) fn new(out: W) -> FrameWriter<W> {
        FrameWriter { out, frame: Vec::new(), checksum: 0 }
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        if !self.frame.is_empty() {
            self.end_frame()?;
        }
        self.end_frame()?;
        self.out.flush()
    }

    fn end_frame(&mut self) -> io::Result<()> {
        let length = (self.frame.len() as u32).to_le_bytes();
        self.checksum = extend(self.checksum, length, &self.frame);
        let written = self.out.write_all(&[&length[..], &self.frame, &self.checksum.to_le_bytes()].concat());
        self.frame.clear();
        written
    }
}

impl<W: Write> Write for FrameWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.frame.len() == MAX_FRAME_BYTES {
            self.end_frame()?;
        }
        self.frame.write(&bytes[..bytes.len().min(MAX_FRAME_BYTES - self.frame.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Gives only bytes that have passed their checksum. Its errors hold a [`RescueError`].
pub(super) struct FrameReader<R> {
    from: R,
    /// How far into the file it has read.
    offset: u64,
    frame: Vec<u8>,
    consumed: usize,
    checksum: u32,
    is_over: bool,
}

impl<R: Read> FrameReader<R> {
    pub(super) fn new(from: R, offset: u64) -> FrameReader<R> {
        FrameReader { from, offset, frame: Vec::new(), consumed: 0, checksum: 0, is_over: false }
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    fn take(&mut self, length: usize) -> Result<Vec<u8>, RescueError> {
        let mut bytes = Vec::new();
        self.offset += self.from.by_ref().take(length as u64).read_to_end(&mut bytes)? as u64;
        if bytes.len() == length { Ok(bytes) } else { Err(RescueError::Truncated(self.offset)) }
    }

    fn take_word(&mut self) -> Result<[u8; 4], RescueError> {
        Ok(self.take(4)?.try_into().expect("four bytes were taken"))
    }

    fn next_frame(&mut self) -> Result<(), RescueError> {
        let start = self.offset;
        let altered = |how| RescueError::Altered(format!("the frame at byte {start} {how}"));
        let length = self.take_word()?;
        if u32::from_le_bytes(length) as usize > MAX_FRAME_BYTES {
            return Err(altered("has an impossible length"));
        }
        let frame = self.take(u32::from_le_bytes(length) as usize)?;
        self.checksum = extend(self.checksum, length, &frame);
        if self.take_word()? != self.checksum.to_le_bytes() {
            return Err(altered("fails its checksum"));
        }
        if frame.is_empty() && io::copy(&mut self.from.by_ref().take(1), &mut io::sink())? > 0 {
            return Err(altered("is the last, and more bytes follow it"));
        }
        (self.is_over, self.frame, self.consumed) = (frame.is_empty(), frame, 0);
        Ok(())
    }
}

impl<R: Read> BufRead for FrameReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.consumed == self.frame.len() && !self.is_over {
            self.next_frame().map_err(io::Error::other)?;
        }
        Ok(&self.frame[self.consumed..])
    }

    fn consume(&mut self, amount: usize) {
        self.consumed += amount;
    }
}

impl<R: Read> Read for FrameReader<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(into)?;
        self.consume(amount);
        Ok(amount)
    }
}

fn extend(checksum: u32, length: [u8; 4], frame: &[u8]) -> u32 {
    crc32c::crc32c_append(crc32c::crc32c_append(checksum, &length), frame)
}
