use super::*;
use healhost_domain::watch::OfferState::*;
use healhost_ledger::Ledger;
use healhost_ledger::db::REPLAY;
use healhost_ledger::db::history::is_called;
use healhost_staged_heals::{NAME, REPO, Stage};
use serde_json::{Value, json};

fn stats_after(heals: impl FnOnce(&Ledger)) -> Value {
    let root = tempfile::tempdir().unwrap();
    let ledger = Ledger::open(root.path()).unwrap();
    heals(&ledger);
    serde_json::to_value(Stats::of(&ledger.histories(None, |_| true).unwrap())).unwrap()
}

#[track_caller]
fn assert_has(row: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(row.get(name), Some(value), "{name} in {row}");
    }
}

#[test]
fn each_attempt_and_its_spend_go_to_the_fixer_that_made_it() {
    let stats = stats_after(|ledger| {
        let heal = ledger.stage("a", (REPO, "1"), "f");
        let heal = heal.fix("first", "").spend(1).gate().note("attempt", "red");
        let heal = heal.fix("first", "").spend(10).note("attempt", "nothing");
        heal.fix("second", "")
            .spend(100)
            .gate()
            .spend(1000)
            .heal("t");
    });
    let total =
        json!({ "heals": 1, "attempts": 3, "verified_rate": 1.0, "tokens": 1111, "money": 2222 });
    assert_has(&stats["total"], total);
    assert_has(
        &stats["fixers"][0],
        json!({ "attempts": 2, "tried": 1, "verified_rate": 0.0, "tokens": 11 }),
    );
    assert_has(
        &stats["fixers"][1],
        json!({ "verified_rate": 1.0, "merged_rate": null, "tokens": 100 }),
    );
    assert_eq!(
        stats["other_spend"],
        json!({ "tokens": 1000, "money": 2000 })
    );
}

#[test]
fn a_rate_is_only_of_the_heals_that_could_have_gone_either_way() {
    let stats = stats_after(|ledger| {
        for end in [Merged, Added, Reverted, Declined, Closed, Open, Superseded] {
            ledger
                .stage(end.name(), (REPO, "1"), "f")
                .fix("x", "")
                .keep("x")
                .heal("t")
                .offer(end, None);
        }
        let heal = |id| ledger.stage(id, (REPO, id), "g");
        heal("failed").regression().fix("x", "").end(Outcome::NoFix);
        heal("cut").fix("x", "").spend(5).end(Outcome::Error);
        heal("flaky")
            .note("memory", "a regression, but only in words")
            .end(Outcome::Flaky);
        heal("given").gate().heal("t");
        heal("running").fix("x", "");
    });
    let expected = json!({
        "heals": 11, "tried": 8, "verified": 7, "open": 1, "superseded": 1, "refused": 2, "merged": 3,
        "verified_rate": 0.875, "merged_rate": 0.6, "reverted_rate": 1.0 / 3.0, "tokens": 5,
    });
    assert_has(&stats["repos"][0], expected);
    assert_has(
        &stats["fingerprints"][0],
        json!({ "fingerprint": "f", "recurrences": 6, "regressions": 0 }),
    );
    assert_has(
        &stats["fingerprints"][1],
        json!({ "recurrences": 2, "regressions": 1, "reverted_rate": null }),
    );
}

#[test]
fn a_patch_that_is_resumed_moved_and_replayed_is_one_heal() {
    let stats = stats_after(|ledger| {
        let heal = |id, base| ledger.stage(id, (REPO, base), "f");
        heal("crashed", "1")
            .fix("x", "")
            .spend(7)
            .keep("x")
            .end(Outcome::Error);
        heal("crashed again", "1").end(Outcome::Error);
        heal("resumed", "1").keep("x").heal("t").offer(Merged, None);
        heal("moved", "2").keep("x").spend(1).heal("u");
        let measured = ledger.amend(NAME, |repo_state, _| {
            repo_state.note_measured("resumed", "green");
            Ok(())
        });
        measured.unwrap();
        heal("green", "3").end(Outcome::AlreadyGreen);
        heal("replay", "1").note(REPLAY, "{}").gate().heal("t");
    });
    let one = json!({ "heals": 1, "attempts": 1, "verified": 1, "merged": 1 });
    for row in [
        &stats["total"],
        &stats["fixers"][0],
        &stats["fingerprints"][0],
    ] {
        assert_has(row, one.clone());
    }
    assert_eq!(
        [&stats["total"]["tokens"], &stats["fixers"][0]["tokens"]],
        [8, 7]
    );
}

#[test]
fn an_offer_that_its_repository_has_forgotten_is_known_from_its_events() {
    let stats = stats_after(|ledger| {
        ledger
            .stage("a", (REPO, "1"), "")
            .fix("x", "")
            .keep("x")
            .heal("t")
            .offer(Reverted, None);
        ledger
            .amend(NAME, |repo_state, _| Ok(repo_state.offers.pop()))
            .unwrap();
    });
    assert_has(
        &stats["total"],
        json!({ "merged": 1, "reverted_rate": 1.0 }),
    );
    assert_eq!(stats["fingerprints"], json!([]));
}

#[test]
fn heals_are_chosen_by_their_start_and_by_a_whole_name() {
    stats_after(|ledger| {
        ledger
            .stage("old", (REPO, "1"), "f")
            .spend(1)
            .end(Outcome::Flaky);
        let since = jiff::Timestamp::now();
        ledger.stage("new", (REPO, "1"), "f").end(Outcome::Flaky);
        ledger
            .stage("other", ("/src/not-acme/shop", "1"), "f")
            .end(Outcome::Flaky);
        let chosen = ledger
            .histories(Some(since), |repo| is_called(repo, "Acme/shop"))
            .unwrap();
        assert_eq!(chosen.iter().map(|it| &*it.id).collect::<Vec<_>>(), ["new"]);
    });
}

#[test]
#[ignore = "a measurement; see docs/reference/performance.md"]
fn ten_thousand_heals_are_summed_in_seconds() {
    stats_after(|ledger| {
        let heal = ledger
            .stage("a", (REPO, "1"), "f")
            .fix("x", "")
            .spend(1)
            .keep("x");
        heal.note("attempt", "red")
            .fix("y", "")
            .spend(1)
            .spend(1)
            .keep("y")
            .heal("t")
            .offer(Merged, None);
        ledger.multiply("a", 9999);
        let began = std::time::Instant::now();
        let total = Stats::of(&ledger.histories(None, |_| true).unwrap()).total;
        println!("{:?}", began.elapsed());
        assert_eq!((total.merged, total.spend.tokens), (10_000, 30_000));
        assert!(began.elapsed().as_secs() < 20);
    });
}
