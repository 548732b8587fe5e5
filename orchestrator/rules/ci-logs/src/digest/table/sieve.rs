//! Rules out most lines that a pattern cannot match, several times faster than the pattern could.
//!
//! A regex's automaton waits for one load from its table before it can start the next. The sieve's
//! loads depend only on the line. It looks for windows, which are short runs of bytes of which
//! every match must hold one. They are worked out from the pattern, so the two cannot drift apart.
//!
//! The search is Shift-Or over pairs of bytes. The state has a byte for each of a window's last
//! eight pairs, and in it a bit for each length of window. A bit is clear for as long as the latest
//! pairs could be those of some window of that length.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind, Look};
use std::ops::BitAnd;

/// The most pairs in a window.
const PAIRS: usize = 8;
/// How many pairs are read between two looks for a hit.
const BLOCK: usize = 8;
/// What is taken to stand before and after a line, so that an anchor can be part of a window.
const EDGE: u8 = b'\n';
/// The bits of a pair that count. To confuse two bytes only lets more lines pass.
const PAIR_MASK: u16 = 0x7f7f;

pub(super) struct Sieve {
    /// For each pair, a set bit for each place in the state where no window has it.
    misfits: Box<[u64; PAIR_MASK as usize + 1]>,
    /// The state before any pair.
    start: u64,
}

impl Sieve {
    /// `pattern` is for bytes, with Unicode off.
    pub fn new(pattern: &str) -> Self {
        let mut parser = ParserBuilder::new().unicode(false).utf8(false).build();
        let outlines = outlines(&parser.parse(pattern).expect("the patterns are fixed"));
        let mut windows: Vec<_> = outlines.iter().map(|outline| window(outline)).collect();
        windows.sort_unstable();
        windows.dedup();

        // Every window ends in the state's top byte, so a short one starts with places that fit all.
        let bit = |pairs: usize, pair: usize| 1 << ((PAIRS - pairs + pair) * 8 + pairs - 1);
        let places = (1..=PAIRS).flat_map(|pairs| (0..pairs).map(move |pair| bit(pairs, pair)));
        let start = places.sum();
        let mut misfits = vec![start; usize::from(PAIR_MASK) + 1];
        for window in windows {
            for (pair, sets) in window.windows(2).enumerate() {
                for first in sets[0].bytes() {
                    for second in sets[1].bytes() {
                        misfits[index([first, second])] &= !bit(window.len() - 1, pair);
                    }
                }
            }
        }
        let misfits = misfits.try_into().expect("it was made of that length");
        Self { misfits, start }
    }

    /// A place at or soon after the end of the first window. With none, the pattern cannot match.
    pub fn first_hit(&self, line: &[u8]) -> Option<usize> {
        let mut state = self.start;
        let mut step = |pair| {
            state = state << 8 | self.misfits[index(pair)];
            state
        };
        let is_hit = |state: u64| state.to_be_bytes()[0] != u8::MAX;
        if is_hit(step([EDGE, *line.first().unwrap_or(&EDGE)])) {
            return Some(0);
        }
        let mut rest = line;
        while let Some(block) = rest.first_chunk::<{ BLOCK + 1 }>() {
            let states = (0..BLOCK).map(|at| step([block[at], block[at + 1]]));
            rest = &rest[BLOCK..];
            if is_hit(states.fold(u64::MAX, BitAnd::bitand)) {
                return Some(line.len() - rest.len());
            }
        }
        let pairs = rest.array_windows().copied();
        let states = (pairs.chain([[*line.last().unwrap_or(&EDGE), EDGE]])).map(step);
        is_hit(states.fold(u64::MAX, BitAnd::bitand)).then_some(line.len())
    }
}

fn index(pair: [u8; 2]) -> usize {
    (u16::from_le_bytes(pair) & PAIR_MASK).into()
}

/// A set of bytes, each less its top bit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Set(u128);

impl Set {
    const ANY: Self = Self(u128::MAX);

    fn of(bytes: impl IntoIterator<Item = u8>) -> Self {
        Self((bytes.into_iter()).fold(0, |set, byte| set | 1 << (byte & 0x7f)))
    }

    fn bytes(self) -> impl Iterator<Item = u8> {
        (0..128).filter(move |byte| self.0 >> byte & 1 == 1)
    }

    /// About how many bits it tells of a line.
    fn rarity(self) -> u32 {
        7 - self.0.count_ones().max(1).ilog2()
    }
}

/// One way to match: a set for each byte, and `None` for each gap of unknown length.
type Outline = Vec<Option<Set>>;

