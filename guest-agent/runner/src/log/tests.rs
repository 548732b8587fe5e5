use super::*;
use healhost_workflows::plan;
use serde_json::{Value, json};

struct Guest(Option<&'static str>);

impl Surroundings for Guest {
    fn take_notes(&self) -> Notes {
        Notes::default()
    }

    fn take_trouble(&self) -> Option<String> {
        self.0.map(str::to_owned)
    }
}

const ONE_FAILS: &str = "running 2 tests\ntest a::sums ... ok\ntest a::net ... FAILED
test result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s";

/// What act logs of one step.
fn step(id: &str, output: &str, result: &str) -> Vec<Value> {
    let entry = |key: &str, value: Value, text: &str| json!({"jobID": "job", "stage": "Main", "stepID": [id], key: value, "msg": text});
    let lines = output
        .lines()
        .map(|it| entry("raw_output", true.into(), it));
    let mut entries: Vec<_> = lines.collect();
    if result == "tolerated" {
        entries.push(entry("level", "info".into(), GOES_ON));
    }
    entries.push(entry("stepResult", result.into(), ""));
    entries
}

fn ended(result: &str) -> Vec<Value> {
    vec![json!({"jobID": "job", "jobResult": result})]
}

/// The job has the steps `a` and `b`, and goes on after `a` if anything is set aside.
fn judge(entries: &[Vec<Value>], aside: Option<&[&str]>, guest: Guest) -> (u8, Vec<StepResult>) {
    let steps = ["a", "b"].map(|name| plan::Step {
        id: name.into(),
        name: name.into(),
        title: format!("Run {name}"),
        is_script: true,
        is_forced_on: name == "a" && aside.is_some(),
    });
    let plan = Plan {
        job: "job".into(),
        steps: steps.into(),
        ..Plan::default()
    };
    let aside = Vec::from_iter(aside.map(|tests| SetAside {
        step: "a".into(),
        tests: tests.iter().map(|it| it.to_string()).collect(),
    }));
    let mut out = Vec::new();
    let mut log = Log::new(&plan, &aside, &guest, &mut out);
    (entries.concat().iter()).for_each(|entry| log.read(entry.to_string().as_bytes()));
    let (status, report) = log.finish();
    (status, report.steps.iter().map(|it| it.result).collect())
}

#[test]
fn a_failed_step_gives_the_job_its_exit_status_and_later_ones_are_not_run() {
    let status = vec![json!({"jobID": "job", "level": "error", "msg": "exit status 127"})];
    let log = [step("a", "no", "failure"), status, ended("failure")];
    let results = vec![StepResult::Failed, StepResult::NotRun];
    assert_eq!(judge(&log, None, Guest(None)), (127, results.clone()));
    assert_eq!(judge(&log, None, Guest(Some("no go"))), (TROUBLE, results));
}

#[test]
fn a_job_is_green_only_if_it_ran_to_its_end() {
    let steps = [step("a", "", "tolerated"), step("b", "", "success")].concat();
    let judge = |rest| judge(&[steps.clone(), rest], None, Guest(None));
    let results = vec![StepResult::Tolerated, StepResult::Passed];
    assert_eq!(judge(ended("success")), (0, results));
    assert_eq!(judge(Vec::new()).0, TROUBLE);
    assert_eq!(judge(ended("failure")).0, TROUBLE);
}

#[test]
fn only_the_named_tests_or_a_failure_with_no_tests_is_set_aside() {
    let name = "a::net";
    for (output, tests, status) in [
        (ONE_FAILS, &[name][..], 0),
        (ONE_FAILS, &["another"], 1),
        (ONE_FAILS, &[], 1),
        ("it does not compile", &[name], 1),
        ("no GPU", &[], 0),
    ] {
        let log = [
            step("a", output, "tolerated"),
            step("b", "", "success"),
            ended("success"),
        ];
        assert_eq!(
            judge(&log, Some(tests), Guest(None)).0,
            status,
            "{output} {tests:?}"
        );
    }
}
