use super::*;
use crate::plan::{Options, Plan, SHARED_INPUT, plan, probe};
use crate::yaml;
use serde_json::{Value, json};

const OPTIONS: Options = Options {
    last_step: None,
    left_out: &[],
    repository: &Memory(&[]),
    directory: "./plan",
    goes_on_after: &|step| step == "Flaky",
};

fn jobs_of(plan: &Plan) -> Value {
    let (_, text) = plan.files.last().unwrap();
    serde_json::from_str::<Value>(text).unwrap()["jobs"].take()
}

#[test]
fn one_leg_runs_after_only_those_earlier_jobs_that_it_uses() {
    let jobs = "lint: {steps: [{run: lint}]},
        version: {needs: lint, steps: [{run: version}]},
        wheel: {runs-on: '${{ matrix.os }}', strategy: {matrix: {os: [macos, linux]}},
                steps: [{uses: actions/upload-artifact@v4}]},
        other: {steps: [{run: other}]},
        test: {needs: [version, wheel], if: needs.lint.outputs.go, timeout-minutes: 1,
               strategy: {matrix: {v: [1, 2]}},
               steps: [{uses: actions/download-artifact@v4}, {run: 'a ${{ needs.version.outputs.v }}'}]}";
    let jobs = jobs_of(&plan(&find(jobs, "test (2)"), &OPTIONS).unwrap());
    let script = |id: &str| jobs[id]["steps"][0]["run"].as_str();
    let scripts = ["lint", "version", "other"].map(script);
    assert_eq!(scripts, [Some("true"), Some("version"), None]);
    let legs = |id: &str| &jobs[id]["strategy"]["matrix"]["include"];
    assert_eq!(legs("wheel"), &json!([{"os": "linux"}]));
    assert_eq!(legs("test"), &json!([{"v": 2}]));
    assert!(jobs["test"]["if"].is_null() && jobs["test"]["timeout-minutes"].is_null());
}

#[test]
fn an_artifact_that_no_job_plainly_uploads_may_come_from_an_action() {
    let runs_build = |lint: &str| {
        let jobs = format!(
            "lint: {{steps: [{lint}]}}, build: {{steps: [{{uses: acme/build@v1}}]}},
             test: {{needs: [lint, build], steps: [{{uses: actions/download-artifact@v4}}]}}"
        );
        let jobs = jobs_of(&plan(&find(&jobs, "test"), &OPTIONS).unwrap());
        jobs["build"]["steps"][0]["uses"].is_string()
    };
    assert!(runs_build("{run: lint}"));
    assert!(!runs_build("{uses: actions/upload-artifact@v4}"));
}

#[test]
fn the_job_that_saves_a_cache_runs_only_if_this_one_cannot_do_without() {
    for (inputs, script, is_run) in [
        ("path: node_modules", "npm test", true),
        (
            "path: node_modules",
            "npx playwright install # install",
            true,
        ),
        ("path: venv", ". venv/bin/activate; pytest", true),
        ("path: out, fail-on-cache-miss: true", "npm ci", true),
        ("path: out, key: '${{ github.sha }}'", "npm ci", true),
        (
            "path: out, key: '${{ github.sha }}', restore-keys: a",
            "a",
            false,
        ),
        ("path: node_modules", "apt install a && npm ci", false),
        ("path: target", "cargo test", false),
    ] {
        let step = |action: &str| format!("{{uses: actions/{action}@v4, with: {{{inputs}}}}}");
        let (saves, restores) = (step("cache"), step("cache/restore"));
        let jobs = format!(
            "saves: {{steps: [{saves}]}}, restores: {{steps: [{restores}]}},
             test: {{needs: [saves, restores], steps: [{restores}, {{run: '{script}'}}]}}"
        );
        let jobs = jobs_of(&plan(&find(&jobs, "test"), &OPTIONS).unwrap());
        let runs = ["saves", "restores"].map(|id| jobs[id]["steps"][0]["uses"].is_string());
        assert_eq!(runs, [is_run, false], "{inputs}: {script}");
        let mark = &jobs["test"]["steps"][0]["with"][SHARED_INPUT];
        assert_eq!(mark == "true", is_run, "{inputs}: {script}");
    }
}

