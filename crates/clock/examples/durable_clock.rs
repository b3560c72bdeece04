//! A clock that keeps its ceiling in a file: `cargo run -p regnal-clock --example durable_clock -- FOLDER`.
//!
//! One sync reserves a block of readings, and a restart resumes above the block. So however a run ends, the next
//! repeats none of its readings.
//!
//! It assumes that the folder is never lost or put back to an older copy. A Regnal node keeps its ceiling in its
//! store, and for numbers that rise across a whole cluster, each command has a `Position`.

use regnal_clock::{ClockError, LamportClock, Time};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const BLOCK: u64 = 1000;

struct DurableClock {
    clock: LamportClock,
    path: PathBuf,
    /// Locked, since two clocks on one file would give the same readings.
    folder: File,
}

impl DurableClock {
    fn open(folder: &Path) -> io::Result<DurableClock> {
        let (path, folder) = (folder.join("ceiling"), File::open(folder)?);
        folder.try_lock().map_err(|error| io::Error::other(format!("the folder cannot be locked: {error}")))?;
        let ceiling = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
            text => text?.trim().parse().map_err(|_| io::Error::other("the ceiling's file is damaged"))?,
        };
        Ok(DurableClock { clock: LamportClock::resume(Time(ceiling)), path, folder })
    }

    fn tick(&mut self) -> io::Result<Time> {
        self.receive(Time(0))
    }

    fn receive(&mut self, sent: Time) -> io::Result<Time> {
        loop {
            match self.clock.receive(sent) {
                Err(ClockError::NeedsCeiling(needed)) => self.save(Time(needed.0.saturating_add(BLOCK)))?,
                reading => return reading.map_err(io::Error::other),
            }
        }
    }

    /// By way of a rename, so that a crash leaves the old ceiling or the new one.
    fn save(&mut self, ceiling: Time) -> io::Result<()> {
        let draft = self.path.with_extension("new");
        let mut file = File::create(&draft)?;
        writeln!(file, "{ceiling}")?;
        file.sync_all()?;
        fs::rename(draft, &self.path)?;
        self.folder.sync_all()?;
        self.clock.raise_ceiling(ceiling);
        Ok(())
    }
}

fn main() -> Result<(), String> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("name a folder for the clock's file")?);
    let readings = DurableClock::open(&folder).and_then(|mut clock| Ok([clock.tick()?, clock.tick()?]));
    let [first, second] = readings.map_err(|error| format!("{}: {error}", folder.display()))?;
    println!("this run read {first} and {second}; the next will read higher");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_at_nine_that_receives_four_moves_to_ten() {
        let folder = tempfile::tempdir().unwrap();
        let mut clock = DurableClock::open(folder.path()).unwrap();
        assert_eq!((0..9).map(|_| clock.tick().unwrap()).last(), Some(Time(9)));
        assert_eq!(clock.receive(Time(4)).unwrap(), Time(10));
    }

    #[test]
    fn readings_rise_across_restarts_and_leaps() {
        let (folder, mut chance, mut readings) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1), vec![]);
        for _ in 0..20 {
            let mut clock = DurableClock::open(folder.path()).unwrap();
            readings.extend((0..chance.u64(..2 * BLOCK)).map(|_| clock.tick().unwrap()));
            readings.push(clock.receive(Time(chance.u64(..100 * BLOCK))).unwrap());
        }
        assert!(readings.is_sorted_by(|earlier, later| earlier < later));
    }

    #[test]
    fn a_folder_in_use_or_a_damaged_file_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let refusal = || DurableClock::open(folder.path()).err().unwrap().to_string();
        let clock = DurableClock::open(folder.path()).unwrap();
        assert!(refusal().contains("cannot be locked"));
        fs::write(&clock.path, "").unwrap();
        drop(clock);
        assert!(refusal().contains("damaged"));
    }
}
