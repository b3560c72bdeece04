//! `RocksStore` through its public API, on real files.

mod damage;
mod disk;
mod folder;
mod kill;
mod power;
mod space;
mod support;
mod table;

use regnal_replica::store::conformance;
use regnal_rocksdb::RocksStore;

#[test]
fn the_store_conforms() {
    conformance::check(support::Place::new, |place| RocksStore::open(place.path())).unwrap();
}
