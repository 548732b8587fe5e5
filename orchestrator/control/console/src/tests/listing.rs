//! Search, paging, and what a large ledger costs.

use super::*;
use std::time::{Duration, Instant};

/// The ids on every page of a list.
async fn ids(console: &Console, who: &str, list: &str) -> Vec<String> {
    let (mut ids, mut after) = (Vec::new(), String::new());
    loop {
        let page = console.json(who, &format!("{list}{after}")).await;
        let items = page["items"].as_array().unwrap().iter();
        let id = |it: &Value| {
            it.get("record").unwrap_or(it)["id"]
                .as_str()
                .unwrap()
                .to_owned()
        };
        ids.extend(items.map(id));
        match page["next"].as_str() {
            Some(next) => after = format!("&after={next}"),
            None => return ids,
        }
    }
}

#[tokio::test]
async fn filters_and_pages_find_each_heal_once() {
    let console = Console::new().await;
    let [a, b, c, d] = ["aaaaaaaa", "bbbbbbbb", "cccccccc", "dddddddd"];
    console.offer(a, true);
    console.offer(b, false);
    let ledger = &console.state.ledger;
    ledger.stage(c, (REPO, "feedface"), "f").end(Outcome::Flaky);
    ledger
        .stage(d, ("/a/path", "feedface"), "f")
        .end(Outcome::Flaky);
    for (who, query, expected) in [
        ("operator", "", &[d, c, b, a][..]),
        ("writer", "", &[c, b, a]),
        ("reader", "", &[a]),
        ("operator", "repo=ACME/shop", &[c, b, a]),
        ("operator", "outcome=flaky", &[d, c]),
        ("writer", "outcome=flaky", &[c]),
        ("writer", "q=FEEDFAC", &[c]),
        ("operator", "q=bbbbbbb", &[b]),
        ("operator", "q=PATH+ended", &[d]),
        ("operator", "q=%25'", &[]),
    ] {
        for limit in [1, 2, 50] {
            let found = ids(&console, who, &format!("/heals?{query}&limit={limit}")).await;
            assert_eq!(found, expected, "{who} {query} {limit}");
        }
    }
    assert_eq!(ids(&console, "writer", "/waiting?limit=1").await, [a, b]);
    let days = &console.json("auditor", "/trends").await["days"];
    let days = days.as_object().unwrap().values();
    assert_eq!(
        days.map(|day| day["tokens"].as_u64().unwrap()).sum::<u64>(),
        20
    );
}

#[tokio::test]
async fn a_search_reads_on_past_a_page_with_no_match() {
    let console = Console::new().await;
    let ledger = &console.state.ledger;
    ledger
        .stage("first", ("/needle", "b"), "f")
        .end(Outcome::Flaky);
    ledger.stage("other", (REPO, "b"), "f").end(Outcome::Flaky);
    ledger.multiply("other", 1500);
    assert!(
        console
            .get("operator", "/heals?q=needle")
            .await
            .1
            .contains("No match so far")
    );
    assert_eq!(
        ids(&console, "operator", "/heals?q=needle").await,
        ["first"]
    );
}

#[tokio::test]
#[ignore = "it measures, so it runs apart from the tests that share the cores"]
async fn with_ten_times_the_heals_no_page_takes_twice_as_long() {
    let mut consoles = Vec::new();
    for copies in [2002, 20_020] {
        let console = Console::new().await;
        // Half of the heals are for readers, and the later half hides those from them.
        console.offer("ffffffffffff", true);
        console.state.ledger.multiply("ffffffffffff", copies);
        let half = copies / 2;
        console.alter(&format!("UPDATE heals SET request = json_remove(request, '$.is_for_readers') WHERE rowid > {half}"));
        console.state.ledger.spread(100);
        console.offer(HEAL, true);
        consoles.push(console);
    }
    let (heal, repo) = (format!("/heals/{HEAL}"), format!("/repos/{NAME}"));
    let lists = [
        "/",
        "/heals",
        "/heals?after=900",
        "/heals?q=absent",
        "/heals?q=c0ffee00",
        "/heals?outcome=flaky",
        "/heals?outcome=unverified",
        "/repos",
        &heal,
        &repo,
    ];
    let pages = (lists
        .iter()
        .flat_map(|path| ["operator", "writer", "reader"].map(|who| (who, *path))))
    .chain(["/host", "/audit", "/audit?q=absent"].map(|path| ("operator", path)))
    .chain([
        ("stranger", "/heals?outcome=unverified"),
        ("stranger", "/heals"),
        ("stranger", "/heals?q=absent"),
    ]);
    for (who, path) in pages {
        let mut least = [Duration::MAX; 2];
        for _ in 0..7 {
            for (console, least) in consoles.iter().zip(&mut least) {
                let began = Instant::now();
                assert_eq!(console.get(who, path).await.0, 200, "{who} {path}");
                *least = began.elapsed().min(*least);
            }
        }
        println!("{who} {path}: {least:.1?}");
        assert!(least[1] < 2 * least[0], "{who} {path}: {least:?}");
    }
}
