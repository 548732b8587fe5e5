//! The policy file's format.

use healhost_gate::Policy;

use crate::repo::{Repo, policy};

#[test]
fn the_built_in_policies_are_default_and_strict() {
    assert!(Policy::builtin("default").unwrap().is_ok());
    assert!(Policy::builtin("strict").unwrap().is_ok());
    assert!(Policy::builtin("lax").is_none());
}

#[test]
fn a_file_replaces_limits_but_only_adds_to_protections() {
    let repo = Repo::new(&[]).under("limits.max_files = 3\npaths.sensitive = ['secrets/']");
    assert_eq!(repo.policy.max_files(), 3);
    assert_eq!(repo.policy.max_bytes(), 5 << 20);
    repo.assert_writes("a/secrets/key Makefile", "sensitive");
}

#[test]
fn a_slash_anchors_a_pattern_and_a_trailing_one_names_a_directory() {
    let repo = Repo::new(&[]).under("allow = ['/top', 'name', 'dir/', 'a/*.c']");
    repo.assert_writes("top x/name x/dir/y/z a/b.c", "accepted");
    repo.assert_writes("x/top name/x dir x/a/b.c a/b/c.c", "allowlist");
}

#[test]
fn a_mistake_in_a_policy_is_refused_and_located() {
    for (source, expected) in [
        ("\nalow = []", "line 2: unknown field `alow`"),
        ("[opt_in]\ntests = []", "line 2: unknown field `tests`"),
        ("allow = 'src'", "line 1: invalid type"),
        (
            "limits.max_files = 0",
            "limits.max_files must be at least 1",
        ),
        ("allow = ['!a']", "allow: pattern \"!a\": negation"),
        ("allow = ['../a']", "allow: pattern \"../a\""),
        ("paths.tests = ['[']", "paths.tests: pattern \"[\""),
    ] {
        let error = Policy::parse(source).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn the_manual_shows_valid_policies() {
    let manual = include_str!("../../../../../docs/reference/policy.md");
    let examples: Vec<_> = manual.split("```toml\n").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        policy(example.split_once("```").unwrap().0);
    }
}
