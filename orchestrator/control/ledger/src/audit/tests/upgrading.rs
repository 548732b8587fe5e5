//! Ledgers of format 7, whose head lists no books.

use super::rollback::{API, WEB, assert_refused};
use super::*;
use crate::format::{self, Signed, Tip};
use crate::signing::Key;

impl Books {
    /// With `rows` as version 7 wrote them. Its private key is not kept, so it gets a new one.
    fn released(rows: &str) -> Self {
        let books = Self::new();
        let package = Path::new(env!("CARGO_MANIFEST_DIR"));
        let fixtures = package.join("../../../tests/fixtures/released");
        let steps = (1..=7).map(|step| package.join(format!("src/ledger/00{step}.sql")));
        for file in steps.chain([fixtures.join(rows)]) {
            books.tamper(&fs::read_to_string(file).unwrap());
        }
        books.tamper("PRAGMA user_version = 7; PRAGMA application_id = 0x6865616c");
        fs::create_dir(books.path("keys")).unwrap();
        fs::write(books.path("keys/has-signed"), "").unwrap();
        fs::copy(
            fixtures.join("host.pub.pem"),
            books.path("keys/host.pub.pem"),
        )
        .unwrap();
        Key::rotate(books.root()).unwrap();
        books
    }

    /// The statement by which version 7 would sign the present head.
    fn old_head(&self) -> String {
        let query = "SELECT json_remove(payload, '$.books', '$.revision') FROM marks";
        let payload: String = self.sql().query_row(query, [], |row| row.get(0)).unwrap();
        let key = Key::load(self.root()).unwrap();
        let signature = key.sign(&<Tip as format::Mark>::payload_type(), payload.as_bytes());
        let (keyid, sig) = (signature.keyid, signature.sig);
        format!("REPLACE INTO marks VALUES ('head', '{payload}', '{keyid}', '{sig}')")
    }

    fn downgrade(&self) -> &Self {
        self.tamper("DROP TRIGGER heads_list_books; PRAGMA user_version = 7");
        self.tamper(&self.old_head())
    }

    fn clear_witness(&self) {
        fs::write(self.path("keys/has-signed"), "").unwrap();
    }
}

#[test]
fn a_released_ledger_opens_whole_and_its_books_are_bound_from_then_on() {
    let books = Books::released("paused.sql");
    let before = books.assert_sound();
    assert!(books.is_paused(API) && !books.is_paused(WEB));
    assert_eq!(books.assert_sound().head, before.head);
    let head = books
        .export()
        .lines()
        .last()
        .map(serde_json::from_str::<Signed>);
    assert!(head.unwrap().unwrap().lists_books());
    books.tamper("DELETE FROM books");
    assert_refused(books.ledger().repo_state(API), "is missing");
}

#[test]
fn an_upgrade_does_not_accept_a_rollback_that_a_later_write_had_hidden() {
    let books = Books::released("rolled-back.sql");
    assert_finds(books.verify(), None, "the book of host");
    assert_refused(books.ledger().repo_state(API), "the book of host");
    assert_eq!(books.repair(), ["host"]);
    books.ledger().set_pause(None, false, "resumed").unwrap();
    assert!(books.is_paused(API) && books.is_paused(WEB));
}

#[test]
fn an_upgrade_does_not_accept_a_book_that_is_gone_or_older_than_its_events() {
    let books = Books::with_offers();
    let earlier = books.copy();
    let withheld = (books.ledger()).amend(WEB, |repo_state, _| repo_state.withhold("b", "why"));
    withheld.unwrap();
    books.decline();
    books.downgrade().clear_witness();
    books.copy().ledger().check_books().unwrap();
    for change in [
        "DELETE FROM books WHERE name = 'acme/web'",
        "REPLACE INTO books SELECT * FROM earlier.books WHERE name = 'acme/web'",
    ] {
        let copy = books.copy();
        let ledger = copy.take_from(&earlier, change).ledger();
        assert_refused(ledger.repo_state(WEB), "the book of acme/web");
        assert!(ledger.repo_state(API).is_ok());
    }
}

#[test]
fn an_upgrade_does_not_accept_a_book_that_has_lost_a_refusal() {
    let books = Books::with_offers();
    books.decline();
    let lost = (books.ledger()).amend(API, |repo_state, _| Ok(repo_state.offers.pop()));
    lost.unwrap();
    books.downgrade().clear_witness();
    assert_refused(books.ledger().repo_state(API), "the book of acme/api");
}

#[test]
fn a_head_of_the_old_format_cannot_come_back() {
    let books = Books::with_offers();
    let refusal = books.sql().execute_batch(&books.old_head()).unwrap_err();
    assert!(refusal.to_string().contains("a newer healhost"));
    assert_finds(books.downgrade().verify(), None, "rolled back");
    assert_refused(books.ledger().repo_state(API), "rolled back");
}
