//! Ledgers of format 7, whose head lists no records.

use super::rollback::{API, WEB, assert_refused};
use super::*;
use crate::db::Retention;
use crate::format::{Mark, Signed, SignedRecord, Tip};
use crate::signing::Key;
use healhost_domain::watch::OfferState;
use serde_json::{Value, json};

impl Rig {
    /// With `rows` as version 7 wrote them. Its private key is not kept, so it gets a new one.
    fn released(rows: &str) -> Self {
        let rig = Self::new();
        let package = Path::new(env!("CARGO_MANIFEST_DIR"));
        let fixtures = package.join("../../../tests/fixtures/released");
        let steps = (1..=7).map(|step| package.join(format!("src/db/00{step}.sql")));
        for file in steps.chain([fixtures.join(rows)]) {
            rig.tamper(&fs::read_to_string(file).unwrap());
        }
        rig.tamper("PRAGMA user_version = 7; PRAGMA application_id = 0x6865616c");
        fs::create_dir(rig.path("keys")).unwrap();
        fs::write(rig.path("keys/has-signed"), "").unwrap();
        fs::copy(fixtures.join("host.pub.pem"), rig.path("keys/host.pub.pem")).unwrap();
        Key::rotate(rig.root()).unwrap();
        rig
    }

    /// As the release left it: [`API`] has an offer that awaits approval, and [`WEB`] one that was
    /// approved and then declined.
    fn released_with_offers() -> Self {
        let rig = Self::new();
        let package = Path::new(env!("CARGO_MANIFEST_DIR"));
        let archive = package.join("../../../tests/fixtures/format-7/state.tar.gz");
        let mut tar = std::process::Command::new("tar");
        tar.arg("-C").arg(rig.root()).arg("-xf").arg(archive);
        assert!(tar.status().unwrap().success());
        rig
    }

    /// Changes a record and signs it, as version 7 would.
    fn rewrite(&self, name: &str, change: impl FnOnce(&mut SignedRecord)) -> &Self {
        let query = "SELECT payload FROM books WHERE name = ?";
        let stored: String = self
            .sql()
            .query_row(query, [name], |row| row.get(0))
            .unwrap();
        let mut record = serde_json::from_str(&stored).unwrap();
        change(&mut record);
        let Signed { payload, signature } =
            Signed::new(&record, &Key::load(self.root()).unwrap()).unwrap();
        let row = [name, &payload, &signature.keyid, &signature.sig];
        (self
            .sql()
            .execute("REPLACE INTO books VALUES (?, ?, ?, ?)", row))
        .unwrap();
        self
    }

    /// The statement by which version 7 would sign the present head.
    fn old_head(&self) -> String {
        let query = "SELECT json_remove(payload, '$.books', '$.migrated', '$.revision') FROM marks";
        let payload: String = self.sql().query_row(query, [], |row| row.get(0)).unwrap();
        let key = Key::load(self.root()).unwrap();
        let signature = key.sign(&Tip::payload_type(), payload.as_bytes());
        let (keyid, sig) = (signature.keyid, signature.sig);
        format!("REPLACE INTO marks VALUES ('head', '{payload}', '{keyid}', '{sig}')")
    }
}

#[test]
fn a_released_ledger_opens_whole_and_its_records_are_bound_from_then_on() {
    let rig = Rig::released("paused.sql");
    let before = rig.assert_sound();
    assert!(rig.is_paused(API) && !rig.is_paused(WEB));
    assert_eq!(rig.assert_sound().head, before.head);
    let head: Signed = serde_json::from_str(rig.export().lines().last().unwrap()).unwrap();
    let head: Value = serde_json::from_str(&head.payload).unwrap();
    assert!(head["books"]["host"].is_string());
    rig.tamper("DELETE FROM books");
    assert_refused(rig.ledger().repo_state(API), "is missing");
}

#[test]
fn an_upgrade_does_not_accept_a_rollback_that_a_later_write_had_hidden() {
    let rig = Rig::released("rolled-back.sql");
    assert_finds(rig.verify(), None, "the record of host");
    assert_refused(rig.ledger().repo_state(API), "the record of host");
    assert_eq!(rig.repair(), ["host"]);
    rig.ledger().set_pause(None, false, "resumed").unwrap();
    assert!(rig.is_paused(API) && rig.is_paused(WEB));
}

