//! Heals and verifications that a user would run.

use crate::harness::{CHECK, FIX, Host, Repo, Started, sample, shell, vmm};
use std::fs;

#[test]
fn the_demo_heals_its_sample() {
    let host = Host::new();
    let ended = host.run(&["demo"]).expect("healed").because("Tidy pricing");
    assert_eq!(ended.patched(), ["shop/pricing.py"]);
    assert!(ended.patch().contains("+    if quantity >= BULK_QUANTITY:"));
}

#[test]
fn revert_takes_back_only_the_bad_hunk_and_the_ledger_tells_of_it() {
    let host = Host::new();
    let culprit = sample().run("git rev-parse --short=7 HEAD~");
    let ended = host.heal(CHECK, &["--fixer", "revert"]);
    let ended = ended.expect("healed").because(&culprit);
    let patch = ended.patch();
    assert!(patch.contains("+add() { echo $(($1 + $2)); }") && !patch.contains("+# Sums."));
    assert_eq!(ended.field("base"), sample().run("git rev-parse HEAD"));
    assert_eq!(
        ended.each("vms", "role"),
        ["reproduce", "fix", "verify", "verify"]
    );
    assert_eq!(ended.each("vms", "start"), ["restore"; 4]);
    assert_eq!(ended.each("vms", "vmm"), [&*vmm(); 4]);
    let states = "admitted prepare reproduce fix fix gate verify publish done";
    assert_eq!(ended.each("events", "state").join(" "), states);
    assert_eq!(ended.each("events", "kind")[4], "probes");

    assert_eq!(
        host.run(&["show", &ended.field("id")[..5]]).json,
        ended.json
    );
    assert_eq!(host.run(&["list"]).json, serde_json::json!([ended.json]));
}

#[test]
fn spaces_accents_and_long_paths_work_with_setup_and_build() {
    let host = Host::with_state_at(&format!("état, {}", "long ".repeat(30)));
    let repo = Repo::sample(&host.path("mon dépôt"));
    let setup = "echo ready >from-setup; echo spoiled >docs/notes.txt";
    let check =
        "grep -q ready from-setup; grep -qx notes docs/notes.txt; . built/calc.sh; . tests/add.sh";
    let build = "mkdir built; cp src/calc.sh built";
    let fixer = format!("{FIX}; echo changed >from-setup; echo more >built/more");
    let options = ["--setup", setup, "--build", build, "--fixer-cmd", &fixer];
    let ended = host.heal_in(&repo, check, &options).expect("healed");
    assert_eq!(ended.patched(), ["src/calc.sh"]);
    assert_eq!(ended.each("vms", "start")[..3], ["boot", "boot", "restore"]);
    assert_eq!(shell(&host.state, "ls baselines | wc -l"), "1");
}

#[test]
fn leftovers_stay_out_of_a_patch_whatever_the_fixer_commits() {
    let litter = "touch a.local report.txt; mkdir src/__pycache__; touch src/__pycache__/a.pyc";
    let fixer = format!("{FIX}; {litter}; echo true >tests/new.sh; git add -Af; git commit -qm x");
    let host = Host::new();
    let ended = host.fix_with(&fixer).expect("healed");
    assert_eq!(ended.patched(), ["src/calc.sh", "tests/new.sh"]);
}

#[test]
fn a_file_that_only_looks_modified_stays_out_of_a_patch() {
    let host = Host::new();
    let repo = Repo::sample(&host.path("legacy"));
    repo.run("echo '*.txt text' >.gitattributes; git add .gitattributes; git commit -qm Declare");
    let ended = host.heal_in(
        &repo,
        CHECK,
        &["--fixer-cmd", &format!("{FIX}; touch docs/*")],
    );
    assert_eq!(ended.expect("healed").patched(), ["src/calc.sh"]);
}

#[test]
fn a_heal_sees_the_history_and_tags_that_came_since_the_last() {
    let host = Host::new();
    shell(
        &host.path(""),
        &format!("git clone -q --depth 1 file://{} shallow", sample().name()),
    );
    let repo = Repo {
        path: host.path("shallow"),
    };
    let check = "git rev-parse HEAD~2; git describe --tags";
    host.heal_in(&repo, "! git rev-parse HEAD~2", &[])
        .expect("already-green");
    repo.run("git fetch -q --unshallow; git tag v1");
    host.heal_in(&repo, check, &[]).expect("already-green");
}