#[test]
fn a_job_that_only_takes_a_cache_is_not_run_for_it() {
    let cache = "{uses: actions/cache@v4, with: {path: node_modules}}";
    let jobs = format!(
        "changes: {{}}, install: {{needs: changes, steps: [{cache}, {{run: make deps}}]}},
         lint: {{needs: install, steps: [{cache}]}},
         test: {{needs: lint, steps: [{cache}]}}"
    );
    let jobs = jobs_of(&plan(&find(&jobs, "test"), &OPTIONS).unwrap());
    let runs = ["install", "lint"].map(|id| jobs[id]["steps"][0]["uses"].is_string());
    assert_eq!(runs, [true, false]);
}

#[test]
fn an_earlier_job_works_in_a_copy_if_its_cache_goes_to_no_other() {
    let jobs = "build: {steps: [{uses: actions/checkout@v4}, {uses: actions/upload-artifact@v4},
                        {uses: actions/cache@v4, with: {path: out, key: '${{ github.sha }}'}}]},
        test: {needs: build, steps: [{uses: actions/download-artifact@v4}]}";
    let jobs = jobs_of(&plan(&find(jobs, "test"), &OPTIONS).unwrap());
    let checkout = &jobs["build"]["steps"][0];
    assert!(checkout["uses"].is_string() && checkout["with"].is_null());
}

#[test]
fn a_called_job_gets_the_artifacts_and_caches_of_its_callers_earlier_jobs() {
    let cache = "{uses: actions/cache@v4, with: {path: './*', key: '${{ github.sha }}'}}";
    for (saves, takes) in [
        (cache, cache),
        (
            "{uses: actions/upload-artifact@v4}",
            "{uses: actions/download-artifact@v4}",
        ),
    ] {
        let caller = workflow(&format!(
            "build: {{steps: [{saves}]}}, call: {{needs: build, uses: ./ci/test.yml}}"
        ));
        let called = format!("jobs: {{a: {{}}, test: {{needs: a, steps: [{takes}, {{run: b}}]}}}}");
        let job = find_in(
            &catalogue(&[(CI, &caller), ("ci/test.yml", &called)]),
            "call / test",
        );
        assert_eq!(job.skip_reason(), None);
        let jobs = jobs_of(&plan(&job, &OPTIONS).unwrap());
        assert!(jobs["build"]["steps"][0]["uses"].is_string(), "{takes}");
    }
}

#[test]
fn a_script_below_the_runners_workspace_is_the_repositorys() {
    for start in [
        "${{runner.workspace}}/api",
        "$RUNNER_WORKSPACE/${{ github.event.repository.name }}",
    ] {
        let job = find(
            &format!("job: {{steps: [{{run: 'sh {start}/check'}}]}}"),
            "job",
        );
        let commands = job.commands(&Memory(&[])).unwrap();
        assert!(commands[0].ends_with("sh ./check"), "{commands:?}");
    }
}

#[test]
fn other_shells_lead_to_the_runner_unless_act_adds_to_their_scripts() {
    let job = "job: {defaults: {run: {shell: '/bin/bash -e {0}'}},
        steps: [{shell: python, run: a}, {shell: pwsh, run: a}]}";
    let job = &jobs_of(&plan(&find(job, "job"), &OPTIONS).unwrap())["job"];
    let shells = [&job["defaults"]["run"], &job["steps"][0], &job["steps"][1]];
    assert_eq!(
        shells.map(|it| &it["shell"]),
        [
            "healhost-job step /bin/bash -e {0}",
            "healhost-job step python {0}",
            "pwsh"
        ]
    );
}

#[test]
fn a_part_of_a_job_keeps_the_ids_of_the_steps_that_it_leaves_out() {
    let job = find(
        "job: {steps: [{run: a}, {id: b, run: b}, {run: c}, {run: d}]}",
        "job",
    );
    let options = Options {
        last_step: Some("Run c"),
        left_out: &["Run b".into()],
        ..OPTIONS
    };
    let steps = json!([
        {"id": "healhost-0", "run": "a"},
        {"id": "b", "if": "${{ false }}", "run": "true"},
        {"id": "healhost-2", "run": "c"},
    ]);
    assert_eq!(
        jobs_of(&plan(&job, &options).unwrap())["job"]["steps"],
        steps
    );
}

