use std::time::Duration;

/// The one source of chance in a run. It draws the same values on every platform.
pub(crate) struct Dice(fastrand::Rng);

/// Once in this many times. Zero is never.
pub(crate) type OneIn = u32;

impl Dice {
    pub(crate) fn new(seed: u64) -> Dice {
        Dice(fastrand::Rng::with_seed(mix(0, seed)))
    }

    pub(crate) fn number(&mut self) -> u64 {
        self.0.u64(..)
    }

    pub(crate) fn one_in(&mut self, odds: OneIn) -> bool {
        odds != 0 && self.0.u32(..odds) == 0
    }

    pub(crate) fn below(&mut self, limit: usize) -> usize {
        self.0.u64(..limit as u64) as usize
    }

    pub(crate) fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    pub(crate) fn choose<T>(&mut self, mut options: impl Iterator<Item = T> + Clone) -> Option<T> {
        let count = options.clone().count();
        options.nth(self.below(count.max(1)))
    }

    /// From nothing up to `span`.
    pub(crate) fn within(&mut self, span: Duration) -> Duration {
        Duration::from_nanos(self.0.u64(..=span.as_nanos() as u64))
    }

    /// From a half to one and a half times `span`.
    pub(crate) fn around(&mut self, span: Duration) -> Duration {
        let nanos = span.as_nanos() as u64;
        Duration::from_nanos(nanos / 2 + self.0.u64(..=nanos))
    }
}

/// Folds a value into a hash.
pub(crate) fn mix(hash: u64, value: u64) -> u64 {
    let mixed = (hash.rotate_left(23) ^ value).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ (mixed >> 29)
}
