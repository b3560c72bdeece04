use crate::Node;
use regnal_core::Index;
use regnal_replica::machine::Position;
use regnal_replica::{Fault, Role, Status};

impl<M> Node<M> {
    /// Runs `task` each time that this node becomes the leader, and drops it when the node steps down.
    /// Gives the result of the first run that finishes, or `None` once the node has been shut down.
    ///
    /// A leader learns late that it was replaced, so two nodes can run their tasks at once. Each run gets
    /// a token, higher than any earlier leader's, for a [`Fenced`](regnal_replica::machine::Fenced)
    /// resource or a command to check.
    pub async fn while_leading<F: Future>(
        &self,
        mut task: impl FnMut(Position) -> F,
    ) -> Result<Option<F::Output>, Fault> {
        let mut watch = self.watch_status();
        while let Ok(token) = watch.wait_for(|status| token_of(status).is_some()).await.map(|status| token_of(&status))
        {
            let reign_ends = async { watch.wait_for(|status| token_of(status) != token).await.is_ok() };
            tokio::select! {
                biased;
                is_running = reign_ends => if !is_running { break },
                // Inside the future, so that it does not begin on a node that has stopped.
                output = async { task(token.unwrap_or_default()).await } => return Ok(Some(output)),
            }
        }
        self.stopped().await.map(|()| None)
    }
}

fn token_of(status: &Status) -> Option<Position> {
    (status.role == Role::Leader).then_some(Position {
        epoch: status.epoch,
        term: status.term,
        index: Index(0),
        offset: 0,
    })
}
