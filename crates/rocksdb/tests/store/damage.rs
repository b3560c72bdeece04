//! A store that has lost a synced write refuses to open. One that has not, opens.

use crate::support::{Place, SMALL, Series, edit, files_under};
use regnal_core::{Index, Payload};
use regnal_replica::store::{LogStore, StoreError};
use regnal_rocksdb::RocksStore;
use std::{fs, ops::Range};

const MARK_BLOCK: usize = 4096;
const WAL_BLOCK: usize = 32 << 10;
/// Checksum (4), length (2), type (1) and file number (4).
const WAL_HEADER: usize = 11;

#[track_caller]
fn assert_refused(place: &Place, cause: &str) {
    let evidence = place.contents();
    for _ in 0..2 {
        match RocksStore::open(place.path()) {
            Err(StoreError::Damaged(reason)) => assert!(reason.contains(cause), "{reason}"),
            other => panic!("expected damage, and got {:?}", other.map(|mut store| store.stored())),
        }
        assert!(place.contents() == evidence, "the refusal changed the store's files");
    }
}

/// Where the records are in the first block of a WAL.
fn records(wal: &[u8]) -> Vec<Range<usize>> {
    let record_at = |start: usize| {
        let header = wal[..wal.len().min(WAL_BLOCK)].get(start..start + WAL_HEADER)?;
        Some(start..start + WAL_HEADER + usize::from(u16::from_le_bytes([header[4], header[5]])))
    };
    std::iter::successors(record_at(0), |record| record_at(record.end)).collect()
}

/// A store of 100 writes, which with its creation make 101, and whose WAL has been changed.
fn with_wal(change: impl FnOnce(&mut Vec<u8>, &[Range<usize>])) -> Place {
    let place = Place::with_writes(100);
    edit(&place.live_wal(), |wal| {
        let records = records(wal);
        assert_eq!(records.len(), 100);
        change(wal, &records);
    });
    place
}

#[test]
fn a_flipped_bit_in_the_middle_of_the_wal_is_refused() {
    assert_refused(&with_wal(|wal, records| wal[records[50].end - 40] ^= 1), "51 of 101 synced writes");
}

#[test]
fn a_flipped_bit_in_the_last_record_is_refused() {
    assert_refused(&with_wal(|wal, records| wal[records[99].end - 40] ^= 1), "100 of 101 synced writes");
}

#[test]
fn a_flipped_bit_in_a_records_length_is_refused() {
    assert_refused(&with_wal(|wal, records| wal[records[50].start + 5] ^= 0x40), "51 of 101 synced writes");
}

#[test]
fn an_acknowledged_record_cut_short_is_refused() {
    assert_refused(&with_wal(|wal, records| wal.truncate(records[99].end - 40)), "100 of 101 synced writes");
}

#[test]
fn a_wal_cut_between_records_is_refused() {
    assert_refused(&with_wal(|wal, records| wal.truncate(records[70].start)), "71 of 101 synced writes");
}

#[test]
fn a_deleted_wal_is_refused() {
    let place = Place::with_writes(100);
    fs::remove_file(place.live_wal()).unwrap();
    assert_refused(&place, "1 of 101 synced writes");
}

/// RocksDB takes a header of zeros for padding, and goes on at the next block without a word.
#[test]
fn a_hole_followed_by_later_writes_is_refused() {
    let place = with_wal(|wal, records| {
        let later = wal.split_off(records[60].start);
        wal.truncate(records[50].start);
        wal.resize(WAL_BLOCK, 0);
        wal.extend(later);
    });
    assert_refused(&place, "91 of its first 101 writes");
}

/// The store as a crash leaves it during its 100th write, before the mark is written.
fn with_unmarked_write() -> Place {
    let place = Place::new();
    let mut store = place.open();
    SMALL.extend(&mut store, 99);
    let mark = fs::read(place.part("mark")).unwrap();
    SMALL.extend(&mut store, 1);
    drop(store);
    fs::write(place.part("mark"), mark).unwrap();
    place
}

#[test]
fn an_unacknowledged_torn_tail_opens() {
    type Tear = fn(&mut Vec<u8>, Range<usize>);
    let tears: [Tear; 4] = [
        |wal, last| wal.truncate(last.end - 40),
        |wal, last| wal.truncate(last.start + 3),
        |wal, last| wal[last.end - 40..].fill(0xa5),
        |wal, last| wal[last.start..last.start + 40].fill(0),
    ];
    for tear in tears {
        let place = with_unmarked_write();
        edit(&place.live_wal(), |wal| {
            let last = records(wal).pop().unwrap();
            tear(wal, last);
        });
        let mut store = place.open();
        assert_eq!(SMALL.verify(&mut store), 99);
        SMALL.extend(&mut store, 2);
        drop(store);
        assert_eq!(SMALL.verify(&mut place.open()), 101);
    }
}

