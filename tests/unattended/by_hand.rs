//! A person's commands, on a private repository that only the forge's key can read.

use crate::site::{Site, text};
use healhost_test_forges::Forge;
use serde_json::json;

#[test]
fn a_watched_heal_can_be_replayed_and_an_incident_healed_by_the_repositorys_name() {
    let site = Site::red(Forge::github_with_app());
    let replayed = site.host.run(&["replay", &site.offer()]).expect_status(0);
    assert_eq!(replayed.json["outcome"], "healed");

    let incident = json!({"incidentId": "1", "class": "ci", "repo": site.repo});
    std::fs::write(site.host.path("incident.json"), incident.to_string()).unwrap();
    let planned = site
        .host
        .run(&["heal", "--incident", "incident.json", "--dry-run"]);
    let planned = planned.expect_status(0).json;
    assert_eq!(planned["repo"], replayed.json["repo"]);
    assert_eq!(text(&planned["base"]), site.head("main"));
}

#[test]
fn the_forges_key_is_lent_to_no_other_repository_and_replaces_no_credentials() {
    let site = Site::new(Forge::github_with_token());
    let (url, other) = (site.forge.url(), site.forge.create_repo(&site.work.path));
    let own = format!("{url}/{}", site.repo);
    let as_stranger = own.replace("://", "://stranger:wrong@");
    for (configured, source, status) in [
        (&*own, &site.repo, 0),
        (&own, &format!("{own}.git"), 0),
        (&own, &format!("{url}/{other}"), 2),
        (&own, &as_stranger, 2),
        (site.work.name(), &own, 2),
    ] {
        site.configure("true", &format!("url = '{configured}'"), "");
        let plan = ["heal", source, "--check", "true", "--dry-run"];
        site.host.run(&plan).expect_status(status);
    }
}

#[test]
fn a_given_log_is_cleared_of_the_key_that_was_lent() {
    // Its tokens have no shape that gives them away.
    let site = Site::new(Forge::gitea());
    let token = site.forge.token();
    let log = format!("curl: (6) Could not resolve host: {token}.example\n");
    std::fs::write(site.host.path("ci.log"), log).unwrap();
    let ended = site.host.run(&["heal", &site.repo, "--ci-log", "ci.log"]);
    assert_eq!(ended.json["outcome"], "environment", "{}", ended.stderr);
    let events = site.host.query("SELECT detail FROM events").concat();
    assert!(events.contains("Could not resolve") && !events.contains(token));
}
