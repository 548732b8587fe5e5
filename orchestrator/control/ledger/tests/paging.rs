//! Measures how the cost of a page, and of finding an offer, grows with the ledger.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

use healhost_domain::watch::{Offer, OfferState};
use healhost_ledger::StateDir;
use healhost_staged_heals::{NAME, REPO, Stage};
use std::time::{Duration, Instant};
use tempfile::TempDir;

const SAMPLES: usize = 101;

/// Every heal has an offer, and all are open in one repository, which is the worst case.
fn filled(heals: u32) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let ledger = StateDir::open(root.path()).unwrap().ledger;
    let heal = ledger.stage("a", (REPO, "1"), "f").fix("x", "").spend(1);
    heal.keep("x").heal("t");
    ledger.multiply("a", heals - 1);
    let offered = ledger.amend(NAME, |repo_state, _| {
        repo_state.offers.extend((0..heals).map(|number| Offer {
            id: format!("{number:06}-offer"),
            change_id: number.to_string(),
            state: OfferState::Open,
            ..Offer::default()
        }));
        Ok(())
    });
    offered.unwrap();
    root
}

/// The median time to open each ledger and read it. They take turns, so that both see one load.
fn medians(roots: &[TempDir; 2], read: fn(&StateDir)) -> [Duration; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..SAMPLES {
        for (root, times) in roots.iter().zip(&mut times) {
            let began = Instant::now();
            read(&StateDir::open(root.path()).unwrap());
            times.push(began.elapsed());
        }
    }
    times.map(|mut times| *times.select_nth_unstable(SAMPLES / 2).1)
}

#[test]
#[ignore = "a measurement; see docs/reference/performance.md"]
fn ten_times_the_heals_take_at_most_half_as_long_again_to_list_and_search() {
    let roots = [2_000, 20_000].map(filled);
    let list = medians(&roots, |state| {
        assert_eq!(state.ledger.heals(None, 50).unwrap().len(), 50);
    });
    let find = medians(&roots, |state| {
        assert!(state.ledger.find_offer("001234").unwrap().is_some());
    });
    println!("with 2,000 and 20,000 heals: list {list:?}, find {find:?}");
    for [small, large] in [list, find] {
        assert!(large <= small.mul_f64(1.5));
    }
}
