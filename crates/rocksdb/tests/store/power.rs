//! Power cuts and a full disk, on a real file system.

use crate::{
    disk::Disk,
    support::{MIXED, SMALL, Series, edit, files_under, wait_until},
};
use regnal_core::{FileNumber, Index};
use regnal_replica::store::{LogStore, StoreError};
use regnal_rocksdb::RocksStore;
use std::{
    fs::{self, File},
    io::{Read, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    thread,
    time::Duration,
};

/// Cuts the power in mid-stride, once `writes` more are done. Gives the last write that was acknowledged before that.
fn write_until_cut(disk: &Disk, mut store: RocksStore, series: Series, writes: u64) -> u64 {
    let target = store.stored().unwrap().last.0 + writes;
    let (acknowledged, is_cut) = (AtomicU64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            // A sync that overlaps the cut can report anything: on a real machine, nobody would hear it.
            while let (outcome, false) = (series.step(&mut store), is_cut.load(SeqCst)) {
                acknowledged.store(outcome.unwrap(), SeqCst);
            }
        });
        wait_until("the writes are done", || acknowledged.load(SeqCst) >= target || writer.is_finished());
        is_cut.store(true, SeqCst);
        disk.cut_power();
    });
    drop(store);
    disk.restore_power();
    acknowledged.into_inner()
}

fn live_wal(folder: &Path) -> PathBuf {
    files_under(&folder.join("raft-store")).into_iter().rfind(|path| path.extension() == Some("log".as_ref())).unwrap()
}

#[test]
fn a_power_cut_loses_nothing_acknowledged() {
    let Some(disk) = Disk::new(256) else { return };
    let (folder, mut rng) = (disk.path().join("data/node"), fastrand::Rng::with_seed(1));
    let mut store = RocksStore::open(&folder).unwrap();
    // The first cut comes straight after creation, and half of the rest after WAL files have begun to be reused.
    for round in 0..10 {
        let writes = [rng.u64(1..2 + 60 * round), rng.u64(600..1200)][round as usize % 2];
        let acknowledged = write_until_cut(&disk, store, MIXED, writes);
        store = RocksStore::open(&folder).unwrap();
        let found = MIXED.verify(&mut store);
        assert!(found >= acknowledged, "round {round}: {acknowledged} writes were acknowledged, and {found} are left");
    }
}

#[test]
fn small_writes_soon_overwrite_a_recycled_wal_and_survive_a_power_cut() {
    let Some(disk) = Disk::new(256) else { return };
    let mut store = RocksStore::open(disk.path()).unwrap();
    let length = || live_wal(disk.path()).metadata().unwrap().len();
    let overwrites = |_| {
        let before = length();
        SMALL.extend(&mut store, 100);
        length() == before
    };
    // It takes about 200 writes, or more if flushes are slow. With no padding it would take over 50,000.
    assert!((0..200).any(overwrites), "the WAL is still being appended to");
    let acknowledged = write_until_cut(&disk, store, SMALL, 100);
    assert!(SMALL.verify(&mut RocksStore::open(disk.path()).unwrap()) >= acknowledged);
}

/// Cuts the power once `pause` has had the store, and reports whether the loss of the last write is then noticed.
fn notices_loss_after_cut(disk: &Disk, pause: impl FnOnce(RocksStore) -> Option<RocksStore>) -> bool {
    let folder = tempfile::tempdir_in(disk.path()).unwrap().keep();
    let mut store = RocksStore::open(&folder).unwrap();
    SMALL.extend(&mut store, 10);
    let store = pause(store);
    disk.cut_power();
    drop(store);
    disk.restore_power();
    edit(&live_wal(&folder), |wal| wal.truncate(wal.len() - 40));
    matches!(RocksStore::open(&folder), Err(StoreError::Damaged(_)))
}

#[test]
fn the_mark_is_synced_at_closing() {
    let Some(disk) = Disk::new(64) else { return };
    assert!(notices_loss_after_cut(&disk, |_closed| None));
}

#[test]
fn the_mark_is_synced_when_the_store_goes_idle() {
    let Some(disk) = Disk::new(64) else { return };
    let idle_for = |millis| {
        notices_loss_after_cut(&disk, |store| {
            thread::sleep(Duration::from_millis(millis));
            Some(store)
        })
    };
    // Only a cut shows what was synced, so a slow machine gets longer. The kernel itself would wait 30 seconds.
    assert!([1200, 3000, 10_000].into_iter().any(idle_for));
}

#[test]
fn a_finished_snapshot_survives_a_power_cut() {
    let Some(disk) = Disk::new(64) else { return };
    let store = RocksStore::open(disk.path()).unwrap();
    let contents = b"snapshot".repeat(700_000);
    let mut sink = store.snapshots().create(FileNumber(1)).unwrap();
    sink.write_all(&contents).unwrap();
    sink.finish().unwrap();
    disk.cut_power();
    drop(store);
    disk.restore_power();
    let (store, mut found) = (RocksStore::open(disk.path()).unwrap(), Vec::new());
    store.snapshots().open(FileNumber(1), 0).unwrap().read_to_end(&mut found).unwrap();
    assert!(found == contents);
}

#[test]
fn a_large_snapshot_reaches_the_disk_as_it_is_written() {
    let Some(disk) = Disk::new(64) else { return };
    let store = RocksStore::open(disk.path()).unwrap();
    let mut sink = store.snapshots().create(FileNumber(1)).unwrap();
    sink.write_all(&vec![1; 18 << 20]).unwrap();
    disk.cut_power();
    drop((sink, store));
    disk.restore_power();
    let partial = &files_under(&disk.path().join("raft-store/snapshots"))[0];
    assert!(partial.metadata().unwrap().len() >= 14 << 20);
}

#[test]
fn a_full_disk_stops_the_store_for_good_and_loses_nothing() {
    let Some(disk) = Disk::new(64) else { return };
    let mut store = RocksStore::open(disk.path()).unwrap();
    MIXED.extend(&mut store, 20);
    let ballast = disk.path().join("ballast");
    let mut file = File::create(&ballast).unwrap();
    while file.write_all(&[0; 1 << 16]).is_ok() {}
    drop(file);

    let mut acknowledged = 20;
    let error = loop {
        match MIXED.step(&mut store) {
            Ok(n) => acknowledged = n,
            Err(error) => break error,
        }
    };
    assert!(matches!(error, StoreError::Failed(_)) && error.to_string().contains("No space left"), "{error}");
    let mut sink = store.snapshots().create(FileNumber(1)).unwrap();
    assert!(sink.write_all(&vec![0; 8 << 20]).unwrap_err().to_string().contains("No space left"));

    fs::remove_file(ballast).unwrap();
    assert!(store.write(&[MIXED.write(acknowledged + 1)]).unwrap_err().to_string().contains("has stopped"));
    assert!(store.entries(Index(1), Index(1), 0).is_err());
    assert!(sink.finish().is_err());
    drop(store);
    let mut store = RocksStore::open(disk.path()).unwrap();
    assert!(MIXED.verify(&mut store) >= acknowledged);
    MIXED.extend(&mut store, 20);
}
