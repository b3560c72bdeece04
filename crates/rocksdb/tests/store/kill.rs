//! Killing a writer's process.

use crate::{
    folder::assert_fails,
    support::{MIXED, Place},
};
use regnal_rocksdb::RocksStore;
use std::{
    env,
    io::{self, BufRead, BufReader, Write},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

/// Set for the copy of this test that is the writer.
const FOLDER_VARIABLE: &str = "REGNAL_TEST_WRITER_FOLDER";
const NAME: &str = "kill::a_kill_at_any_moment_loses_nothing_acknowledged";

/// Reports 0 before it opens the store, then each write. It ends with the pipe, should it never be killed.
fn write_until_killed(folder: &str) -> io::Result<()> {
    writeln!(io::stdout(), "\n0")?;
    let mut store = RocksStore::open(folder).unwrap();
    loop {
        writeln!(io::stdout(), "{}", MIXED.step(&mut store).unwrap())?;
    }
}

#[test]
fn a_kill_at_any_moment_loses_nothing_acknowledged() {
    if let Ok(folder) = env::var(FOLDER_VARIABLE) {
        return write_until_killed(&folder).unwrap();
    }
    let (place, mut rng) = (Place::new(), fastrand::Rng::with_seed(1));
    let mut held = 0;
    for round in 0..18 {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", NAME]).env(FOLDER_VARIABLE, place.path()).stdout(Stdio::piped());
        let mut writer = command.spawn().unwrap();
        let lines = BufReader::new(writer.stdout.take().unwrap()).lines();
        let mut reports = lines.filter_map(|line| line.unwrap().parse::<u64>().ok());
        // Two kills in three land during creation or recovery, and one after that recovery was itself cut short.
        let writes = if round % 3 == 2 { rng.usize(1..1200) } else { 0 };
        let seen = reports.nth(writes).expect("the writer stopped by itself");
        if writes > 0 {
            assert_fails(place.path(), "is in use");
        }
        thread::sleep(Duration::from_micros(rng.u64(..40_000)));
        writer.kill().unwrap();
        writer.wait().unwrap();
        held = reports.chain([seen, held]).max().unwrap();
        if round % 3 != 0 {
            let found = MIXED.verify(&mut place.open());
            assert!(found >= held, "round {round}: {held} writes were acknowledged, and {found} are left");
            held = found;
        }
    }
}
