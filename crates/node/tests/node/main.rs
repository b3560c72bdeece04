//! The tools for tests: faulty transports and the test cluster. Whole clusters are tested in `tests/`.

mod cluster;
mod faulty;
