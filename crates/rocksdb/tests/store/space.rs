//! Compacted entries give their space back.

use crate::support::{Place, SMALL, Series, files_under, position, wait_until};
use regnal_core::LogStart;
use regnal_replica::store::{LogStore, Write};

fn wait_until_under(place: &Place, mebibytes: u64) {
    let sizes = || files_under(place.path()).into_iter().filter_map(|file| Some(file.metadata().ok()?.len()));
    wait_until(&format!("the store is under {mebibytes} MiB"), || sizes().sum::<u64>() < mebibytes << 20);
}

#[test]
fn disk_use_does_not_grow_with_compaction_cycles() {
    let place = Place::new();
    let mut store = place.open();
    // A cycle is 2 MiB, a third of it in entries that are too small for a blob file.
    let series = Series { entry_bytes: |n| if n % 700 == 0 { 1400 << 10 } else { 900 }, cycle: 700 };
    for start in (1..48 * 700).step_by(350) {
        store.write(&(start..start + 350).map(|n| series.write(n)).collect::<Vec<_>>()).unwrap();
    }
    wait_until_under(&place, 48);
    series.verify(&mut store);
}

#[test]
fn a_long_log_gives_its_space_back_with_no_further_writes() {
    let place = Place::new();
    let mut store = place.open();
    Series { entry_bytes: |_| 1 << 20, ..SMALL }.extend(&mut store, 170);
    let mut compaction = Write::default();
    compaction.log.start = Some(LogStart::Compact(position(169)));
    store.write(&[compaction]).unwrap();
    wait_until_under(&place, 48);
}