#[test]
fn an_upgrade_does_not_accept_a_record_that_is_gone_or_old_or_has_lost_a_refusal() {
    let released = Rig::released_with_offers();
    released.copy().ledger().check_records().unwrap();
    let changes: [fn(&Rig) -> &Rig; 3] = [
        |rig| rig.tamper("DELETE FROM books WHERE name = 'acme/web'"),
        |rig| rig.rewrite(WEB, |record| record.seq -= 1),
        |rig| rig.rewrite(WEB, |record| record.body["offers"] = json!([])),
    ];
    for change in changes {
        let rig = released.copy();
        assert_finds(change(&rig).verify(), None, "the record of acme/web");
        assert_refused(rig.ledger().repo_state(WEB), "the record of acme/web");
        assert!(rig.ledger().repo_state(API).is_ok());
        assert_eq!(rig.repair(), [WEB]);
        rig.assert_sound();
    }
}

#[test]
fn a_head_of_the_old_format_cannot_come_back() {
    let rig = Rig::with_offers();
    let refusal = rig.sql().execute_batch(&rig.old_head()).unwrap_err();
    assert!(refusal.to_string().contains("a newer healhost"));
    assert_finds(rig.tamper(&rig.old_head()).verify(), None, "rolled back");
    assert_refused(rig.ledger().repo_state(API), "rolled back");
    fs::write(rig.path("keys/has-signed"), "").unwrap();
    assert_refused(rig.ledger().repo_state(API), "earlier format");
    assert_refused(rig.ledger().note_host("x", ""), "earlier format");
}

#[test]
fn a_ledger_from_before_the_upgrade_cannot_come_back_through_another_upgrade() {
    let rig = Rig::released_with_offers();
    let released = rig.copy();
    drop(rig.ledger());
    fs::copy(released.path(FILE), rig.path(FILE)).unwrap();
    assert_finds(rig.verify(), None, "rolled back");
    assert_refused(rig.ledger().repo_state(API), "rolled back");
    assert_eq!(rig.repair(), ["ledger"]);
    assert_eq!(rig.state_of_offer(), OfferState::Awaiting);
}

#[test]
fn an_upgrade_waits_for_a_lost_key_and_an_audit_needs_none() {
    let rig = Rig::released_with_offers();
    fs::remove_file(rig.path("keys/host.pem")).unwrap();
    rig.assert_sound();
    assert_eq!(rig.ledger().heals(None, 9).unwrap().len(), 2);
    assert_refused(rig.ledger().note_host("x", ""), "proof rotate-key");
    rig.assert_sound();
    Key::rotate(rig.root()).unwrap();
    assert_eq!(rig.state_of_offer(), OfferState::Awaiting);
}

#[test]
fn a_change_to_what_the_upgrade_derived_is_found_and_pruning_does_not_hide_it() {
    let rig = Rig::full();
    for change in [
        "UPDATE migrated_payloads SET payload = replace(payload, 'revert', 'other')",
        "UPDATE attempts SET fixer = 'other' WHERE is_migrated",
    ] {
        let copy = rig.copy();
        assert_finds(copy.tamper(change).verify(), None, "migrated");
        let before = "2030-01-01T00:00:00Z".parse().unwrap();
        let retention = Retention {
            before: jiff::Timestamp::now().max(before),
            budget_since: before,
        };
        assert!(
            copy.ledger()
                .prune(&retention, false)
                .unwrap()
                .heals
                .contains(&OLD.to_owned())
        );
        assert_finds(copy.verify(), None, "migrated");
    }
}

#[test]
fn an_approval_from_before_the_upgrade_still_allows_the_push_unless_its_payload_was_altered() {
    let rig = Rig::released_with_offers();
    // Leaves the approval as the last word on the offer.
    rig.tamper("UPDATE events SET detail = 'acme/web: ' WHERE detail LIKE 'acme/web: declined%'");
    let ledger = rig.ledger();
    let push = || {
        ledger.amend(WEB, |repo_state, _| {
            repo_state.offers[0].state = OfferState::Approved;
            let id = repo_state.offers[0].id.clone();
            repo_state.commit_to(&id, Default::default())
        })
    };
    push().unwrap();
    rig.tamper("UPDATE migrated_payloads SET payload = payload || ' '");
    assert_refused(push(), "migrated");
}
