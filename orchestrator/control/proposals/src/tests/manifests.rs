use super::*;

#[test]
fn each_project_of_a_monorepo_gets_a_check_and_no_member_does() {
    let proposal = propose(&[
        ("Cargo.toml", "[workspace]"),
        ("crates/a/Cargo.toml", ""),
        (
            "api/pyproject.toml",
            "project.optional-dependencies.test = []",
        ),
        ("api/test_a.py", ""),
        ("cli/go.mod", ""),
        ("examples/go.mod", ""),
        ("web/package.json", r#"{"scripts": {"test": "jest"}}"#),
        (
            "web/package-lock.json",
            r#"{"resolved": "https://packages.test/a.tgz"}"#,
        ),
    ]);
    let checks = proposal
        .checks
        .iter()
        .map(|c| [&*c.name, &c.image, &c.setup[0], &c.run]);
    let expected = [
        [
            "rust-tests",
            "rust",
            "cargo fetch",
            "cargo test --workspace",
        ],
        [
            "api-tests",
            "python",
            "pip install -e '.[test]'",
            "python -m pytest",
        ],
        ["cli-tests", "go", "go mod download", "go test ./..."],
        ["web-tests", "node", "npm ci", "npm test"],
    ];
    assert_eq!(checks.collect::<Vec<_>>(), expected);
    assert!(
        proposal
            .to_toml()
            .contains("\n# allow_hosts = [\"packages.test\"]\n")
    );
}

#[test]
fn a_makefiles_test_target_is_the_last_resort() {
    assert_eq!(
        only(propose(&[("Makefile", "test: all\n")])).run,
        "make test"
    );
    let nothing = propose(&[("Makefile", "all:\n")]).to_toml();
    assert!(nothing.contains("No check can be proposed") && !nothing.contains("[[repo]]"));
}
