use super::*;
use crate::StateDir;
use crate::db::{Pruned, Retention};
use jiff::Timestamp;
use proptest::prelude::*;

impl Rig {
    /// With no recovery, which would end the running heals.
    fn prune(&self, before: Timestamp, budget_since: Timestamp, is_dry_run: bool) -> Pruned {
        let state = StateDir {
            store: healhost_base::Store::open(self.root()).unwrap(),
            ledger: self.ledger(),
        };
        let retention = Retention {
            before,
            budget_since,
        };
        state.prune(&retention, is_dry_run).unwrap()
    }
}

/// Later than every event so far, and no later than the next.
fn moment() -> Timestamp {
    std::thread::sleep(Duration::from_millis(2));
    Timestamp::now()
}

#[test]
fn old_heals_go_with_their_files_and_the_rest_verifies() {
    let rig = Rig::full();
    let head = rig.ledger().head().unwrap();
    rig.ledger().note_host("resumed", "").unwrap();
    let cut = moment();
    admit(&rig.ledger(), "b");
    rig.heal(&rig.ledger(), "b");

    let before = rig.export();
    assert_eq!(rig.prune(cut, cut, true).heals, [OLD, "a"]);
    assert!(rig.export() == before && rig.path("heals/a").exists());

    assert_eq!(rig.prune(cut, cut, false).events, 20);
    assert!(!rig.path("heals/a").exists() && rig.path("heals/b").exists());
    let all = rig.assert_sound();
    assert_eq!((all.pruned_through, all.events), (Some(20), 9));
    let report = rig.audit(Some(&head)).ledger(true).unwrap();
    assert_eq!(report.summary.given_head, Some(GivenHead::Pruned));
    assert!(rig.sql().execute_batch("DELETE FROM events").is_err());

    let before = rig.export();
    assert_eq!(rig.prune(cut, cut, false).events, 0);
    assert_eq!(rig.export(), before);
}

#[test]
fn a_heal_stays_whole_while_it_runs_has_later_events_or_counts_against_the_budget() {
    let rig = Rig::unsigned();
    let (ledger, window) = (rig.ledger(), moment());
    for id in ["running", "merged", "spender"] {
        admit(&ledger, id);
    }
    rig.fill(&ledger, "spender");
    fail(&ledger, "spender");
    fail(&ledger, "merged");
    let cut = moment();
    ledger.note("merged", "merged", "").unwrap();

    let pruned = rig.prune(cut, window, false);
    assert_eq!((pruned.heals, pruned.kept_events), (vec![OLD.into()], 5));
    fail(&ledger, "running");
    assert_eq!(rig.assert_sound().sealed_heals, 3);
    let change = "DELETE FROM events WHERE seq = 11";
    assert_finds(rig.copy().tamper(change).verify(), Some(11), "is missing");
}

#[test]
fn a_checkpoint_excuses_only_what_it_covers() {
    let rig = Rig::full();
    let cut = moment();
    rig.ledger().note_host("resumed", "").unwrap();
    rig.prune(cut, cut, false);
    for (change, event, words) in [
        ("DELETE FROM events WHERE seq = 20", Some(20), "is missing"),
        (
            "DELETE FROM marks WHERE name = 'checkpoint'",
            Some(1),
            "is missing",
        ),
        (
            "UPDATE marks SET payload = replace(payload, ':19,', ':20,')",
            None,
            "checkpoint cannot",
        ),
    ] {
        assert_finds(rig.copy().tamper(change).verify(), event, words);
    }
}

#[test]
fn a_later_checkpoint_cannot_be_put_under_an_earlier_head() {
    let rig = Rig::full();
    let (cut, later) = (moment(), rig.copy());
    let export = rig.export();
    later.prune(cut, cut, false);
    let checkpoint = later.export().lines().next().unwrap().to_owned();
    let end: Vec<_> = export.lines().rev().take(2).collect();
    let forged = format!("{checkpoint}\n{}\n{}\n", end[1], end[0]);
    assert_finds(rig.verify_export(forged), None, "checkpoint is not the one");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, ..crate::seeded() })]

    #[test]
    fn any_history_of_heals_and_prunings_verifies(
        steps in prop::collection::vec((0..6u8, 0..32usize), 1..24),
    ) {
        let rig = Rig::new();
        let (ledger, mut moments) = (rig.ledger(), vec![moment()]);
        for (number, (step, choice)) in steps.into_iter().enumerate() {
            let heals = ledger.records("").unwrap();
            let heal = heals.get(choice % heals.len().max(1));
            match (step, heal.map(|heal| (heal.id.as_deref().unwrap(), heal.outcome))) {
                (0, _) => drop(rig.prune(moments[choice % moments.len()], moment(), false)),
                (1, _) => ledger.note_host("paused", "").unwrap(),
                (2 | 3, Some((id, None))) => fail(&ledger, id),
                (2, Some((id, _))) => ledger.note(id, "merged", "").unwrap(),
                _ => admit(&ledger, &format!("{number:02}")),
            }
            moments.push(moment());
            prop_assert_eq!(rig.verify().problem, None);
        }
        rig.assert_sound();
    }
}
