//! What the faults in force have done, and what the cluster still owes under them.

use crate::cluster::{Cuts, Slot, Slots};

#[derive(Clone, Debug, Default)]
pub(super) struct Scene {
    /// The members that no fault has singled out.
    pub(super) sound: Slots,
    pub(super) cuts: Cuts,
    /// Every set of voters that may be in force.
    pub(super) electorates: Vec<Slots>,
}

impl Scene {
    pub(super) fn calm(members: &Slots) -> Scene {
        Scene { sound: members.clone(), cuts: Cuts::new(), electorates: vec![members.clone()] }
    }

    pub(super) fn are_linked(&self, one: Slot, other: Slot) -> bool {
        !self.cuts.contains(&(one, other)) && !self.cuts.contains(&(other, one))
    }

    /// Whether some sound nodes all reach each other, and are a majority of every electorate.
    pub(super) fn has_connected_majority(&self) -> bool {
        (0..1_usize << self.sound.len()).any(|chosen| {
            let is_chosen = |&(place, _): &(usize, _)| chosen >> place & 1 == 1;
            let group: Slots = self.sound.iter().enumerate().filter(is_chosen).map(|(_, &slot)| slot).collect();
            group.iter().all(|&one| group.iter().all(|&other| self.are_linked(one, other)))
                && self.electorates.iter().all(|voters| voters.intersection(&group).count() > voters.len() / 2)
        })
    }
}
