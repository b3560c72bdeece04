use crate::store::Write;
use crate::{Done, Fault, FileDone, FileJob, Job, Packet, Request, Response, Save};
use regnal_core::{Entry, Load, NodeId, Transition, WriteNumber};
use std::sync::Arc;

/// The driver's name for a request, under which it gets the response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Caller(pub u64);

/// Something that happened.
#[derive(Debug)]
pub enum Input {
    /// A packet arrived.
    Packet(Packet),
    /// A peer's control connection closed.
    LinkClosed(NodeId),
    /// A caller made a request. It gets exactly one response.
    Request(Caller, Request),
    /// The same, for a request that is known to pass [`Request::check`].
    CheckedRequest(Caller, Request),
    /// Every write up to this one is on disk.
    Synced(WriteNumber),
    /// Entries were read from the store.
    Loaded(Load, Vec<Entry>),
    /// The applier finished a job.
    Done(Done),
    /// A file job or a save finished.
    FileDone(FileDone),
    /// The store failed. The node stops at once.
    Failed(Fault),
    /// Hand leadership over, save the commit index, and stop.
    Shutdown,
}

/// Something to do.
#[derive(Debug)]
pub enum Effect {
    /// Send a packet to this address.
    Send(Arc<str>, Packet),
    /// Sync this after all earlier writes, then report its number.
    Write(WriteNumber, Box<Write>),
    /// Read entries from the store.
    Load(Load),
    /// Give this to the applier.
    Run(Job),
    /// Give this to the files.
    File(FileJob),
    /// Run this wherever it delays nothing else.
    Save(Box<Save>),
    /// Answer a caller.
    Respond(Caller, Response),
    /// The role, the term or the leader changed.
    Changed(Transition),
    /// The node has stopped. Only refusals follow.
    Stop(Result<(), Fault>),
}
