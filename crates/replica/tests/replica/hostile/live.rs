use super::{tape::Tape, within_memory};
use crate::machines::BOTH;
use crate::values::Values;
use crate::world::{Name, World, command};
use regnal_core::{Index, Member};
use regnal_replica::{store::LogStore, wire::Wire, *};
use std::time::Duration;

/// Each leaves three nodes in some roles and phases, with packets on their way.
pub(crate) const STAGES: [fn(&mut World); 9] =
    [empty, promised, seeded, serving, electing, downloading, joint, recovered, stopping];

/// More packets than this are lost.
const MAX_IN_FLIGHT: usize = 64;
const MAX_MOVES: usize = 200;

/// Brings a cluster to a stage, and makes the moves that the input spells: honest ones, faults and forgeries.
pub(crate) fn live(input: &[u8]) {
    let mut tape = Tape(input);
    let stage = STAGES[tape.below(STAGES.len())];
    let mut world = World::new(BOTH[tape.below(2)], &["a", "b", "c"]);
    stage(&mut world);
    within_memory(8 << 20, input, || {
        for _ in 0..MAX_MOVES {
            if !tape.0.is_empty() {
                make_move(&mut world, &mut tape);
                world.in_flight.truncate(MAX_IN_FLIGHT);
            }
        }
        world.hosts.values_mut().for_each(|host| host.is_stalled = false);
        (0..40).for_each(|_| world.step());
    });
}

fn make_move(world: &mut World, tape: &mut Tape) {
    let choice = tape.byte();
    let name = world.names()[usize::from(choice) % 3];
    match choice / 3 {
        0..14 => (0..=tape.below(32)).for_each(|_| world.step()),
        14..17 => world.advance(Duration::from_millis(1 << tape.below(21))),
        17..20 => drop(world.in_flight.remove(tape.below(world.in_flight.len()))),
        20..34 => {
            let Some((address, packet)) = world.in_flight.get(tape.below(world.in_flight.len())).cloned() else {
                return;
            };
            world.turn(&address, Packet::decode(tape.edit(&packet.encode()).into()).ok().map(Input::Packet));
        }
        34..62 => {
            let forged = forge(world, name, tape).encode();
            world.turn(name, Packet::decode(forged).ok().map(Input::Packet));
        }
        62..70 => {
            let request = familiar(world, name, tape).request().encode();
            Request::decode(request).into_iter().for_each(|request| _ = world.send(name, request));
        }
        70..76 => {
            let session = SessionId { epoch: Epoch::at(world.wall), index: Index(3) };
            world.send(name, Request::Write(command(session, 12 + tape.below(8) as u64)));
        }
        76..79 => world.host(name).is_stalled ^= true,
        79 | 80 => drop(world.start(name)),
        81 => world.turn(name, Some(Input::LinkClosed(familiar(world, name, tape).member().id))),
        82 => world.wipe(name),
        83 => drop(world.recover(name).map(|_| world.start(name))),
        _ => world.turn(name, Some(Input::Shutdown)),
    }
}

/// A packet that mostly gets past the checks of its envelope and its term.
fn forge(world: &World, to: Name, tape: &mut Tape) -> Packet {
    let mut packet = familiar(world, to, tape).packet();
    let (Some(status), spared) = (world.status(to), tape.byte()) else { return packet };
    if spared & 15 > 0 {
        (packet.cluster, packet.to, packet.stamp.0) = (status.cluster.or(packet.cluster), Some(status.id), 1);
    }
    if let Content::Raft(regnal_core::Message { term, .. }) | Content::Forward { term, .. } = &mut packet.content
        && spared >> 4 > 1
    {
        term.0 = status.term.0 + u64::from(spared >> 4 > 11);
    }
    if let Content::Hello { machine, .. } = &mut packet.content {
        *machine = status.machine;
    }
    packet
}

fn familiar(world: &World, name: Name, tape: &mut Tape) -> Values {
    let mut values = Values::seeded(tape.seed());
    let statuses = world.names().into_iter().filter_map(|name| world.status(name));
    values.1.members = statuses.map(|it| Member { id: it.id, name: it.name.clone(), address: it.name }).collect();
    if let Some(Status { term, last, commit, snapshot, epoch, .. }) = world.status(name) {
        values.1.numbers = vec![term.0, term.0, term.0, last.0, last.0, last.0, commit.0, snapshot.0, epoch.0, 3];
    }
    let snapshots = world.hosts.values().filter_map(|host| host.store.clone().stored().ok()?.snapshot);
    values.1.files = snapshots.map(|snapshot| snapshot.file).collect();
    let ticket = |(_, packet): &(_, Packet)| match packet.content {
        Content::Hello { ticket, .. } | Content::Forward { ticket, .. } => Some(ticket),
        Content::Greeting { ticket, .. } => ticket,
        _ => None,
    };
    values.1.tickets = world.in_flight.iter().filter_map(ticket).collect();
    values
}

fn await_packet(world: &mut World, is_it: fn(&Content) -> bool) {
    world.run_until(|world| world.in_flight.iter().any(|(_, packet)| is_it(&packet.content)).then_some(()));
}

fn empty(world: &mut World) {
    world.start_all();
}

fn promised(world: &mut World) {
    empty(world);
    await_packet(world, |content| matches!(content, Content::Greeting { ticket: None, .. }));
}

fn seeded(world: &mut World) {
    serving(world);
    let backup = world.backup("a");
    world.in_flight.clear();
    world.names().into_iter().for_each(|name| world.restore(name, &backup).unwrap());
    promised(world);
}

fn serving(world: &mut World) {
    empty(world);
    world.write("a", 12);
    assert_eq!(world.status("a").unwrap().role, Role::Leader);
}

fn electing(world: &mut World) {
    serving(world);
    world.start("a").unwrap();
    await_packet(world, |content| {
        matches!(content, Content::Raft(regnal_core::Message { body: regnal_core::Body::Vote { .. }, .. }))
    });
}

fn downloading(world: &mut World) {
    serving(world);
    world.wipe("c");
    await_packet(world, |content| matches!(content, Content::Chunk { .. }));
}

fn joint(world: &mut World) {
    serving(world);
    world.send("a", world.attempt_at("a", Change { demote: vec!["a".into()], ..Change::default() }));
    assert!(world.host("a").process.as_ref().unwrap().replica.core().unwrap().membership().is_joint());
}

fn recovered(world: &mut World) {
    serving(world);
    world.recover("b").unwrap();
    world.host("b").is_stalled = true;
    world.start("b").unwrap();
    world.wipe("c");
}

fn stopping(world: &mut World) {
    serving(world);
    world.turn("a", Some(Input::Shutdown));
}
