use super::filing::{MAX_DOCUMENT, MAX_RECEIPTS};
use super::*;
use healhost_config::Signals;
use healhost_domain::intake::{Class, Document, Signal};
use proptest::prelude::*;
use std::collections::BTreeSet;
use tempfile::TempDir;

const CAPS: Signals = Signals {
    new_keys_per_hour: 2,
    most_keys: 3,
    heals_per_day: 1,
    keep_days: 0,
};
const HOUR: i64 = 3600;

fn empty() -> (TempDir, Inbox) {
    let root = tempfile::tempdir().unwrap();
    let inbox = Inbox::open(root.path()).unwrap();
    (inbox.connection.pragma_update(None, "synchronous", "off")).unwrap();
    (root, inbox)
}

fn arrival<'a>(source: &'a str, fingerprint: &'a str, detail: &str) -> Arrival<'a> {
    let signal = Signal {
        detail: detail.to_owned(),
        ..Signal::default()
    };
    let document = Document {
        class: Class::Application,
        signals: vec![signal],
        ..Document::default()
    };
    Arrival {
        source,
        repo: "a/b",
        dispatch: None,
        fingerprint,
        document,
    }
}

fn details(inbox: &Inbox, fingerprint: &str) -> Vec<String> {
    let documents = inbox.document(fingerprint).unwrap().into_iter();
    let signals = documents.flat_map(|document| document.signals);
    signals.map(|signal| signal.detail).collect()
}

#[test]
fn a_source_over_a_cap_is_only_counted_and_crowds_out_neither_its_old_keys_nor_another_source() {
    let (_root, inbox) = empty();
    let file = |source, key, now| inbox.file(arrival(source, key, ""), &CAPS, now).unwrap();
    assert_eq!([file("s", "1", 10), file("s", "2", 20)], [Filed::New; 2]);
    assert_eq!(file("s", "3", 30), Filed::Dropped(3580));
    assert_eq!(
        [file("s", "1", 40), file("t", "4", 40)],
        [Filed::Again, Filed::New]
    );
    assert_eq!(file("s", "3", 2 * HOUR), Filed::New);
    assert_eq!(file("s", "5", 4 * HOUR), Filed::Dropped(3600));
    assert_eq!(inbox.dropped(0).unwrap(), [("a/b".into(), "s".into(), 2)]);
}

#[test]
fn what_is_dropped_after_a_days_last_report_is_counted_in_the_next_days() {
    let (_root, inbox) = empty();
    let caps = Signals {
        new_keys_per_hour: 0,
        ..CAPS
    };
    let mut reported = Vec::new();
    for (drops, now) in [
        (2, 9),
        (1, 99),
        (0, 199),
        (4, DAY_SECS),
        (0, DAY_SECS + 9),
        (0, 2 * DAY_SECS),
    ] {
        for _ in 0..drops {
            inbox.file(arrival("s", "1", ""), &caps, now - 1).unwrap();
        }
        reported.push(inbox.dropped(now).unwrap().pop().map(|(.., count)| count));
        inbox.close_triage(now, &BTreeSet::new(), &caps).unwrap();
    }
    assert_eq!(
        reported,
        [Some(2), Some(3), Some(3), Some(4), Some(4), None]
    );
}

#[test]
fn a_later_sender_adds_to_an_alert_and_rewrites_a_dispatch_only_while_that_is_not_in_use() {
    let (_root, inbox) = empty();
    for detail in ["first", "second", "third"] {
        inbox.file(arrival("s", "alert", detail), &CAPS, 0).unwrap();
        let mut dispatch = arrival("s", "dispatch", detail);
        dispatch.dispatch = Some(("", detail == "third"));
        inbox.file(dispatch, &CAPS, 0).unwrap();
    }
    assert_eq!(details(&inbox, "alert"), ["first", "third"]);
    assert_eq!(details(&inbox, "dispatch"), ["second"]);
}

#[test]
fn what_comes_while_it_is_weighed_stays_due() {
    let (_root, inbox) = empty();
    for expected in [1, 0] {
        inbox.file(arrival("s", "1", ""), &CAPS, 0).unwrap();
        let mut stored = inbox.due("a/b", 9).unwrap().remove(0);
        if expected == 1 {
            inbox.file(arrival("s", "1", ""), &CAPS, 0).unwrap();
        }
        stored.is_due = false;
        inbox.settle(&stored).unwrap();
        assert_eq!(inbox.due("a/b", 9).unwrap().len(), expected);
    }
}

