//! The tracer of setup commands.

use crate::repo::Repo;
use healhost_gate::layer::Reads;
use std::{fs, io};

fn trace(script: &str) -> (u8, Option<Reads>) {
    let repo = Repo::new();
    repo.commit_after("mkdir -p a/b c; touch top a/empty a/b/deep c/linked c/unread");
    let report = repo.root().join("../reads");
    fs::write(
        &report,
        "{\"files\":[],\"directories\":[],\"used_git\":false,\"used_untracked\":false}",
    )
    .unwrap();
    let args = ["trace", report.to_str().unwrap(), "bash", "-ec", script].map(Into::into);
    let status = healhost_fixer::run(&args, &repo.root(), &mut io::sink(), &mut io::sink());
    let json = fs::read(report).ok();
    (
        status,
        json.map(|json| serde_json::from_slice(&json).unwrap()),
    )
}

#[test]
fn what_a_command_copies_links_moves_or_lists_is_noted_and_its_status_is_kept() {
    let script = "cp a/empty ..; ln c/linked ..; mv top ..; ls a/b >/dev/null; exit 7";
    let (status, reads) = trace(script);
    let reads = reads.unwrap();
    assert_eq!((status, reads.used_git), (7, false));
    let files = Vec::from_iter(reads.files);
    assert_eq!(files, ["a/b", "a/empty", "c/linked", "top"]);
    assert_eq!(Vec::from_iter(reads.directories), ["a/b"]);
}

#[test]
fn asking_git_for_the_commit_is_noted() {
    assert!(trace("git rev-parse HEAD >/dev/null").1.unwrap().used_git);
}

#[test]
fn a_trace_that_may_have_missed_a_read_gives_no_report() {
    assert_eq!(trace("mv a .."), (0, None));
}
