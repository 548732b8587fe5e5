//! The command line.

use std::fs;

use healhost_jobs::revert::{Job, Report};

use crate::repo::{NO_BUG, Repo};

/// The exit code, standard output and standard error.
fn invoke(repo: &Repo, fixer: &str, job: &str) -> (u8, String, String) {
    let [job_path, report] = ["../job.json", "../report.json"].map(|p| repo.root().join(p));
    fs::write(&job_path, job).unwrap();
    let args = [fixer.into(), job_path.into(), report.into()];
    let (mut out, mut err) = (Vec::new(), Vec::new());
    let code = healhost_fixer::run(&args, &repo.root(), &mut out, &mut err);
    let [out, err] = [out, err].map(|bytes| String::from_utf8(bytes).unwrap());
    (code, out, err)
}

fn json(job: &Job) -> String {
    serde_json::to_string(job).unwrap()
}

#[test]
fn the_exit_code_says_whether_it_is_fixed_and_each_probe_prints_one_line() {
    for (first, expected) in [("a b", 0), ("bug b", 1)] {
        let (repo, _) = Repo::with_versions(&[first, "bug c"]);
        let (code, out, err) = invoke(&repo, "revert", &json(&repo.job(NO_BUG)));
        let report: Report = serde_json::from_str(&repo.read("../report.json")).unwrap();
        assert_eq!((code, report.fixed, &*err), (expected, expected == 0, ""));
        assert_eq!(out.lines().count(), report.probes as usize);
    }
}

#[test]
fn a_fault_is_one_line_and_exit_2() {
    let empty = Repo::new();
    let mut job = empty.job("false");
    let good = json(&job);
    job.policy = "allow = 1".to_owned();
    for (fixer, job, complaint) in [
        ("other", &*good, "usage: "),
        ("revert", "{", "cannot read the job"),
        ("revert", &json(&job), "cannot use the job's policy"),
        ("revert", &good, "git rev-list failed"),
    ] {
        let (code, _, err) = invoke(&empty, fixer, job);
        assert_eq!((code, err.lines().count()), (2, 1), "{err}");
        assert!(err.starts_with(complaint), "{err}");
    }
}
