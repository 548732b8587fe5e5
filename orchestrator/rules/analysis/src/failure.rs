//! A red run, and the places in the repository that its output names.

use healhost_base::text::plain;
use healhost_ci_logs::digest::{Class, Digest};
use regex::Regex;
use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

/// A path, and a line number as in `a.py:3`, `"a.py", line 3`, `a.sh: line 3` or `a.ts(3,1)`.
static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([\w@+~./-]*\w\.[A-Za-z]\w*)(?:(?::|\(|"?[,:]? line |:line )([0-9]{1,7}))?"#)
        .expect("the pattern is fixed")
});
/// How many files of the repository one name may stand for, as `lib.rs` does for several.
const MAX_FILES_PER_NAME: usize = 4;

pub struct Failure {
    /// Without colours.
    pub output: String,
    /// The names of the failed tests, as their runner gives them.
    pub tests: Vec<String>,
    pub class: Class,
}

/// A file that a failure names.
pub struct NamedFile<'a> {
    pub path: &'a [u8],
    /// The lines that it names there, counted from zero.
    pub lines: BTreeSet<usize>,
}

impl Failure {
    /// `digest` is that of the same run.
    pub fn new(output: &str, digest: &Digest) -> Self {
        let tests = digest.tests.failed().into_iter();
        Self {
            output: plain(output),
            tests: tests.map(str::to_owned).collect(),
            class: digest.class,
        }
    }

    /// Whether it comes from a tool that reads the code, such as a linter, and not from running it.
    pub fn is_static(&self) -> bool {
        use Class::{Build, Format, Lint, Type};
        self.tests.is_empty() && matches!(self.class, Build | Format | Lint | Type)
    }

    /// Those of `paths` that the failed tests' names or the output name, those with lines first.
    pub fn named_files<'a>(&self, paths: &'a [Vec<u8>]) -> Vec<NamedFile<'a>> {
        let mut by_file_name: HashMap<&[u8], Vec<&[u8]>> = HashMap::new();
        for path in paths {
            by_file_name.entry(file_name(path)).or_default().push(path);
        }
        let mut files: Vec<NamedFile> = Vec::new();
        let mut indices = HashMap::new();
        let mut resolved = HashMap::new();
        let texts = self.tests.iter().chain([&self.output]);
        for place in texts.flat_map(|text| PLACE.captures_iter(text)) {
            let name = place.get(1).map_or("", |name| name.as_str());
            let line = place.get(2).and_then(|n| n.as_str().parse::<usize>().ok());
            let matches: &Vec<_> = resolved.entry(name).or_insert_with(|| {
                let namesakes = by_file_name.get(file_name(name.as_bytes()));
                resolve(name, namesakes.map_or(&[], Vec::as_slice))
            });
            for &path in matches {
                let index = *indices.entry(path).or_insert_with(|| {
                    let lines = BTreeSet::new();
                    files.push(NamedFile { path, lines });
                    files.len() - 1
                });
                (files[index].lines).extend(line.and_then(|line| line.checked_sub(1)));
            }
        }
        files.sort_by_key(|file| file.lines.is_empty());
        files
    }
}

/// The paths that `name` can mean. A tool prints a path in full, or from its own directory.
fn resolve<'a>(name: &str, namesakes: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let name = healhost_ci_logs::digest::within_checkout(name);
    let name = name.trim_start_matches("../").trim_start_matches("./");
    if name.contains("site-packages/") || name.contains("node_modules/") {
        return Vec::new();
    }
    let name = name.as_bytes();
    let paths = namesakes.iter().copied();
    let in_full = paths.clone().filter(|path| ends_with_path(name, path));
    match in_full.max_by_key(|path| path.len()) {
        Some(path) => vec![path],
        None => (paths.filter(|path| ends_with_path(path, name)))
            .take(MAX_FILES_PER_NAME)
            .collect(),
    }
}

/// Whether `end` is `path`, or its last few components.
pub fn ends_with_path(path: &[u8], end: &[u8]) -> bool {
    matches!(path.strip_suffix(end), Some([] | [.., b'/']))
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// The identifiers and numbers in a text.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_checkouts_own_name_is_no_part_of_a_path_in_it() {
        let tracked: [&[u8]; 3] = [b"a.py", b"shop/a.py", b"builds/x/y/a.py"];
        let found = ["/work/runner/work/shop/shop/a.py", "builds/x/y/a.py"];
        assert_eq!(
            found.map(|name| super::resolve(name, &tracked)),
            [[tracked[0]], [tracked[2]]]
        );
    }
}
