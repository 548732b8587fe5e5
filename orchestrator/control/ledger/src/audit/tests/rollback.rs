//! Someone who can write the ledger, but has no key, puts signed rows back.

use super::*;
use crate::db::spend::Ending;
use healhost_domain::budget::Usage;
use healhost_domain::watch::{Offer, OfferState};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

pub const API: &str = "acme/api";
pub const WEB: &str = "acme/web";
const OLD_BOOKS: &str = "DELETE FROM books; INSERT INTO books SELECT * FROM earlier.books";
const OLD_HEAD: &str = "REPLACE INTO marks SELECT * FROM earlier.marks";
const OLD_EVENTS: &str = "DELETE FROM events WHERE seq > (SELECT max(seq) FROM earlier.events)";

impl Books {
    /// Each repository has an approved offer: `a` in [`API`], and `b` in [`WEB`].
    pub fn with_offers() -> Self {
        let books = Self::new();
        let ledger = books.ledger();
        ledger.set_pause(None, false, "resumed by a test").unwrap();
        for (repo, id) in [(API, "a"), (WEB, "b")] {
            admit(&ledger, id);
            fail(&ledger, id);
            let offered = ledger.amend(repo, |repo_state, _| {
                repo_state.offers.push(Offer {
                    id: id.to_owned(),
                    ..Offer::default()
                });
                repo_state.decide(id, true, "a test", None)
            });
            offered.unwrap();
        }
        books
    }

    /// Runs `change` with the ledger of `earlier` attached under that name.
    pub fn take_from(&self, earlier: &Self, change: &str) -> &Self {
        let file = earlier.path(FILE);
        self.tamper(&format!("ATTACH '{}' AS earlier; {change}", file.display()))
    }

    pub fn decline(&self) {
        let ledger = self.ledger();
        let declined = ledger.amend(API, |repo_state, _| {
            repo_state.decide("a", false, "a test", None)
        });
        declined.unwrap();
    }

    fn pause(&self, repo: &str) -> Result<()> {
        let paused = self
            .ledger()
            .set_pause(Some(repo), true, "paused by a test");
        paused.map(drop)
    }

    pub fn is_paused(&self, repo: &str) -> bool {
        self.ledger().repo_state(repo).unwrap().1.pause.is_some()
    }

    pub fn repair(&self) -> Vec<String> {
        self.ledger().repair("a test", None).unwrap().repaired
    }

    fn resume(&self) {
        let resumed = self.ledger().set_pause(None, false, "resumed by a test");
        resumed.unwrap();
    }

    fn state_of_offer(&self) -> OfferState {
        self.ledger().repo_state(API).unwrap().0.offers[0].state
    }
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, words: &str) {
    let why = result.err().map(|why| why.to_string()).unwrap_or_default();
    assert!(why.contains(words), "{words:?} is not in {why:?}");
}

#[test]
fn no_change_to_the_hosts_book_lifts_a_pause_and_no_later_write_hides_it() {
    let books = Books::with_offers();
    let earlier = books.copy();
    books.pause(API).unwrap();
    let head = books.ledger().head().unwrap();
    let moved = "DELETE FROM books WHERE name = 'host'; \
                 UPDATE books SET name = 'host' WHERE name = 'acme/web'";
    for (change, words) in [
        (OLD_BOOKS, "older than the signed head"),
        ("DELETE FROM books WHERE name = 'host'", "is missing"),
        (moved, "the book of"),
        ("DROP TABLE books; PRAGMA user_version = 6", "the book of"),
        (&format!("{OLD_BOOKS}; PRAGMA user_version = 7"), "older"),
        (
            &format!("{OLD_BOOKS}; {OLD_HEAD}; {OLD_EVENTS}"),
            "the ledger was rolled back",
        ),
    ] {
        let copy = books.copy();
        assert!(!copy.take_from(&earlier, change).verify().verified);
        assert_refused(copy.ledger().repo_state(API), words);
        assert_refused(copy.pause(WEB), "`healhost audit repair`");
        assert_refused(copy.ledger().amend(API, |_, _| Ok(())), words);
        drop(copy.ledger().note_host("later", ""));
        assert_refused(copy.ledger().check_books(), words);
        assert_finds(copy.verify(), None, words);
        assert!(!copy.audit(Some(&head)).ledger(true).unwrap().verified);

        assert!(!copy.repair().is_empty());
        copy.assert_sound();
        assert!(copy.is_paused(API) && copy.is_paused(WEB), "{change}");
        copy.resume();
        assert!(!copy.is_paused(WEB));
        // The trail brings a pause back, unless its event was cut off too.
        let holds_head = copy.audit(Some(&head)).ledger(true).unwrap().verified;
        let expected = !change.contains(OLD_EVENTS);
        assert_eq!((copy.is_paused(API), holds_head), (expected, expected));
    }
}

