use super::*;

fn names(jobs: &str) -> Vec<String> {
    let catalogue = catalogue(&[(CI, &workflow(jobs))]);
    catalogue.jobs.iter().map(Job::name).collect()
}

#[test]
fn legs_are_named_as_github_names_them() {
    let matrix = "{v: [3.10, '3.10'], os: [a, b], exclude: [{v: '3.1', os: b}],
        include: [{os: a, extra: x}, {v: 4, env: {TOXENV: lint}}]}";
    assert_eq!(
        names(&format!("t: {{strategy: {{matrix: {matrix}}}}}")),
        ["t (3.1, a)", "t (3.10, a)", "t (3.10, b)", "t (4, lint)"]
    );
    assert_eq!(
        names("t: {name: 'Тесты ${{ matrix.v }}', strategy: {matrix: {v: [一, 二]}}}"),
        ["Тесты 一", "Тесты 二"]
    );
}

#[test]
fn a_job_is_found_by_each_name_that_a_forge_or_a_person_gives_it() {
    let long = "x".repeat(120);
    let jobs = format!(
        "t: {{name: Tests, runs-on: '${{{{ matrix.os }}}}',
             strategy: {{matrix: {{v: [1, 2], os: [windows, linux]}}}}}},
         long: {{name: {long}}}"
    );
    for (name, leg) in [
        ("Tests (2, linux)", "Tests (2, linux)"),
        ("Tests (linux, 2)", "Tests (2, linux)"),
        ("CI / Tests (linux, 2) (push)", "Tests (2, linux)"),
        (" Tests ", "Tests (1, linux)"),
        ("t", "Tests (1, linux)"),
        (&format!("{}...", &long[..97]), &long),
    ] {
        assert_eq!(find(&jobs, name).name(), leg);
    }
}

#[test]
fn a_called_workflows_jobs_follow_their_callers_name() {
    let caller = workflow(
        "lint: {uses: ./.github/workflows/lint.yml, with: {tools: '[\"a\", \"b\"]'}},
         far: {uses: acme/ci/.github/workflows/all.yml@v1}",
    );
    let called = "{on: workflow_call,
        jobs: {run: {strategy: {matrix: {tool: '${{ fromJSON(inputs.tools) }}'}}}}}";
    let catalogue = catalogue(&[(CI, &caller), (".github/workflows/lint.yml", called)]);
    let names: Vec<_> = catalogue.jobs.iter().map(Job::name).collect();
    assert_eq!(names, ["lint / run (a)", "lint / run (b)", "far / *"]);
    assert_eq!(catalogue.find("far / unit (3)").unwrap().id(), "far");
}

#[test]
fn a_name_that_stands_for_no_job_or_for_several_says_what_to_give() {
    let jobs = workflow("test: {}");
    let files = [(CI, &*jobs), (".gitea/workflows/b.yaml", &*jobs)];
    let why = |name| catalogue(&files).find(name).err().unwrap().to_string();
    assert!(why("tset").ends_with(r#"no job "tset"; the jobs are "test", "test""#));
    assert!(why("test").contains("give --workflow one of .gitea/workflows/b.yaml, "));
    let only = Catalogue::read(
        &Memory(&files),
        &Query {
            workflow: Some("ci.yml"),
            ..Query::default()
        },
    );
    assert_eq!(only.find("test").unwrap().workflow(), CI);
}

#[test]
fn legs_that_share_a_name_must_be_told_apart_unless_only_their_machines_differ() {
    let jobs = |axis| {
        workflow(&format!(
            "t: {{name: 'py ${{{{ matrix.v }}}}', runs-on: '${{{{ matrix.os }}}}', strategy: {{matrix: {{v: [3], {axis}: [a, b]}}}}}}"
        ))
    };
    assert!(catalogue(&[(CI, &jobs("os"))]).find("py 3").is_ok());
    let databases = catalogue(&[(CI, &jobs("db"))]);
    let why = databases.find("py 3").err().unwrap().to_string();
    assert!(why.ends_with(r#""t (3, a)" or "t (3, b)""#), "{why}");
    assert_eq!(find_in(&databases, "t (3, b)").unique_name(), "t (3, b)");
}

#[test]
fn a_matrix_is_that_of_the_event_that_started_the_run() {
    let text = "{on: [push, pull_request], jobs: {t: {strategy: {matrix: {on: ['${{ github.event_name }}']}}}}}";
    let query = Query {
        event: Some("pull_request"),
        ..Query::default()
    };
    assert_eq!(
        Catalogue::read(&Memory(&[(CI, text)]), &query).jobs[0].name(),
        "t (pull_request)"
    );
}

#[test]
fn indentation_that_only_the_forges_take_is_read() {
    let text = "on: push
jobs:
  test:
    name:\t'Unit
    tests'
    strategy:
      matrix:
        v: [
          1,
        ]
";
    assert_eq!(
        find_in(&catalogue(&[(CI, text)]), "Unit tests (1)").name(),
        "Unit tests (1)"
    );
}
