//! What a workflow may use.

use crate::harness::{BREAK, FIX, Host, JOB_GUESTS, Repo};

/// A composite action and a reusable workflow in the repository, and a composite action elsewhere.
const PARTS: &str = r#"
mkdir -p ci/greet .github/workflows
cat >ci/greet/action.yml <<'END'
inputs: {to-whom: {default: nobody}}
runs:
  using: composite
  steps:
    - uses: actions/cache@v4
      with: {path: a, key: b}
    - uses: acme/actions/export@v1
      with: {greeting-text: "hello ${{ inputs.to-whom }}"}
END
cat >.github/workflows/called.yml <<'END'
on: {workflow_call: {inputs: {who: {type: string}}}}
jobs:
  unit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {name: built, path: /tmp/built}
      - uses: ./ci/greet
        with: {to-whom: "${{ inputs.who }}"}
      - run: python3 -m http.server --bind 127.0.0.1 --directory /tmp/built 8000 &
      - run: |
          test "$GREETING" = "hello you" -a ! -e out -a -z "$ACT"
          curl -fsS --retry 60 --retry-delay 1 --retry-connrefused localhost:8000/deep/file
          test "$(find ${{ github.workspace }} -name check.sh)" = "$PWD/check.sh"
          test -n "${{ hashFiles('**/check.sh') }}" -a -z "${{ hashFiles('gone') }}"
          git fetch -q origin main; test "$(git branch --show-current)" = main
          bash check.sh
      - {shell: 'bash -el {0}', run: 'type cargo'}
      - {shell: python, run: 'import sys; assert not sys.stdout.isatty()'}
      - if: failure()
        run: echo never
END
git init -q ../action; mkdir ../action/export; cd ../action
cat >export/action.yml <<'END'
inputs: {greeting-text: {}}
runs:
  using: composite
  steps: [{shell: bash, run: 'echo "GREETING=${{ inputs.greeting-text }}" >>"$GITHUB_ENV"'}]
END
git add -A; git commit -qm Export; git tag v1; git clone -q --bare . ../mirror/acme/actions.git
"#;

const JOBS: &str = r#"
  unrelated:
    runs-on: ubuntu-latest
    steps: [{run: exit 1}]
  plan:
    runs-on: ubuntu-latest
    outputs: {people: "${{ steps.list.outputs.people }}"}
    steps:
      - uses: actions/checkout@v4
      - id: list
        run: |
          echo 'people=["me", "you"]' >>"$GITHUB_OUTPUT"
          mkdir -p out/deep; echo built >out/deep/file
      - uses: actions/upload-artifact@v4
        with: {name: built, path: out/}
  call:
    needs: [plan, unrelated]
    strategy: {matrix: {who: "${{ fromJSON(needs.plan.outputs.people) }}"}}
    uses: ./.github/workflows/called.yml
    with: {who: "${{ matrix.who }}"}
"#;