/// Every match of `pattern` fits one of these. Each choice multiplies their number.
fn outlines(pattern: &Hir) -> Vec<Outline> {
    let edge = Some(Set::of([EDGE]));
    match pattern.kind() {
        HirKind::Literal(bytes) => vec![bytes.0.iter().map(|b| Some(Set::of([*b]))).collect()],
        HirKind::Class(Class::Bytes(class)) => {
            let bytes = class.iter().flat_map(|range| range.start()..=range.end());
            vec![vec![Some(Set::of(bytes))]]
        }
        // The parser makes such a class of a choice between characters.
        HirKind::Class(Class::Unicode(class)) => {
            let characters = class.iter().flat_map(|range| range.start()..=range.end());
            (characters.flat_map(|c| outlines(&Hir::literal(c.to_string().into_bytes())))).collect()
        }
        HirKind::Look(Look::Start) => vec![vec![None, edge]],
        HirKind::Look(Look::End) => vec![vec![edge, None]],
        HirKind::Look(_) | HirKind::Empty => vec![Vec::new()],
        HirKind::Capture(group) => outlines(&group.sub),
        HirKind::Alternation(choices) => choices.iter().flat_map(outlines).collect(),
        HirKind::Concat(parts) => joined(parts.iter().map(outlines)),
        HirKind::Repetition(repeat) => {
            let (once, gap) = (outlines(&repeat.sub), vec![vec![None]]);
            match (repeat.min, repeat.max) {
                (0, Some(1)) => [vec![Vec::new()], once].concat(),
                (0, _) => gap,
                // With more than its least rounds, it both starts and ends with one more than those.
                (least, _) => {
                    let rounds = |count| joined((0..count).map(|_| once.clone()));
                    [
                        rounds(least),
                        joined([rounds(least + 1), gap, rounds(least + 1)]),
                    ]
                    .concat()
                }
            }
        }
    }
}

/// Each way to follow one outline of each part with one of the next.
fn joined(parts: impl IntoIterator<Item = Vec<Outline>>) -> Vec<Outline> {
    parts.into_iter().fold(vec![Vec::new()], |heads, tails| {
        let join = |head| (tails.iter()).map(move |tail| [head, &tail[..]].concat());
        heads.iter().map(Vec::as_slice).flat_map(join).collect()
    })
}

/// The rarest run of an outline that has no gap. It has at least one pair.
fn window(outline: &[Option<Set>]) -> Vec<Set> {
    // A wide set tells little, and would blur every other window of its length.
    let runs = outline.split(|set| set.is_none_or(|set| set.rarity() < 3));
    let windows = runs.flat_map(|run| run.windows(run.len().clamp(1, PAIRS + 1)));
    let rarity = |window: &&[Option<Set>]| window.iter().flatten().map(|s| s.rarity()).sum::<u32>();
    let rarest = windows.max_by_key(rarity).unwrap_or_default();
    match rarest.iter().flatten().copied().collect::<Vec<_>>() {
        sets if sets.len() > 1 => sets,
        // A lone edge can be at either end, where nothing is beyond it.
        _ => vec![Set::ANY; 2],
    }
}

#[cfg(test)]
mod tests {
    use super::Sieve;
    use proptest::prelude::*;
    use regex::bytes::RegexBuilder;

    /// Every sort of node, over so few letters that lines often match.
    fn pattern() -> impl Strategy<Value = String> {
        let atoms = vec![
            "a",
            "b",
            "ab",
            "ba ",
            "ababababab",
            "é",
            "(?:é|●)",
            "[ab]",
            "(?i:a)",
            "[^a]",
            ".",
            "^",
            "$",
            r"\b",
            "",
        ];
        let atom = prop::sample::select(atoms).prop_map(str::to_owned);
        let choice = (atom.clone(), atom.clone()).prop_map(|(a, b)| format!("({a}|{b})"));
        let count = prop::sample::select(vec!["?", "*", "+", "{2}", "{0,2}", "{1,2}", "{2,}"]);
        let repeated = prop_oneof![4 => atom.clone(), 1 => choice.clone()];
        let repeat = (repeated, count).prop_map(|(part, count)| format!("(?:{part}){count}"));
        let part = prop_oneof![3 => atom, 1 => choice, 2 => repeat];
        prop::collection::vec(part, 1..5).prop_map(|parts| parts.concat())
    }

    /// Each octal digit of a number picks a piece, which is quicker than a strategy for each.
    fn line() -> impl Strategy<Value = String> {
        const PIECES: [&str; 8] = ["a", "b", "ab", "abababab", "A", " ", "é", "●"];
        let spell = |(number, length): (usize, usize)| {
            (0..length)
                .map(|at| PIECES[number >> (3 * at) & 7])
                .collect()
        };
        (any::<usize>(), 0..10_usize).prop_map(spell)
    }

    proptest! {
        #![proptest_config(crate::seeded(250))]

        #[test]
        fn no_match_of_any_pattern_is_hidden(
            pattern in pattern(),
            lines in prop::collection::vec(line(), 60),
        ) {
            let regex = RegexBuilder::new(&pattern).unicode(false).build().unwrap();
            let sieve = Sieve::new(&pattern);
            for line in lines.iter().filter(|line| regex.is_match(line.as_bytes())) {
                prop_assert!(sieve.first_hit(line.as_bytes()).is_some(), "{line:?}");
            }
        }
    }

    #[test]
    fn a_line_with_no_window_is_ruled_out() {
        let sieve = Sieve::new(r"(?i:time(?:d )?out)|^E: |\.\w+:\d+: ");
        for line in ["", "in time, and out", "NOTE: x", "a.rs: 3"] {
            assert_eq!(sieve.first_hit(line.as_bytes()), None, "{line:?}");
        }
    }
}
