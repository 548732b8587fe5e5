//! Patches that a maintainer would merge get through, with every file that they need.

use crate::harness::{Ended, Host, Repo};

const GENERATE: &str = "for name in schema/*; do cp $name gen/${name#*/}.sh; done";

/// The sample, with a schema whose generated file was never committed.
fn lacking_a_generated_file(host: &Host) -> Repo {
    let repo = Repo::sample(&host.path("generated"));
    repo.run(&format!(
        "mkdir schema gen; echo a >schema/a; {GENERATE}; echo b >schema/b
        git add -A; git commit -qm 'Add schemas'"
    ));
    repo
}

fn heal(host: &Host, repo: &Repo, check: &str, fixer: &str) -> Ended {
    host.heal_in(repo, check, &["--runs", "1", "--fixer-cmd", fixer])
}

#[test]
fn a_missing_generated_file_joins_the_other_changes_and_a_report_does_not() {
    let host = Host::new();
    let repo = lacking_a_generated_file(&host);
    repo.run("echo c >schema/a; git commit -qam 'Change a schema'");
    let check = format!("date >report.txt; {GENERATE}; test -z \"$(git status --porcelain gen)\"");
    let ended = heal(&host, &repo, &check, &format!("{check} || true"));
    assert_eq!(ended.expect("healed").patched(), ["gen/a.sh", "gen/b.sh"]);
}

#[test]
fn what_the_check_also_writes_is_the_fix_if_a_fixer_writes_nothing_else() {
    let host = Host::new();
    let repo = lacking_a_generated_file(&host);
    let check = format!("before=$(cat gen/*); {GENERATE}; test \"$before\" = \"$(cat gen/*)\"");
    let ended = heal(&host, &repo, &check, &format!("{GENERATE}; touch a.local"));
    assert_eq!(ended.expect("healed").patched(), ["gen/b.sh"]);

    repo.run(&format!("{GENERATE}; git add -A; git diff --cached >../p"));
    let options = ["--check", &check, "--patch", "p", "--runs", "1"];
    let ended = host.run(&[&["verify", repo.name()], &options[..]].concat());
    assert_eq!(ended.expect("healed").patched(), ["gen/b.sh"]);
}
