use super::*;
use healhost_config::Config;
use proptest::prelude::*;

#[test]
fn yaml_that_is_large_deep_or_explosive_is_skipped() {
    let chain = |items: &dyn Fn(usize) -> String, length| {
        let links = (1..length).map(|n| format!("a{n}: &a{n} [{}]\n", items(n - 1)));
        format!("a0: &a0 x\n{}", links.collect::<String>())
    };
    for (text, reason) in [
        ("#".repeat(600_000), "over 512 KiB"),
        ("- ".repeat(100_000), "nested"),
        (chain(&|n| format!("*a{n}"), 50), "nested"),
        (chain(&|n| format!("*a{n},").repeat(9), 12), "aliases"),
        ("a: &a [*a]".to_owned(), "itself"),
    ] {
        assert_skipped(&propose(&[(WORKFLOW, &text)]), reason);
    }
}

#[test]
fn a_repositorys_name_cannot_end_a_comment() {
    let name = "a\n[[fixer]]\n".to_owned();
    let toml = Proposal {
        name,
        ..Proposal::default()
    }
    .to_toml();
    assert!(
        toml.trim().lines().all(|line| line.starts_with('#')),
        "{toml}"
    );
}

#[test]
fn no_secret_is_copied() {
    let secret = format!("ghp_{}", "a1".repeat(18));
    let workflow = format!("{{on: push, jobs: {{unit: {{name: {secret}}}}}}}");
    let proposal = propose(&[(WORKFLOW, &workflow)]);
    assert!(proposal.jobs.len() == 1 && !proposal.to_toml().contains("ghp_"));
    let project = format!("dependency-groups.test = ['a @ https://me:{secret}@git.test/a']");
    let files = [("pyproject.toml", &*project), ("test_a.py", "")];
    assert_skipped(&propose(&files), "secret");
}

/// Text made of what TOML, terminals, the shell and expressions give a meaning to.
fn text() -> impl Strategy<Value = String> {
    #[rustfmt::skip]
    let pieces = [
        "'", "'''", "\"", "\"\"\"", "\\", "\n", "\r", "\t", " ", "#", "\0", "\x1b[2J", "\u{9b}", "\x7f",
        "\u{202e}", "é", "\u{1f980}", "\n[[fixer]]\n", "${{", "}}", "(", ")", "$(", "`", "<<", "&&",
        ";", "if ", "fi", "a", "..", "/", "=", "cd ", "pip install ", "uv run ", "tox ", "npm ", "-- ",
    ];
    let pieces = prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..8);
    pieces.prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 512,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_output_loads_with_exactly_the_proposed_commands(t in prop::collection::vec(text(), 7)) {
        let unit = serde_json::json!({"name": t[0], "runs-on": t[1], "steps": [{"run": t[2]}]});
        let workflow = serde_json::json!({"on": t[3].is_empty().then_some("push"), "jobs": {&t[4]: unit}});
        let project = format!("dependency-groups.test = [{}]", toml::Value::from(&*t[5]));
        let [manifest, test] = ["pyproject.toml", "test_a.py"].map(|it| format!("a{}/{it}", t[6]));
        let proposal = propose(&[(WORKFLOW, &workflow.to_string()), (&manifest, &project), (&test, "")]);
        let toml = proposal.to_toml();
        let json = proposal.to_json().unwrap();
        let steers = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
        prop_assert!(!toml.contains(steers) && !json.contains(steers));
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &toml).unwrap();
        let config = Config::load(Some(file.path())).unwrap();
        let loaded = config.repos.iter().flat_map(|repo| &repo.checks);
        let loaded: Vec<_> = loaded.map(|c| (&c.setup, &c.build, &c.run, &c.directory)).collect();
        let meant = proposal.checks.iter().map(|c| (&c.setup, &c.build, &c.run, &c.directory));
        prop_assert_eq!(loaded, meant.collect::<Vec<_>>());
        prop_assert!(config.fixers.is_empty());
    }
}
