use super::*;
use crate::action::Remote;
use crate::plan::{Options, plan};
use proptest::prelude::*;
use serde_json::json;
use std::time::{Duration, Instant};

#[test]
fn no_expansion_is_endless() {
    let list =
        |item: &dyn Fn(usize) -> String, count| Vec::from_iter((0..count).map(item)).join(",");
    let axes = list(&|n| format!("k{n}: [1, 2, 3, 4, 5, 6]"), 16);
    let doubling = list(
        &|n| format!("V{}: '${{{{ env.V{n} }}}}${{{{ env.V{n} }}}}'", n + 1),
        40,
    );
    let calls = list(&|n| format!("j{n}: {{uses: ./{CI}}}"), 30);
    let needs = format!("[{}]", list(&|n| format!("j{n}"), 100));
    let caches = list(
        &|n| format!("{{uses: actions/cache@v4, with: {{path: venv{n}}}}}"),
        60,
    );
    for jobs in [
        list(
            &|n| format!("j{n}: {{strategy: {{matrix: {{{axes}}}}}}}"),
            200,
        ),
        format!("j0: {{name: '${{{{ env.V39 }}}}', env: {{V0: x, {doubling}}}}}"),
        format!("j0: {{if: '{}true'}}", "!".repeat(100_000)),
        calls,
        list(
            &|n| format!("j{n}: {{needs: {needs}, steps: [{caches}]}}"),
            100,
        ),
        list(
            &|n| {
                format!(
                    "j{n}: {{needs: {needs}, steps: [{{uses: actions/download-artifact@v4}}, {{uses: actions/upload-artifact@v4}}]}}"
                )
            },
            100,
        ),
    ] {
        let began = Instant::now();
        let text = workflow(&jobs);
        let files = [(CI, &*text)];
        let catalogue = catalogue(&files);
        let job = catalogue.find("j0").unwrap();
        job.commands(&Memory(&files)).unwrap();
        assert!(catalogue.jobs.len() <= 4096 && job.name().len() < 1 << 20);
        assert!(began.elapsed() < Duration::from_secs(60), "{jobs:.80}");
    }
}

#[test]
fn scripts_that_expand_without_end_are_refused() {
    let steps = "{run: '${{ env.A }}'},".repeat(200);
    let job = find(
        &format!(
            "t: {{env: {{A: {}}}, steps: [{steps}]}}",
            "x".repeat(30_000)
        ),
        "t",
    );
    assert!(job.commands(&Memory(&[])).unwrap_err().contains("too long"));
}

#[test]
fn an_actions_name_is_no_option_path_or_command() {
    for uses in [
        "a/b@--upload-pack=x",
        "a/b@--force",
        "a/../b@v1",
        "a/b@v1'; x",
        "a@v1",
        "ssh://h/a/b@v1",
        "./a/b@v1",
    ] {
        assert_eq!(Remote::parse(uses), None, "{uses}");
    }
    let remote = Remote::parse("https://git.test/a/b/c/d@release/v1").unwrap();
    assert_eq!(remote.url(), "https://git.test/a/b");
    assert_eq!(remote.short(), "a/b/c/d@release/v1");
}

/// Text made of what expressions and names give a meaning to.
fn text() -> impl Strategy<Value = String> {
    #[rustfmt::skip]
    let pieces = [
        "${{", "}}", "(", ")", "[", "]", "'", ".", ",", "!", "==", "&&", " ", "\n", "\0", "é", "0", "*",
        "matrix", "env", "needs", "fromJSON(", "format(", "secrets.A", "a", "./", "@",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..8).prop_map(|it| it.concat())
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_job_is_found_by_its_own_name_and_planned(t in prop::collection::vec(text(), 8)) {
        let job = json!({
            "name": t[0], "runs-on": t[1], "needs": t[2], "strategy": {"matrix": {"a": [t[3]]}},
            "steps": [{"run": t[4], "if": t[5]}, {"uses": t[6], "name": t[7]}],
        });
        let text = json!({"on": "push", "jobs": {"t": job}}).to_string();
        let files = [(CI, &*text)];
        let catalogue = catalogue(&files);
        let job = &find_in(&catalogue, &catalogue.jobs[0].name());
        prop_assert!(!job.skip_reason().unwrap_or_default().contains(char::is_control));
        let options = Options { repository: &Memory(&files), directory: ".", goes_on_after: &|_| true, last_step: None, left_out: &[] };
        prop_assert_eq!(plan(job, &options).unwrap().steps.len(), 2);
    }
}