#[test]
fn a_write_found_at_opening_is_marked() {
    let (place, earlier) = (with_unmarked_write(), Place::new());
    fs::create_dir_all(earlier.part("log")).unwrap();
    for file in files_under(&place.part("log")) {
        fs::copy(&file, earlier.part("log").join(file.file_name().unwrap())).unwrap();
    }
    edit(&earlier.live_wal(), |wal| wal.truncate(wal.len() - 40));
    assert_eq!(SMALL.verify(&mut place.open()), 100);
    fs::copy(place.part("mark"), earlier.part("mark")).unwrap();
    assert_refused(&earlier, "100 of 101 synced writes");
}

/// A user may well store another database's files. A recycled WAL then holds them just past its last record.
#[test]
fn a_wal_record_inside_a_stale_command_is_not_replayed() {
    let other = Place::new();
    let db = rocksdb::DB::open_default(other.part("log")).unwrap();
    (0..100).for_each(|_| db.put("m/ceiling", 7_u64.to_be_bytes()).unwrap());
    let mut record = fs::read(other.live_wal()).unwrap();
    record.drain(..record.len() / 100 * 99);

    for shift in 0..record.len() {
        let place = Place::new();
        let mut write = SMALL.write(1);
        write.log.entries[0].payload = Payload::Data(record.repeat(20).into());
        place.open().write(&[write]).unwrap();
        edit(&place.live_wal(), |wal| wal.extend_from_within(wal.len() / 2 + shift..));
        assert_eq!(place.open().stored().unwrap().ceiling.0, 0);
    }
}

#[test]
fn a_mark_without_its_database_is_refused() {
    let place = Place::with_writes(3);
    fs::remove_dir_all(place.part("log")).unwrap();
    assert_refused(&place, "log is missing");
    assert!(!place.part("log").exists());
}

#[test]
fn a_database_without_its_mark_is_refused() {
    let place = Place::with_writes(3);
    fs::remove_file(place.part("mark")).unwrap();
    assert_refused(&place, "mark is missing");
}

#[test]
fn another_stores_mark_is_refused() {
    let (place, other) = (Place::with_writes(3), Place::with_writes(3));
    fs::copy(other.part("mark"), place.part("mark")).unwrap();
    assert_refused(&place, "another store's mark");
}

#[test]
fn a_mark_opens_with_any_slot_whole() {
    for torn in 1..7 {
        let place = Place::with_writes(3);
        edit(&place.part("mark"), |mark| {
            let slots = mark.chunks_mut(MARK_BLOCK).enumerate();
            slots.filter(|(slot, _)| torn >> slot & 1 == 1).for_each(|(_, block)| block[21] ^= 1);
        });
        assert_eq!(SMALL.verify(&mut place.open()), 3);
    }
}

#[test]
fn a_mark_with_no_slot_whole_is_refused() {
    let changes: [fn(&mut Vec<u8>); 3] =
        [|mark| mark.chunks_mut(MARK_BLOCK).for_each(|block| block[21] ^= 1), |mark| mark.fill(0), Vec::clear];
    for change in changes {
        let place = Place::with_writes(3);
        edit(&place.part("mark"), change);
        assert_refused(&place, "damaged in every slot");
    }
}

#[test]
fn a_newer_format_is_refused_by_name_and_not_as_damage() {
    let place = Place::with_writes(3);
    edit(&place.part("mark"), |mark| {
        mark[3] = 2;
        let checksum = crc32c::crc32c(&mark[..28]);
        mark[28..32].copy_from_slice(&checksum.to_be_bytes());
    });
    let error = RocksStore::open(place.path()).unwrap_err();
    assert!(matches!(error, StoreError::Failed(_)) && error.to_string().contains("has format 2"), "{error}");
}

/// A closed store whose 100 entries have left the WAL for a table file and a blob file.
fn with_flushed_entries() -> Place {
    let place = Place::new();
    Series { entry_bytes: |_| 2000, ..SMALL }.extend(&mut place.open(), 100);
    drop(place.open());
    place
}

#[test]
fn lost_database_files_are_refused() {
    for kind in [".sst", ".blob", "MANIFEST"] {
        let place = with_flushed_entries();
        let lost = files_under(&place.part("log")).into_iter().filter(|file| file.to_str().unwrap().contains(kind));
        lost.for_each(|file| fs::remove_file(file).unwrap());
        assert_refused(&place, "the database is damaged");
    }
}

#[test]
fn a_flipped_bit_in_an_older_entry_is_damage_when_it_is_read() {
    let place = with_flushed_entries();
    edit(&place.files("blob")[0], |blob| blob[100_000] ^= 1);
    let outcome = place.open().entries(Index(1), Index(100), usize::MAX).map(|entries| entries.len());
    assert!(matches!(outcome, Err(StoreError::Damaged(_))), "{outcome:?}");
}
