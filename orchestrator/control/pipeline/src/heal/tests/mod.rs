//! Whole heals with a real ledger and a real repository, but scripted VMs.
//!
//! A script must be used up exactly, so each test also fixes which VMs run, and in what order.

mod also_red;
mod at_once;
mod mechanical;
mod scripted;

use super::{Heal, Input, Remedy, Watched};
use crate::correlate::scripted::Scripted;
use crate::options::{self, Evidence, Fixers, Target};
use crate::progress::Progress;
use healhost_config::Config;
use healhost_domain::Outcome;
use healhost_ledger::layout::MIRRORS;
use healhost_ledger::{Record, StateDir};
use scripted::Reply::{self, Check, Edit, NoCheckout, NoEdit};
use scripted::{HEAL, Script};
use serde_json::Value;
use std::cell::{Cell, RefCell};

const REPO: &str = r"put README.md calc
printf 'from calc import add\n\ndef test_sum():\n    assert add(1, 2) == 3\n' >test_calc.py
put run.sh pytest
printf 'def add(a, b):\n' >calc.py; put calc.py '    return a - b'";
const CONFIG: &str = "
[[fixer]]
name = 'first'
run = 'mend'
[[fixer]]
name = 'second'
run = 'mend --harder'
[chain]
attempts = 1
[[repo]]
name = 'calc'
url = 'URL'
[[repo.check]]
name = 'tests'
run = 'pytest'
";

const RED: Reply = Check(
    1,
    ">       assert add(1, 2) == 3\ntest_calc.py:4: AssertionError\n\
     FAILED test_calc.py::test_sum - assert -1 == 3\n1 failed in 0.01s\n",
);
/// It does not name the function that the fix rewrites.
const VAGUE_RED: Reply = Check(1, "FAILED test_calc.py::test_sum\n1 failed in 0.01s\n");
const GREEN: Reply = Check(0, "1 passed in 0.01s\n");
const FIX: Reply = Edit("calc.py", "def add(a, b):\n    return a + b\n");
const WRONG_FIX: Reply = Edit("calc.py", "def add(a, b):\n    return a * b\n");

pub struct Case {
    fixers: &'static [&'static str],
    more_config: &'static str,
    /// A script that adds commits to the repository.
    more_history: &'static str,
    /// The names of the other checks that are red.
    also_red: &'static [&'static str],
    /// What the forge names as CI's configuration, which makes the heal a watched one.
    ci_file: Option<&'static str>,
    /// How many jobs there is room for.
    at_once: usize,
}

const ONE_FIXER: Case = Case {
    fixers: &["first"],
    more_config: "",
    more_history: "",
    also_red: &[],
    ci_file: None,
    at_once: 1,
};
const TWO_FIXERS: Case = Case {
    fixers: &["first", "second"],
    ..ONE_FIXER
};
const WITH_LINT: Case = Case {
    more_config: "[[repo.check]]\nname = 'lint'\nrun = 'ruff check'",
    ..ONE_FIXER
};

struct Ended {
    record: Record,
    jobs: Vec<Value>,
    most_at_once: usize,
}

impl Case {
    /// Heals with two runs for each result.
    async fn heal(&self, replies: &[Reply]) -> Ended {
        let repo = Scripted::new(&format!("{REPO}\n{}", self.more_history));
        let config = (CONFIG.to_owned() + self.more_config).replace("URL", &repo.run("pwd"));
        let config: Config = toml::from_str(&config).unwrap();
        let fixers = Fixers {
            names: self.fixers.iter().map(|&name| name.to_owned()).collect(),
            ..Fixers::default()
        };
        let remedy = Remedy::Fixers(options::chain(&fixers, None, &config).unwrap());
        let evidence = Evidence {
            runs: Some(2),
            ..Evidence::default()
        };
        let request_for = |check: &str, remedy| {
            let target = Target {
                check: Some(check.into()),
                rev: repo.run("git branch --show-current"),
                ..Target::default()
            };
            options::request("calc".as_ref(), (&target, &evidence), remedy, &config).unwrap()
        };
        let mut request = request_for("tests", remedy);
        request.watched = self.ci_file.map(|path| Watched {
            ci_file: Some(path.into()),
            ..Watched::default()
        });
        for check in self.also_red {
            request.join(request_for(check, request.remedy.for_another_check()));
        }

        let root = tempfile::tempdir().unwrap();
        let state = StateDir::open(root.path()).unwrap();
        let claim = state.claim_heal(HEAL).unwrap();
        let mirrors = state.store.directory(MIRRORS).unwrap();
        let input = Input::gather(&request, &mirrors, claim.path()).await;
        let input = input.unwrap();
        state.output_directory(HEAL).unwrap();
        state.ledger.admit(HEAL, &input.incident).unwrap();
        let script = Script {
            ledger: &state.ledger,
            at_once: self.at_once,
            running: Cell::new(0),
            most_running: Cell::new(0),
            replies: RefCell::new(replies.iter().copied().collect()),
            jobs: RefCell::default(),
        };
        let heal = Heal {
            id: HEAL,
            request: &request,
            input,
            state: &state,
            backend: &script,
            progress: &Progress::default(),
            scratch: claim.path(),
            is_nested: false,
            is_for_another_check: false,
        };
        heal.finish(heal.run().await).unwrap();
        let record = state.ledger.record(HEAL).unwrap();
        let unused = script.replies.take();
        assert!(unused.is_empty(), "{unused:?} after {:?}", record.reason);
        let jobs = script.jobs.take();
        Ended {
            record,
            jobs,
            most_at_once: script.most_running.get(),
        }
    }
}

