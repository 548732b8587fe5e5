//! Any text can be sabotaged.

use crate::Heal;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const EXTENSIONS: &str = "py js ts rs go java rb cs php cpp sh lua";
const PIECES: &str = "def |fn |func |test_a|it('test_a',|assert|assert_eq!|assertEqual|expect|.toBe\
    |if |with |raises|raise |t.Error|(|)|{|}|[ | ]|:|,|;| == | != | = |1|\"é\"|\n|\n    |>>> |=>";

proptest! {
    #![proptest_config(Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn every_patch_has_a_sabotage_and_each_changes_the_file(
        extension in prop::sample::select(EXTENSIONS.split(' ').collect::<Vec<_>>()),
        pieces in prop::collection::vec(prop::sample::select(PIECES.split('|').collect::<Vec<_>>()), 0..30),
        line in 0..4_usize,
    ) {
        let (path, text) = (format!("tests/a.{extension}"), pieces.concat());
        let heal = Heal::new(&[(&path, "old\n")], &format!("{path}:{line}"));
        let texts = heal.failing("test_a").patching(&path, &text).texts();
        prop_assert!(!texts.is_empty() && !texts.contains(&text), "{texts:?}");
    }
}
