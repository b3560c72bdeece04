//! Restores and recoveries, with each kind of machine.

use crate::changes::{self, Call};
use crate::machines::{BOTH, Maker};
use crate::world::{Name, World, command};
use regnal_core::{Index, LoggedTime, Standing};
use regnal_replica::rescue::{RescueError, check_backup};
use regnal_replica::store::LogStore;
use regnal_replica::*;

const OLD: [Name; 3] = ["a", "b", "c"];
const NEW: [Name; 3] = ["x", "y", "z"];

pub(crate) fn cluster(machine: Maker, names: &[Name], writes: u64) -> World {
    let mut world = World::new(machine, names);
    world.start_all();
    world.write(names[0], writes);
    world
}

fn restored(machine: Maker, names: &[Name], backup: &[u8]) -> World {
    let mut world = World::new(machine, names);
    names.iter().for_each(|name| world.restore(name, backup).unwrap());
    world
}

/// Long enough for several elections.
fn idle(world: &mut World) {
    (0..3000).for_each(|_| world.step());
}

fn cluster_of(world: &World, name: &str) -> Option<ClusterId> {
    world.status(name).unwrap().cluster
}

fn promote(world: &mut World, by: &str, names: &[Name]) {
    assert_eq!(Call::new(changes::promote(names)).finish(world, by), Response::Done);
}

#[test]
fn a_restored_cluster_has_the_state_and_higher_tokens_even_if_its_clock_is_behind() {
    for machine in BOTH {
        let mut old = cluster(machine, &OLD, 20);
        let (before, mut new) = (old.read("a"), restored(machine, &NEW, &old.backup("b")));
        new.wall = LoggedTime(0);
        new.start_all();
        new.write("y", 1);
        for name in NEW {
            let after = new.read(name);
            assert_eq!(after[..20], before);
            assert_eq!(after[20].epoch.0, before[0].epoch.0 + 1);
        }
        let status = new.status("x").unwrap();
        assert!(status.membership.peers().map(|peer| peer.name.to_string()).eq(NEW));
        assert_ne!(status.cluster, cluster_of(&old, "a"));
    }
}

#[test]
fn a_new_epoch_is_the_unix_time_if_that_is_higher() {
    let mut old = cluster(BOTH[0], &OLD, 1);
    let mut new = restored(BOTH[0], &["x"], &old.backup("a"));
    (old.wall, new.wall) = (LoggedTime(5_000_000_000), LoggedTime(7_000_000_000));
    new.start_all();
    assert_eq!(new.await_role("x", &[Role::Leader]).epoch, Epoch(7000));
    assert_eq!(old.recover("a").unwrap().charter.epoch, Epoch(5000));
}

#[test]
fn a_restored_cluster_survives_a_crash_at_any_step_of_its_founding() {
    for machine in BOTH {
        let mut old = cluster(machine, &OLD, 20);
        let (before, backup) = (old.read("a"), old.backup("a"));
        for steps in 0..50 {
            let mut new = restored(machine, &NEW, &backup);
            new.start_all();
            (0..steps).for_each(|_| new.step());
            new.in_flight.clear();
            new.start_all();
            NEW.iter().for_each(|name| assert_eq!(new.read(name), before, "after {steps} steps"));
        }
    }
}

#[test]
fn a_node_that_is_wiped_after_a_restore_gets_the_whole_state() {
    for machine in BOTH {
        let mut old = cluster(machine, &OLD, 20);
        let mut new = restored(machine, &NEW, &old.backup("a"));
        new.start_all();
        new.read("z");
        new.wipe("z");
        new.await_role("z", &[Role::Follower]);
        assert_eq!(new.read("z"), old.read("a"));
    }
}

#[test]
fn nodes_with_different_backups_or_none_never_found() {
    let mut old = cluster(BOTH[0], &OLD, 2);
    let earlier = old.backup("a");
    old.write("a", 1);
    let later = old.backup("a");
    for (odd, backup) in NEW.into_iter().flat_map(|odd| [(odd, None), (odd, Some(&earlier))]) {
        let mut new = restored(BOTH[0], &NEW, &later);
        new.wipe(odd);
        backup.inspect(|backup| new.restore(odd, backup).unwrap());
        new.start_all();
        idle(&mut new);
        NEW.iter().for_each(|name| assert_eq!(cluster_of(&new, name), None));

        new.restore(odd, &later).unwrap();
        new.start(odd).unwrap();
        assert_eq!(new.read(odd).len(), 3);
    }
}

