use regnal_replica::machine::{Codec, CodecError, Interface};
use std::convert::Infallible;

/// A [`Client`](super::Client) of this changes the membership and the leader of any cluster. It cannot write or read.
#[derive(Clone, Copy, Debug)]
pub enum AnyMachine {}

impl Interface for AnyMachine {
    /// No real machine has an empty name.
    const MACHINE: &'static str = "";
    type Command = Infallible;
    type Reply = Infallible;
    type Query = Infallible;
    type Answer = Infallible;
    type Codec = AnyMachine;
}

impl Codec<Infallible> for AnyMachine {
    fn encode(value: &Infallible, _: &mut Vec<u8>) -> Result<(), CodecError> {
        match *value {}
    }

    fn decode(_: &[u8]) -> Result<Infallible, CodecError> {
        Err(CodecError("this client knows no state machine".into()))
    }
}
