//! Incidents and offers as rows, and the approval on which a push relies.

use super::rollback::{API, WEB, assert_refused};
use super::*;
use healhost_domain::watch::{Offer, OfferState, Recall, RepoState};
use proptest::prelude::*;

/// One that was settled in 1970, unless `state` is a live one.
fn offer(id: impl ToString, state: OfferState) -> Offer {
    Offer {
        id: id.to_string(),
        change_id: format!("change {}", id.to_string()),
        state,
        ..Offer::default()
    }
}

fn change(ledger: &Ledger, change: impl FnOnce(&mut RepoState)) {
    let changed = ledger.amend(API, |repo_state, _| {
        change(repo_state);
        Ok(())
    });
    changed.unwrap();
}

fn ids(repo_state: &RepoState) -> Vec<String> {
    let offers = repo_state.offers.iter();
    offers.map(|offer| offer.id.clone()).collect()
}

fn recalled(ledger: &Ledger, offers: &[&str], change_id: Option<&str>) -> Result<Vec<String>> {
    let recall = Recall {
        offers: offers.iter().copied().map(str::to_owned).collect(),
        change_id: change_id.map(str::to_owned),
    };
    ledger.amend_recalling(API, &recall, |repo_state, _| Ok(ids(repo_state)))
}

#[test]
fn an_offer_is_found_by_a_prefix_that_only_it_has() {
    let rig = Rig::with_offers();
    let ledger = rig.ledger();
    change(&ledger, |it| {
        it.offers
            .extend(["c1", "c2", "b2"].map(|id| offer(id, OfferState::Merged)))
    });
    let (repo, found) = ledger.find_offer("a").unwrap().unwrap();
    assert_eq!((&*repo, found.state), (API, OfferState::Approved));
    assert_eq!(ledger.find_offer("c2").unwrap().unwrap().1.id, "c2");
    for ambiguous in ["b", "c"] {
        assert_refused(ledger.find_offer(ambiguous), "several ids");
    }
    for unknown in ["", "%", "A", "c11"] {
        assert_eq!(ledger.find_offer(unknown).unwrap(), None);
    }
}

#[test]
fn a_change_reads_no_past_offer_but_those_that_it_recalls() {
    let rig = Rig::with_offers();
    let ledger = rig.ledger();
    let past = [
        offer("no", OfferState::Declined),
        offer("closed", OfferState::Closed),
    ];
    change(&ledger, |it| it.offers.extend(past));
    assert_eq!(recalled(&ledger, &[], None).unwrap(), ["a"]);
    assert_eq!(
        recalled(&ledger, &["closed"], Some("change no")).unwrap(),
        ["a", "no", "closed"]
    );

    for tampering in [
        "DELETE FROM offers WHERE id = 'no'",
        "UPDATE offers SET payload = replace(payload, 'declined', 'merged') WHERE id = 'no'",
        "DELETE FROM offer_tree WHERE children LIKE '%\"no\"%'",
        "UPDATE offer_tree SET children = '{}' WHERE children LIKE '%\"no\"%'",
    ] {
        let copy = rig.copy();
        let ledger = copy.tamper(tampering).ledger();
        change(&ledger, |it| it.offers[0].faults += 1);
        assert_refused(
            recalled(&ledger, &[], Some("change no")),
            "cannot be trusted",
        );
        assert_refused(ledger.repo_state(API), "cannot be trusted");
        assert_finds(copy.verify(), None, "the record of acme/api");
        assert_eq!(copy.repair(), [API]);
        copy.assert_sound();
    }
}

#[test]
fn a_row_that_is_added_moved_or_hidden_is_found() {
    let rig = Rig::with_offers();
    for (tampering, repaired) in [
        ("UPDATE offers SET tier = 'past' WHERE id = 'a'", API),
        ("UPDATE offers SET place = 9 WHERE id = 'a'", API),
        (
            "INSERT INTO incidents SELECT * FROM offers WHERE id = 'b'",
            WEB,
        ),
        (
            "INSERT INTO incidents VALUES ('acme/web', '', 1, 'past', '', '', '')",
            WEB,
        ),
        (
            "INSERT INTO offers VALUES ('acme/web', '', 1, 'past', '', '', '')",
            WEB,
        ),
        (
            "INSERT INTO offers VALUES ('acme/new', '', 1, 'past', '', '', '')",
            "acme/new",
        ),
        ("INSERT INTO offer_tree VALUES ('acme/web', 'x', '{}')", WEB),
    ] {
        let copy = rig.copy();
        assert_finds(copy.tamper(tampering).verify(), None, "cannot be trusted");
        assert_eq!(copy.repair(), [repaired]);
        copy.assert_sound();
    }
    rig.tamper("INSERT INTO offer_tree VALUES ('host', 'x', '{}')");
    assert_finds(rig.verify(), None, "belongs to no repository");
}