#[test]
fn a_running_cluster_does_not_take_in_a_restored_node() {
    let mut world = cluster(BOTH[0], &OLD, 2);
    let (backup, members) = (world.backup("a"), world.status("a").unwrap().membership);
    world.restore("c", &backup).unwrap();
    world.start("c").unwrap();
    idle(&mut world);
    assert_eq!((cluster_of(&world, "c"), world.status("a").unwrap().membership), (None, members));
}

#[test]
fn a_backup_that_is_cut_short_or_altered_anywhere_is_refused() {
    let backup = cluster(BOTH[0], &OLD, 5).backup("a");
    assert_eq!(check_backup(&backup[..]).unwrap().bytes, backup.len() as u64);
    for at in 0..backup.len() {
        assert!(matches!(check_backup(&backup[..at]), Err(RescueError::Truncated(length)) if length == at as u64));
        for bit in 0..8 {
            let mut altered = backup.clone();
            altered[at] ^= 1 << bit;
            assert!(check_backup(&altered[..]).is_err(), "bit {bit} of byte {at}");
        }
    }
    assert!(matches!(check_backup(&[&backup[..], b"\n"].concat()[..]), Err(RescueError::Altered(_))));
    let newer = check_backup(&[&backup[..8], &[2], &backup[9..]].concat()[..]).unwrap_err();
    assert_eq!(newer.to_string(), "the backup has format 2, and this version of Regnal reads only format 1");
}

#[test]
fn a_recovered_node_keeps_its_whole_log_and_every_position_through_replays() {
    for (machine, snapshot_log_bytes) in BOTH.into_iter().flat_map(|machine| [(machine, 1000), (machine, 1 << 20)]) {
        let mut world = World::new(machine, &OLD);
        world.tuning.snapshot_log_bytes = snapshot_log_bytes;
        world.start_all();
        let session = world.write("a", 20).session;
        let mut known = world.read("a");
        ["b", "c"].iter().for_each(|name| world.crash(name));
        world.send("a", Request::Write(command(session, 21)));

        for round in 1..=3 {
            world.recover("a").unwrap();
            world.start("a").unwrap();
            world.write("a", 1);
            let now = world.read("a");
            assert_eq!((&now[..known.len()], now.len()), (&known[..], 21 + round));
            assert_eq!((now[20].epoch, now[20 + round].epoch.0), (now[0].epoch, now[0].epoch.0 + round as u64));
            known = now;
        }
        ["b", "c"].iter().for_each(|name| world.wipe(name));
        promote(&mut world, "a", &["b", "c"]);
        world.start_all();
        OLD.iter().for_each(|name| assert_eq!(world.read(name), known));
        assert!(world.status("b").unwrap().membership.seats.iter().all(|seat| seat.standing == Standing::Voter));
    }
}

#[test]
fn tokens_rise_even_from_a_survivor_that_had_not_caught_up_with_an_earlier_recovery() {
    let mut world = World::new(BOTH[0], &OLD);
    (world.tuning.snapshot_log_bytes, world.tuning.raft.window_bytes) = (1 << 20, 128);
    world.start_all();
    // An early membership entry, from which b learns its own address.
    promote(&mut world, "a", &["b"]);
    world.write("a", 20);
    world.crash("c");
    let first = world.recover("a").unwrap().charter.epoch;
    world.start("a").unwrap();
    world.wipe("b");
    world.run_until(|world| world.status("b").filter(|status| (8..15).contains(&status.last.0)));
    world.crash("a");
    world.recover("b").unwrap();
    world.start("b").unwrap();
    world.write("b", 1);
    assert!(world.read("b").last().unwrap().epoch > first);
}

