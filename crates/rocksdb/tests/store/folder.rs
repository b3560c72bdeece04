//! Which folders can hold a store.

use crate::support::{Place, SMALL};
use regnal_replica::store::{LogStore, StoreError};
use regnal_rocksdb::RocksStore;
use std::{fs, path::Path};

#[track_caller]
pub(crate) fn assert_fails(path: &Path, cause: &str) {
    let error = RocksStore::open(path).unwrap_err();
    let text = error.to_string();
    let names_both = text.contains(cause) && text.contains(path.to_str().unwrap());
    assert!(matches!(error, StoreError::Failed(_)) && names_both, "{text}");
}

#[test]
fn a_missing_folder_is_created_with_its_parents() {
    let place = Place::new();
    let path = place.path().join("my data/nœud/");
    SMALL.extend(&mut RocksStore::open(&path).unwrap(), 2);
    assert_eq!(SMALL.verify(&mut RocksStore::open(&path).unwrap()), 2);
}

#[test]
fn a_mount_point_is_as_good_as_an_empty_folder() {
    let place = Place::new();
    fs::create_dir(place.path().join("lost+found")).unwrap();
    assert_eq!(SMALL.verify(&mut place.open()), 0);
}

#[test]
fn a_folder_of_other_things_is_refused_and_left_alone() {
    let place = Place::new();
    fs::write(place.path().join("notes.txt"), "mine").unwrap();
    assert_fails(place.path(), "holds \"notes.txt\"");
    assert_fails(&place.path().join("notes.txt"), "is not a folder");
    assert_eq!(fs::read_dir(place.path()).unwrap().count(), 1);
}

#[test]
fn a_stray_file_beside_a_store_does_not_stop_a_restart() {
    let place = Place::with_writes(2);
    fs::write(place.path().join("notes.txt"), "mine").unwrap();
    assert_eq!(SMALL.verify(&mut place.open()), 2);
}

#[test]
fn a_creation_that_was_cut_short_starts_over() {
    let place = Place::with_writes(0);
    fs::remove_file(place.part("mark")).unwrap();
    fs::rename(place.path().join("raft-store"), place.path().join("raft-store.new")).unwrap();
    assert_eq!(SMALL.verify(&mut place.open()), 0);
}

#[test]
fn a_folder_in_use_is_refused_before_it_is_examined() {
    let place = Place::new();
    let mut store = place.open();
    fs::remove_file(place.part("mark")).unwrap();
    assert_fails(place.path(), "is in use");
    assert_fails(place.path(), "is in use");
    SMALL.extend(&mut store, 1);
}

#[test]
fn a_refused_write_saves_none_of_its_batch_and_stops_the_store() {
    let place = Place::with_writes(2);
    let mut store = place.open();
    store.write(&[SMALL.write(3), SMALL.write(5)]).unwrap_err();
    assert!(store.stored().unwrap_err().to_string().contains("has stopped: entry 5"));
    drop(store);
    assert_eq!(SMALL.verify(&mut place.open()), 2);
}