impl Ended {
    #[track_caller]
    fn is(&self, outcome: Outcome, words: &str) -> &Self {
        let reason = self.record.reason.as_deref().unwrap();
        assert_eq!(self.record.outcome, Some(outcome), "{reason}");
        assert!(reason.contains(words), "{reason}");
        let has_patch = matches!(outcome, Outcome::Healed | Outcome::NeedsHuman);
        assert_eq!(self.record.patch.is_some(), has_patch);
        assert_eq!(self.record.proof.is_some(), has_patch);
        self
    }

    /// The task in words that the fixer in the job numbered `job` was given.
    fn prompt(&self, job: usize) -> String {
        let prompt = self.jobs[job]["task"]["files"][1][1].clone();
        String::from_utf8(serde_json::from_value(prompt).unwrap()).unwrap()
    }

    /// What the ledger says each run was made on.
    fn subjects(&self) -> String {
        let subjects: Vec<_> = self.record.runs.iter().map(|run| &*run.subject).collect();
        subjects.join(" ")
    }
}

#[tokio::test]
async fn red_then_green_and_red_again_under_sabotage_is_healed() {
    let ended = ONE_FIXER.heal(&[RED, RED, FIX, GREEN, GREEN, RED]).await;
    ended.is(Outcome::Healed, "the check went from red to green");
    assert_eq!(ended.subjects(), "base base patch patch sabotage");
    let commit = |job: usize| ended.jobs[job]["checkout"]["commit"].as_str().unwrap();
    assert!(commit(3) == commit(4) && commit(4) != commit(5));
    assert_eq!(ended.record.tree.as_ref(), Some(&ended.record.runs[2].tree));
    // Each VM but the last has the next one restored while it works.
    let orders: Vec<_> = ended.jobs.iter().map(|job| &job["pool_depth"]).collect();
    assert_eq!(orders, [1, 1, 1, 1, 1, 0]);
}

#[tokio::test]
async fn a_green_base_gets_no_fixer() {
    let ended = ONE_FIXER.heal(&[GREEN, GREEN]).await;
    ended.is(Outcome::AlreadyGreen, "there is nothing to heal");
}

#[tokio::test]
async fn a_base_that_passes_only_sometimes_is_flaky() {
    for replies in [[RED, GREEN], [GREEN, RED]] {
        let ended = ONE_FIXER.heal(&replies).await;
        ended.is(Outcome::Flaky, "passed in 1 of 2 fresh VMs");
    }
}

#[tokio::test]
async fn a_patch_that_passes_only_sometimes_is_unverified() {
    let ended = ONE_FIXER.heal(&[RED, RED, FIX, GREEN, RED]).await;
    ended.is(Outcome::Unverified, "passed in a fresh VM, but then");
}

#[tokio::test]
async fn a_patch_with_no_tie_to_the_failure_needs_six_red_runs_and_five_green() {
    let usual = [VAGUE_RED, VAGUE_RED, FIX, GREEN, GREEN, VAGUE_RED];
    let heal =
        async |more: &[&[Reply]]| ONE_FIXER.heal(&[&usual[..], &more.concat()].concat()).await;
    let ended = heal(&[&[VAGUE_RED; 4], &[GREEN; 3]]).await;
    ended.is(Outcome::Healed, "");
    let ended = heal(&[&[VAGUE_RED; 3], &[GREEN]]).await;
    ended.is(Outcome::Flaky, "failed in 5 fresh VMs, but then it passed");
    let ended = heal(&[&[VAGUE_RED; 4], &[GREEN, GREEN, VAGUE_RED]]).await;
    ended.is(Outcome::Unverified, "passed in 4 fresh VMs, but then");
}

