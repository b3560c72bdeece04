use regnal_core::Moment;
use std::{cmp::Reverse, collections::BinaryHeap};

/// Events in order of time. They are large, so the heap moves only their places.
pub(super) struct Agenda<E> {
    order: BinaryHeap<Reverse<(Moment, usize)>>,
    places: Vec<Option<E>>,
    free: Vec<usize>,
}

impl<E> Agenda<E> {
    pub(super) fn new() -> Agenda<E> {
        Agenda { order: BinaryHeap::new(), places: Vec::new(), free: Vec::new() }
    }

    pub(super) fn push(&mut self, at: Moment, event: E) {
        let place = self.free.pop().unwrap_or_else(|| {
            self.places.push(None);
            self.places.len() - 1
        });
        self.places[place] = Some(event);
        self.order.push(Reverse((at, place)));
    }

    pub(super) fn pop(&mut self) -> Option<(Moment, E)> {
        let Reverse((at, place)) = self.order.pop()?;
        self.free.push(place);
        Some((at, self.places[place].take()?))
    }
}
