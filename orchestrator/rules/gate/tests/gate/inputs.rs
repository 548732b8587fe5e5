use crate::repo::Repo;
use healhost_gate::LayerInputs;

pub fn inputs(setup: &[&str], more: &[&str]) -> LayerInputs {
    let strings = |list: &[&str]| {
        list.iter()
            .map(|text| (*text).to_owned())
            .collect::<Vec<_>>()
    };
    let base = Repo::new(&[("tools/deps.sh", "[ ! -f ci/extra.list ] || echo more")]);
    LayerInputs::new(&strings(setup), &strings(more), &base).expect("the patterns are valid")
}

#[test]
fn manifests_and_the_operators_patterns_are_inputs_but_source_is_not() {
    let inputs = inputs(&["npm ci"], &["/proto/"]);
    for path in ["web/package-lock.json", "Cargo.toml", "proto/a"] {
        assert!(inputs.contains(path.as_bytes()), "{path}");
    }
    for path in ["api/src/a.py", "README.md", "other.txt"] {
        assert!(!inputs.contains(path.as_bytes()), "{path}");
    }
}

#[test]
fn without_setup_nothing_is_an_input() {
    assert!(!inputs(&[], &["*"]).contains(b"Cargo.lock"));
}

#[test]
fn a_command_mentions_what_it_or_its_script_names_but_not_where_it_runs() {
    let setup = [
        "bash tools/deps.sh",
        "cd api; load . ./data/*.json --from=$PWD/ci/seed",
    ];
    let inputs = inputs(&setup, &[]);
    for (command, path, is_mentioned) in [
        (0, "ci/extra.list", true),
        (0, "ci/other.list", false),
        (1, "api/data/new.json", true),
        (1, "api/ci/seed", true),
        (1, "api/myci/seed", false),
        (1, "api/main.py", false),
        (1, "ci/extra.list", false),
    ] {
        assert_eq!(inputs.is_mentioned(command, path), is_mentioned, "{path}");
    }
}
