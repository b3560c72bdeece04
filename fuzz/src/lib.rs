//! The entry points of the replica's property tests, for the fuzz targets.

#[path = "../../crates/replica/tests/replica/hostile/mod.rs"]
mod hostile;
#[path = "../../crates/replica/tests/replica/machines.rs"]
mod machines;
#[path = "../../crates/replica/tests/wire/values.rs"]
mod values;
#[path = "../../crates/replica/tests/replica/world.rs"]
mod world;

pub fn decoders(input: &[u8]) {
    hostile::decoders(input);
}

pub fn files(input: &[u8]) {
    hostile::files(input);
}

pub fn live(input: &[u8]) {
    hostile::live(input);
}

pub fn session(input: &[u8]) {
    hostile::session(input);
}
