//! Someone who can write the ledger, but has no key, puts signed rows back.

use super::*;
use crate::db::spend::Ending;
use healhost_domain::budget::Usage;
use healhost_domain::watch::{Offer, OfferState, Person, Quorum};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

pub const API: &str = "acme/api";
pub const WEB: &str = "acme/web";
pub const OLD_RECORDS: &str = "DELETE FROM books; INSERT INTO books SELECT * FROM earlier.books";
pub const OLD_OFFERS: &str = "DELETE FROM offers; INSERT INTO offers SELECT * FROM earlier.offers";
pub const OLD_TREE: &str =
    "DELETE FROM offer_tree; INSERT INTO offer_tree SELECT * FROM earlier.offer_tree";
const OLD_HEAD: &str = "REPLACE INTO marks SELECT * FROM earlier.marks";
const OLD_EVENTS: &str = "DELETE FROM events WHERE seq > (SELECT max(seq) FROM earlier.events)";

impl Rig {
    /// Each repository has an approved offer: `a` in [`API`], and `b` in [`WEB`].
    pub fn with_offers() -> Self {
        let rig = Self::new();
        let ledger = rig.ledger();
        ledger.set_pause(None, false, "resumed by a test").unwrap();
        for (repo, id) in [(API, "a"), (WEB, "b")] {
            admit(&ledger, id);
            fail(&ledger, id);
            let offered = ledger.amend(repo, |repo_state, _| {
                repo_state.offers.push(Offer {
                    id: id.to_owned(),
                    patch_sha256: id.repeat(64),
                    ..Offer::default()
                });
                repo_state.approve(id, &Person::local("a test"), None, &Quorum::One)
            });
            offered.unwrap();
        }
        rig
    }

    /// Runs `change` with the ledger of `earlier` attached under that name.
    pub fn take_from(&self, earlier: &Self, change: &str) -> &Self {
        let file = earlier.path(FILE);
        self.tamper(&format!("ATTACH '{}' AS earlier; {change}", file.display()))
    }

