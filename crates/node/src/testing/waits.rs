//! Waiting for conditions, and saying how things stood if one never came.

use super::{Cluster, Name};
use regnal_core::{Index, Term};
use regnal_replica::{Request, Response, Role, Status};
use std::time::Duration;
use tokio::time::{sleep, timeout};

const POLL_PAUSE: Duration = Duration::from_millis(2);

impl<M, D> Cluster<M, D> {
    /// Waits for a leader that a quorum confirms after this call began, so never one that is cut off.
    pub async fn leader(&self) -> Name {
        self.within("a leader", self.confirm_leader()).await.0
    }

    /// Waits until every running node has applied all that was committed before this call.
    pub async fn converge(&self) {
        let (_, commit) = self.within("a leader", self.confirm_leader()).await;
        for name in self.running() {
            self.wait_for(name, &format!("apply entry {commit}"), |status| status.applied >= commit).await;
        }
    }

    /// Waits until a node's status passes `test`, and gives it. `to` ends the sentence "waited for a to".
    pub async fn wait_for(&self, name: &str, to: &str, mut test: impl FnMut(&Status) -> bool) -> Status {
        let passing = poll(async || Some(self[name].status().await).filter(&mut test));
        self.within(&format!("{name} to {to}"), passing).await
    }

    /// Waits until `test` passes. `what` ends the sentence "waited for".
    pub async fn wait_until(&self, what: &str, mut test: impl AsyncFnMut() -> bool) {
        self.within(what, poll(async || test().await.then_some(()))).await;
    }

    /// Waits for `work`. `what` ends the sentence "waited for".
    pub async fn within<T>(&self, what: &str, work: impl Future<Output = T>) -> T {
        match timeout(self.plan.patience, work).await {
            Ok(result) => result,
            Err(_) => panic!("waited {:?} for {what}\n{}", self.plan.patience, self.describe().await),
        }
    }

    /// A line for each node and for each fault. It does not wait for a node that is stuck.
    pub async fn describe(&self) -> String {
        let mut lines = Vec::new();
        for (name, slot) in &self.slots {
            let standing = match &slot.node {
                None => "not running".into(),
                Some(node) => match timeout(Duration::ZERO, node.stopped()).await {
                    Ok(Ok(())) => "stopped".into(),
                    Ok(Err(fault)) => format!("stopped: {fault}"),
                    Err(_) => describe(&node.watch_status().borrow()),
                },
            };
            lines.push(format!("  {name}: {standing}"));
        }
        lines.extend(self.faults().rules().iter().map(|rule| format!("  {rule:?}")));
        lines.join("\n")
    }

    /// The leader, and its commit index.
    async fn confirm_leader(&self) -> (Name, Index) {
        poll(async || {
            let claim @ (_, name) = self.highest_claim().await?;
            // A leader that is cut off does not answer until it steps down, and its successor may come sooner.
            let outbid = poll(async || (self.highest_claim().await != Some(claim)).then_some(()));
            let response = tokio::select! {
                response = self[name].raw().attempt(Request::ReadIndex) => response,
                () = outbid => return None,
            };
            let Response::ReadIndex(commit) = response else { return None };
            (self.highest_claim().await == Some(claim)).then_some((name, commit))
        })
        .await
    }

    async fn highest_claim(&self) -> Option<(Term, Name)> {
        let mut highest = None;
        for name in self.running() {
            let status = self[name].status().await;
            highest = highest.max((status.role == Role::Leader).then_some((status.term, name)));
        }
        highest
    }
}

async fn poll<T>(mut look: impl AsyncFnMut() -> Option<T>) -> T {
    loop {
        match look().await {
            Some(found) => return found,
            None => sleep(POLL_PAUSE).await,
        }
    }
}

fn describe(status: &Status) -> String {
    let Status { role, term, leader, last, commit, applied, snapshot, membership, .. } = status;
    let seats: Vec<_> = membership.seats.iter().map(|seat| format!("{} {}", seat.member.name, seat.standing)).collect();
    format!(
        "{role} in term {term}, led by {}; last {last}, commit {commit}, applied {applied}, snapshot {snapshot}; [{}]",
        leader.as_deref().unwrap_or("nobody"),
        seats.join(", ")
    )
}
