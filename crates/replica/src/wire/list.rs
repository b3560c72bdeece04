use super::{Convert, WireError, check};
use bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, message, skip_field};
use prost::{DecodeError, Message};

const ITEMS_FIELD: u32 = 1;

/// Stands in for each `message { repeated T items = 1; }`, with at most `MAX` items.
///
/// Generated code would keep a whole struct for every two bytes of empty items. This checks each
/// item as it is read, and keeps nothing once one has failed.
#[derive(Clone, Debug, PartialEq)]
pub struct List<T: Convert, const MAX: usize> {
    /// Items that are to be encoded.
    unchecked: Vec<T::Proto>,
    /// Items that were decoded.
    checked: Result<Vec<T>, Box<WireError>>,
}

impl<T: Convert, const MAX: usize> List<T, MAX> {
    /// A field that holds `items`.
    pub(super) fn of(items: &[T]) -> Option<Self> {
        (!items.is_empty()).then(|| List { unchecked: items.iter().map(T::to_proto).collect(), ..List::default() })
    }

    /// The checked items of a field.
    pub(super) fn items(field: Option<Self>) -> Result<Vec<T>, WireError> {
        let List { unchecked, checked } = field.unwrap_or_default();
        let mut items = checked.map_err(|error| *error)?;
        unchecked.into_iter().try_for_each(|item| Self::push(&mut items, item))?;
        Ok(items)
    }

    fn push(items: &mut Vec<T>, item: T::Proto) -> Result<(), WireError> {
        check::length("length of a list", items.len() + 1, MAX)?;
        items.push(T::from_proto(item)?);
        Ok(())
    }
}

impl<T: Convert, const MAX: usize> Default for List<T, MAX> {
    fn default() -> Self {
        List { unchecked: Vec::new(), checked: Ok(Vec::new()) }
    }
}

impl<T: Convert + Send + Sync, const MAX: usize> Message for List<T, MAX> {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        message::encode_repeated(ITEMS_FIELD, &self.unchecked, buffer);
        self.checked.iter().flatten().for_each(|item| message::encode(ITEMS_FIELD, &item.to_proto(), buffer));
    }

    fn encoded_len(&self) -> usize {
        let checked = self.checked.iter().flatten().map(|item| message::encoded_len(ITEMS_FIELD, &item.to_proto()));
        message::encoded_len_repeated(ITEMS_FIELD, &self.unchecked) + checked.sum::<usize>()
    }

    fn merge_field(
        &mut self,
        field: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        let (ITEMS_FIELD, Ok(items)) = (field, &mut self.checked) else {
            return skip_field(wire_type, field, buffer, context);
        };
        let mut item = T::Proto::default();
        message::merge(wire_type, &mut item, buffer, context)?;
        if let Err(error) = Self::push(items, item) {
            self.checked = Err(error.into());
        }
        Ok(())
    }

    fn clear(&mut self) {
        *self = List::default();
    }
}

/// The list messages, under their names in the `.proto` files.
pub(super) mod named {
    use super::List;
    use crate::wire::admin::Step;
    use crate::{AppliedBatch, Batch, FollowerStatus, KeyedReply, MAX_PACKET_BYTES, PeerError, Sequence, SessionState};
    use regnal_core::{Entry, MAX_MEMBERS, Member, Peer, Seat};
    use std::sync::Arc;

    /// A snapshot's tables are as large as the cluster's limits let them be.
    const ANY: usize = usize::MAX;

    pub(in crate::wire) type Entries = List<Entry, { MAX_PACKET_BYTES / Entry::OVERHEAD }>;
    pub(in crate::wire) type AppliedBatches = List<AppliedBatch, { 1 << 16 }>;
    pub(in crate::wire) type Eras = List<crate::Era, { crate::heritage::MAX_ERAS }>;
    pub(in crate::wire) type Peers = List<Peer, MAX_MEMBERS>;
    pub(in crate::wire) type Members = List<Member, MAX_MEMBERS>;
    pub(in crate::wire) type Seats = List<Seat, MAX_MEMBERS>;
    pub(in crate::wire) type Steps = List<Step, { 4 * MAX_MEMBERS }>;
    pub(in crate::wire) type FollowerStatuses = List<FollowerStatus, { 2 * MAX_MEMBERS }>;
    pub(in crate::wire) type PeerErrors = List<PeerError, MAX_MEMBERS>;
    pub(in crate::wire) type SessionStates = List<SessionState, ANY>;
    pub(in crate::wire) type KeptReplies = List<(Sequence, Batch), ANY>;
    pub(in crate::wire) type KeyedReplies = List<Arc<KeyedReply>, ANY>;
}
