//! `heal --incident`, and the regression test that a failure with no red check needs.

use crate::harness::{CHECK, Ended, FIX, Host, sample};
use serde_json::{Value, json};

/// Green on the sample, and it runs any test that is added as `tests/regression*.sh`.
const GREEN: &str = "eval \"$(cat src/*lc.sh)\"; for t in $(ls tests | grep -v add.sh); do . tests/$t || exit 1; done";
const TEST: &str =
    r#"echo '[ "$(add 2 3)" = 5 ] || { echo FAIL: sum; exit 1; }' >tests/regression.sh"#;

fn alert() -> Value {
    json!({"incidentId": "sums", "class": "application", "repo": "acme/calc", "signals": [{
        "source": "sentry", "title": "Wrong sum", "dedupKey": "7",
        "detail": "src/calc.sh: line 3: 2 and 3 gave -1",
    }]})
}

fn heal(host: &Host, incident: &Value, arguments: &[&str]) -> Ended {
    std::fs::write(host.path("incident.json"), incident.to_string()).unwrap();
    host.run(&[&["heal", "--incident", "incident.json"], arguments].concat())
}

fn fix(host: &Host, incident: &Value, check: &str, fixer: &str) -> Ended {
    let ended = heal(
        host,
        incident,
        &[sample().name(), "--check", check, "--fixer-cmd", fixer],
    );
    host.assert_clean();
    ended
}

fn runs(ended: &Ended) -> Vec<String> {
    let runs = ended.json["runs"].as_array().unwrap().iter();
    runs.map(|run| format!("{} {}", run["subject"].as_str().unwrap(), run["green"]))
        .collect()
}

#[test]
fn a_regression_test_is_seen_red_then_green_and_still_needs_a_person() {
    let host = Host::new();
    host.configure(&format!(
        "[[repo]]\nname = 'acme/calc'\nurl = '{}'\nnotes = 'Sums are whole numbers.'\n\
         [[repo.check]]\nname = 'tests'\nrun = '{GREEN}'",
        sample().name()
    ));
    let fixer = format!(
        "echo PACK $(cat $INCIDENT_PACK); grep -c 'gave -1\\|whole numbers' $HEALHOST_PROMPT_FILE; {TEST}; {FIX}"
    );
    let ended = heal(&host, &alert(), &["--fixer-cmd", &fixer]).expect("needs-human");
    let ended = ended.because("the fixer wrote the regression test");
    let measured = [
        "base true",
        "added-tests false",
        "patch true",
        "base-tests true",
    ];
    assert_eq!(runs(&ended), measured);
    assert_eq!(ended.patched(), ["src/calc.sh", "tests/regression.sh"]);
    assert_eq!(ended.field("class"), "application");

    ended.assert_logged("fix", "2");
    let log = ended.log("fix");
    let pack = log
        .iter()
        .find_map(|line| line.strip_prefix("PACK "))
        .unwrap();
    let pack: Value = serde_json::from_str(pack).unwrap();
    assert_eq!(pack["suspectFiles"], json!(["src/calc.sh"]));
    assert_eq!(
        pack["incidentId"],
        format!("application:{}", ended.field("fingerprint"))
    );
    assert!(
        pack["repro"]["note"]
            .as_str()
            .unwrap()
            .contains("whole numbers")
    );
    let events = host.query("SELECT detail FROM events").concat();
    assert!(events.contains("application, from file") && !events.contains("gave -1"));

    let proof = host
        .run(&["proof", "verify", ended.field("proof")])
        .expect_status(0);
    let proven = &proof.json["statement"]["predicate"];
    assert_eq!(proven["report"]["class"], "application");
    assert_eq!(proven["reproduce"][0]["green"], false);
    let replayed = host
        .run(&["replay", ended.field("id")])
        .expect("needs-human");
    assert_eq!(runs(&replayed), measured);
}

#[test]
fn a_regression_test_that_passes_on_the_base_is_unverified() {
    let vacuous = format!("echo true >tests/regression.sh; {FIX}");
    let ended = fix(&Host::new(), &alert(), GREEN, &vacuous).expect("unverified");
    assert_eq!(
        runs(&ended.because("passes on the base")),
        ["base true", "added-tests true"]
    );
}

