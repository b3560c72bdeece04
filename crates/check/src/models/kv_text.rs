//! Strings of any length as small, copyable states.

/// A string, known by the readings that start with it. All the strings that start none are one state, since
/// only a `put` can make the key readable again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Text {
    first: usize,
    end: usize,
    len: usize,
}

impl Text {
    pub(super) const UNSEEN: Text = Text { first: 0, end: 0, len: 0 };

    pub(super) fn len(self) -> usize {
        self.len
    }

    pub(super) fn is_prefix_of(self, other: Text) -> bool {
        (self.first..self.end).contains(&other.first) && self.len <= other.len
    }
}

/// The distinct values that `get`s returned, sorted so that those with a common prefix are neighbours.
#[derive(Debug)]
pub(super) struct Readings(Vec<Box<[u8]>>);

impl Readings {
    pub(super) fn new(mut values: Vec<&[u8]>) -> Self {
        values.sort_unstable();
        values.dedup();
        Self(values.into_iter().map(Box::from).collect())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(|value| &**value)
    }

    pub(super) fn empty_text(&self) -> Text {
        Text { first: 0, end: self.0.len(), len: 0 }
    }

    pub(super) fn text(&self, value: &[u8]) -> Text {
        self.append(self.empty_text(), value)
    }

    pub(super) fn append(&self, text: Text, suffix: &[u8]) -> Text {
        let readings = &self.0[text.first..text.end];
        let skipped = readings.partition_point(|value| &value[text.len..] < suffix);
        let matching = readings[skipped..].partition_point(|value| value[text.len..].starts_with(suffix));
        let first = text.first + skipped;
        if matching == 0 { Text::UNSEEN } else { Text { first, end: first + matching, len: text.len + suffix.len() } }
    }
}
