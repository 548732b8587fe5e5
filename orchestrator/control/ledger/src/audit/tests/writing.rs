use super::*;
use crate::db::spend::Ending;
use crate::signing::Key;

#[test]
fn an_unsigned_ledger_is_chained_whole_and_marked_as_signed_later() {
    let rig = Rig::unsigned();
    rig.tamper(
        "INSERT INTO heals (id, repo, base, command, incident, state, started_at) \
         VALUES ('killed', '', '', '', '', 'admitted', ''); \
         INSERT INTO events VALUES (10, 'killed', '2025', 'state', 'admitted', '')",
    );
    let told = |rig: &Rig| -> String {
        let query = "SELECT json_group_array(json_array(seq, heal, at, kind, state, detail)) \
                     FROM events";
        rig.sql().query_row(query, [], |row| row.get(0)).unwrap()
    };
    let before = told(&rig);
    assert_eq!(rig.ledger().record(OLD).unwrap().vms.len(), 5);
    assert_eq!(told(&rig), before);

    crate::StateDir::open(rig.root()).unwrap();
    let all = rig.assert_sound();
    assert_eq!((all.events, all.signed_later), (11, 10));
    assert_eq!((all.sealed_heals, all.files), (2, 2));
}

#[test]
fn an_old_heal_whose_files_were_cleared_away_is_sealed_without_them() {
    let rig = Rig::unsigned();
    fs::remove_dir_all(rig.path("heals")).unwrap();
    rig.ledger();
    assert_eq!(rig.assert_sound().files, 0);
}

#[test]
fn an_empty_trail_verifies_against_its_own_head() {
    let rig = Rig::new();
    let head = rig.ledger().head().unwrap().to_string().parse().unwrap();
    let report = rig.audit(Some(&head)).ledger(true).unwrap();
    assert_eq!(report.summary.given_head, Some(GivenHead::Found));
}

#[test]
fn a_new_nullable_column_or_table_keeps_old_seals_and_is_in_new_ones() {
    let rig = Rig::full();
    rig.tamper(
        "ALTER TABLE vms ADD COLUMN colour TEXT; ALTER TABLE events ADD COLUMN actor TEXT; \
         CREATE TABLE notes (heal TEXT, data BLOB)",
    );
    admit(&rig.ledger(), "b");
    rig.tamper("INSERT INTO notes VALUES ('b', x'00ff')");
    fail(&rig.ledger(), "b");
    assert_eq!(rig.verify_export(rig.export()).problem, None);
    rig.tamper("UPDATE notes SET data = x'01ff'");
    assert_finds(rig.verify_export(rig.export()), Some(21), "in notes");
}

#[test]
fn a_model_call_that_outlives_its_heal_does_not_break_the_seal() {
    let rig = Rig::full();
    let mut spend = rig.spend("a");
    spend.keep_abandoned().unwrap();
    spend.end(1, &Ending::Released("late".to_owned())).unwrap();
    assert!(matches!(call(&mut spend), Reserved::Refused(..)));
    rig.assert_sound();
}

#[test]
fn writers_that_start_at_once_share_one_key_and_one_chain() {
    let rig = Rig::new();
    let start = std::sync::Barrier::new(4);
    std::thread::scope(|scope| {
        for id in ["a", "b", "c", "d"] {
            let (rig, start) = (&rig, &start);
            scope.spawn(move || {
                start.wait();
                let ledger = rig.ledger();
                admit(&ledger, id);
                rig.heal(&ledger, id);
            });
        }
    });
    assert_eq!(rig.assert_sound().events, 32);
    assert_eq!(Keyring::of_host(rig.root()).unwrap().keys().len(), 1);
}

#[test]
fn a_lost_or_damaged_key_stops_writes_until_it_is_rotated() {
    let damages: [fn(&Path); 3] = [
        |key| fs::remove_file(key).unwrap(),
        |key| fs::write(key, "").unwrap(),
        |key| {
            let mut text = fs::read(key).unwrap();
            text[70] = if text[70] == b'A' { b'B' } else { b'A' };
            fs::write(key, text).unwrap();
        },
    ];
    for damage in damages {
        let rig = Rig::full();
        damage(&rig.path("keys/host.pem"));
        let refusal = rig.ledger().note_host("x", "").unwrap_err().to_string();
        assert!(refusal.contains("proof rotate-key"), "{refusal}");
        rig.assert_sound();
        Key::rotate(rig.root()).unwrap();
        rig.ledger().note_host("x", "").unwrap();
        assert_eq!(rig.assert_sound().events, 20);
    }
}