#[test]
fn sessions_and_subscriptions_end_with_their_cluster() {
    for machine in BOTH {
        let mut world = cluster(machine, &["a"], 1);
        let (last, old_epoch) = (world.write("a", 1), world.status("a").unwrap().epoch);
        let mut new = restored(machine, &["a"], &world.backup("a"));
        let handover = world.recover("a").unwrap().write.log.entries[0].position.index;
        for world in [&mut world, &mut new] {
            world.start_all();
            assert_eq!(world.call("a", Request::Write(last.clone())), Response::Refused(Cause::SessionExpired));
            let from_start = world.call("a", Request::Follow { epoch: None, first: Index(1) });
            assert_eq!(from_start, Response::Refused(Cause::Compacted { oldest: handover }));
            let resumed = world.call("a", Request::Follow { epoch: Some(old_epoch), first: handover });
            assert!(matches!(resumed, Response::Refused(Cause::Invalid(_))));
        }
    }
}

#[test]
fn old_members_with_a_leader_neither_disturb_the_new_cluster_nor_take_its_empty_nodes() {
    let mut world = cluster(BOTH[0], &["a", "b", "c", "d", "e"], 3);
    world.read("e");
    let new = world.recover("e").unwrap().charter.id;
    world.start("e").unwrap();
    let term = world.await_role("e", &[Role::Leader]).term;
    world.write("a", 5);

    // A change that cannot commit keeps the new cluster from admitting anyone, so the old leader gets there first.
    world.host("e").is_stalled = true;
    world.send("e", world.attempt_at("e", changes::remove(&["c"])));
    world.wipe("d");
    world.run_until(|world| world.status("a")?.membership.seats.iter().find_map(|seat| seat.replaces));
    (0..200).for_each(|_| world.step());
    world.host("e").is_stalled = false;
    assert_eq!(world.await_role("d", &[Role::Learner]).cluster, Some(new));
    idle(&mut world);
    assert_eq!((world.read("d").len(), world.read("a").len()), (3, 8));
    assert_eq!((world.status("e").unwrap().term, world.status("e").unwrap().membership.seats.len()), (term, 2));
}

#[test]
fn a_store_with_no_cluster_or_a_damaged_snapshot_is_not_recovered() {
    let mut world = cluster(BOTH[0], &OLD, 20);
    let snapshot = world.host("a").store.stored().unwrap().snapshot.unwrap();
    world.host("a").store.files().replace(snapshot.file.number, "rubbish");
    assert!(world.recover("a").unwrap_err().to_string().contains("does not match its length and checksum"));
    world.wipe("b");
    assert!(world.recover("b").unwrap_err().to_string().contains("never been part of a cluster"));
}

#[test]
fn neither_kind_of_machine_takes_the_others_data() {
    let assert_refused = |fault: Fault| assert!(fault.to_string().contains("and this node runs it as a"), "{fault}");
    for (saver, reader) in [(BOTH[0], BOTH[1]), (BOTH[1], BOTH[0])] {
        let mut world = cluster(saver, &OLD, 3);
        assert_refused(restored(reader, &NEW, &world.backup("a")).start("x").unwrap_err());
        world.machine = reader;
        assert_refused(world.start("c").unwrap_err());

        // An empty node meets the other kind only in the snapshot that it is sent.
        let mut world = restored(saver, &NEW, &world.backup("a"));
        world.start_all();
        world.write("x", 1);
        world.machine = reader;
        world.wipe("z");
        assert_refused(world.run_until(|world| world.host("z").fault.clone()));
    }
}

#[test]
fn empty_nodes_join_a_recovered_one_that_their_lists_lack() {
    let mut world = cluster(BOTH[0], &["a", "b", "c", "d"], 5);
    let before = world.read("d");
    world.names().iter().for_each(|name| world.crash(name));
    world.recover("d").unwrap();
    world.start("d").unwrap();
    world.peers = world.peers.split(',').take(3).collect::<Vec<_>>().join(",");
    OLD.iter().for_each(|name| world.wipe(name));
    for name in OLD {
        world.await_role(name, &[Role::Learner]);
        assert_eq!(world.read(name), before);
    }
}
