//! Many repositories, and many failures at once.

use crate::harness::{CHECK, FIX};
use crate::site::{DIRECT, Site, table};
use healhost_test_forges::{Forge, Job, Origin};

#[test]
fn an_idle_tick_over_200_repositories_makes_only_conditional_requests() {
    let site = Site::new(Forge::github_with_token());
    let (repos, head) = (
        site.forge.create_many(&site.work.path, 199),
        site.head("main"),
    );
    for repo in repos.iter().step_by(4) {
        site.forge
            .run(repo, &head, "main", "push", &[Job::passed("test")]);
    }
    site.configure(
        FIX,
        "",
        &repos.iter().map(|repo| table(repo, "")).collect::<String>(),
    );
    assert_eq!(site.tick().json.as_array().unwrap().len(), 200);
    site.forge.github().take_journal();
    site.tick();
    let journal = site.forge.github().journal();
    assert!((200..=1100).contains(&journal.len()), "{}", journal.len());
    for request in journal {
        let seen = (request.origin, request.is_conditional, request.status);
        assert_eq!(seen, (Origin::Api, true, Some(304)), "{request:?}");
    }
}

#[test]
fn five_hundred_distinct_failures_stay_within_every_cap() {
    let site = Site::new(Forge::github_with_token());
    let (repos, head) = (
        site.forge.create_many(&site.work.path, 5),
        site.head("main"),
    );
    let name = |number: u8| {
        format!(
            "{}{}",
            char::from(b'a' + number / 10),
            char::from(b'a' + number % 10)
        )
    };
    let check = |name: String| {
        format!(
            "[[repo.check]]\nname = '{name}'\njobs = ['{name}']\nrun = '{CHECK}'\nkeep_green = false\n"
        )
    };
    let checks: String = (0..100).map(name).map(check).collect();
    let mut tables =
        "[admission]\nheals_per_day = 4\nopen_pulls = 2\nwaiting_approvals = 1\n".to_owned();
    for (place, repo) in repos.iter().enumerate() {
        let jobs: Vec<_> = (0..100)
            .map(|number| Job::failed(&name(number), crate::site::LOG))
            .collect();
        site.forge.run(repo, &head, "main", "push", &jobs);
        let keys = if place == 0 { DIRECT } else { "" };
        tables += &format!("[[repo]]\nname = '{repo}'\nfixers = ['mend']\n{keys}\n{checks}");
    }
    // One change is offered once, so each fix must be its own.
    site.configure(&format!("{FIX}; echo $SRANDOM >docs/mark"), "", &tables);
    site.tick();
    site.tick();
    let found = "SELECT detail FROM events WHERE detail LIKE '%CI failed in%'";
    assert_eq!((site.host.query(found).len(), site.heals().len()), (500, 4));
    let states: Vec<_> = site
        .offers()
        .iter()
        .map(|offer| offer["state"].to_string())
        .collect();
    assert_eq!(
        states
            .iter()
            .filter(|state| state.contains("awaiting"))
            .count(),
        2
    );
    assert_eq!(site.forge.pulls(&repos[0]).len(), 2);
    for cap in ["heals_per_day", "open_pulls", "waiting_approvals"] {
        site.assert_recorded(cap);
    }
}
