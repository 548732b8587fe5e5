use super::*;
use crate::db::Trail;

#[test]
fn the_first_altered_or_missing_event_is_named_in_the_ledger_and_in_its_export() {
    let rig = Rig::full();
    rig.assert_sound();
    for (change, event, words) in [
        (
            "UPDATE events SET detail = 'x' WHERE seq IN (4, 12)",
            4,
            "was altered",
        ),
        ("UPDATE events SET signed_at = NULL", 1, "was altered"),
        (
            "UPDATE events SET seal = NULL WHERE seq = 17",
            17,
            "was altered",
        ),
        ("UPDATE events SET keyid = '' WHERE seq = 3", 3, "malformed"),
        ("DELETE FROM events WHERE seq IN (5, 6)", 5, "is missing"),
        ("DELETE FROM events WHERE seq < 10", 1, "is missing"),
        ("DELETE FROM events WHERE seq > 17", 18, "is missing"),
        ("DELETE FROM events; DELETE FROM heals", 1, "is missing"),
        ("DELETE FROM marks", 20, "no signed head"),
        (
            "UPDATE heals SET outcome = 'rejected' WHERE id = 'a'",
            17,
            "in heals",
        ),
        (
            "UPDATE heals SET confidence = 0.8 WHERE id = 'a'",
            17,
            "in heals",
        ),
        ("UPDATE heals SET class = ''", 9, "in heals"),
        ("DELETE FROM heals WHERE id = 'a'", 17, "in heals"),
        ("UPDATE vms SET ready_ms = 0", 9, "in vms"),
        (
            "UPDATE events SET payload = '{}' WHERE seq = 13",
            13,
            "was altered",
        ),
        (
            "UPDATE attempts SET tokens = 7 WHERE heal = 'a'",
            17,
            "in attempts",
        ),
        ("UPDATE attempts SET is_migrated = 1", 17, "in attempts"),
        ("UPDATE calls SET tokens = 0", 17, "in calls"),
        ("UPDATE runs SET green = 1", 17, "in runs"),
        ("DELETE FROM fetches", 17, "in fetches"),
        ("INSERT INTO denied VALUES ('a-1', 'x')", 17, "in denied"),
        (
            "INSERT INTO denied VALUES ('049a30c9d79a-1', 'x')",
            9,
            "added to denied",
        ),
    ] {
        let copy = rig.copy();
        assert_finds(copy.tamper(change).verify(), Some(event), words);
        assert_finds(copy.verify_export(copy.export()), Some(event), words);
    }
}

const FORGED_HEAL: &str = "INSERT INTO heals (id, repo, base, command, incident, state, started_at) \
                           VALUES ('z', '', '', '', '', 'fix', '')";

#[test]
fn changes_outside_events_and_seals_are_found() {
    let rig = Rig::full();
    admit(&rig.ledger(), "running");
    for (change, words) in [
        (FORGED_HEAL, "heal z was added"),
        (
            "UPDATE heals SET state = 'verify' WHERE id = 'running'",
            "its events say",
        ),
        (
            "DELETE FROM heals WHERE id = 'running'",
            "belongs to no heal",
        ),
        (
            "INSERT INTO denied VALUES ('nowhere', 'x')",
            "belongs to no heal",
        ),
        ("UPDATE fixers SET failures = 0", "fixers"),
        (
            "UPDATE marks SET payload = replace(payload, ':20,', ':19,')",
            "head cannot be trusted",
        ),
        (
            "DROP TRIGGER events_never_go",
            "schema was altered, at events_never_go",
        ),
        ("DROP TABLE marks", "damaged"),
        ("PRAGMA application_id = 1", "not a healhost ledger"),
        (
            "PRAGMA ignore_check_constraints = 1; INSERT INTO marks VALUES ('x', '', '', '')",
            "row in marks",
        ),
        (
            "PRAGMA ignore_check_constraints = 1; UPDATE heals SET outcome = 'healed'",
            "row in heals",
        ),
    ] {
        assert_finds(rig.copy().tamper(change).verify(), None, words);
    }
}

#[test]
fn an_altered_or_lost_patch_or_proof_is_found() {
    let rig = Rig::full();
    fs::write(rig.path("heals/a/fix.patch"), "fix.patcH").unwrap();
    assert_finds(rig.verify(), Some(17), "fix.patch was altered");
    fs::remove_file(rig.path(&format!("heals/{OLD}/proof.json"))).unwrap();
    assert_finds(rig.verify(), Some(9), "proof.json is lost");
}

