use super::*;

#[test]
fn a_matrix_folds_to_its_first_linux_values() {
    let check = only(job(
        "runs-on: '${{ matrix.os }}', timeout-minutes: 5,
         strategy: {matrix: {os: [windows-2025, ubuntu-24.04], v: [3.9, 3.10],
           exclude: [{v: 3.9}], include: [{os: ubuntu-24.04, flag: -x}]}},
         steps: [{run: 'pytest ${{ matrix.flag }} v${{ matrix.v }}'},
           {run: mypy, if: \"matrix.v == '3.9' || failure()\"}]",
        &[],
    ));
    assert_eq!((&*check.run, check.timeout), ("pytest -x v3.10", Some(300)));
    assert_eq!(check.jobs, ["unit (*)"]);
}

#[test]
fn a_name_that_is_all_expression_claims_no_other_job() {
    let keys = "name: '${{ matrix.n }}', strategy: {matrix: {n: [a, b]}}, steps: [{run: pytest}]";
    assert_eq!(only(job(keys, &[])).jobs, ["a", "b"]);
}

#[test]
fn each_step_keeps_its_own_directory_and_variables() {
    let check = only(job(
        "defaults: {run: {working-directory: api}}, env: {TZ: UTC},
         steps: [{run: npm ci, working-directory: .}, {run: npm test, env: {A: b c}},
           {run: npm run lint}]",
        &[("api/package.json", "{}")],
    ));
    assert_eq!(
        (check.directory.as_deref(), &*check.env["TZ"]),
        (Some("api"), "UTC")
    );
    assert_eq!(check.setup, ["cd ..\nnpm ci"]);
    assert_eq!(check.run, "(\nexport A='b c'\nnpm test\n)\nnpm run lint");
}

#[test]
fn postgres_keeps_its_user_password_database_and_port() {
    let check = only(job(
        "container: 'python:3', env: {URL: 'postgres://app:sesame99@db/shop'},
         services: {db: {image: 'postgres:16', ports: ['5544:5432'],
           env: {POSTGRES_USER: app, POSTGRES_PASSWORD: sesame99, POSTGRES_DB: shop}}},
         steps: [{run: psql -f schema.sql}, {run: pytest}]",
        &[],
    ));
    assert_eq!(check.image, "python+postgresql");
    assert_eq!(check.env["URL"], "postgres://app:sesame99@127.0.0.1/shop");
    assert_eq!(check.run, "psql -f schema.sql\npytest");
    let service = &check.services[0];
    assert!(
        ["-U app", "sesame99", "DATABASE \"shop\""]
            .iter()
            .all(|s| service.setup.contains(s))
    );
    assert!(service.run.ends_with("5544") && check.notes[0].contains("image import"));
}

#[test]
fn a_composite_action_is_read_in_place() {
    let action = "{inputs: {what: {default: a}},
        runs: {using: composite, steps: [{run: 'pip install ${{ inputs.what }}'}]}}";
    let keys = "steps: [{uses: ./ci, with: {what: b}}, {run: pytest}]";
    assert_eq!(
        only(job(keys, &[("ci/action.yml", action)])).setup,
        ["pip install b"]
    );
}

#[test]
fn each_job_that_cannot_be_a_check_has_its_reason() {
    for (keys, reason) in [
        ("name: Deploy, steps: [{run: make}]", "deploys"),
        (
            "steps: [{run: npm test}, {run: npm publish}]",
            "npm publish",
        ),
        ("runs-on: macos-15, steps: [{run: pytest}]", "Linux"),
        ("uses: ./.github/workflows/other.yml", "reusable"),
        ("steps: [{uses: acme/scan@v1}]", "does not know"),
        ("steps: [{run: 'pytest ${{ github.sha }}'}]", "`github.sha`"),
        (
            "steps: [{run: pytest, env: {K: '${{ secrets.K }}'}}]",
            "needs a secret",
        ),
        (
            "env: {K: '${{ secrets.K }}'}, steps: [{run: pytest $K}]",
            "needs a secret",
        ),
        ("steps: [{run: pytest, working-directory: ../x}]", "outside"),
    ] {
        assert_skipped(&job(keys, &[]), reason);
    }
    let tags = "{on: {push: {tags: [v1]}}, jobs: {a: {steps: [{run: pytest}]}}}";
    assert_skipped(&propose(&[(WORKFLOW, tags)]), "does not run for branches");
}

#[test]
fn a_gitea_job_is_also_known_by_its_status_context() {
    let workflow = "{on: [push], jobs: {unit: {steps: [{run: pytest}]}}}";
    let check = only(propose(&[(".gitea/workflows/a.yaml", workflow)]));
    assert_eq!(check.jobs, ["unit", "* / unit (*)"]);
}
