//! Other people's histories, with their published verdicts.

use crate::blamed_line;
use regnal_check::{Budget, Builtin, History};
use std::io::{Write, stderr};
use std::{env, fs, path::Path};

#[test]
fn published_histories_get_their_verdicts() {
    let Some(data) = env::var_os("REGNAL_TEST_DATA") else {
        // Unlike `eprintln!`, this shows for a passing test too.
        return writeln!(stderr(), "published histories skipped: REGNAL_TEST_DATA is not set").unwrap();
    };
    let folder = Path::new(&data).join("histories");
    let verdicts = fs::read_to_string(folder.join("verdicts.tsv")).unwrap();
    let rows: Vec<Vec<&str>> = verdicts.lines().skip(1).map(|row| row.split('\t').collect()).collect();
    assert!(rows.len() >= 56, "only {} verdicts", rows.len());
    for row in rows {
        let model: Builtin = clap::ValueEnum::from_str(row[1], false).unwrap();
        let history = History::read(&fs::read(folder.join(row[0])).unwrap()[..]).unwrap();
        let passes = blamed_line(model, &history, Budget::default()).is_none();
        assert_eq!(passes.to_string(), row[2], "{}", row[0]);
    }
}