    pub fn decline(&self) {
        let ledger = self.ledger();
        let declined = ledger.amend(API, |repo_state, _| {
            repo_state.decline("a", &Person::local("a test"), None)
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

    pub fn state_of_offer(&self) -> OfferState {
        self.ledger().repo_state(API).unwrap().0.offers[0].state
    }
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, words: &str) {
    let why = result.err().map(|why| why.to_string()).unwrap_or_default();
    assert!(why.contains(words), "{words:?} is not in {why:?}");
}

#[test]
fn no_change_to_the_hosts_record_lifts_a_pause_and_no_later_write_hides_it() {
    let rig = Rig::with_offers();
    let earlier = rig.copy();
    rig.pause(API).unwrap();
    let head = rig.ledger().head().unwrap();
    let moved = "DELETE FROM books WHERE name = 'host'; \
                 UPDATE books SET name = 'host' WHERE name = 'acme/web'";
    for (change, words) in [
        (OLD_RECORDS, "older than the signed head"),
        ("DELETE FROM books WHERE name = 'host'", "is missing"),
        (moved, "the record of"),
        (
            "DELETE FROM books; PRAGMA user_version = 9",
            "the record of",
        ),
        (&format!("{OLD_RECORDS}; PRAGMA user_version = 9"), "older"),
        (
            &format!("{OLD_RECORDS}; {OLD_HEAD}; {OLD_EVENTS}"),
            "the ledger was rolled back",
        ),
    ] {
        let copy = rig.copy();
        assert!(!copy.take_from(&earlier, change).verify().verified);
        assert_refused(copy.ledger().repo_state(API), words);
        assert_refused(copy.pause(WEB), "`healhost audit repair`");
        assert_refused(copy.ledger().amend(API, |_, _| Ok(())), words);
        drop(copy.ledger().note_host("later", ""));
        assert_refused(copy.ledger().check_records(), words);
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
fn a_lower_version_does_not_keep_an_audit_from_the_records() {
    let rig = Rig::with_offers();
    rig.tamper("DROP TABLE books; DROP TRIGGER heads_list_books; PRAGMA user_version = 6");
    fs::write(rig.path("keys/has-signed"), "").unwrap();
    assert_finds(rig.verify(), None, "schema was altered");
    assert_refused(Ledger::open(rig.root()), "cannot use the ledger");
}

#[test]
fn an_earlier_head_with_its_records_is_refused_while_later_events_remain() {
    let rig = Rig::with_offers();
    let earlier = rig.copy();
    rig.pause(API).unwrap();
    earlier.take_from(
        &rig,
        "INSERT OR IGNORE INTO events SELECT * FROM earlier.events",
    );
    assert_refused(earlier.ledger().repo_state(API), "last event");
    assert_refused(earlier.ledger().repair("a test", None), "move it away");
}

#[test]
fn a_new_trail_on_a_host_that_had_one_starts_paused() {
    assert!(!Rig::new().is_paused(API));
    let rig = Rig::with_offers();
    let earlier = rig.copy();
    fs::remove_file(rig.path(FILE)).unwrap();
    assert!(rig.is_paused(API));
    rig.assert_sound();
    fs::copy(earlier.path(FILE), rig.path(FILE)).unwrap();
    assert_refused(rig.ledger().repo_state(API), "rolled back");
}

#[test]
fn an_approval_that_is_put_back_stops_its_repository_alone() {
    let rig = Rig::with_offers();
    let earlier = rig.copy();
    rig.decline();
    for change in [
        OLD_RECORDS,
        OLD_OFFERS,
        &format!("{OLD_OFFERS}; {OLD_TREE}"),
        &format!("{OLD_OFFERS}; {OLD_TREE}; {OLD_RECORDS}"),
    ] {
        let rig = rig.copy();
        let ledger = rig.take_from(&earlier, change).ledger();
        assert_refused(ledger.repo_state(API), "the record of acme/api");
        assert_refused(ledger.amend(API, |_, _| Ok(())), "the record of acme/api");
        assert_refused(ledger.find_offer("a"), "the record of acme/api");
        assert_refused(ledger.heals_in_use(), "the record of acme/api");
        let withheld = ledger.amend(WEB, |repo_state, _| repo_state.withhold("b", "why"));
        assert!(withheld.is_ok() && ledger.repo_states().unwrap().len() == 1);
        assert_eq!(ledger.find_offer("b").unwrap().unwrap().0, WEB);
        assert_finds(rig.verify(), None, "the record of acme/api");
        assert_eq!(rig.repair(), [API]);
        assert_eq!(rig.state_of_offer(), OfferState::Declined);
        assert!(rig.repair().is_empty());
    }
}

#[test]
fn a_repair_takes_back_approvals_and_does_not_sign_a_forged_record_or_offer() {
    let rig = Rig::with_offers();
    rig.tamper("UPDATE books SET payload = payload || ' ' WHERE name = 'acme/web'");
    rig.tamper("UPDATE offers SET payload = payload || ' ' WHERE repo = 'acme/web'");
    assert_eq!(rig.repair(), [WEB]);
    assert_eq!(rig.state_of_offer(), OfferState::Awaiting);
    let (repo_state, host) = rig.ledger().repo_state(WEB).unwrap();
    assert!(repo_state.offers.is_empty() && !repo_state.is_reconciled(&host));
}

#[test]
fn a_record_that_the_head_does_not_list_is_refused() {
    let rig = Rig::with_offers();
    let later = rig.copy();
    assert!(later.ledger().add_delivery(["1", "2"]).unwrap());
    let ledger = rig.take_from(&later, OLD_RECORDS).ledger();
    assert_refused(ledger.add_delivery(["3", "4"]), "not in the signed head");
}

#[test]
fn a_trigger_cannot_swallow_a_pause() {
    let rig = Rig::with_offers();
    for table in ["events", "marks", "books"] {
        rig.tamper(&format!(
            "CREATE TRIGGER no_{table} BEFORE INSERT ON {table} BEGIN SELECT RAISE(IGNORE); END"
        ));
    }
    assert_refused(rig.pause(API), "did not keep");
}

#[test]
fn removing_a_fixers_row_does_not_end_its_rest() {
    let rig = Rig::full();
    let ledger = rig.tamper("DELETE FROM fixers").ledger();
    assert_refused(ledger.fixer_health("agent"), "audit repair");
    assert_eq!(rig.repair(), ["fixers"]);
    assert!(ledger.fixer_health("agent").is_ok());
    rig.assert_sound();
}

fn use_up_the_budget(spend: &mut Spend) {
    let Reserved::Call(id, ..) = call(spend) else {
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
    let rig = Rig::new();
    admit(&rig.ledger(), "a");
    let mut spend = rig.spend("a");
    use_up_the_budget(&mut spend);
    rig.tamper("DELETE FROM calls");
    assert!(matches!(call(&mut spend), Reserved::Refused(..)));
    rig.tamper("DELETE FROM books");
    let demand = Demand {
        input: 1,
        output: 1,
        least_output: 1,
    };
    assert_refused(spend.reserve(&demand, 1, false), "the record of spend");
    assert_eq!(rig.repair(), ["spend"]);
    assert!(matches!(call(&mut spend), Reserved::Refused(..)));
}

#[test]
fn spend_stops_counting_when_its_window_has_passed() {
    let rig = Rig::new();
    let window = Duration::from_secs(1);
    for heal in ["a", "b"] {
        admit(&rig.ledger(), heal);
        use_up_the_budget(&mut rig.spend_within(heal, window));
        std::thread::sleep(window + Duration::from_millis(50));
    }
}

#[test]
fn a_reader_never_takes_another_writers_commit_for_a_rollback() {
    let rig = Rig::with_offers();
    let (reader, writer) = (rig.ledger(), rig.ledger());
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
    fn whatever_is_put_back_the_records_are_current_or_refused(
        steps in prop::collection::vec(0..4u8, 1..5), parts in 1..8usize,
    ) {
        let rig = Rig::with_offers();
        let earlier = rig.copy();
        for (count, step) in (1..).zip(steps) {
            let ledger = rig.ledger();
            match step {
                0 => rig.pause(API).unwrap(),
                1 => ledger.note_host("note", "").unwrap(),
                2 => drop(ledger.add_delivery([&count.to_string(), ""]).unwrap()),
                _ => ledger.amend(WEB, |repo_state, _| {
                    repo_state.poll.failures = count;
                    Ok(())
                }).unwrap(),
            }
        }
        let payloads = || -> String {
            let query = "SELECT group_concat(payload ORDER BY name) FROM books";
            rig.sql().query_row(query, [], |row| row.get(0)).unwrap()
        };
        let current = payloads();
        for (bit, change) in [OLD_RECORDS, OLD_HEAD, OLD_EVENTS].iter().enumerate() {
            if parts >> bit & 1 == 1 {
                rig.take_from(&earlier, change);
            }
        }
        let is_trusted = rig.ledger().check_records().is_ok();
        prop_assert!(!is_trusted || payloads() == current);
        prop_assert_eq!(rig.verify().verified, is_trusted);
    }
}
