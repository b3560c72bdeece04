use crate::{KeyedReply, SessionLimits};
use bytes::Bytes;
use regnal_core::LoggedTime;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

/// The replies to recent commands that had request keys.
#[derive(Debug, Default)]
pub(super) struct Keys {
    by_key: BTreeMap<Bytes, Arc<KeyedReply>>,
    by_age: VecDeque<Arc<KeyedReply>>,
    bytes: usize,
    /// For a machine on disk, the rows to put (`true`) and to delete, in order.
    changed: Option<Vec<(Arc<KeyedReply>, bool)>>,
}

fn weight(known: &KeyedReply) -> usize {
    known.key.len() + known.reply.len() + 200
}

impl Keys {
    pub(super) fn new(replies: Vec<Arc<KeyedReply>>, tracks_changes: bool) -> Keys {
        let mut keys = Keys { changed: tracks_changes.then(Vec::new), ..Keys::default() };
        replies.into_iter().for_each(|known| keys.insert(known));
        keys
    }

    pub(super) fn replies(&self) -> Vec<Arc<KeyedReply>> {
        self.by_age.iter().cloned().collect()
    }

    pub(super) fn has_changes(&self) -> bool {
        self.changed.as_ref().is_some_and(|changed| !changed.is_empty())
    }

    pub(super) fn take_changes(&mut self) -> impl Iterator<Item = (Arc<KeyedReply>, bool)> + use<> {
        self.changed.as_mut().map(std::mem::take).into_iter().flatten()
    }

    fn note_change(&mut self, known: &Arc<KeyedReply>, is_kept: bool) {
        if let Some(changed) = &mut self.changed {
            changed.push((known.clone(), is_kept));
        }
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<&KeyedReply> {
        self.by_key.get(key).map(Arc::as_ref)
    }

    pub(super) fn is_full(&self, limits: &SessionLimits) -> bool {
        self.bytes >= limits.max_key_bytes
    }

    pub(super) fn remember(&mut self, key: &[u8], command_checksum: u32, applied_at: LoggedTime, reply: &[u8]) {
        // A copy, since a slice of the entry would keep all of it in memory.
        let mut both = Bytes::from([key, reply].concat());
        self.insert(Arc::new(KeyedReply { key: both.split_to(key.len()), command_checksum, applied_at, reply: both }));
    }

    pub(super) fn next_expiry(&self, limits: &SessionLimits) -> Option<LoggedTime> {
        self.by_age.front().map(|oldest| oldest.applied_at + limits.key_lifetime)
    }

    pub(super) fn expire(&mut self, now: LoggedTime, limits: &SessionLimits) {
        while let Some(expired) = self.by_age.pop_front_if(|oldest| oldest.applied_at + limits.key_lifetime <= now) {
            self.note_change(&expired, false);
            self.by_key.remove(&expired.key);
            self.bytes -= weight(&expired);
        }
    }

    fn insert(&mut self, known: Arc<KeyedReply>) {
        self.note_change(&known, true);
        self.bytes += weight(&known);
        self.by_key.insert(known.key.clone(), known.clone());
        self.by_age.push_back(known);
    }
}