#[tokio::test]
async fn a_check_whose_own_tool_is_missing_is_the_environment() {
    let missing = Check(127, "bash: line 1: pytest: command not found\n");
    let ended = ONE_FIXER.heal(&[missing]).await;
    ended.is(Outcome::Environment, "exited 127");
}

#[tokio::test]
async fn a_missing_command_is_the_codes_fault_only_if_an_ancestor_is_green() {
    let missing = Check(127, "run.sh: line 1: hlper: command not found\n");
    let ended = ONE_FIXER.heal(&[missing, missing, missing]).await;
    ended.is(Outcome::Environment, "exited 127");
    assert_eq!(ended.subjects(), "base ancestor ancestor");
    let ended = ONE_FIXER.heal(&[missing, NoCheckout]).await;
    ended.is(Outcome::Environment, "exited 127");
    let ended = ONE_FIXER.heal(&[missing, GREEN, missing, NoEdit]).await;
    ended.is(Outcome::NoFix, "changed nothing");
    assert_eq!(ended.subjects(), "base ancestor base");
}

#[tokio::test]
async fn exit_126_is_the_codes_fault_if_a_tracked_file_lost_its_executable_bit() {
    let ours = Check(126, "bash: line 1: ./run.sh: Permission denied\n");
    let ended = ONE_FIXER.heal(&[ours, ours, NoEdit]).await;
    ended.is(Outcome::NoFix, "changed nothing");
    let foreign = Check(126, "bash: line 1: ./un.sh: Permission denied\n");
    let ended = ONE_FIXER.heal(&[foreign; 3]).await;
    ended.is(Outcome::Environment, "exited 126");
}

#[tokio::test]
async fn a_patch_that_is_not_seen_to_pass_every_test_is_unverified() {
    for (reply, words) in [
        (RED, "with the patch, in a fresh VM, the check exited 1"),
        (Check(0, "1 skipped in 0.01s\n"), "the check exited 0, but"),
        (NoCheckout, "the candidate was not checked out"),
    ] {
        let ended = ONE_FIXER.heal(&[RED, RED, FIX, reply]).await;
        ended.is(Outcome::Unverified, words);
    }
}

#[tokio::test]
async fn a_check_that_survives_sabotage_is_a_doubt() {
    let ended = ONE_FIXER.heal(&[RED, RED, FIX, GREEN, GREEN, GREEN]).await;
    ended.is(Outcome::NeedsHuman, "the patch may have disarmed it");
}

#[tokio::test]
async fn a_patch_that_breaks_another_check_is_unverified() {
    let lint = Check(1, "calc.py:2:1: E501 Line too long\n");
    let replies = [RED, RED, FIX, GREEN, GREEN, RED, lint, Check(0, "")];
    let ended = WITH_LINT.heal(&replies).await;
    ended.is(Outcome::Unverified, "the check \"lint\" passes on the base");
    let last = ended.record.runs.last().unwrap();
    assert_eq!(last.other_check.as_deref(), Some("lint"));
}

#[tokio::test]
async fn a_patch_that_the_gate_rejects_never_runs() {
    let edit = Edit(".github/workflows/ci.yml", "on: push\n");
    let ended = ONE_FIXER.heal(&[RED, RED, edit]).await;
    ended.is(Outcome::Rejected, ".github/workflows/ci.yml");
}

#[tokio::test]
async fn the_ci_file_that_the_forge_names_is_protected_with_what_it_includes() {
    let case = Case {
        more_history: "put main.yml 'include: more.yml'",
        ci_file: Some("main.yml"),
        ..ONE_FIXER
    };
    for path in ["main.yml", "more.yml"] {
        let ended = case.heal(&[RED, RED, Edit(path, "a: b\n")]).await;
        ended.is(Outcome::Rejected, path);
    }
}

#[tokio::test]
async fn the_next_fixer_follows_a_failed_one_and_hears_of_its_patch() {
    let replies = [RED, RED, WRONG_FIX, RED, FIX, GREEN, GREEN, RED];
    let ended = TWO_FIXERS.heal(&replies).await;
    ended.is(Outcome::Healed, "ran the fixer second");
    let prompt = ended.prompt(4);
    assert!(prompt.contains("+    return a * b"), "{prompt}");
}

#[tokio::test]
async fn a_tree_that_was_red_gets_no_second_chance() {
    let ended = TWO_FIXERS.heal(&[RED, RED, FIX, RED, FIX]).await;
    ended.is(Outcome::Unverified, "the check exited 1");
}

#[tokio::test]
async fn when_every_fixer_fails_the_attempt_that_got_furthest_decides() {
    let ended = TWO_FIXERS.heal(&[RED, RED, WRONG_FIX, RED, NoEdit]).await;
    ended.is(Outcome::Unverified, "the check exited 1");
}
