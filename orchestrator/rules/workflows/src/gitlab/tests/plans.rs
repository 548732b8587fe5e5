use super::*;
use crate::gitlab::images::stand_ins;
use crate::gitlab::plan::Expansion;
use crate::gitlab::{Pipeline, Variables};
use crate::plan::Options;
use serde_json::{Value, json};

#[test]
fn only_the_jobs_whose_artifacts_it_gets_run_before_a_job() {
    let text = "
build: &build
  {stage: build, script: a, artifacts: {paths: [a]}, parallel: {matrix: [{V: [1, 2], W: x}]}}
lint: {stage: build, script: a}
tagged: {stage: build, script: a, artifacts: {paths: [a]}}
other: {stage: build, script: a, artifacts: {paths: [a]}, except: [main]}
image: {stage: build}
docker: {stage: build, script: [docker build .], artifacts: {reports: {dotenv: a}}}
all: {script: a}
one: {script: a, parallel: {matrix: [{V: [2]}]}, rules: [{when: never, variables: {A: b}}]}";
    let need = json!([{"job": "build", "parallel": {"matrix": [{"V": "$[[ matrix.V ]]"}]}}]);
    let listed = [
        "build: [1,x]",
        "build: [2,x]",
        "lint",
        "docker",
        "other",
        "all",
    ];
    let mut listed = Vec::from(listed.map(|it| json!({"name": it, "when": "on_success"})));
    listed.push(json!({"name": "tagged", "when": "never"}));
    listed.push(json!({"name": "one: [2]", "when": "never", "needs": need}));
    let expansion = Expansion {
        pipeline: Pipeline::expanded(text).unwrap(),
        listed: serde_json::from_value(listed.into()).unwrap(),
        event: Variables::from([("CI_COMMIT_BRANCH".into(), "main".into())]),
    };
    let plan = |name: &str| {
        let job = expansion
            .pipeline
            .jobs()
            .find(|it| it.name() == name)
            .unwrap();
        let plan = expansion
            .plan(&job, &|place| format!("turn {place}"))
            .unwrap();
        let names = Vec::from_iter(plan.jobs.iter().map(|it| it.job.name())).join("; ");
        (names, plan)
    };
    let (names, all) = plan("all");
    assert_eq!(names, "build: [1, x]; build: [2, x]; all");
    assert_eq!(all.left_out[0].0, "docker");
    let (names, one) = plan("one: [2]");
    assert_eq!(names, "build: [2, x]; one: [2]");
    let job = &serde_json::from_str::<Value>(&one.file).unwrap()["job-1"];
    assert_eq!(
        (&job["needs"], &job["script"]),
        (&json!(["job-0"]), &json!("turn 1"))
    );
    assert_eq!(job["variables"]["CI_JOB_NAME"], "one: [2]");
    assert_eq!(job["rules"][0], json!({"variables": {"A": "b"}}));
}

#[test]
fn each_command_is_a_step_with_a_name_of_its_own() {
    let text = r#"t: {before_script: make, script: ["make\nmore", make, codecov, last]}"#;
    let options = Options {
        repository: &Memory(&[]),
        directory: "",
        goes_on_after: &|name| name == "script: make",
        last_step: Some("script: codecov"),
        left_out: &["before_script: make".into()],
    };
    let steps = find(&[(CI, text)], "t").steps(&options);
    let steps = steps
        .iter()
        .map(|(it, run)| (&*it.name, it.is_forced_on, run.as_deref()));
    assert_eq!(
        Vec::from_iter(steps),
        [
            ("before_script: make", false, None),
            ("script: make", true, Some("make\nmore")),
            ("script: make (step 3)", false, Some("make")),
            ("script: codecov", false, None),
        ]
    );
}

#[test]
fn a_well_known_image_has_toolchains_that_stand_in_for_it() {
    for (image, expected) in [
        ("python:3.12-slim-bookworm", Some("python 3.12")),
        ("hub.test:5000/library/node:20@sha256:00", Some("node 20")),
        ("node:lts-alpine", Some("node lts/*")),
        ("golang", Some("go latest")),
        ("rust:slim", Some("rust latest")),
        ("ruby:3.3.1", Some("ruby 3.3.1")),
        ("eclipse-temurin:17.0.9_9-jdk", Some("java 17")),
        ("maven:3.9-eclipse-temurin-11", Some("maven 3.9, java 11")),
        ("gradle:8-jdk17", Some("gradle 8, java 17")),
        ("debian:12", Some("")),
        ("php:8", None),
    ] {
        let found = stand_ins(image).map(|all| {
            Vec::from_iter(
                all.iter()
                    .map(|(name, version)| format!("{name} {version}")),
            )
            .join(", ")
        });
        assert_eq!(found.as_deref(), expected, "{image}");
    }
}

#[test]
fn a_service_has_gitlabs_host_names_and_the_jobs_variables() {
    let text = "t: {script: a, image: '$PROXY/python:$V$UNSET', services:
        [{name: 'acme/db:$V', alias: 'db,main', command: [-v$V], variables: {B: $V}}, $UNSET]}";
    let known = [
        ("V", "3"),
        ("PROXY", "git.test/acme/dependency_proxy/containers"),
    ];
    let known = Variables::from(known.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let job = find(&[(CI, text)], "t");
    assert_eq!(job.container(&known).unwrap().image, "python:3");
    let [service] = &job.services(&known)[..] else {
        panic!("there is not one service");
    };
    assert_eq!((&*service.image, &*service.name), ("acme/db:3", "acme-db"));
    assert_eq!(service.aliases, ["db", "main", "acme__db"]);
    assert_eq!(service.command, Some(vec!["-v3".to_owned()]));
    assert_eq!(
        service.env[1..],
        [("V".into(), "3".into()), ("B".into(), "3".into())]
    );
}

#[test]
fn only_and_except_choose_by_the_event_and_the_branch() {
    let event = |source: &str, branch: &str| {
        let all = [("CI_PIPELINE_SOURCE", source), ("CI_COMMIT_BRANCH", branch)];
        Variables::from(all.map(|(name, value)| (name.to_owned(), value.to_owned())))
    };
    let events = [
        event("push", "main"),
        event("schedule", "Release-1"),
        event("merge_request_event", ""),
    ];
    for (condition, expected) in [
        ("only: [main@acme/api]", [true, false, false]),
        (
            "only: [branches], except: [schedules]",
            [true, false, false],
        ),
        (
            "only: {refs: [merge_requests, /^release-/i]}",
            [false, true, true],
        ),
        ("except: [/.*/]", [false, false, true]),
        ("only: {changes: [a]}, except: {variables: [$A]}", [true; 3]),
    ] {
        let job = find(&[(CI, &format!("t: {{script: a, {condition}}}"))], "t");
        assert_eq!(
            events.each_ref().map(|it| job.is_for(it)),
            expected,
            "{condition}"
        );
    }
}