#[test]
fn a_lower_version_does_not_keep_an_audit_from_the_books() {
    let books = Books::with_offers();
    books.tamper("DROP TABLE books; DROP TRIGGER heads_list_books; PRAGMA user_version = 6");
    fs::write(books.path("keys/has-signed"), "").unwrap();
    assert_finds(books.verify(), None, "books");
}

#[test]
fn an_earlier_head_with_its_books_is_refused_while_later_events_remain() {
    let books = Books::with_offers();
    let earlier = books.copy();
    books.pause(API).unwrap();
    earlier.take_from(
        &books,
        "INSERT OR IGNORE INTO events SELECT * FROM earlier.events",
    );
    assert_refused(earlier.ledger().repo_state(API), "last event");
    assert_refused(earlier.ledger().repair("a test", None), "move it away");
}

#[test]
fn a_new_trail_on_a_host_that_had_one_starts_paused() {
    assert!(!Books::new().is_paused(API));
    let books = Books::with_offers();
    let earlier = books.copy();
    fs::remove_file(books.path(FILE)).unwrap();
    assert!(books.is_paused(API));
    books.assert_sound();
    fs::copy(earlier.path(FILE), books.path(FILE)).unwrap();
    assert_refused(books.ledger().repo_state(API), "rolled back");
}

#[test]
fn an_approval_that_is_put_back_stops_its_repository_alone() {
    let books = Books::with_offers();
    let earlier = books.copy();
    books.decline();
    let ledger = books.take_from(&earlier, OLD_BOOKS).ledger();
    assert_refused(ledger.repo_state(API), "the book of acme/api");
    assert_refused(ledger.heals_in_use(), "the book of acme/api");
    let withheld = ledger.amend(WEB, |repo_state, _| repo_state.withhold("b", "why"));
    assert!(withheld.is_ok() && ledger.repo_states().unwrap().len() == 1);
    assert_finds(books.verify(), None, "the book of acme/api");
    assert_eq!(books.repair(), [API]);
    assert_eq!(books.state_of_offer(), OfferState::Declined);
    assert!(books.repair().is_empty());
}

#[test]
fn a_repair_takes_back_approvals_and_does_not_sign_a_forged_book() {
    let books = Books::with_offers();
    books.tamper("UPDATE books SET payload = payload || ' ' WHERE name = 'acme/web'");
    assert_eq!(books.repair(), [WEB]);
    assert_eq!(books.state_of_offer(), OfferState::Awaiting);
    let (repo_state, host) = books.ledger().repo_state(WEB).unwrap();
    assert!(repo_state.offers.is_empty() && !repo_state.is_reconciled(&host));
}

#[test]
fn a_book_that_the_head_does_not_list_is_refused() {
    let books = Books::with_offers();
    let later = books.copy();
    assert!(later.ledger().add_delivery(["1", "2"]).unwrap());
    let ledger = books.take_from(&later, OLD_BOOKS).ledger();
    assert_refused(ledger.add_delivery(["3", "4"]), "not in the signed head");
}

