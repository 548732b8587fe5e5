//! Finds the old lines of a file among the new ones, in time close to linear.

use std::borrow::Cow;
use std::collections::HashMap;

/// How many places are tried for the start of each run of old lines.
const MAX_CANDIDATES: usize = 64;

/// For each old line, its index in `new`. If `new` is more than `old` with lines inserted, returns
/// the number of an old line that was changed or removed.
pub(crate) fn align(old: &[u8], new: &[u8]) -> Result<Vec<usize>, usize> {
    // A last line that lacks its line break may gain one.
    let ending: &[u8] = match old.last() {
        None | Some(b'\n') => b"",
        _ if new.windows(2).any(|pair| pair == b"\r\n") => b"\r\n",
        _ => b"\n",
    };
    let [old, new] = [old, new].map(|content| {
        if content.ends_with(b"\n") {
            Cow::Borrowed(content)
        } else {
            Cow::Owned([content, ending].concat())
        }
    });
    let [old, new] = [&old, &new].map(|content| {
        let lines = content.split_inclusive(|&byte| byte == b'\n');
        lines.collect::<Vec<_>>()
    });
    let old_places = places(&old);
    let new_places = places(&new);
    let Some(latest) = latest_places(&old, &new) else {
        let start = common_run(&old, &new);
        let is_lost = |line| new_places.get(line).map_or(0, Vec::len) < old_places[line].len();
        return Err(1 + start + old[start..].iter().position(is_lost).unwrap_or(0));
    };

    // Taking the longest run each time keeps a new test's `}` from being matched with an old one.
    let mut kept: Vec<usize> = Vec::with_capacity(old.len());
    while let Some(line) = old.get(kept.len()) {
        let index = kept.len();
        let free = kept.last().map_or(0, |last| last + 1);
        let places = &new_places[line];
        let places = &places[places.partition_point(|&place| place < free)..];
        let candidates = places.iter().take(MAX_CANDIDATES).rev();
        let runs = candidates
            .filter(|&&place| place <= latest[index])
            .map(|&place| place..place + common_run(&old[index..], &new[place..]));
        kept.extend(runs.max_by_key(|run| run.len()).ok_or(index + 1)?);
    }
    Ok(kept)
}

fn places<'a>(lines: &[&'a [u8]]) -> HashMap<&'a [u8], Vec<usize>> {
    let mut places: HashMap<_, Vec<_>> = HashMap::new();
    for (index, &line) in lines.iter().enumerate() {
        places.entry(line).or_default().push(index);
    }
    places
}

/// The last place for each old line that leaves room for those after it.
fn latest_places(old: &[&[u8]], new: &[&[u8]]) -> Option<Vec<usize>> {
    let mut rest = new.iter();
    let places = old.iter().rev().map(|line| rest.rposition(|l| l == line));
    let mut places: Vec<usize> = places.collect::<Option<_>>()?;
    places.reverse();
    Some(places)
}

fn common_run(old: &[&[u8]], new: &[&[u8]]) -> usize {
    old.iter().zip(new).take_while(|(a, b)| a == b).count()
}
