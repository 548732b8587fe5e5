//! What `revert` may undo, and how sure a heal is of it.

use crate::harness::{CHECK, FIX, Host, Repo};

#[test]
fn undoing_what_a_commit_was_for_needs_a_person() {
    let host = Host::new();
    let repo = Repo::sample(&host.path("repo"));
    repo.run(&format!(
        "{FIX}; git commit -qam Mend; sed -i 's/$1 + $2/$1 + $2 + 1/' src/calc.sh
        echo Rounds >>docs/notes.txt; git commit -qam 'Round sums up'"
    ));
    let ended = host.heal_in(&repo, CHECK, &[]).expect("needs-human");
    let ended = ended.because("\"Round sums up\" or the test is wrong");
    assert_eq!(ended.patched(), ["src/calc.sh"]);
}

#[test]
fn a_failure_whose_log_is_a_formatters_is_not_answered_by_deleting_code() {
    let host = Host::new();
    let repo = Repo::sample(&host.path("repo"));
    repo.run("echo 'twice() {  add $1 $1; }' >>src/calc.sh; git commit -qam 'Add twice'");
    let check = "if grep -q '  ' src/calc.sh; then echo would reformat src/calc.sh; exit 1; fi";
    let ended = host.heal_in(&repo, check, &[]).expect("no-fix");
    ended.because("--formatter");
}
