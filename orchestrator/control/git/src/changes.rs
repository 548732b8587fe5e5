//! Reads what git says has changed. The bytes may come from a hostile guest.

use healhost_gate::{Base, Change, Entry, Mode};

/// A path's proposed content, or `None` to delete it. The host looks up the old content itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Edit {
    pub path: Vec<u8>,
    pub new: Option<Entry>,
}

impl Edit {
    pub fn against(self, base: &dyn Base) -> Change {
        Change {
            old: base.read(&self.path),
            path: self.path,
            new: self.new,
        }
    }
}

/// The changed paths, each with its new mode and object id unless it is deleted.
#[derive(Debug)]
pub struct Listing(Vec<(Vec<u8>, Option<Object>)>);

type Object = (Mode, String);

impl Listing {
    /// The command whose output [`Listing::parse`] reads. The base's id follows it.
    pub const COMMAND: [&str; 6] = [
        "diff-index",
        "--cached",
        "--raw",
        "-z",
        "--no-renames",
        "--ignore-submodules=none",
    ];

    pub fn parse(output: &[u8]) -> Option<Self> {
        let mut fields = crate::command::fields(output);
        let mut listing = Vec::new();
        while let Some(record) = fields.next() {
            let words: Vec<_> = str::from_utf8(record).ok()?.split(' ').collect();
            let new = match words[..] {
                [_, "000000", _, _, "D"] => None,
                [_, mode, _, id, "A" | "M" | "T"] if crate::command::is_object_id(id) => {
                    Some((Mode::from_octal(mode)?, id.to_owned()))
                }
                _ => return None,
            };
            listing.push((fields.next()?.to_vec(), new));
        }
        Some(Self(listing))
    }

    pub fn file_count(&self) -> usize {
        self.0.len()
    }

    /// The input for `git cat-file --batch`.
    pub fn wanted(&self) -> String {
        let objects = self.0.iter().filter_map(|(_, new)| new.as_ref());
        let blobs = objects.filter(|(mode, _)| *mode != Mode::Submodule);
        blobs.map(|(_, id)| format!("{id}\n")).collect()
    }

    /// Joins the listing with that command's output.
    pub fn into_edits(self, mut batch: &[u8]) -> Option<Vec<Edit>> {
        let mut edits = Vec::new();
        for (path, new) in self.0 {
            let new = match new {
                None => None,
                Some((mode @ Mode::Submodule, id)) => Some((mode, id.into_bytes())),
                Some((mode, id)) => Some((mode, take_blob(&mut batch, &id)?.to_vec())),
            };
            let new = new.map(|(mode, content)| Entry { mode, content });
            edits.push(Edit { path, new });
        }
        batch.is_empty().then_some(edits)
    }
}

/// Takes `id blob size<LF>content<LF>` off the front.
fn take_blob<'a>(batch: &mut &'a [u8], id: &str) -> Option<&'a [u8]> {
    let rest = batch.strip_prefix(id.as_bytes())?.strip_prefix(b" blob ")?;
    let end = rest.iter().position(|byte| *byte == b'\n')?;
    let size = str::from_utf8(&rest[..end]).ok()?.parse().ok()?;
    let (content, rest) = rest[end + 1..].split_at_checked(size)?;
    *batch = rest.strip_prefix(b"\n")?;
    Some(content)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    fn edits() -> impl Strategy<Value = Vec<Edit>> {
        let mode = prop::sample::select(vec![Mode::File, Mode::Executable, Mode::Symlink]);
        let entry =
            (mode, vec(any::<u8>(), 0..20)).prop_map(|(mode, content)| Entry { mode, content });
        let edit = (vec(1..=255u8, 1..12), prop::option::of(entry));
        vec(edit.prop_map(|(path, new)| Edit { path, new }), 0..5)
    }

    fn as_git_prints(edits: &[Edit]) -> (Vec<u8>, Vec<u8>) {
        let (mut raw, mut batch, id) = (Vec::new(), Vec::new(), "a".repeat(40));
        for Edit { path, new } in edits {
            let (mode, status) = new
                .as_ref()
                .map_or(("000000", 'D'), |new| (new.mode.octal(), 'M'));
            raw.extend(format!(":100644 {mode} {id} {id} {status}\0").bytes());
            raw.extend(path.iter().chain(b"\0"));
            if let Some(Entry { content, .. }) = new {
                batch.extend(format!("{id} blob {}\n", content.len()).bytes());
                batch.extend(content.iter().chain(b"\n"));
            }
        }
        (raw, batch)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(2),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_names_and_bytes_are_read_back(edits in edits()) {
            let (raw, batch) = as_git_prints(&edits);
            prop_assert_eq!(Listing::parse(&raw).unwrap().into_edits(&batch), Some(edits));
        }

        #[test]
        fn content_that_is_cut_short_is_refused(edits in edits(), cut in any::<Index>()) {
            let (raw, batch) = as_git_prints(&edits);
            let kept = &batch[..cut.index(batch.len() + 1)];
            let read = Listing::parse(&raw).unwrap().into_edits(kept);
            prop_assert_eq!(read.is_some(), kept.len() == batch.len());
        }
    }
}
