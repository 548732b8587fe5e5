//! The files that a failure names.

use super::score::best_first;
use super::signal::Kind;
use super::store::Line;
use healhost_secrets::scrub;
use regex::Regex;
use std::sync::LazyLock;

const MAX_SUSPECTS: usize = 20;
/// Lines that score less than this share of the best line name no suspects.
const MIN_SHARE: f32 = 0.35;

const PATH: &str = r"(?:(?-u:\b)[A-Za-z]:)?[\w@+~./\\-]*\w\.([A-Za-z]\w*)(?-u:\b)(:\d|:\[\d|\(\d)?";
/// Where CI services and the sandbox put the checkout.
const CHECKOUT: &str = r"^/*(?:work/repo|github/workspace|(?:.*/(?:runner/work|_work)|__w|[A-Z]:/a|builds)/[^/]+/[^/]+)/";
const FOREIGN: &str = r"(?:^|/)(?:site-packages|dist-packages|node_modules|\.cargo|\.rustup|\.?venv|hostedtoolcache|_temp|_actions|pkg/mod|lib/python3[.0-9]*)/|^/(?:usr|opt|tmp|etc|proc|rustc|var/folders|/)|^(?:Node|Next|Vue)\.js$";
/// A word with a dot is a file if it ends in one of these, or has a directory and a line number.
const EXTENSIONS: &str = "c cc cjs cpp cs csproj css cts cxx dart ex exs fs go gradle h hpp hs html \
    java js json jsx kt kts lua md mjs mts php proto py pyi pyx rb rs rst scala scss sh snap sql \
    svelte swift tf toml ts tsx vue xml yaml yml zig";

/// An absolute `path` from the checkout's root, if that is in a usual place.
pub fn within_checkout(path: &str) -> &str {
    if path.starts_with('/') {
        without_root(path)
    } else {
        path
    }
}

fn without_root(path: &str) -> &str {
    static START: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(CHECKOUT).expect("the pattern is fixed"));
    &path[START.find(path).map_or(0, |start| start.end())..]
}

/// The most telling first. They are relative to the checkout, if its place is a usual one.
pub(super) fn suspects(lines: &[Line], scores: &[f32], secrets: &[String]) -> Vec<String> {
    static PATTERNS: LazyLock<[Regex; 2]> =
        LazyLock::new(|| [PATH, FOREIGN].map(|p| Regex::new(p).expect("the patterns are fixed")));
    let [path, foreign] = &*PATTERNS;
    let is_telling = |line: &&Line| match line.kind {
        Kind::Step | Kind::Relay | Kind::Summary => false,
        Kind::Frame | Kind::Warning => true,
        // Linters and formatters list files one to a line.
        Kind::Plain | Kind::Detail => !line.text.trim_start_matches([' ', '*', '-']).contains(' '),
        kind => kind.weight() > 0.5,
    };
    let order = best_first(scores);
    let floor = order.first().map_or(0.0, |best| scores[*best] * MIN_SHARE);
    let telling = order.into_iter().take_while(|at| scores[*at] >= floor);
    let mut files = Vec::new();
    for line in telling.map(|at| &lines[at]).filter(is_telling) {
        let text = scrub(&line.text, secrets).replace("file://", "");
        for found in path.captures_iter(&text) {
            let place = found.get(2).map_or("", |place| place.as_str());
            let name = found[0][..found[0].len() - place.len()].replace('\\', "/");
            let is_file = EXTENSIONS.split(' ').any(|known| *known == found[1])
                || name.contains('/') && !place.is_empty();
            let mut file = without_root(&name);
            if line.kind == Kind::Difference {
                file = file.trim_start_matches("a/").trim_start_matches("b/");
            }
            let file = file.trim_start_matches("./").to_owned();
            let is_part = name.starts_with("//") || text.contains(&format!("…]{}", &found[0]));
            if is_file && !is_part && !foreign.is_match(&file) && !files.contains(&file) {
                files.push(file);
            }
        }
        if files.len() >= MAX_SUSPECTS {
            break;
        }
    }
    files.truncate(MAX_SUSPECTS);
    files
}