#[test]
fn a_signal_goes_from_the_disk_after_its_triage_unless_it_is_needed_or_retained() {
    for (keep_days, in_use, stays) in [(0, "", false), (0, "1", true), (9, "", true)] {
        let ((root, inbox), caps) = (empty(), Signals { keep_days, ..CAPS });
        inbox
            .file(arrival("s", "1", "a customer's name"), &caps, 0)
            .unwrap();
        let close = |now| {
            inbox
                .close_triage(now, &[in_use.into()].into(), &caps)
                .unwrap()
        };
        // The host was down for days, and no report has had it.
        close(3 * DAY_SECS);
        assert_eq!(inbox.of_today(3 * DAY_SECS).unwrap().len(), 1);
        close(4 * DAY_SECS);
        assert_eq!(inbox.of_today(4 * DAY_SECS).unwrap().len(), 0);
        let files = root.path().read_dir().unwrap().flatten();
        let bytes: Vec<_> = files
            .flat_map(|file| std::fs::read(file.path()).unwrap())
            .collect();
        assert_eq!(String::from_utf8_lossy(&bytes).contains("customer"), stays);
    }
}

#[test]
fn a_document_and_the_receipts_have_a_largest_size() {
    let (_root, inbox) = empty();
    let mut large = arrival("s", "1", &"😀".repeat(2000));
    large.document.signals = vec![large.document.signals[0].clone(); 50];
    inbox.file(large, &CAPS, 0).unwrap();
    let kept = details(&inbox, "1");
    assert!(kept.len() > 9 && kept.concat().len() < MAX_DOCUMENT);
    inbox.add_receipt("other", ("t", ""), "", 0).unwrap();
    let add = |id: i64| inbox.add_receipt(&id.to_string(), ("s", ""), "", 1);
    inbox
        .together(|| (0..=MAX_RECEIPTS).try_for_each(add))
        .unwrap();
    let known = ["0", "1", "other"].map(|id| inbox.has_answered(id, 9, 2).unwrap());
    assert_eq!(
        (known, inbox.has_answered("1", 9, 10).unwrap()),
        ([false, true, true], false)
    );
}

#[test]
fn a_collector_has_one_turn_in_its_interval_even_if_the_clock_goes_back() {
    let (root, inbox) = empty();
    let turns = [1000, 1059, 1060, 1060, 0].map(|now| inbox.take_turn("c", 60, now).unwrap());
    assert_eq!(turns, [true, false, true, false, true]);
    inbox
        .connection
        .pragma_update(None, "user_version", 2)
        .unwrap();
    assert!(Inbox::open(root.path()).is_err_and(|why| why.to_string().contains("newer")));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20, ..crate::seeded() })]

    #[test]
    fn no_order_of_keys_and_times_passes_a_cap(steps in prop::collection::vec((0..9_u8, 0..5_u32), 0..60)) {
        let ((_root, inbox), caps) = (empty(), Signals { keep_days: 5, ..CAPS });
        let (mut now, mut new) = (0, Vec::new());
        for (key, pause) in steps {
            now += 20_i64.pow(pause);
            if inbox.file(arrival("s", &key.to_string(), ""), &caps, now).unwrap() == Filed::New {
                new.push(now);
            }
            inbox.close_triage(now + 1, &BTreeSet::new(), &caps).unwrap();
            prop_assert!(new.iter().filter(|at| **at > now - HOUR).count() <= 2);
            prop_assert!(inbox.due("a/b", 99).unwrap().len() <= 3);
        }
    }
}

#[test]
fn a_dispatched_command_with_a_secret_is_neither_kept_nor_run() {
    let (_root, inbox) = empty();
    let mut sent = arrival("s", "1", "");
    sent.document.repro = Some(healhost_domain::intake::Repro {
        command: Some("DB_PASS=Xk4v9Qw2zR make".to_owned()),
        ..Default::default()
    });
    let original = sent.document.clone();
    inbox.file(sent, &CAPS, 0).unwrap();
    let kept = inbox.document("1").unwrap().unwrap();
    assert_eq!(kept.command(), Some("DB_PASS=[redacted] make"));
    let table = "name = 'a/b'\ncheck = [{name = 'a', run = 'x', runs_any_command = true}]";
    let repo: healhost_config::Repo = toml::from_str(table).unwrap();
    for document in [original, kept] {
        let refusal = repo.check_for_report(&document, None).unwrap_err();
        assert!(refusal.contains("holds a secret"));
    }
}
