//! Work that waits its turn, bounded by time. Under lasting overload, a queue that is bounded only in bytes
//! serves each call after its caller has given up.

use std::{collections::VecDeque, time::Duration};
use tokio::time::Instant;

/// While the oldest item has waited this long, a new one has little hope, and is better refused at once.
const CLOSING_WAIT: Duration = Duration::from_millis(250);
/// By then its client is about to ask elsewhere.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Backlog<T>(VecDeque<(Instant, T)>);

impl<T> Backlog<T> {
    pub(super) fn new() -> Backlog<T> {
        Backlog(VecDeque::new())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn admits_more(&self) -> bool {
        self.0.front().is_none_or(|(came_at, _)| came_at.elapsed() < CLOSING_WAIT)
    }

    pub(super) fn push(&mut self, item: T) {
        self.0.push_back((Instant::now(), item));
    }

    pub(super) fn pop_if(&mut self, is_wanted: bool) -> Option<T> {
        self.0.pop_front_if(|_| is_wanted).map(|(_, item)| item)
    }

    pub(super) fn pop_overdue(&mut self) -> Option<T> {
        self.pop_if(self.0.front()?.0.elapsed() >= LONGEST_WAIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_closes_to_new_items_before_it_gives_up_on_old_ones() {
        let mut backlog = Backlog::new();
        backlog.push(1);
        assert!(backlog.admits_more());
        tokio::time::advance(CLOSING_WAIT).await;
        assert_eq!((backlog.admits_more(), backlog.pop_overdue()), (false, None));
        tokio::time::advance(LONGEST_WAIT - CLOSING_WAIT).await;
        assert_eq!((backlog.pop_overdue(), backlog.admits_more()), (Some(1), true));
    }
}