#[test]
fn a_computed_matrix_is_resolved_by_the_earlier_jobs_outputs() {
    let text = workflow(
        "config: {steps: [{run: list}]},
         ci: {needs: config, steps: [{uses: actions/checkout@v4}],
              strategy: {matrix: {v: '${{ fromJson(needs.config.outputs.all).active }}'}}}",
    );
    let files = [(CI, &*text)];
    let job = find_in(&catalogue(&files), "ci (3.11)");
    assert!(!job.is_resolved());
    let (plan, key) = probe(&job, &OPTIONS).unwrap();
    assert_eq!(jobs_of(&plan)["config"]["steps"][0]["run"], "list");
    let needs = json!({"config": {"outputs": {"all": r#"{"active": ["3.10", "3.11"]}"#}}});
    let outputs = Outputs::from([(key, yaml::parse(&needs.to_string()).unwrap())]);
    let catalogue = Catalogue::read(
        &Memory(&files),
        &Query {
            outputs,
            ..Query::default()
        },
    );
    assert!(find_in(&catalogue, "ci (3.11)").is_resolved());
    assert!(catalogue.find("ci (3.9)").is_err());
}

#[test]
fn steps_have_names_of_their_own_and_only_the_chosen_ones_may_fail() {
    let job = "t: {steps: [{run: make}, {run: make}, {name: Flaky, id: f, run: b}]}";
    let plan = plan(&find(job, "t"), &OPTIONS).unwrap();
    let steps: Vec<_> = plan.steps.iter().map(|it| (&*it.id, &*it.name)).collect();
    let second = ("healhost-1", "Run make (step 2)");
    assert_eq!(steps, [("healhost-0", "Run make"), second, ("f", "Flaky")]);
    let steps = &jobs_of(&plan)["t"]["steps"];
    let may_fail = [0, 1, 2].map(|index| steps[index]["continue-on-error"] == true);
    assert_eq!(may_fail, [false, false, true]);
}

#[test]
fn variables_that_come_from_the_matrix_are_written_out() {
    let job =
        "t: {strategy: {matrix: {env: [{A: b}]}}, steps: [{run: a, env: '${{ matrix.env }}'}]}";
    let jobs = jobs_of(&plan(&find(job, "t"), &OPTIONS).unwrap());
    assert_eq!(jobs["t"]["steps"][0]["env"], json!({"A": "b"}));
}

#[test]
fn a_services_settings_and_port_are_read() {
    let job = r#"t: {services: {db: {image: 'pg:${{ matrix.v }}', ports: ['5433:5432'],
            options: '--health-cmd "pg_isready -q" -e A=b'}, off: {image: ''}},
        strategy: {matrix: {v: [16]}},
        steps: [{run: 'psql -p ${{ job.services.db.ports[5432] }}'}]}"#;
    let job = find(job, "t");
    let [service] = &job.services()[..] else {
        panic!("there is not one service");
    };
    assert_eq!((&*service.image, service.ports[0]), ("pg:16", (5433, 5432)));
    assert_eq!(service.health_command.as_deref(), Some("pg_isready -q"));
    assert_eq!(service.env, [("A".into(), "b".into())]);
    let jobs = jobs_of(&plan(&job, &OPTIONS).unwrap());
    assert_eq!(jobs["t"]["steps"][0]["run"], "psql -p ${{ 5433 }}");
}

#[test]
fn the_policy_is_told_of_every_script_and_local_action() {
    let text = workflow(
        "t: {defaults: {run: {working-directory: api}}, strategy: {matrix: {s: [lint]}},
             steps: [{run: 'ci/${{ matrix.s }}.sh ${{ github.sha }}'}, {uses: ./ci/setup}]}",
    );
    let action = "runs: {steps: [{run: '${{ github.action_path }}/go.sh'}, {uses: ./ci/setup}]}";
    let files = [(CI, &*text), ("ci/setup/action.yml", action)];
    assert_eq!(
        catalogue(&files).jobs[0].commands(&Memory(&files)).unwrap(),
        [
            "cd ./api\nci/lint.sh ${HEALHOST_UNKNOWN}",
            "node ./ci/setup/action.yml",
            "cd ./\n./ci/setup/go.sh",
            "node ./ci/setup/action.yaml",
        ]
    );
}

#[test]
fn the_policy_is_told_of_the_scripts_of_a_workflow_that_an_earlier_job_calls() {
    let text = workflow(
        "t: {needs: build, steps: [{uses: actions/download-artifact@v4}]},
         build: {uses: ./ci/build.yml, with: {script: make.sh}}",
    );
    let files = [
        (CI, &*text),
        (
            "ci/build.yml",
            "jobs: {b: {steps: [{run: './${{ inputs.script }}'}]}}",
        ),
    ];
    assert_eq!(
        catalogue(&files).jobs[0].commands(&Memory(&files)).unwrap(),
        ["cd ./\n./make.sh"]
    );
}
