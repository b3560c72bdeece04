//! Backups, and what a cluster took over.

use super::check::{index, number, required};
use super::{Convert, List, WireError, proto};
use crate::rescue::BackupLabel;
use crate::{ClusterId, Epoch, Era, Heritage, Seed};
use regnal_core::LoggedTime;

fn epoch(epoch: u64) -> Result<Epoch, WireError> {
    number("epoch", epoch).map(Epoch)
}

impl Convert for Seed {
    type Proto = proto::Seed;

    fn to_proto(&self) -> Self::Proto {
        let last = Some(self.last.to_proto());
        proto::Seed { cluster: self.cluster.0, epoch: self.epoch.0, last, checksum: self.checksum }
    }

    fn from_proto(seed: Self::Proto) -> Result<Self, WireError> {
        let last = required("position of a backup", seed.last)?;
        Ok(Seed { cluster: ClusterId(seed.cluster), epoch: epoch(seed.epoch)?, last, checksum: seed.checksum })
    }
}

impl Convert for Era {
    type Proto = proto::Era;

    fn to_proto(&self) -> Self::Proto {
        proto::Era { epoch: self.epoch.0, last: self.last.0 }
    }

    fn from_proto(era: Self::Proto) -> Result<Self, WireError> {
        Ok(Era { epoch: epoch(era.epoch)?, last: index(era.last)? })
    }
}

impl Convert for Heritage {
    type Proto = proto::Heritage;

    fn to_proto(&self) -> Self::Proto {
        proto::Heritage { seed: self.seed.map(|seed| seed.to_proto()), eras: List::of(&self.eras) }
    }

    fn from_proto(heritage: Self::Proto) -> Result<Self, WireError> {
        Ok(Heritage { seed: heritage.seed.map(Seed::from_proto).transpose()?, eras: List::items(heritage.eras)? })
    }
}

impl Convert for BackupLabel {
    type Proto = proto::BackupLabel;

    fn to_proto(&self) -> Self::Proto {
        proto::BackupLabel { cluster: self.cluster.0, epoch: self.epoch.0, taken_at: self.taken_at.0 }
    }

    fn from_proto(label: Self::Proto) -> Result<Self, WireError> {
        let (cluster, taken_at) = (ClusterId(label.cluster), LoggedTime(label.taken_at));
        Ok(BackupLabel { cluster, epoch: epoch(label.epoch)?, taken_at })
    }
}