#[test]
fn a_regression_fix_needs_a_test_a_green_base_and_the_old_tests() {
    let host = Host::new();
    let demo =
        json!({"incidentId": "", "class": "demo", "repo": "", "demoChapters": [{"name": "Sum"}]});
    fix(&host, &demo, GREEN, FIX)
        .expect("unverified")
        .because("adds no regression test");
    let ended = fix(&host, &demo, CHECK, FIX)
        .expect("skipped")
        .because("heal that first");
    assert_eq!(
        (ended.field("class"), ended.each("vms", "role")),
        ("demo", vec!["reproduce"])
    );

    let mut slow = demo.clone();
    slow["demoChapters"][0]["failureKind"] = json!("timeout");
    let ended = fix(&host, &slow, GREEN, FIX).expect("skipped");
    assert_eq!(
        ended.because("no chapter failed an assertion").json["vms"],
        json!([])
    );

    // The new test hides what the fix breaks, for as long as it is there.
    let hiding = format!(
        "{TEST}; echo 'exit 0' >>tests/regression.sh; echo 'add() {{ echo 5; }}' >src/calc.sh"
    );
    fix(&host, &demo, GREEN, &hiding)
        .expect("unverified")
        .because("base's tests restored");
}

#[test]
fn an_incident_chooses_among_what_is_configured_and_brings_nothing_of_its_own() {
    let host = Host::bare();
    let configure = |more: &str| {
        host.configure(&format!(
            "[[repo]]\nname = 'acme/calc'\nurl = '{}'\n[[repo.check]]\nname = 'lint'\nrun = 'true'\n\
             [[repo.check]]\nname = 'tests'\njobs = ['unit']\nrun = '{CHECK}'\n{more}",
            sample().name()
        ));
    };
    let plan = |change: Value| {
        let mut incident = json!({"incidentId": "1", "class": "ci", "repo": "acme/calc"});
        (incident.as_object_mut().unwrap()).extend(change.as_object().unwrap().clone());
        heal(&host, &incident, &["--dry-run"])
    };
    let command = |command| json!({"repro": {"kind": "command", "command": command}});
    configure("");
    assert_eq!(plan(command(CHECK)).expect("planned").field("check"), CHECK);
    let job = json!({"kind": "actions", "name": "unit", "conclusion": "failure"});
    let earlier = sample().run("git rev-parse HEAD~");
    let range = json!({"base": "", "head": earlier});
    let planned = plan(json!({"ciFailures": [job], "suspectRef": range})).expect("planned");
    assert_eq!(
        [planned.field("check"), planned.field("base")],
        [CHECK, &earlier]
    );

    for (change, words) in [
        (command("bash check.sh; id"), "runs_any_command"),
        (json!({}), "give --check"),
        (json!({"repo": sample().name()}), "has no repo"),
        (
            json!({"ciFailures": [job], "suspectRef": {"base": "", "head": "--all"}}),
            "has no commit",
        ),
        (json!({"signal": []}), "unknown field `signal`"),
        (
            json!({"incidentId": "x".repeat(201)}),
            "incidentId is over 200",
        ),
    ] {
        plan(change).expect_refusal(words);
    }
    host.run(&["heal", "--incident", "absent"])
        .expect_refusal("cannot use the incident");
    assert!(
        host.run(&["heal", "--check", "true"])
            .expect_status(2)
            .stderr
            .contains("<REPO>")
    );

    configure(&format!(
        "[[repo.check]]\nname = 'docs'\njobs = ['docs']\ndirectory = 'docs'\nrun = '{CHECK}'"
    ));
    let mut twin = command(CHECK);
    plan(twin.clone()).expect_refusal("no one check");
    twin["ciFailures"] = json!([{"kind": "actions", "name": "docs", "conclusion": "failure"}]);
    assert!(
        plan(twin)
            .expect("planned")
            .field("check")
            .starts_with("cd ./docs")
    );

    configure("runs_any_command = true");
    let planned = plan(command("bash other.sh")).expect("planned");
    assert_eq!(planned.field("check"), "bash other.sh");
    assert!(
        planned.json["plan"]
            .to_string()
            .contains("tests\\\" to stay green")
    );
}