#[test]
fn a_leg_of_a_called_workflow_gets_its_actions_and_what_earlier_jobs_left() {
    let host = Host::for_jobs("");
    let mirror = host.path("mirror");
    let mirrors = format!("[git.mirrors]\n'https://github.com/' = {mirror:?}");
    host.configure(&format!("{JOB_GUESTS}{mirrors}"));
    let repo = host.sample_with(JOBS);
    repo.run(PARTS);
    repo.run("git add -A; git commit -qm 'Add parts'");
    let ended = host.heal_job(&repo, "call (you) / unit", &["--fixer-cmd", FIX]);
    let ended = ended.expect("healed");
    ended.with_evidence(r#"these did not run: "Run echo never""#);
}

#[test]
fn a_cache_brings_what_the_same_leg_of_an_earlier_job_installed_from_the_patched_code() {
    let host = Host::for_jobs("");
    let repo = Repo::sample(&host.path("api"));
    repo.run("echo venv >>.gitignore");
    repo.add_jobs(
        r#"
  install:
    runs-on: ubuntu-latest
    strategy: {matrix: {v: [1, 2]}}
    steps:
      - uses: actions/checkout@v4
      - {uses: actions/cache@v4, with: {path: venv, key: "a-${{ matrix.v }}"}}
      - run: mkdir venv; cp -r check.sh src tests venv; echo "$PWD" >venv/leg-${{ matrix.v }}
  test:
    needs: install
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - {id: venv, uses: actions/cache/restore@v4, with: {path: venv, key: a-1}}
      - run: |
          test "${{ steps.venv.outputs.cache-hit }}" = true -a "$(cat venv/leg-*)" = "$PWD"
          cd ${{ runner.workspace }}/api/venv; bash check.sh
  bare:
    needs: install
    runs-on: ubuntu-latest
    steps:
      - {uses: actions/cache@v4, with: {path: venv, key: a-2}}
      - run: test -e venv/leg-2 -a ! -e venv/leg-1
  misses:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - {uses: actions/cache/restore@v4, with: {path: a, key: b, fail-on-cache-miss: true}}
"#,
    );
    repo.run(&format!("{FIX}; git diff >../fix.patch; git checkout -q ."));
    let verify = [
        "verify",
        repo.name(),
        "--job",
        "test",
        "--patch",
        "fix.patch",
    ];
    host.run_job(&verify).expect("healed");
    host.heal_job(&repo, "bare", &[]).expect("already-green");
    let ended = host.heal_job(&repo, "misses", &[]).expect("environment");
    assert!(ended.field("reason").contains("saved the cache b"));
}

#[test]
fn sudo_changes_the_guests_system_and_gives_no_real_root() {
    let host = Host::for_jobs("[gateway]\nallow_registries = true");
    let repo = host.sample_with(
        r#"
  test:
    runs-on: ubuntu-latest
    steps:
      - run: sudo apt-get install -y hello && hello
      - run: |
          test "$(sudo id -u)" = 0
          sudo -E grep -q '^Uid:.1000' /proc/self/status
          if sudo unshare --user true || sudo cat /dev/vda; then exit 1; fi
"#,
    );
    let ended = host.heal_job(&repo, "test", &[]).expect("already-green");
    ended.assert_logged("reproduce", "Hello, world!");
}

#[test]
fn init_tries_each_job_and_says_why_one_does_not_work() {
    let host = Host::for_jobs("[git.mirrors]\n'https://git.test/' = '/nonexistent'");
    host.sample_with(
        "
  works: {runs-on: ubuntu-latest, steps: [{run: 'true'}]}
  lacks: {runs-on: ubuntu-latest, steps: [{run: 'true'}, {uses: acme/gone@v1}]}
  wants: {runs-on: ubuntu-latest, steps: [{run: 'wget https://git.test/a/tarball/v1'}]}
  deploy: {runs-on: ubuntu-latest, steps: [{run: 'true'}]}
",
    );
    let trials = host.run(&["init", "repo", "--try"]).expect_status(1);
    let works = [0, 1].map(|job| trials.json["jobs"][job]["works"] == true);
    assert_eq!(works, [true, false], "{}", trials.stdout);
    let reason = trials.each("jobs", "reason")[1];
    assert!(
        reason.contains("cannot use the action acme/gone@v1"),
        "{reason}"
    );
    let reason = trials.each("jobs", "reason")[2];
    assert!(reason.contains("may not reach git.test"), "{reason}");
    assert_eq!(trials.each("skipped", "reason").len(), 1);
    assert!(trials.stderr.contains("acme/gone@v1"), "{}", trials.stderr);
}

#[test]
fn a_fixer_leaves_out_slow_tests_only_if_the_red_step_fails_alike_without_them() {
    let host = Host::for_jobs("");
    let job = |name: &str, lint: &str| {
        format!(
            "
  {name}:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: sleep 9; touch ~/tested; echo '1 passed in 9.00s'
      - run: {lint}"
        )
    };
    let lint = "echo 'Would reformat src/calc.sh'; exit 1";
    let needs_tests = format!("cat ~/tested; {lint}");
    let repo = host.sample_with(&(job("alone", lint) + &job("tied", &needs_tests)));
    for (name, runs_tests) in [("alone", false), ("tied", true)] {
        let ended = host.heal_job(&repo, name, &["--fixer", "tools"]);
        assert_eq!(ended.each("runs", "subject"), ["base", "failed-part"]);
        let has_run_them = ended.log("fix").iter().any(|it| it.contains("sleep 9"));
        assert_eq!(has_run_them, runs_tests, "{name}");
    }
}

#[test]
fn the_last_words_of_a_failed_step_are_never_lost() {
    let host = Host::for_jobs("");
    let repo = host.sample_with(
        "
  test:
    runs-on: ubuntu-latest
    steps: [{run: 'seq 3000; printf \"the %s\" cause; exit 1'}]
",
    );
    let ended = host.heal_job(&repo, "test", &["--fixer-cmd", "true"]);
    let log = ended.expect("rejected").log("reproduce").join("\n");
    assert!(log.contains("\n3000\nthe cause\n##[error]"), "{log}");
}

#[test]
fn revert_runs_the_tests_after_all_if_the_red_step_needs_them_to_pass() {
    let host = Host::for_jobs("");
    let repo = host.sample_with(
        "
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: sleep 9; touch ~/tested; echo '1 passed in 9.00s'
      - run: bash check.sh; cat ~/tested
",
    );
    repo.run(&format!("{FIX}; git commit -qam Mend; {BREAK}"));
    let ended = host.heal_job(&repo, "test", &["--fixer", "revert"]);
    assert!(ended.each("runs", "subject").contains(&"failed-part"));
    assert!(
        ended.field("reason").contains("reversed"),
        "{}",
        ended.stdout
    );
}
