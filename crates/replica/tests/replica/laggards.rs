//! Nodes that are slow, late or badly connected.

use crate::machines::BOTH;
use crate::rescue::cluster;
use crate::world::{Host, Name, World, command};
use regnal_core::{Body, Message};
use regnal_replica::*;

const NAMES: [Name; 3] = ["a", "b", "c"];

#[test]
fn a_download_ends_although_each_chunk_takes_longer_than_the_patience() {
    let mut world = World::new(BOTH[0], &NAMES);
    let patience = world.tuning.raft.election_timeout;
    world.tuning.catch_up_patience = patience;
    world.start_all();
    world.write("a", 60);
    world.wipe("c");
    let (mut passes_at, mut passed) = (world.now, 0);
    world.run_until(|world| {
        while let Some((_, Packet { content: Content::Chunk { .. }, .. })) = world.in_flight.front() {
            if world.now >= passes_at {
                (passes_at, passed) = (world.now + patience * 2, passed + 1);
                break;
            }
            world.in_flight.pop_front();
        }
        world.status("c").filter(|status| status.role == Role::Follower)
    });
    assert!(passed > 3, "the snapshot had only {passed} chunks");
    assert_eq!(world.read("c").len(), 60);
}

#[test]
fn a_second_process_whose_admission_is_overwritten_hears_that_its_name_is_taken() {
    let mut world = cluster(BOTH[0], &NAMES, 1);
    world.crash("c");
    world.hosts.insert("twin", Host { alias: Some("c"), ..Host::default() });
    world.start("twin").unwrap();
    // The entry that lets it in reaches no voter but the leader.
    world.run_until(|world| {
        world.in_flight.retain(|(to, packet)| {
            **to != *"b" || !matches!(packet.content, Content::Raft(Message { body: Body::Append { .. }, .. }))
        });
        let twin = &world.hosts["twin"].process.as_ref().unwrap().replica;
        twin.core()?.membership().seat(twin.status().id).map(drop)
    });
    world.crash("a");
    world.in_flight.clear();
    world.start("c").unwrap();
    let fault = world.run_until(|world| world.host("twin").fault.take());
    assert!(matches!(&fault, Fault::NameTaken(name) if **name == *"c"), "{fault}");
}

#[test]
fn a_session_opens_through_a_follower_while_the_leader_applies_nothing() {
    let mut world = cluster(BOTH[0], &NAMES, 1);
    world.host("a").is_stalled = true;
    let response = world.call("b", Request::Open);
    let Response::Opened(session) = response else { panic!("{response:?}") };
    world.host("a").is_stalled = false;
    assert!(matches!(world.call("b", Request::Write(command(session, 1))), Response::Replies(_)));
}

#[test]
fn a_late_answer_to_a_forwarded_read_serves_no_read_of_the_followers_next_run() {
    let mut world = cluster(BOTH[0], &NAMES, 1);
    let read = Request::Read { queries: [[0; 0]].into_iter().collect(), freshness: Freshness::Linearizable };
    // Enough that the next run has not used up its number before its own reads.
    (0..20).for_each(|_| drop(world.read("b")));
    world.send("b", read.clone());
    let is_answer = |(_, packet): &mut (_, Packet)| matches!(packet.content, Content::Answer { .. });
    let (_, late) = world.run_until(|world| world.in_flight.pop_front_if(is_answer));
    world.start("b").unwrap();
    world.read("b");
    world.host("b").is_stalled = true;
    world.write("a", 1);
    world.responses.clear();
    (0..100).for_each(|_| _ = world.send("b", read.clone()));
    world.in_flight.clear();
    world.turn("b", Some(Input::Packet(late)));
    world.host("b").is_stalled = false;
    world.turn("b", None);
    assert!(world.responses.is_empty(), "{:?}", world.responses);
}

/// Starts an empty twin of c, and stops it once it has said hello. Gives that hello to a.
fn hello_of_a_twin(world: &mut World) -> Packet {
    world.hosts.insert("twin", Host { alias: Some("c"), ..Host::default() });
    world.start("twin").unwrap();
    let is_hello = |(to, packet): &mut (std::sync::Arc<str>, Packet)| **to == *"a" && *packet.from.address == *"twin";
    let (_, hello) = world.run_until(|world| world.in_flight.pop_front_if(is_hello));
    world.crash("twin");
    hello
}

#[test]
fn a_late_claim_does_not_retire_an_heir_that_has_had_no_time_to_answer() {
    let mut world = cluster(BOTH[0], &NAMES, 1);
    world.crash("c");
    let hello = hello_of_a_twin(&mut world);
    world.turn("a", Some(Input::Packet(hello.clone())));
    world.wipe("c");
    let heir = world.status("c").unwrap().id;
    world.run_until(|world| {
        let members = world.status("a")?.membership;
        members.seat(heir).map(drop)
    });
    world.turn("a", Some(Input::Packet(hello)));
    assert_eq!(world.await_role("c", &[Role::Follower]).id, heir);
}

#[test]
fn a_holder_that_answered_long_ago_does_not_keep_its_name() {
    let mut world = cluster(BOTH[0], &NAMES, 1);
    let hello = hello_of_a_twin(&mut world);
    world.turn("a", Some(Input::Packet(hello)));
    world.read("c");
    world.crash("c");
    let until = world.now + world.tuning.raft.silence_limit() * 5;
    world.run_until(|world| (world.now >= until).then_some(()));
    world.start("twin").unwrap();
    world.await_role("twin", &[Role::Follower]);
}

#[test]
fn a_newcomer_greets_every_member_that_anyone_has_reported() {
    let mut world = cluster(BOTH[0], &NAMES, 1);
    world.wipe("c");
    let is_report = |(to, packet): &mut (std::sync::Arc<str>, Packet)| {
        **to == *"c" && matches!(packet.content, Content::Greeting { .. })
    };
    let (_, lagging) = world.run_until(|world| world.in_flight.pop_front_if(is_report));
    let mut current = lagging.clone();
    let Content::Greeting { report, .. } = &mut current.content else { unreachable!() };
    let Report::Member { members, .. } = &mut **report else { panic!("{report:?}") };
    members[0].address = "elsewhere".into();
    [current, lagging].into_iter().for_each(|packet| world.turn("c", Some(Input::Packet(packet))));
    world.run_until(|world| world.in_flight.iter().any(|(to, _)| **to == *"elsewhere").then_some(()));
}
