//! A Python project that setup installs as a copy.

use crate::harness::Repo;
use crate::harness::host_with;

const PROJECT: &str = r#"
mkdir -p 'my app/src/sums'; cd 'my app'
printf '[project]\nname = "sums"\nversion = "1"\n' >pyproject.toml
echo 'def add(a, b): return a - b' >src/sums/__init__.py
touch src/sums/obsolete.py
git add -A; git commit -qm 'Add a package'
"#;

#[test]
fn a_non_editable_install_tests_the_patched_source() {
    let host = host_with("default");
    let repo = Repo::sample(&host.path("project"));
    repo.run(PROJECT);
    let check = "python3 -c 'import sums; print(sums.__file__); assert sums.add(2, 3) == 5'
        ! python3 -c 'import sums.obsolete'";
    let setup = "pip install --no-build-isolation './my app'";
    let fixer = "sed -i 's/a - b/a + b/' */src/sums/__init__.py; rm */src/sums/obsolete.py";
    let ended = host.heal_in(&repo, check, &["--setup", setup, "--fixer-cmd", fixer]);
    let ended = ended.expect("healed");
    assert_eq!(
        ended.patched(),
        ["my app/src/sums/__init__.py", "my app/src/sums/obsolete.py"]
    );
    assert!(ended.log("verify").concat().contains("site-packages/sums"));
}
