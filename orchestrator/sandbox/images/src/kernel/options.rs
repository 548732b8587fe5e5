//! Kconfig's file format, which a fragment and a whole configuration share.

use std::collections::BTreeSet;

/// The lines that are neither blank nor prose.
pub fn settings(text: &str) -> impl Iterator<Item = &str> {
    let is_prose = |line: &str| line.starts_with('#') && turned_off(line).is_none();
    text.lines()
        .filter(move |line| !line.is_empty() && !is_prose(line))
}

/// The option that a line sets or turns off.
pub fn name(line: &str) -> Option<&str> {
    turned_off(line).or_else(|| Some(line.split_once('=')?.0))
}

/// The settings of `fragment` that do not hold in `config`.
pub fn unmet<'a>(fragment: &'a str, config: &str) -> Vec<&'a str> {
    let on: BTreeSet<_> = settings(config)
        .filter(|line| turned_off(line).is_none())
        .collect();
    let holds = |line: &str| match turned_off(line) {
        // An option whose dependencies are off is not listed at all.
        Some(option) => !on.iter().any(|line| name(line) == Some(option)),
        None => on.contains(line),
    };
    settings(fragment).filter(|line| !holds(line)).collect()
}

fn turned_off(line: &str) -> Option<&str> {
    let option = line.strip_prefix("# ")?.strip_suffix(" is not set")?;
    option.starts_with("CONFIG_").then_some(option)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::btree_map;
    use proptest::option;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use std::collections::BTreeMap;

    type Options = BTreeMap<String, Option<String>>;

    /// Few names and values, some the start of others.
    fn options() -> impl Strategy<Value = Options> {
        btree_map("CONFIG_[AB]{1,2}", option::of("y|m|1|10|\"a=b\""), 0..6)
    }

    fn line((name, value): (&String, &Option<String>)) -> String {
        match value {
            Some(value) => format!("{name}={value}"),
            None => format!("# {name} is not set"),
        }
    }

    fn text(options: &Options) -> String {
        let lines: Vec<_> = options.iter().map(line).collect();
        lines.join("\n\n# Prose, where a=b is not set\n")
    }

    #[test]
    fn a_line_that_kconfig_would_ignore_is_unmet() {
        for line in ["CONFIG_A = y", " CONFIG_A=y", "CONFIG_A", "A=y"] {
            assert_eq!(unmet(line, "CONFIG_A=y"), [line]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn exactly_the_options_with_another_value_are_unmet(wanted in options(), got in options()) {
            let differing = wanted
                .iter()
                .filter(|(name, value)| got.get(*name).unwrap_or(&None) != *value);
            let fragment = text(&wanted);
            prop_assert_eq!(unmet(&fragment, &text(&got)), differing.map(line).collect::<Vec<_>>());
        }
    }
}
