use super::*;
use crate::statements::statements;
use crate::workflow::expression::Scope;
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
fn no_expansion_is_endless() {
    let doubling =
        (1..24).map(|n| format!("V{n}: '{}'", format!("${{{{ env.V{} }}}}", n - 1).repeat(2)));
    let env = doubling.collect::<Vec<_>>().join(", ");
    let keys = format!("env: {{V0: x, {env}}}, steps: [{{run: pytest}}]");
    assert_skipped(&job(&keys, &[]), "over 32 KiB");
    let run = "steps: [{run: 'pytest ${{ env.V23 }}'}]";
    let keys = format!("steps: [{{run: pytest, if: '{}true'}}]", "!".repeat(100));
    assert_skipped(&job(&keys, &[]), "only in CI");
    let action = "runs: {using: composite, steps: [{uses: ./}]}";
    assert_skipped(
        &job("steps: [{uses: ./}]", &[("action.yml", action)]),
        "too deep",
    );
    let axes: Vec<_> = (0..16)
        .map(|n| format!("k{n}: [1, 2, 3, 4, 5, 6]"))
        .collect();
    let keys = format!("strategy: {{matrix: {{{}}}}}, {run}", axes.join(", "));
    assert_skipped(&job(&keys, &[]), "only in CI");
}

#[test]
fn a_variable_cannot_be_doubled_past_the_limit() {
    let mut scope = Scope::default();
    scope
        .env
        .insert("A".into(), Ok("x".repeat(20_000).as_str().into()));
    assert!(scope.text(&"${{ env.A }}${{ env.A }}".into()).is_err());
}

#[test]
fn a_name_that_the_configuration_would_refuse_is_not_proposed() {
    let keys = "env: {'a b': c}, steps: [{run: pytest, working-directory: .git}]";
    let check = only(job(keys, &[(".git/a", "")]));
    assert!(
        check.env.is_empty() && check.directory.is_none(),
        "{check:?}"
    );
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
    let steps = [
        format!("{{run: pytest, env: {{B: {secret}}}}}"),
        format!("{{run: 'pytest {secret}'}}"),
        format!("{{uses: {secret}}}"),
    ];
    let service = format!("{{image: postgres, env: {{POSTGRES_PASSWORD: {secret}}}}}");
    let keys = format!(
        "env: {{A: {secret}}}, strategy: {{matrix: {{m: [{secret}]}}}}, services: {{db: {service}}}, steps: [{}]",
        steps.join(", ")
    );
    let proposal = job(&keys, &[]);
    assert!(!proposal.to_toml().contains("ghp_"));
    assert_eq!(only(proposal).run, "pytest");
    let project = format!("build-system.requires = ['a @ https://me:{secret}@git.test/a']");
    let keys = "steps: [{run: pip install .}, {run: pytest}]";
    assert_skipped(&job(keys, &[("pyproject.toml", &project)]), "secret");
}

#[test]
fn what_a_heal_would_refuse_is_not_proposed_and_a_placeholder_is() {
    let check = only(job(
        "env: {DB_PASS: wombat71, PGPASSWORD: postgres},
         steps: [{run: 'mysql -pXk4v9Qw2zR shop'}, {run: pytest}]",
        &[],
    ));
    assert_eq!(Vec::from_iter(check.env.keys()), ["PGPASSWORD"]);
    assert_eq!((&*check.run, check.build.len()), ("pytest", 0));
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
    fn the_output_loads_with_exactly_the_proposed_commands(t in prop::collection::vec(text(), 8)) {
        let steps = serde_json::json!([
            {"run": t[0], "name": t[1]},
            {"run": "pytest", "working-directory": t[2], "env": {"A": t[3]}},
            {"uses": t[4]},
        ]);
        let unit = serde_json::json!({"name": t[5], "env": {"B": t[6], &t[7]: "c"}, "steps": steps});
        let workflow = serde_json::json!({"on": "push", "jobs": {&t[1]: unit}}).to_string();
        let proposal = propose(&[(WORKFLOW, &workflow), (&format!("{}/a", t[2]), "")]);
        let toml = proposal.to_toml();
        let json = proposal.to_json().unwrap();
        let steers = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
        prop_assert!(!toml.contains(steers) && !json.contains(steers));
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &toml).unwrap();
        let config = Config::load(Some(file.path())).unwrap();
        let loaded = config.repos.iter().flat_map(|repo| &repo.checks);
        let loaded: Vec<_> = loaded.map(|c| (&c.setup, &c.build, &c.run, &c.env, &c.jobs)).collect();
        let meant = proposal.checks.iter().map(|c| (&c.setup, &c.build, &c.run, &c.env, &c.jobs));
        prop_assert_eq!(loaded, meant.collect::<Vec<_>>());
        prop_assert!(config.fixers.is_empty());
    }

    #[test]
    fn a_statement_is_a_piece_of_its_script(script in text(), more in text()) {
        let script = script + &more;
        prop_assert!(statements(&script).iter().all(|s| script.contains(&s.text)));
    }
}
