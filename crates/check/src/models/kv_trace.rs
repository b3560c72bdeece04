//! Works out from the values read where each append went.
//!
//! Concurrent appends have factorially many orders, but a reading spells out the one that happened.

use super::kv_text::{Readings, Text};
use foldhash::{HashMap, HashSet};

/// Where the appends of one suffix can matter.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// No reading holds it.
    Nowhere,
    /// It was appended once, and some reading can only be explained by this step.
    Between(Text, Text),
    /// The search must find out.
    Unsettled,
}

pub(super) struct Trace<'a> {
    pub(super) places: HashMap<&'a [u8], Place>,
    /// The texts that unsettled appends may enter or leave on the way to a reading.
    pub(super) unsettled: HashSet<Text>,
}

/// A prefix of a reading that puts and appends can build.
struct Prefix<'a> {
    text: Text,
    is_put: bool,
    /// The shorter prefixes that one append turns into this, each with that append's suffix.
    sources: Vec<(usize, &'a [u8])>,
    leads_to_reading: bool,
    must_occur: bool,
}

/// `appends` counts the appends of each suffix. Returns `None` if some reading cannot be built at all.
pub(super) fn trace<'a>(
    readings: &Readings,
    puts: &HashSet<Text>,
    appends: &HashMap<&'a [u8], usize>,
) -> Option<Trace<'a>> {
    let mut prefixes = buildable_prefixes(readings, puts, appends)?;
    let mut places: HashMap<_, _> = appends.keys().map(|&suffix| (suffix, Place::Nowhere)).collect();
    let mut steps = Vec::new();
    // Sources come before what they build, so one pass from the end sees every prefix's flags final.
    while let Some(prefix) = prefixes.pop() {
        if !prefix.leads_to_reading {
            continue;
        }
        let is_forced = prefix.must_occur && !prefix.is_put && prefix.sources.len() == 1;
        for (source, suffix) in prefix.sources {
            let source = &mut prefixes[source];
            source.leads_to_reading = true;
            source.must_occur |= is_forced;
            steps.push((suffix, [source.text, prefix.text]));
            if is_forced && appends[suffix] == 1 {
                places.insert(suffix, Place::Between(source.text, prefix.text));
            } else if matches!(places[suffix], Place::Nowhere) {
                places.insert(suffix, Place::Unsettled);
            }
        }
    }
    steps.retain(|(suffix, _)| matches!(places[suffix], Place::Unsettled));
    Some(Trace { places, unsettled: steps.into_iter().flat_map(|(_, ends)| ends).collect() })
}

fn buildable_prefixes<'a>(
    readings: &Readings,
    puts: &HashSet<Text>,
    appends: &HashMap<&'a [u8], usize>,
) -> Option<Vec<Prefix<'a>>> {
    let put_lengths: HashSet<usize> = puts.iter().map(|text| text.len()).collect();
    let suffix_lengths: HashSet<usize> = appends.keys().map(|suffix| suffix.len()).collect();
    let longest_suffix = suffix_lengths.iter().copied().max().unwrap_or(0);
    let prefix = |text, is_put, sources| Prefix { text, is_put, sources, leads_to_reading: false, must_occur: false };

    let mut prefixes = vec![prefix(readings.empty_text(), true, Vec::new())];
    // The current reading's buildable prefixes as (length, index), shortest first.
    let mut path = vec![(0, 0)];
    let mut previous: &[u8] = &[];
    for reading in readings.iter() {
        let shared = reading.iter().zip(previous).take_while(|(ours, theirs)| ours == theirs).count();
        path.truncate(path.partition_point(|&(len, _)| len <= shared));
        for end in shared + 1..=reading.len() {
            let sources: Vec<(usize, &[u8])> = (path.iter().rev())
                .take_while(|&&(start, _)| end - start <= longest_suffix)
                .filter(|&&(start, _)| suffix_lengths.contains(&(end - start)))
                .filter_map(|&(start, index)| Some((index, *appends.get_key_value(&reading[start..end])?.0)))
                .collect();
            let text = match sources.first() {
                Some(&(source, suffix)) => readings.append(prefixes[source].text, suffix),
                None if put_lengths.contains(&end) => readings.text(&reading[..end]),
                None => continue,
            };
            let is_put = puts.contains(&text);
            if is_put || !sources.is_empty() {
                path.push((end, prefixes.len()));
                prefixes.push(prefix(text, is_put, sources));
            }
        }
        let &(_, whole) = path.last().filter(|&&(len, _)| len == reading.len())?;
        prefixes[whole].leads_to_reading = true;
        prefixes[whole].must_occur = true;
        previous = reading;
    }
    Some(prefixes)
}
