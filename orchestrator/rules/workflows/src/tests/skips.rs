use super::*;
use crate::skip::only_reports;
use crate::yaml::Node;

fn reason(keys: &str) -> String {
    let job = find(&format!("first: {{}}, job: {{{keys}}}"), "job");
    job.skip_reason().unwrap_or_default()
}

#[test]
fn a_job_that_cannot_run_here_says_why() {
    for (keys, why) in [
        ("name: Publish to the index", "publishes"),
        (
            "steps: [{run: a}, {uses: pypa/gh-action-pypi-publish@v1}]",
            "publishes",
        ),
        (
            "steps: [{run: a}, {uses: actions/setup-python@v5, with: {python-version: 3.13t}}]",
            "needs 3.13t",
        ),
        ("runs-on: [self-hosted, gpu]", "needs a GPU"),
        ("runs-on: ubuntu-24.04-arm", "not on x86-64 Linux"),
        ("env: {KEY: '${{ secrets.API_KEY }}'}", "secret API_KEY"),
        ("steps: [{run: 'a ${{ secrets.B }}'}]", "secret B"),
        ("if: github.event_name == 'release'", "neither branches"),
        (
            "if: \"startsWith(github.ref, 'refs/tags/v')\"",
            "neither branches",
        ),
        ("needs: first, steps: [{run: a}]", "only follows other jobs"),
        ("steps: [{uses: actions/stale@v9}]", "checks out no code"),
        (
            "steps: [{run: make}, {uses: github/codeql-action/analyze@v3}]",
            "a scan",
        ),
        ("uses: ./.github/workflows/gone.yml", "does not exist"),
    ] {
        assert!(reason(keys).contains(why), "{keys}: {}", reason(keys));
    }
}

#[test]
fn a_secret_that_the_work_does_not_need_skips_nothing() {
    for keys in [
        "name: Test the release build",
        "name: cargo (release)",
        "env: {A: '${{ secrets.PAT || github.token }}'}",
        "env: {A: '${{ secrets.GITHUB_TOKEN }}', B: '${{ secrets.CODECOV_TOKEN }}'}",
        "steps: [{uses: actions/checkout@v4, with: {token: '${{ secrets.PAT }}'}}]",
        "steps: [{run: coveralls, env: {A: '${{ secrets.TOKEN }}'}}]",
        "steps: [{if: github.event_name == 'release', run: 'a ${{ secrets.B }}'}]",
        "env: {KEY: '${{ secrets.KEY }}'}, steps: [{if: env.KEY != '', run: a}]",
        "steps: [{run: python secrets.py}]",
        "steps: [{run: a}, {continue-on-error: true, uses: pypa/gh-action-pypi-publish@v1}]",
        "steps: [{run: a}, {if: inputs.go, uses: pypa/gh-action-pypi-publish@v1}]",
    ] {
        assert_eq!(reason(keys), "", "{keys}");
    }
}

#[test]
fn a_jobs_id_passes_over_a_leg_whose_interpreter_is_not_provided() {
    let job = "job: {strategy: {matrix: {v: [pypy-3.11, '3.12']}}, steps: [{run: a},
        {uses: actions/setup-python@v5, with: {python-version: '${{ matrix.v }}'}}]}";
    assert_eq!(find(job, "job").name(), "job (3.12)");
}

#[test]
fn a_step_that_also_tests_or_installs_is_not_taken_for_a_report() {
    let reports = |script: &str| only_reports(&Node::map([("run", script.into())]));
    assert!(reports("pip install codecov\ncoverage xml && codecov"));
    assert!(reports("bash <(curl -s https://codecov.example/bash)"));
    for script in [
        "pytest && codecov",
        "pip install -r requirements.txt coveralls",
        "cargo llvm-cov --codecov",
        "pip install flake8; coveralls",
        "npm run coveralls",
        "goveralls -service=github",
        "npx c8 ava | npx coveralls",
        "yamllint codecov.yml",
        "./ci/codecov.sh",
        "",
    ] {
        assert!(!reports(script), "{script}");
    }
}
