//! A temporary repository, and a fixer's run on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use healhost_ci_logs::digest::Digest;
use healhost_fixer::revert;
use healhost_gate::Scripts;
use healhost_jobs::revert::{Job, Report, Run};
use tempfile::TempDir;

/// Red while `app` holds the word `bug`.
pub const NO_BUG: &str = "if grep -q bug app; then echo 'FAIL: test_app'; exit 1; fi";

/// A file with one word a line and a fixed line between each two, so that each word is a hunk.
pub fn spaced(words: &str) -> String {
    let words = words.split(' ').enumerate();
    words.map(|(n, word)| format!("{word}\n-{n}\n")).collect()
}

pub struct Repo {
    /// Holds the checkout, and whatever a check keeps outside it.
    outer: TempDir,
}

impl Repo {
    pub fn new() -> Repo {
        let outer = tempfile::tempdir().unwrap();
        let repo = Repo { outer };
        fs::create_dir(repo.root()).unwrap();
        repo.sh("git init -q -b main");
        repo
    }

    /// A repository with one commit for each version of `app`.
    pub fn with_versions(versions: &[&str]) -> (Repo, Vec<String>) {
        let repo = Repo::new();
        let commit = |words: &&str| repo.commit(&[("app", &spaced(words))]);
        let ids = versions.iter().map(commit).collect();
        (repo, ids)
    }

    /// A green commit, then a culprit with `message`. Each file is its path and its content, where
    /// `«old¦new»` marks a change. A file that would be empty is absent.
    pub fn with_culprit(message: &str, files: &[(&str, &str)]) -> Repo {
        let repo = Repo::new();
        for side in 0..2 {
            for (path, marked) in files {
                let parts = marked.split(['«', '»']);
                let content: String = parts
                    .map(|part| part.split('¦').nth(side).unwrap_or(part))
                    .collect();
                repo.write(path, &content);
            }
            repo.commit_after("find * -type f -empty -delete");
        }
        repo.write("../message", message);
        repo.sh("git commit -q --amend -F ../message");
        repo
    }

    pub fn root(&self) -> PathBuf {
        self.outer.path().join("the chéckout")
    }

    fn bash(&self, script: &str) -> std::process::Output {
        Command::new("bash")
            .args([
                "-e",
                "-o",
                "pipefail",
                "-c",
                &format!("exec 2>&1; {script}"),
            ])
            .current_dir(self.root())
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .envs(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"].map(|key| (key, "A")))
            .envs(["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"].map(|key| (key, "a@example.com")))
            .output()
            .unwrap()
    }

    pub fn sh(&self, script: &str) -> String {
        let output = self.bash(script);
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{script}: {text}");
        text.trim_end().to_owned()
    }

    pub fn write(&self, path: impl AsRef<Path>, content: &str) {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.root().join(path)).unwrap()
    }

    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (path, content) in files {
            self.write(path, content);
        }
        self.commit_after("true")
    }

    pub fn commit_after(&self, script: &str) -> String {
        let commit = "git add -A; git commit -q --allow-empty -m 'Tidy up'; git rev-parse HEAD";
        self.sh(&format!("{script}; {commit}"))
    }

    /// Commits that change nothing that a check reads.
    pub fn pad(&self, commits: usize) {
        let commit = "echo >> notes; git add notes; git commit -q -m Note";
        self.sh(&format!("for _ in $(seq {commits}); do {commit}; done"));
    }

    pub fn status(&self) -> String {
        self.sh("git -c core.quotePath=false status --porcelain --untracked-files=all")
    }

    /// A job whose head failed as `script` does now.
    pub fn job_failing_as(&self, check: &str, script: &str) -> Job {
        let head = self.bash(script);
        assert!(!head.status.success(), "the head is green");
        Job {
            check: check.to_owned(),
            build: Vec::new(),
            check_timeout_secs: 60,
            time_limit_secs: 600,
            spent_secs: 0,
            max_commits: 256,
            last_green: None,
            bisection: None,
            policy: String::new(),
            scripts: Scripts::default(),
            head: Run {
                exit_code: head.status.code(),
                timed_out: false,
                duration_ms: 1,
                output: String::from_utf8_lossy(&head.stdout).into_owned(),
            },
            class: Digest::of(&head.stdout, 100).class.name().to_owned(),
        }
    }

    pub fn job(&self, check: &str) -> Job {
        self.job_failing_as(check, check)
    }

    pub fn heal(&self, check: &str) -> Report {
        self.run(&self.job(check))
    }

    /// Runs the fixer, and asserts what must hold after every run.
    pub fn run(&self, job: &Job) -> Report {
        let refs = "git rev-parse HEAD; git for-each-ref; git diff --cached --name-only";
        let before = self.sh(&format!("git checkout -q --detach; {refs}"));
        let status = self.status();
        let report = revert::run(job, &self.root(), &mut |line| println!("{line}")).unwrap();
        println!("{report:?}");
        assert_eq!(self.sh(refs), before);
        assert_eq!(self.status() != status, report.fixed, "{}", self.status());
        report
    }
}

#[track_caller]
pub fn assert_blames(report: &Report, culprit: &str) {
    assert!(report.fixed, "{report:?}");
    assert_eq!(report.culprit.as_deref(), Some(culprit));
    assert!(report.summary.contains(&culprit[..7]), "{report:?}");
}

#[track_caller]
pub fn assert_gives_up(report: &Report, range: [&str; 2], why: &str) {
    let range = format!("{}..{}", &range[0][..7], &range[1][..7]);
    assert!(!report.fixed, "{report:?}");
    assert!(report.summary.contains(&range), "{range}: {report:?}");
    assert!(report.summary.contains(why), "{report:?}");
}

#[track_caller]
pub fn assert_doubts(report: &Report, why: &str) {
    let doubt = report.doubt.as_deref().unwrap_or_default();
    assert!(report.fixed && doubt.contains(why), "{report:?}");
}

#[track_caller]
pub fn assert_sure(report: &Report) {
    assert!(report.fixed && report.doubt.is_none(), "{report:?}");
}

#[track_caller]
pub fn assert_refuses(report: &Report, why: &str) {
    assert!(!report.fixed && report.summary.contains(why), "{report:?}");
}
