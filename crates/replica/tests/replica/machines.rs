//! One machine in both kinds. It remembers the position of every command, so equal states have equal histories.

use regnal_replica::machine::*;
use serde::{Deserialize, Serialize};

pub(crate) type Maker = fn() -> Box<dyn Machine>;

pub(crate) const BOTH: [Maker; 2] = [|| Box::new(Stamps::default()), || Box::new(OnDisk::<Stamps>::default())];

#[derive(Clone, Default, Serialize, Deserialize)]
struct Stamps(Vec<Position>);

impl StateMachine for Stamps {
    const NAME: &str = "stamps";
    type Command = u8;
    type Reply = Position;
    type Query = ();
    type Answer = Vec<Position>;
    type Codec = Postcard;
    type Snapshot = Whole;

    fn apply(&mut self, context: &Context, _: u8) -> Position {
        self.0.push(context.position);
        context.position
    }

    fn query(&self, (): ()) -> Vec<Position> {
        self.0.clone()
    }
}

impl DiskMachine for Stamps {
    const NAME: &str = "stamps";
    type Command = u8;
    type Reply = Position;
    type Query = ();
    type Answer = Vec<Position>;
    type Codec = Postcard;

    fn apply(state: &mut Transaction, &Context { position, .. }: &Context, _: u8) -> Position {
        state.put(format!("{:020}.{:010}", position.index.0, position.offset), position.to_string());
        position
    }

    fn query(state: &Transaction, (): ()) -> Vec<Position> {
        state.prefixed(&[], None).filter_map(|(_, text)| str::from_utf8(&text).ok()?.parse().ok()).collect()
    }
}