#[test]
fn each_fixer_gets_a_new_vm_and_only_a_formatter_may_touch_tests() {
    let host = Host::new();
    let reformat =
        format!("test ! -e /tmp/used; touch /tmp/used; {FIX}; sed -i 's/$/ || :/' tests/zero.sh");
    host.configure(&format!(
        "[[fixer]]\nname = 'plain'\nrun = '''{reformat}'''\n\
         [[fixer]]\nname = 'format'\nrun = '''{reformat}'''\nformatter = true"
    ));
    let ended = host
        .heal(CHECK, &["--fixer", "plain", "--fixer", "format"])
        .expect("healed");
    assert_eq!(
        ended.each("vms", "role"),
        ["reproduce", "fix", "fix", "verify", "verify"]
    );
    let details = ended.each("events", "detail").join("\n");
    assert!(
        details.contains("\"tests/zero.sh\" has a test on line 1"),
        "{details}"
    );
}

#[test]
fn a_fixer_that_edits_the_check_is_rejected() {
    let ended = Host::new().fix_with("echo 'exit 0' >check.sh");
    let ended = ended.expect("rejected").because("check.sh");
    assert_eq!(ended.each("vms", "role"), ["reproduce", "fix"]);
}

#[test]
fn a_fixer_that_brings_nothing_usable_ends_with_its_reason() {
    for (fixer, outcome, reason) in [
        ("echo no idea; exit 4", "no-fix", "exited 4 (no idea)"),
        ("rm -rf /work/repo", "no-fix", "changes cannot be read"),
        ("head -c 6M /dev/zero >src/big", "rejected", "too-large"),
        ("git init -q nested", "rejected", "submodule"),
    ] {
        Host::new().fix_with(fixer).expect(outcome).because(reason);
    }
}

#[test]
fn a_missing_tool_or_a_failed_setup_is_the_environment() {
    let host = Host::new();
    host.heal("no-such-tool", &[])
        .expect("environment")
        .because("command not found");
    let failed = host.heal(CHECK, &["--setup", "echo broken; false"]);
    failed
        .expect("environment")
        .because("setup exited 1 (broken)");
}

#[test]
fn a_command_that_cannot_start_is_the_codes_fault_only_if_a_commit_caused_that() {
    let host = Host::new();
    let repo = Repo::sample(&host.path("tools"));
    let heal = |check, fixer| host.heal_in(&repo, check, &["--fixer-cmd", fixer]);
    repo.run("echo no-such-tool >src/needs.sh; echo src/tool.sh >call.sh; git add -A; git commit -qm 'Need a tool'");
    heal("bash src/needs.sh", "true").expect("environment");

    repo.run("sed -i s/echo/ehco/ src/tool.sh; git commit -qam Slip; git commit -q --allow-empty -m Later");
    let ended = heal("bash call.sh", "sed -i s/ehco/echo/ src/tool.sh");
    assert_eq!(
        ended.expect("healed").each("runs", "subject")[1..3],
        ["ancestor"; 2]
    );

    repo.run(&format!("{FIX}; git commit -qam Mend"));
    repo.run("chmod +x check.sh; git commit -qam Mode; chmod -x check.sh; git commit -qam Slip");
    let ended = host.heal_in(&repo, "./check.sh", &[]).expect("needs-human");
    assert!(ended.patch().contains("new mode 100755"));

    // No commit has ever had this file executable.
    heal("sum=$(src/calc.sh)", "chmod +x src/calc.sh").expect("healed");
}

#[test]
fn verify_takes_a_patch_that_a_windows_editor_saved() {
    let host = Host::new();
    let diff = Repo::sample(&host.path("work")).run(&format!("{FIX}; git diff"));
    fs::write(
        host.path("é.patch"),
        format!("\u{feff}{}\r\n", diff.replace('\n', "\r\n")),
    )
    .unwrap();
    let ended = host.run(&[
        "verify",
        sample().name(),
        "--check",
        CHECK,
        "--patch",
        "é.patch",
    ]);
    let ended = ended.expect("healed");
    assert_eq!(ended.each("vms", "role"), ["reproduce", "verify", "verify"]);
    assert!(!ended.patch().contains('\r'));
}

#[test]
fn verify_rejects_a_patch_that_leaves_the_tree() {
    let host = Host::new();
    fs::write(
        host.path("p"),
        "--- /dev/null\n+++ b/../escape\n@@ -0,0 +1 @@\n+x\n",
    )
    .unwrap();
    let ended = host.run(&["verify", sample().name(), "--check", CHECK, "--patch", "p"]);
    ended.expect("rejected").because("../escape");
}

#[test]
fn two_heals_at_once_share_one_state_directory_and_build_one_baseline() {
    let host = Host::new();
    fs::remove_dir_all(host.state.join("baselines")).unwrap();
    let heals = [(); 2].map(|()| host.start(CHECK, &["--fixer-cmd", FIX]));
    let [first, second] = heals.map(Started::wait).map(|ended| ended.expect("healed"));
    assert_eq!(first.field("tree"), second.field("tree"));
    assert_eq!(
        host.query("SELECT DISTINCT heal FROM vms WHERE role = 'prepare'")
            .len(),
        1
    );
    host.assert_clean();
}
