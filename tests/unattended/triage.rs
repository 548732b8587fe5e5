//! Collectors, the day's report and the sweep.

use crate::harness::names_in;
use crate::site::{DIRECT, Site, text};
use healhost_test_forges::Forge;
use serde_json::{Value, json};
use std::time::{Duration, UNIX_EPOCH};

/// `keys` go into the repository's table, and `source` into the collector's.
fn configure(site: &Site, keys: &str, source: &str) {
    let (repo, signals) = (&site.repo, site.host.path("signals.json"));
    let table = format!(
        "[[source]]\nname = 'logs'\nrepo = '{repo}'\ncommand = 'cat {}'\nevery = 1\n{source}",
        signals.display()
    );
    site.configure("true", keys, &table);
}

/// Has the collector print a signal for each title and count, and ticks.
fn collect(site: &Site, signals: &[(&str, u32)]) {
    let signal = |(title, count): &(&str, u32)| json!({"source": "", "title": title, "detail": "src/calc.sh: line 3: private", "count": count});
    let signals: Value = signals.iter().map(signal).collect();
    std::fs::write(site.host.path("signals.json"), signals.to_string()).unwrap();
    std::thread::sleep(Duration::from_secs(1));
    site.tick();
}

#[test]
fn what_is_not_healed_is_one_report_whose_draft_needs_approval_and_is_kept_current() {
    let site = Site::new(Forge::gitea());
    configure(&site, "triage = 'pull-request'", "escalate = true");
    collect(
        &site,
        &[
            ("Order 17 failed, @root", 2),
            ("Order 94 failed, @root", 3),
            ("Timeout", 9),
        ],
    );
    let triage = site.host.run(&["triage"]).json;
    let entries = triage["sections"][0]["entries"].as_array().unwrap();
    let counts: Vec<_> = entries.iter().map(|entry| &entry["count"]).collect();
    assert_eq!(json!(counts), json!([9, 3]));
    assert_eq!(entries[0]["suspect_files"], json!(["src/calc.sh"]));
    assert!(text(&entries[0]["reason"]).contains("is below 0.6"));
    let [file] = names_in(&site.host.state.join("triage"))
        .try_into()
        .unwrap();
    let report = std::fs::read_to_string(site.host.state.join("triage").join(file)).unwrap();
    assert!(report.contains("Timeout") && !report.contains("private"));
    assert_eq!(
        (site.heals().len(), site.forge.branches(&site.repo).len()),
        (0, 1)
    );

    site.approve(&text(&triage["pulls"][0]["id"]), "open");
    let first = site.only_pull();
    assert!(first.body.contains("Order 17 failed") && !first.body.contains("@root"));
    assert_eq!(site.git(&["diff", "main", &first.head]), "");
    collect(&site, &[("Disk full", 1)]);
    let second = site.only_pull();
    assert!(second.body.contains("Disk full") && second.body.contains("Timeout"));
    assert_eq!(second.head, first.head);

    site.forge.close(&site.repo, first.number);
    collect(&site, &[("Too late", 1)]);
    assert_eq!(site.pulls()[0].body, second.body);
    assert!(
        !site
            .host
            .query("SELECT detail FROM events")
            .concat()
            .contains("Timeout")
    );
    site.host.run(&["audit", "verify"]).expect_status(0);
}

#[test]
fn a_direct_report_needs_no_approval_but_waits_out_a_pause() {
    let site = Site::new(Forge::github_with_token());
    configure(&site, &format!("triage = 'pull-request'\n{DIRECT}"), "");
    site.host.run(&["pause"]).expect_status(0);
    collect(&site, &[("Timeout", 1)]);
    assert_eq!(site.forge.branches(&site.repo), ["main"]);
    site.host.run(&["resume"]).expect_status(0);
    std::fs::write(site.host.path("signals.json"), "{").unwrap();
    std::thread::sleep(Duration::from_secs(1));
    assert!(site.tick().stderr.contains("collector:logs"));
    assert!(site.only_pull().body.contains("does not have"));
    assert!(site.host.run(&["triage"]).json["collectors"]["logs"].is_string());
}

#[test]
fn the_sweep_heals_the_worst_failure_and_one_a_tick() {
    let site = Site::new(Forge::github_with_token());
    configure(&site, "", "sweep = true");
    collect(&site, &[("Rare", 1), ("Worst", 50), ("Common", 7)]);
    let entries = site.host.run(&["triage"]).json["sections"][0]["entries"].clone();
    let fingerprints = |count| {
        (0..count)
            .map(|at| text(&entries[at]["fingerprint"]))
            .collect::<Vec<_>>()
    };
    let healed = || {
        site.host
            .query("SELECT fingerprint FROM heals ORDER BY rowid")
    };
    assert_eq!(
        (&entries[0]["title"], healed()),
        (&json!("Worst"), fingerprints(1))
    );
    collect(&site, &[("Worst", 50)]);
    assert_eq!(healed(), fingerprints(2));
}

#[test]
fn an_incident_that_waits_lapses_once_its_source_may_no_longer_escalate() {
    let site = Site::new(Forge::github_with_token());
    site.commit(
        "main",
        "main",
        "unset GIT_COMMITTER_DATE; echo >>src/calc.sh",
    );
    site.host.run(&["pause"]).expect_status(0);
    configure(&site, "", "escalate = true");
    collect(&site, &[("Timeout", 1)]);
    site.assert_recorded("waits: paused");
    configure(&site, "", "");
    site.host.run(&["resume"]).expect_status(0);
    site.tick();
    site.assert_recorded("is skipped: its source does not have `escalate`");
    assert_eq!(site.heals().len(), 0);
}

#[test]
fn an_alert_is_weighed_against_the_forges_deployments_and_doctor_says_if_it_cannot_be() {
    let site = Site::new(Forge::github_with_app());
    let (github, doctor) = (site.forge.github(), || site.host.run(&["doctor"]));
    site.commit("main", "main", "sed -i '1i # Old.' src/calc.sh");
    configure(&site, "deploy_environment = 'production'", "");
    assert!(
        doctor()
            .expect_status(1)
            .stdout
            .contains("Deployments: read")
    );
    collect(&site, &[("Timeout", 1)]);

    github.set_permission("deployments", Some("read"));
    assert!(
        doctor()
            .expect_status(0)
            .stdout
            .contains("no recent deployment")
    );
    let now = i64::try_from(UNIX_EPOCH.elapsed().unwrap().as_secs()).unwrap();
    github.deploy(
        &site.repo,
        &site.head("main"),
        "production",
        &[("success", now - 600)],
    );
    assert!(
        !doctor()
            .expect_status(0)
            .stdout
            .contains("no recent deployment")
    );
    collect(&site, &[]);
    let triage = site.host.run(&["triage"]).json;
    assert_eq!(
        triage["sections"][0]["entries"][0]["confidence"], 1.0,
        "{triage:#}"
    );
}
