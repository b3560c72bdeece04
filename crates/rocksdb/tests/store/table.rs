//! The table of a machine on disk: crashes, power cuts and damage.

use crate::{
    disk::Disk,
    support::{Place, edit, files_under},
};
use regnal_replica::store::{Changes, LogStore, StoreError, Table, conformance};
use regnal_rocksdb::RocksStore;
use std::{fs, path::Path, path::PathBuf, sync::Arc};

const SLOTS: u8 = 16;

fn open(folder: &Path) -> Result<Arc<dyn Table>, StoreError> {
    RocksStore::open(folder)?.table()
}

/// Write `n` sets one slot, and `n` at both ends of the table. A clear comes before each 40th.
fn step(table: &dyn Table, n: u8, value_bytes: usize) {
    if n.is_multiple_of(40) {
        table.clear().unwrap();
    }
    let rows = [(vec![0], 1), (vec![1, n % SLOTS], value_bytes), (vec![2], 1)];
    let changes: Changes = rows.into_iter().map(|(key, bytes)| (key.into(), Some(vec![n; bytes].into()))).collect();
    table.write(&changes).unwrap();
}

/// Checks that the table holds just what some number of whole writes leave, and gives that number.
fn verify(table: &dyn Table) -> Option<u8> {
    let found: Vec<u8> = table.range(&[], &[3]).map(|row| row.unwrap().1[0]).collect();
    let last = *found.first()?;
    let mut slots: Vec<u8> = (last / 40 * 40..=last).rev().take(SLOTS.into()).collect();
    slots.sort_by_key(|n| n % SLOTS);
    assert_eq!(found, [&[last], &slots[..], &[last]].concat());
    Some(last)
}

fn filled() -> Place {
    let place = Place::new();
    let table = open(place.path()).unwrap();
    (0..10).for_each(|n| step(&*table, n, 10_000));
    table.sync().unwrap();
    place
}

fn largest_file(place: &Place) -> PathBuf {
    let files = files_under(&place.part("table")).into_iter().filter(|path| path.extension() == Some("sst".as_ref()));
    files.max_by_key(|path| path.metadata().unwrap().len()).unwrap()
}

#[test]
fn the_table_conforms() {
    conformance::check_table(Place::new, |place| RocksStore::open(place.path())).unwrap();
}

#[test]
fn closing_saves_nothing_that_was_not_synced() {
    let place = filled();
    step(&*open(place.path()).unwrap(), 10, 1);
    assert_eq!(verify(&*open(place.path()).unwrap()), Some(9));
}

#[test]
fn a_power_cut_leaves_what_was_synced_and_then_whole_writes_in_order() {
    let Some(disk) = Disk::new(512) else { return };
    // Enough follows the later syncs for RocksDB to flush by itself, and for a clear to be among what is lost.
    for (synced, written) in [(3, 5), (10, 55), (60, 130)] {
        let table = open(disk.path()).unwrap();
        for n in verify(&*table).map_or(0, |last| last + 1)..=written {
            step(&*table, n, 1 << 20);
            if n == synced {
                table.sync().unwrap();
            }
        }
        disk.cut_power();
        drop(table);
        disk.restore_power();
        assert!(verify(&*open(disk.path()).unwrap()) >= Some(synced));
    }
}

#[test]
fn a_creation_that_was_cut_short_is_done_again() {
    let place = Place::with_writes(1);
    fs::create_dir(place.part("table.new")).unwrap();
    fs::write(place.part("table.new/CURRENT"), "torn").unwrap();
    assert_eq!(verify(&*open(place.path()).unwrap()), None);
    assert!(!place.part("table.new").exists());
}

#[test]
fn the_folder_stays_locked_while_its_table_is_open() {
    let place = Place::new();
    let _table = open(place.path()).unwrap();
    assert!(RocksStore::open(place.path()).unwrap_err().to_string().contains("is in use"));
}

#[test]
fn another_stores_table_or_one_that_lost_a_file_is_damage() {
    let harms: [fn(&Place); 4] = [
        |place| fs::remove_file(largest_file(place)).unwrap(),
        |place| edit(&largest_file(place), |bytes| bytes.truncate(100)),
        |place| fs::remove_file(place.part("table/CURRENT")).unwrap(),
        |place| {
            fs::remove_dir_all(place.part("table")).unwrap();
            fs::rename(filled().part("table"), place.part("table")).unwrap();
        },
    ];
    for (number, harm) in harms.into_iter().enumerate() {
        let place = filled();
        harm(&place);
        let outcome = open(place.path()).map(drop);
        assert!(matches!(outcome, Err(StoreError::Damaged(_))), "harm {number}: {outcome:?}");
    }
}

#[test]
fn a_flipped_bit_is_damage_to_every_kind_of_read() {
    let place = filled();
    edit(&largest_file(&place), |bytes| bytes[55_000] ^= 1);
    let table = open(place.path()).unwrap();
    let outcomes = [
        table.get(&[1, 5]).map(drop),
        table.range(&[], &[3]).try_for_each(|row| row.map(drop)),
        table.freeze()(&mut |_, _| Ok(())),
    ];
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Err(StoreError::Damaged(_)))), "{outcomes:?}");
}
