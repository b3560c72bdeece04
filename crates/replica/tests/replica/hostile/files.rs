use super::{tape::Tape, within_memory};
use crate::machines::BOTH;
use crate::values::Values;
use crate::world::World;
use regnal_replica::rescue::check_backup;
use regnal_replica::wire::Wire;
use regnal_replica::{MachineId, Request, SnapshotHeader};
use std::sync::LazyLock;

const PREAMBLE: usize = 12;

/// For each kind of machine, a small backup, which is one frame and the empty one.
static BACKUPS: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    BOTH.map(|machine| {
        let mut world = World::new(machine, &["a"]);
        world.start_all();
        world.write("a", 3);
        world.backup("a")
    })
});

/// Restores a backup that the input has made or edited, and runs a node on the snapshot file in it.
pub(crate) fn files(input: &[u8]) {
    let mut tape = Tape(input);
    let kind = tape.below(2);
    let whole = &BACKUPS[kind];
    let (label, snapshot) = split_section(&whole[PREAMBLE + 4..whole.len() - 12]);
    let (header, body) = split_section(snapshot);
    let file = match tape.below(6) {
        0 => tape.0.to_vec(),
        1 => tape.edit(whole),
        // The rest pass their checksums, so that the decoders behind those are reached.
        2 => seal(whole, &[&tape.edit(label), &tape.edit(header), &tape.edit(body)]),
        3 => seal(whole, &[label, header, tape.0]),
        4 => seal(whole, &[label, tape.0]),
        _ => {
            let mut values = Values::seeded(tape.seed());
            values.1.numbers = vec![0, 1, 9, 1000];
            let machine = MachineId { name: "stamps".into(), is_on_disk: BOTH[kind]().spec().is_on_disk };
            let drawn = SnapshotHeader { machine, ..values.header() }.encode();
            seal(whole, &[label, &(drawn.len() as u64).to_le_bytes(), &drawn, body])
        }
    };
    within_memory(4 << 20, &file, || {
        let mut world = World::new(BOTH[kind], &["a"]);
        let is_restored = world.restore("a", &file).is_ok();
        assert_eq!(is_restored, check_backup(&file[..]).is_ok());
        if is_restored && world.start("a").is_ok() {
            (0..4).for_each(|_| world.step());
            world.send("a", Request::Open);
            world.recover("a").iter().for_each(|_| drop(world.start("a")));
        }
    });
}

fn split_section(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(8 + u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize)
}

fn seal(whole: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let (mut file, mut checksum) = (whole[..PREAMBLE].to_vec(), 0);
    for frame in [parts.concat(), Vec::new()] {
        let framed = [&(frame.len() as u32).to_le_bytes()[..], &frame].concat();
        checksum = crc32c::crc32c_append(checksum, &framed);
        file.extend(framed.into_iter().chain(checksum.to_le_bytes()));
    }
    file
}
