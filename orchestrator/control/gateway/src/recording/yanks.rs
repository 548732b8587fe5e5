//! Tells which yanked releases must have been there to install at an earlier time.
//!
//! No index dates a yank, so a yanked release usually stays so. But if that leaves nothing
//! compatible until a later release, the yank is taken to have come with that one.

use std::collections::BTreeSet;

/// The lines of a package that have a release which is not yanked.
#[derive(Default)]
pub struct Yanks {
    then: BTreeSet<Vec<u64>>,
    later: BTreeSet<Vec<u64>>,
}

impl Yanks {
    pub fn add_unyanked(&mut self, version: &str, existed: bool) {
        let lines = if existed {
            &mut self.then
        } else {
            &mut self.later
        };
        lines.extend(line(version));
    }

    pub fn came_later(&self, version: &str) -> bool {
        line(version).is_some_and(|line| self.later.contains(&line) && !self.then.contains(&line))
    }
}

/// What compatible releases share: the parts up to the first that is not 0. A pre-release has none.
fn line(version: &str) -> Option<Vec<u64>> {
    let parts = version.split('+').next()?.split('.');
    let parts: Vec<u64> = parts.map(|part| part.parse().ok()).collect::<Option<_>>()?;
    Some(parts.split_inclusive(|part| *part != 0).next()?.to_vec())
}

#[cfg(test)]
mod tests {
    use super::Yanks;

    #[test]
    fn a_yank_is_taken_back_only_if_nothing_compatible_is_left_until_later() {
        for (yanked, then, later, came_later) in [
            ("0.10.0", "0.9.1", "0.10.1", true),
            ("1.2.0", "1.3.0-rc.1", "1.3.0", true),
            ("8.2.2", "8.2.1", "8.3.0", false),
            ("0.10.0", "0.9.1", "0.11.0", false),
            ("1.2.0", "0.1.0", "2.0.0", false),
        ] {
            let mut yanks = Yanks::default();
            yanks.add_unyanked(then, true);
            yanks.add_unyanked(later, false);
            assert_eq!(yanks.came_later(yanked), came_later, "{yanked}");
        }
    }
}