#[test]
fn working_out_the_hash_again_does_not_hide_a_change() {
    let rig = Rig::full();
    let mut hash = String::new();
    let mut rehash = |entry| {
        if let Entry::Event(mut event) = entry
            && event.seq() == Some(12)
        {
            event.set("detail", "x");
            hash = event.hash();
        }
        Ok(())
    };
    Trail::read(rig.root(), |trail| trail.entries(&mut rehash)).unwrap();
    let change = format!("UPDATE events SET detail = 'x', hash = '{hash}' WHERE seq = 12");
    assert_finds(
        rig.tamper(&change).verify(),
        Some(12),
        "signature does not match",
    );
}

#[test]
fn a_return_to_an_earlier_copy_shows_against_a_later_head() {
    let rig = Rig::full();
    let earlier = rig.copy();
    rig.ledger().note_host("resumed", "").unwrap();
    let head = rig.ledger().head().unwrap();
    rig.ledger().note_host("paused", "").unwrap();
    let against = |rig: &Rig| rig.audit(Some(&head)).ledger(true).unwrap();
    assert_eq!(against(&rig).summary.given_head, Some(GivenHead::Found));

    earlier.assert_sound();
    assert_finds(against(&earlier), Some(20), "is missing");
    earlier.ledger().note_host("other", "").unwrap();
    assert_finds(against(&earlier), Some(20), "not the one in the given head");
    assert_finds(against(&Rig::new()), None, "gone");
}

#[test]
fn signed_parts_of_two_histories_cannot_be_joined() {
    let rig = Rig::full();
    let (earlier, fork) = (rig.copy(), rig.copy());
    for (rig, kind) in [(&rig, "one"), (&fork, "other")] {
        rig.ledger().note_host(kind, "").unwrap();
        rig.ledger().note_host(kind, "").unwrap();
    }
    let splice = |from: &Rig, rows: &str| {
        let (copy, from) = (rig.copy(), from.path(FILE));
        let change = format!("ATTACH '{}' AS other; REPLACE INTO {rows}", from.display());
        copy.tamper(&change).verify()
    };
    let event = "events SELECT * FROM other.events WHERE seq = 21";
    assert_finds(splice(&fork, event), Some(21), "another chain");
    let head = "marks SELECT * FROM other.marks";
    assert_finds(
        splice(&fork, head),
        Some(21),
        "not the one in the signed head",
    );
    assert_finds(splice(&earlier, head), Some(20), "after the signed head");
}

#[test]
fn a_writer_does_not_sign_over_a_change() {
    let rig = Rig::full();
    for change in [
        "DELETE FROM events WHERE seq = 19",
        "UPDATE marks SET payload = replace(payload, 'fixers\":\"', 'fixers\":\"0')",
        "DELETE FROM marks",
    ] {
        let copy = rig.copy();
        let refusal = copy.tamper(change).ledger().note_host("x", "").unwrap_err();
        assert!(refusal.to_string().contains("audit verify"), "{refusal}");
    }
    for change in [
        "UPDATE events SET detail = 'x' WHERE seq = 19",
        "UPDATE fixers SET cause = 'x', identity = 'other'",
    ] {
        let copy = rig.copy();
        break_down(&copy.tamper(change).ledger(), "a");
        copy.ledger().note_host("x", "").unwrap();
        assert!(!copy.verify().verified, "{change}");
    }
}

#[test]
fn recovery_does_not_vouch_for_a_forged_or_reopened_heal() {
    let reopen = "UPDATE heals SET state = 'fix', outcome = NULL WHERE id = 'a'";
    for (change, event, words) in [
        (FORGED_HEAL, 20, "never admitted"),
        (reopen, 17, "in heals"),
    ] {
        let rig = Rig::full();
        crate::StateDir::open(rig.tamper(change).root()).unwrap();
        assert_finds(rig.verify(), Some(event), words);
    }
}

#[test]
fn a_ledger_stripped_of_its_signatures_is_not_signed_afresh() {
    let rig = Rig::full();
    let ledger = (rig.tamper("DELETE FROM marks; UPDATE events SET sig = ''")).ledger();
    assert_eq!(ledger.records("").unwrap().len(), 2);
    assert!(ledger.note_host("x", "").is_err());
    assert_finds(rig.verify(), Some(1), "cannot be trusted");
}

#[test]
fn verifying_leaves_the_file_as_it_was() {
    for (rig, words) in [
        (Rig::unsigned(), "before events were signed"),
        (Rig::full(), ""),
    ] {
        let before = fs::read(rig.path(FILE)).unwrap();
        assert!(rig.verify().problem.unwrap_or_default().contains(words));
        assert!(fs::read(rig.path(FILE)).unwrap() == before);
    }
}
