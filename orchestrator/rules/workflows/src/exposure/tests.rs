//! Exposures of small workflows.

use super::{Route, exposures};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

const SECRET: &str = "env: {A: '${{ secrets.KEY }}'}";

fn workflow(on: &str, job: &str) -> String {
    format!("on: {on}\njobs:\n  a:\n    runs-on: ubuntu-latest\n    {job}\n")
}

/// The workflows are called `0`, `1` and so on.
fn named(workflows: &[&str], is_fork: bool) -> Vec<String> {
    let file = |(index, text): (usize, &&str)| (index.to_string(), text.as_bytes().to_vec());
    let files: Vec<_> = workflows.iter().enumerate().map(file).collect();
    let route = Route {
        branch: "healhost/abc".into(),
        base: "main".into(),
        is_fork,
    };
    let found = exposures(&files, &route).into_iter();
    found.map(|e| format!("{} {}", e.workflow, e.why)).collect()
}

#[test]
fn a_workflow_counts_only_if_the_branch_or_its_pull_request_starts_it() {
    for (on, starts) in [
        ("push", true),
        ("[schedule, create]", true),
        ("{pull_request: }", true),
        ("[release, workflow_dispatch, workflow_call]", false),
        ("{push: {branches: [main, '*']}}", false),
        ("{push: {branches: '**'}}", true),
        ("{push: {branches: ['**', '!healhost/**']}}", false),
        ("{push: {branches: ['**', '!healhost/**', '*/a*']}}", true),
        ("{push: {branches: ['healhosts?/[a-c]+']}}", true),
        ("{push: {branches: ['[']}}", true),
        ("{push: {branches-ignore: ['healhost/*']}}", false),
        ("{push: {branches-ignore: ['[']}}", true),
        ("{push: {tags: ['v*']}}", false),
        ("{push: {tags: ['v*'], branches-ignore: [main]}}", true),
        ("{push: {paths: [docs]}}", true),
        ("{pull_request: {branches: [main]}}", true),
        ("{pull_request: {branches: ['healhost/*']}}", false),
        ("{pull_request: {types: [closed, ready_for_review]}}", false),
        ("{pull_request: {types: labeled}}", true),
    ] {
        let found = named(&[&workflow(on, SECRET)], false);
        assert_eq!(found.len(), usize::from(starts), "{on}");
    }
}

#[test]
fn each_way_to_secrets_or_a_runner_is_named() {
    let matrix = "runs-on: ${{ matrix.os }}\n    strategy: {matrix: {os: ";
    for (job, why) in [
        (SECRET, "starts on push: reads secrets.KEY"),
        ("steps: [run: \"${{ SECRETS['B'] }}\"]", "secrets.B"),
        ("name: ${{ format('{{}}{0}', secrets.C) }}", "secrets.C"),
        ("name: ${{ toJSON(secrets) }}", "every secret"),
        ("name: ${{ secrets[matrix.name] }}", "every secret"),
        ("secrets: inherit", "inherit"),
        ("environment: {name: live}", "environment live"),
        ("permissions: {id-token: write}", "id-token: write"),
        ("\npermissions: write-all", "write-all"),
        ("\nenv: {A: '${{ secrets.D }}'}", "secrets.D"),
        ("runs-on: [self-hosted, linux]", "a self-hosted runner"),
        ("runs-on: ${{ github.event_name }}", "as it runs"),
        ("runs-on: {group: big}", "group big"),
        ("runs-on: ${{ vars.R || 'ubuntu-latest' }}", "as it runs"),
        (&format!("{matrix}[macos-14, gpu]}}}}"), "runs on gpu"),
        ("uses: acme/ci/.github/workflows/a.yml@v1", "not read"),
    ] {
        let found = named(&[&workflow("push", job)], false).concat();
        assert!(found.contains(why), "{job}: {found}");
    }
    for job in [
        "name: ${{ secrets.github_token }} secrets.A",
        "name: ${{ steps.secrets.outputs.a || 'secrets' }}",
        "permissions: {contents: read}\npermissions: write-all",
        &format!("{matrix}[ubuntu-24.04-arm, windows-2022]}}}}"),
    ] {
        assert_eq!(named(&[&workflow("push", job)], false), [""; 0], "{job}");
    }
}

#[test]
fn a_fork_gets_no_secrets_but_still_takes_runners_and_the_target_event() {
    let workflows = [
        workflow("[push, create]", "runs-on: self-hosted"),
        workflow("pull_request", SECRET),
        workflow("pull_request", "runs-on: self-hosted"),
        workflow("{pull_request_target: {types: [closed]}}", ""),
    ];
    let expected = [
        "2 starts on pull_request: runs on a self-hosted runner",
        "3 starts on pull_request_target: has the base's token and secrets, even for a fork",
    ];
    let workflows = workflows.each_ref().map(String::as_str);
    assert_eq!(named(&workflows, true), expected);
}

#[test]
fn a_chain_of_runs_has_secrets_even_after_a_fork() {
    let after = |own: &str, filters: &str, job| {
        let on = format!("{{workflow_run: {{workflows: {filters}}}}}");
        format!("name: {own}\n{}", workflow(&on, job))
    };
    let workflows = [
        after("Last", "[Middle, Last]", SECRET),
        after("Middle", "['C++ [a]']", ""),
        format!("name: C++ [a]\n{}", workflow("pull_request", "")),
        after("Main", "['C*'], branches: [main]", SECRET),
        after("Other", "[Nightly]", SECRET),
    ];
    let found = named(&workflows.each_ref().map(String::as_str), true);
    assert_eq!(
        found,
        ["0 starts on workflow_run after 1: reads secrets.KEY"]
    );
}

#[test]
fn a_local_reusable_workflow_is_followed_even_in_a_circle() {
    let caller = workflow("push", "uses: ./1");
    let called = |job| named(&[&caller, &workflow("workflow_call", job)], false);
    assert_eq!(called(""), [""; 0]);
    let expected = ["0 starts on push: uses the environment live"];
    assert_eq!(called("environment: live"), expected);
    assert!(called("uses: ./0").concat().contains("was not read"));
}

#[test]
fn an_unreadable_workflow_is_named() {
    let deep = "[".repeat(99);
    let large = "#".repeat(2 << 20);
    let found = named(&["on: [", "jobs: {}", &deep, &large, "# on: push"], true);
    assert_eq!(found.len(), 4);
    assert!(found.iter().all(|line| line.contains("cannot be read")));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_filter_or_expression_gives_short_printable_lines(
        pieces in vec(select(Vec::from_iter(
            "* ** ? + [ ] ! \\\\ - é ${{ }} ' secrets . matrix.a \\e \\n".split(' ')
        )), 0..40),
    ) {
        let text = format!("\"{}\"", pieces.concat());
        let on = format!("{{push: {{branches-ignore: {text}}}, create: }}");
        let job = format!("runs-on: {text}\n    environment: {text}");
        let found = named(&[&workflow(&on, &job)], false).concat();
        prop_assert!(found.contains("uses the environment"), "{found}");
        prop_assert!(found.chars().count() < 900 && !found.contains(char::is_control));
    }
}
