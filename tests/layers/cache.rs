//! The layer cache: which commits share a layer, and that each still tests its own source.

use crate::harness::{CHECK, Ended, FIX, Host, Repo, Started, names_in};
use std::fs;

/// It leaves what it "installed", and a mark that tells one layer from another.
const SETUP: &str = "cat deps.lock >~/installed; date +%s%N >~/mark";
/// It "generates" code, and then "compiles" that.
const GENERATE: [&str; 4] = [
    "--setup",
    "cp src/calc.sh ~/generated",
    "--setup",
    "cp ~/generated ~/compiled",
];
const USES_GENERATED: &str = ". ~/compiled; . tests/add.sh";

fn host_with_repo() -> (Host, Repo) {
    let host = Host::new();
    let config = fs::read_to_string(host.path("config.toml")).unwrap();
    fs::write(
        host.path("config.toml"),
        config.replace("baselines = 1", ""),
    )
    .unwrap();
    fs::remove_dir_all(host.state.join("baselines")).unwrap();
    let repo = Repo::sample(&host.path("repo"));
    repo.run("echo one >deps.lock; git add -A; git commit -qm Lock; git tag old");
    (host, repo)
}

fn ran_setup(ended: &Ended) -> bool {
    ended.each("vms", "role").contains(&"prepare")
}

/// Reproduces, and stops at the gate with no further VM.
fn reproduce(host: &Host, repo: &Repo, check: &str, more: &[&str]) -> Ended {
    fs::write(
        host.path("refused"),
        "--- /dev/null\n+++ b/Makefile\n@@ -0,0 +1 @@\n+x\n",
    )
    .unwrap();
    let verify = ["verify", repo.name(), "--check", check, "--setup", SETUP];
    host.run(&[&verify[..], &["--patch", "refused"], more].concat())
}

#[test]
fn a_later_commit_runs_no_setup_and_tests_its_own_source_until_the_lockfile_changes() {
    let (host, repo) = host_with_repo();
    assert!(ran_setup(
        &reproduce(&host, &repo, CHECK, &[]).expect("rejected")
    ));

    repo.run(
        "sed -i 's/Arithmetic/Second/' src/calc.sh; git rm -q docs/notes.txt
        git commit -qam Second; git tag -d old; git tag -am New old/v2",
    );
    let check = format!(
        "git describe; git tag | wc -l; head -n 1 src/calc.sh; ls docs/notes.txt || echo gone
        echo newer: $(find src docs -type f -newer ~/mark); {CHECK}"
    );
    let ended = host.heal_in(&repo, &check, &["--setup", SETUP, "--fixer-cmd", FIX]);
    let ended = ended.expect("healed");
    assert!(!ran_setup(&ended));
    assert_eq!(ended.patched(), ["src/calc.sh"]);
    for line in ["old/v2", "1", "# Second.", "gone", "newer: src/calc.sh"] {
        ended.assert_logged("reproduce", line);
    }

    repo.run("echo two >deps.lock; git commit -qam Upgrade");
    let ended = reproduce(&host, &repo, "cat ~/installed; false", &[]).expect("rejected");
    ended.assert_logged("reproduce", "two");
}

#[test]
fn setup_runs_again_under_a_patch_and_for_a_commit_that_changes_what_it_read() {
    let (host, repo) = host_with_repo();
    let heal = |fixer| {
        let options = [&GENERATE[..], &["--fixer-cmd", fixer]].concat();
        host.heal_in(&repo, USES_GENERATED, &options)
    };
    assert_eq!(heal(FIX).expect("healed").patched(), ["src/calc.sh"]);

    repo.run(&format!("{FIX}; git commit -qam Mend"));
    assert!(ran_setup(&heal("true").expect("already-green")));
    assert_eq!(names_in(&host.state.join("baselines")).len(), 1);
}

#[test]
fn setup_that_cannot_be_repeated_is_a_doubt_and_setup_that_a_patch_breaks_is_unverified() {
    let (host, repo) = host_with_repo();
    let heal = |setup| host.heal_in(&repo, CHECK, &["--setup", setup, "--fixer-cmd", FIX]);
    heal("[ -n \"$HTTPS_PROXY\" ]; cp src/calc.sh ~")
        .expect("needs-human")
        .because("\"src/calc.sh\", and setup was not run again");
    heal("grep -F '$1 - $2' src/calc.sh")
        .expect("unverified")
        .because("setup exited 1");
}

#[test]
fn a_branchs_layer_serves_that_branch_alone_and_the_default_branchs_serves_all() {
    let (host, repo) = host_with_repo();
    let commit = |branch: &str, on: &str| {
        repo.run(&format!(
            "git checkout -qB {branch} {on}; date +#%N >>src/calc.sh; git commit -qam Note"
        ));
        let check = "echo mark $(cat ~/mark); false";
        let log = reproduce(&host, &repo, check, &[])
            .expect("rejected")
            .log("reproduce");
        log.into_iter()
            .find(|line| line.starts_with("mark"))
            .unwrap()
    };
    let topic = commit("topic", "main");
    assert_eq!(commit("topic", "topic"), topic);
    let stacked = commit("stacked", "topic");
    let trusted = commit("main", "main");
    assert!(stacked != topic && trusted != topic && trusted != stacked);
    // The same name, forced onto other history.
    assert_eq!(commit("topic", "main"), trusted);
}

#[test]
fn a_patch_that_changes_a_lockfile_needs_a_person_and_gc_spares_a_layer_in_use() {
    let (host, repo) = host_with_repo();
    fs::write(host.path("policy"), "[opt_in]\nsensitive = ['*.lock']").unwrap();
    let heal = |fixer: &str| {
        let options = ["--setup", SETUP, "--policy", "policy", "--fixer-cmd", fixer];
        Started::new(
            host.command(&[&["heal", repo.name(), "--check", CHECK], &options[..]].concat()),
        )
    };
    let running = heal(&format!("echo two >deps.lock; {FIX}"));
    host.await_vm("reproduce");
    let spared = host.run(&["gc", "--max-mib", "0"]).expect_status(0).json;
    assert_eq!(spared["removed"], serde_json::json!([]));
    assert!(spared["in_use_bytes"].as_u64() > Some(1 << 20));
    let ended = running.wait().expect("needs-human").because("deps.lock");
    assert_eq!(ended.patched(), ["deps.lock", "src/calc.sh"]);

    let ended = heal("echo two >deps.lock").wait().expect("unverified");
    assert!(ended.because("deps.lock").json["patch"].is_null());

    assert_eq!(host.run(&["gc"]).json["freed_bytes"], 0);
    assert_eq!(host.run(&["gc", "--max-mib", "0"]).json["kept_bytes"], 0);
    assert_eq!(names_in(&host.state.join("baselines")), [""; 0]);
}
