//! Real toolchains and packages, from the host's registries. These take minutes each.

use crate::harness::{Host, Repo};

const PROJECT: &str = r#"
mkdir src/sums
echo 'def add(a, b): return a - b' >src/sums/__init__.py
cat >pyproject.toml <<'END'
[project]
name = "sums"
version = "1"
description = "Adds"
requires-python = ">=3.10"
dependencies = ["six"]
[build-system]
requires = ["flit_core"]
build-backend = "flit_core.buildapi"
END
cat >tests/test_sums.py <<'END'
import six, sums, sys, unittest
class T(unittest.TestCase):
    def test_add(self):
        print("running", sys.version_info[:2], six.__version__, "site-packages" in sums.__file__)
        self.assertEqual(sums.add(2, 3), 5)
END
printf '[testenv]\ncommands = python -m unittest discover -s tests\n' >tox.ini
echo 3.10 >.python-version
echo __pycache__ >>.gitignore
"#;

/// `steps` install the project as a copy, and test that.
fn heals_a_copy(steps: &str) {
    let host = Host::for_jobs("[evidence]\nruns = 1\n[gateway]\nallow_registries = true");
    let repo = Repo::sample(&host.path("repo"));
    repo.run(PROJECT);
    repo.add_jobs(&format!(
        "
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4{steps}
"
    ));
    let fixer = "sed -i 's/a - b/a + b/' src/sums/__init__.py";
    let more = ["--fixer-cmd", fixer, "--as-of", "2024-12-01"];
    let healed = host.heal_job(&repo, "test", &more).expect("healed");
    assert_eq!(healed.patched(), ["src/sums/__init__.py"]);
    // six 1.17 was released three days later.
    let log = healed.log("verify").concat();
    assert!(log.contains("running (3, 10) 1.16.0 True"), "{log}");
}

#[test]
fn uv_finds_the_python_of_a_version_file_and_the_packages_of_its_time() {
    heals_a_copy(
        "
      - uses: astral-sh/setup-uv@v4
      - run: uv run --no-editable python -m unittest discover -s tests",
    );
}

#[test]
#[ignore = "it takes over ten minutes under emulation"]
fn tox_tests_the_patched_copy() {
    heals_a_copy(
        "
      - uses: actions/setup-python@v5
      - run: pip install tox && tox -e py",
    );
}

#[test]
#[ignore = "it takes over ten minutes under emulation"]
fn poetry_tests_the_patched_copy() {
    heals_a_copy(
        "
      - uses: actions/setup-python@v5
      - uses: snok/install-poetry@v1
      - run: |
          printf '[tool.poetry]\\nname=\"sums\"\\nversion=\"1\"\\ndescription=\"\"\\nauthors=[]\\ndependencies.python=\"^3.10\"\\n' >>pyproject.toml
          poetry add six && poetry build -f wheel -o /tmp/dist
          pip install /tmp/dist/*.whl
          python -m unittest discover -s tests",
    );
}

#[test]
#[ignore = "it takes minutes under emulation"]
fn an_installer_that_is_piped_into_a_shell_needs_no_host_of_its_own() {
    let host = Host::for_jobs("[evidence]\nruns = 1\n[gateway]\nallow_registries = true");
    let repo = host.sample_with(
        "
  test:
    runs-on: ubuntu-latest
    steps:
      - run: curl -fsS https://astral.sh/uv/0.5.1/install.sh | sh; . ~/.local/bin/env
      - run: curl -fsS https://sh.rustup.rs | sh -s -- -y --default-toolchain 1.83; . ~/.cargo/env
      - run: curl -fsS https://install.python-poetry.org | python3 - --version 1.8.5
      - run: uv --version; rustc --version; poetry --version
",
    );
    let ended = host.heal_job(&repo, "test", &[]).expect("already-green");
    let log = ended.log("reproduce").concat();
    for version in ["uv 0.5.1", "rustc 1.83.0", "Poetry (version 1.8.5)"] {
        assert!(log.contains(version), "no {version:?} in {log}");
    }
}
