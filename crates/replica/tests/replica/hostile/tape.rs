/// Choices, read off the input. Past its end they are all zero.
pub(super) struct Tape<'a>(pub(super) &'a [u8]);

impl<'a> Tape<'a> {
    pub(super) fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        usize::from(self.byte()) % bound.max(1)
    }

    pub(super) fn seed(&mut self) -> u64 {
        u32::from_le_bytes([(); 4].map(|()| self.byte())).into()
    }

    fn bytes(&mut self, length: usize) -> &'a [u8] {
        self.0.split_off(..length.min(self.0.len())).unwrap_or_default()
    }

    /// `bytes` with a few edits. What is appended to a message overrides its fields, or adds to them.
    pub(super) fn edit(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for _ in 0..self.below(4) {
            let at = usize::from(u16::from_le_bytes([self.byte(), self.byte()])) % bytes.len().max(1);
            let length = self.below(24);
            match (self.below(8), bytes.get_mut(at)) {
                (0..3, Some(byte)) => *byte = byte.wrapping_add(length as u8 % 5).wrapping_sub(2),
                (3 | 4, Some(byte)) => *byte = self.byte(),
                (5, _) => drop(bytes.splice(at..at, self.bytes(length).iter().copied())),
                (6, _) => bytes.truncate(at),
                _ => bytes.extend(self.bytes(length)),
            }
        }
        bytes
    }
}
