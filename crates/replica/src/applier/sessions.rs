use crate::{Batch, Cause, Epoch, Response, SealedBatch, Sequence, SessionId, SessionLimits, SessionState};
use regnal_core::LoggedTime;
use std::collections::{BTreeMap, BTreeSet};

/// How far above its floor a session's sequence numbers may go.
pub(crate) const SESSION_WINDOW: u64 = 64;

/// The open sessions. They change only through the log, so every replica keeps the same ones.
#[derive(Debug, Default)]
pub(super) struct Sessions {
    by_id: BTreeMap<SessionId, SessionState>,
    by_age: BTreeSet<(LoggedTime, SessionId)>,
    reply_bytes: usize,
    /// For a machine on disk, the sessions whose rows are out of date.
    changed: Option<BTreeSet<SessionId>>,
}

fn weight(replies: &Batch) -> usize {
    replies.bytes().len() + 96
}

impl Sessions {
    pub(super) fn new(states: Vec<SessionState>, tracks_changes: bool) -> Sessions {
        let mut sessions = Sessions { changed: tracks_changes.then(BTreeSet::new), ..Sessions::default() };
        states.into_iter().for_each(|state| sessions.insert(state));
        sessions
    }

    pub(super) fn states(&self) -> Vec<SessionState> {
        self.by_id.values().cloned().collect()
    }

    pub(super) fn take_changes(&mut self) -> impl Iterator<Item = (SessionId, Option<&SessionState>)> {
        let changed = self.changed.as_mut().map(std::mem::take).unwrap_or_default();
        changed.into_iter().map(|id| (id, self.by_id.get(&id)))
    }

    fn note_change(&mut self, id: SessionId) {
        if let Some(changed) = &mut self.changed {
            changed.insert(id);
        }
    }

    pub(super) fn open(&mut self, id: SessionId, now: LoggedTime, limits: &SessionLimits) {
        self.insert(SessionState { id, used_at: now, floor: Sequence::default(), replies: Vec::new() });
        self.shrink(id, limits);
    }

    pub(super) fn close(&mut self, id: SessionId) {
        self.note_change(id);
        if let Some(state) = self.by_id.remove(&id) {
            self.by_age.remove(&(state.used_at, id));
            self.reply_bytes -= state.replies.iter().map(|(_, replies)| weight(replies)).sum::<usize>();
        }
    }

    /// Closes the sessions of the clusters that this one took over from.
    pub(super) fn close_before(&mut self, epoch: Epoch) {
        while let Some(&id) = self.by_id.keys().next().filter(|id| id.epoch < epoch) {
            self.close(id);
        }
    }

    /// Notes the session's use. Gives the response if the batch must not be applied.
    pub(super) fn settled_response(&mut self, batch: &SealedBatch, now: LoggedTime) -> Option<Response> {
        self.note_change(batch.session);
        // An unknown session is never recreated: it may have applied this very batch.
        let Some(state) = self.by_id.get_mut(&batch.session) else {
            return Some(Response::Refused(Cause::SessionExpired));
        };
        self.by_age.remove(&(state.used_at, state.id));
        self.by_age.insert((now, state.id));
        (state.used_at, state.floor) = (now, state.floor.max(batch.floor));
        for (_, replies) in state.replies.extract_if(.., |(sequence, _)| *sequence < state.floor) {
            self.reply_bytes -= weight(&replies);
        }
        if batch.sequence.0.checked_sub(state.floor.0).is_none_or(|ahead| ahead >= SESSION_WINDOW) {
            return Some(Response::Refused(Cause::Invalid("the batch is outside its session's window".into())));
        }
        let known = state.replies.iter().find(|(sequence, _)| *sequence == batch.sequence);
        known.map(|(_, replies)| Response::Replies(replies.clone()))
    }

    pub(super) fn remember(&mut self, batch: &SealedBatch, replies: Batch, limits: &SessionLimits) {
        let state = self.by_id.get_mut(&batch.session).expect("only an open session's batch is applied");
        self.reply_bytes += weight(&replies);
        state.replies.push((batch.sequence, replies));
        self.shrink(batch.session, limits);
    }

    pub(super) fn next_expiry(&self, limits: &SessionLimits) -> Option<LoggedTime> {
        self.by_age.first().map(|&(used_at, _)| used_at + limits.session_lifetime)
    }

    pub(super) fn expire(&mut self, now: LoggedTime, limits: &SessionLimits) {
        while let Some(&(used_at, id)) = self.by_age.first()
            && used_at + limits.session_lifetime <= now
        {
            self.close(id);
        }
    }

    fn insert(&mut self, state: SessionState) {
        self.close(state.id);
        self.by_age.insert((state.used_at, state.id));
        self.reply_bytes += state.replies.iter().map(|(_, replies)| weight(replies)).sum::<usize>();
        self.by_id.insert(state.id, state);
    }

    /// Closes the longest unused sessions, but never `spared`, until the limits hold.
    fn shrink(&mut self, spared: SessionId, limits: &SessionLimits) {
        while (self.by_id.len() > limits.max_sessions || self.reply_bytes > limits.max_reply_bytes)
            && let Some(&(_, id)) = self.by_age.iter().find(|(_, id)| *id != spared)
        {
            self.close(id);
        }
    }
}
