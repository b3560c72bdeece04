//! Runs each file in `tests/transcripts` as a test.

use crate::cluster::Cluster;
use libtest_mimic::{Failed, Trial};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{env, fs, path::Path};

pub(crate) fn trials() -> Vec<Trial> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/transcripts");
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    paths.sort();
    let named = paths.into_iter().map(|path| (path.file_stem().unwrap().display().to_string(), path));
    named.map(|(name, path)| Trial::test(format!("transcript::{name}"), move || check(&path))).collect()
}

fn check(path: &Path) -> Result<(), Failed> {
    let (text, mut cluster, mut blocks) = (fs::read_to_string(path)?.replace("\r\n", "\n"), Cluster::default(), vec![]);
    let regenerates = env::var_os("REGNAL_REGENERATE").is_some();
    for block in text.trim().split("\n\n") {
        let (commands, expected) = block.split_once("\n---").ok_or(format!("no `---` in:\n{block}"))?;
        let output = run_block(&mut cluster, commands)?;
        if output != expected && !regenerates {
            return Err(format!("{commands}\n--- expected{expected}\n--- found{output}").into());
        }
        blocks.push(format!("{commands}\n---{output}\n"));
    }
    if regenerates {
        fs::write(path, blocks.join("\n"))?;
    }
    Ok(())
}

/// Gives the events that are shown, each after a newline.
fn run_block(cluster: &mut Cluster, commands: &str) -> Result<String, Failed> {
    cluster.events.clear();
    for line in commands.lines().filter(|line| !line.starts_with('#')) {
        let (quiet, start) = (line.strip_prefix('(').and_then(|line| line.strip_suffix(')')), cluster.events.len());
        if catch_unwind(AssertUnwindSafe(|| cluster.execute(quiet.unwrap_or(line)))).is_err() {
            let events: Vec<_> = cluster.events.iter().rev().take(40).rev().map(|event| &*event.text).collect();
            return Err(format!("`{line}` failed after:\n{}", events.join("\n")).into());
        }
        if line.starts_with("(cluster") {
            cluster.events.clear();
        }
        cluster.events.iter_mut().skip(start).for_each(|event| event.is_hidden |= quiet.is_some());
    }
    Ok(cluster.events.iter().filter(|event| !event.is_hidden).map(|event| format!("\n{}", event.text)).collect())
}
