use crate::repo::Repo;
use healhost_core::gate::LayerInputs;

fn inputs(setup: &[&str], more: &[&str]) -> LayerInputs {
    let strings = |list: &[&str]| {
        list.iter()
            .map(|text| (*text).to_owned())
            .collect::<Vec<_>>()
    };
    let base = Repo::new(&[("tools/deps.sh", "pip install six")]);
    LayerInputs::new(&strings(setup), &strings(more), &base).expect("the patterns are valid")
}

#[test]
fn manifests_and_what_setup_runs_or_names_are_inputs_but_source_is_not() {
    let setup = [
        "bash tools/deps.sh",
        "cd api; pip install -r ./ci/tools.txt; cp src/a.py ~",
    ];
    let inputs = inputs(&setup, &["/proto/"]);
    for path in [
        "web/package-lock.json",
        "Cargo.toml",
        "tools/deps.sh",
        "api/ci/tools.txt",
        "proto/a",
    ] {
        assert!(inputs.contains(path.as_bytes()), "{path}");
    }
    for path in [
        "api/src/a.py",
        "README.md",
        "other.txt",
        "api/myci/tools.txt",
    ] {
        assert!(!inputs.contains(path.as_bytes()), "{path}");
    }
}

#[test]
fn without_setup_nothing_is_an_input() {
    assert!(!inputs(&[], &["*"]).contains(b"Cargo.lock"));
}

#[test]
fn files_that_setup_loads_by_a_wildcard_or_migrates_with_are_inputs() {
    let loaded = inputs(&["for f in data/*.json /etc/x.json; do load $f; done"], &[]);
    assert!(loaded.contains(b"data/new.json") && !loaded.contains(b"app/migrations/2.py"));
    assert!(inputs(&["python manage.py migrate"], &[]).contains(b"app/migrations/2.py"));
}