#[test]
fn a_repository_stops_growing_and_still_knows_what_was_declined() {
    let rig = Rig::new();
    let ledger = rig.ledger();
    change(&ledger, |it| {
        it.offers.push(offer("no", OfferState::Declined));
        (it.offers).extend((0..1200).map(|id| offer(id, OfferState::Superseded)));
    });
    let kept = ids(&ledger.repo_state(API).unwrap().0);
    assert_eq!((kept.len(), &*kept[0], &*kept[1]), (1001, "no", "200"));

    rig.tamper("UPDATE offers SET tier = 'past' WHERE id = 'no'");
    let added = ledger.amend(API, |repo_state, _| {
        repo_state.offers.push(offer("new", OfferState::Merged));
        Ok(())
    });
    assert_refused(added, "cannot be trusted");
}

#[test]
fn a_push_needs_a_signed_approval_of_that_patch_by_that_person() {
    let rig = Rig::with_offers();
    let push = |rig: &Rig, edit: fn(&mut Offer)| {
        rig.ledger().amend(API, |repo_state, _| {
            edit(&mut repo_state.offers[0]);
            repo_state.commit_to("a", Default::default())
        })
    };
    let refusal = "no signed approval";
    assert_refused(push(&rig, |offer| offer.patch_sha256.clear()), refusal);
    assert_refused(push(&rig, |offer| offer.decided_by = None), refusal);
    let forged = rig.copy();
    forged.tamper("UPDATE events SET payload = replace(payload, 'a test', 'x') WHERE heal = 'a'");
    assert_refused(
        push(&forged, |offer| offer.decided_by = Some("x".into())),
        refusal,
    );
    push(&rig, |_| {}).unwrap();

    change(&rig.ledger(), |it| it.withhold("a", "why").unwrap());
    let revive = |offer: &mut Offer| {
        offer.state = OfferState::Approved;
        offer.decided_by = Some("a test".into());
    };
    assert_refused(push(&rig, revive), refusal);
    change(&rig.ledger(), |it| {
        it.advance("a", OfferState::Approved, "directly").unwrap()
    });
    push(&rig, |_| {}).unwrap();
}

#[test]
fn heals_come_in_pages_and_survive_json() {
    let rig = Rig::full();
    let ledger = rig.ledger();
    admit(&ledger, "0");
    let page = |before, limit| -> Vec<String> {
        let heals = ledger.heals(before, limit).unwrap().into_iter();
        heals.filter_map(|heal| heal.id).collect()
    };
    assert_eq!(page(None, 2), ["0", "a"]);
    assert_eq!(page(Some("a"), 2), [OLD]);
    assert!(page(Some(OLD), 2).is_empty() && page(None, 0).is_empty());
    assert_refused(ledger.heals(Some("none"), 2), "there is no heal");

    for heal in ledger.heals(None, 9).unwrap() {
        let json = serde_json::to_string(&heal).unwrap();
        let back: crate::Record = serde_json::from_str(&json).unwrap();
        assert_eq!(format!("{back:?}"), format!("{heal:?}"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, ..crate::seeded() })]

    #[test]
    fn the_rows_give_back_what_was_stored_in_its_order(
        steps in prop::collection::vec((0..3u8, 0..8usize), 1..16),
    ) {
        let rig = Rig::new();
        let ledger = rig.ledger();
        let mut expected = Vec::new();
        for (count, (step, at)) in (0..).zip(steps) {
            let at = at % (expected.len() + 1);
            match step {
                0 if at < expected.len() => drop(expected.remove(at)),
                1 if at < expected.len() => expected[at..].rotate_left(1),
                _ => expected.insert(at, offer(count, OfferState::Open)),
            }
            change(&ledger, |it| it.offers.clone_from(&expected));
            prop_assert_eq!(&ledger.repo_state(API).unwrap().0.offers, &expected);
        }
    }
}