#[test]
fn a_trigger_cannot_swallow_a_pause() {
    let books = Books::with_offers();
    for table in ["events", "marks", "books"] {
        books.tamper(&format!(
            "CREATE TRIGGER no_{table} BEFORE INSERT ON {table} BEGIN SELECT RAISE(IGNORE); END"
        ));
    }
    assert_refused(books.pause(API), "did not keep");
}

#[test]
fn removing_a_fixers_row_does_not_end_its_rest() {
    let books = Books::full();
    let ledger = books.tamper("DELETE FROM fixers").ledger();
    assert_refused(ledger.standing("agent"), "audit repair");
    assert_eq!(books.repair(), ["fixers"]);
    assert!(ledger.standing("agent").is_ok());
    books.assert_sound();
}

fn use_up_the_budget(spend: &mut Spend) {
    let Reserved::Call(id, _) = call(spend) else {
        panic!("the budget is used up already");
    };
    let usage = Usage {
        output: 1000,
        ..Usage::default()
    };
    spend.end(id, &Ending::Settled(usage)).unwrap();
}

#[test]
fn removing_calls_or_their_totals_frees_no_budget() {
    let books = Books::new();
    admit(&books.ledger(), "a");
    let mut spend = books.spend("a");
    use_up_the_budget(&mut spend);
    books.tamper("DELETE FROM calls");
    assert!(matches!(call(&mut spend), Reserved::Refused(..)));
    books.tamper("DELETE FROM books");
    let demand = Demand {
        input: 1,
        output: 1,
        least_output: 1,
    };
    assert_refused(spend.reserve(&demand, 1, false), "the book of spend");
    assert_eq!(books.repair(), ["spend"]);
    assert!(matches!(call(&mut spend), Reserved::Refused(..)));
}

#[test]
fn spend_stops_counting_when_its_window_has_passed() {
    let books = Books::new();
    let window = Duration::from_secs(1);
    for heal in ["a", "b"] {
        admit(&books.ledger(), heal);
        use_up_the_budget(&mut books.spend_within(heal, window));
        std::thread::sleep(window + Duration::from_millis(50));
    }
}

#[test]
fn a_reader_never_takes_another_writers_commit_for_a_rollback() {
    let books = Books::with_offers();
    let (reader, writer) = (books.ledger(), books.ledger());
    let read = reader.at_one_moment(|| {
        reader.repo_state(API)?;
        writer.set_pause(None, true, "paused by a test")?;
        reader.repo_state(API)
    });
    assert_eq!(read.unwrap().1.pause, None);
}

proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_is_put_back_the_books_are_current_or_refused(
        steps in prop::collection::vec(0..4u8, 1..5), parts in 1..8usize,
    ) {
        let books = Books::with_offers();
        let earlier = books.copy();
        for (count, step) in (1..).zip(steps) {
            let ledger = books.ledger();
            match step {
                0 => books.pause(API).unwrap(),
                1 => ledger.note_host("note", "").unwrap(),
                2 => drop(ledger.add_delivery([&count.to_string(), ""]).unwrap()),
                _ => ledger.amend(WEB, |repo_state, _| {
                    repo_state.memo.failures = count;
                    Ok(())
                }).unwrap(),
            }
        }
        let payloads = || -> String {
            let query = "SELECT group_concat(payload ORDER BY name) FROM books";
            books.sql().query_row(query, [], |row| row.get(0)).unwrap()
        };
        let current = payloads();
        for (bit, change) in [OLD_BOOKS, OLD_HEAD, OLD_EVENTS].iter().enumerate() {
            if parts >> bit & 1 == 1 {
                books.take_from(&earlier, change);
            }
        }
        let is_trusted = books.ledger().check_books().is_ok();
        prop_assert!(!is_trusted || payloads() == current);
        prop_assert_eq!(books.verify().verified, is_trusted);
    }
}
