use super::*;
use crate::db::spend::Ending;
use crate::signing::Key;

#[test]
fn an_unsigned_ledger_is_chained_whole_and_marked_as_signed_later() {
    let books = Books::unsigned();
    books.tamper(
        "INSERT INTO heals (id, repo, base, command, incident, state, started_at) \
         VALUES ('killed', '', '', '', '', 'admitted', ''); \
         INSERT INTO events VALUES (10, 'killed', '2025', 'state', 'admitted', '')",
    );
    let told = |books: &Books| -> String {
        let query = "SELECT json_group_array(json_array(seq, heal, at, kind, state, detail)) \
                     FROM events";
        books.sql().query_row(query, [], |row| row.get(0)).unwrap()
    };
    let before = told(&books);
    assert_eq!(books.ledger().record(OLD).unwrap().vms.len(), 5);
    assert_eq!(told(&books), before);

    crate::StateDir::open(books.root()).unwrap();
    let all = books.assert_sound();
    assert_eq!((all.events, all.signed_later), (11, 10));
    assert_eq!((all.sealed_heals, all.files), (2, 2));
}

#[test]
fn an_old_heal_whose_files_were_cleared_away_is_sealed_without_them() {
    let books = Books::unsigned();
    fs::remove_dir_all(books.path("heals")).unwrap();
    books.ledger();
    assert_eq!(books.assert_sound().files, 0);
}

#[test]
fn an_empty_trail_verifies_against_its_own_head() {
    let books = Books::new();
    let head = books.ledger().head().unwrap().to_string().parse().unwrap();
    let report = books.audit(Some(&head)).ledger(true).unwrap();
    assert_eq!(report.summary.given_head, Some(GivenHead::Found));
}

#[test]
fn a_new_nullable_column_or_table_keeps_old_seals_and_is_in_new_ones() {
    let books = Books::full();
    books.tamper(
        "ALTER TABLE vms ADD COLUMN colour TEXT; ALTER TABLE events ADD COLUMN actor TEXT; \
         CREATE TABLE notes (heal TEXT, data BLOB)",
    );
    admit(&books.ledger(), "b");
    books.tamper("INSERT INTO notes VALUES ('b', x'00ff')");
    fail(&books.ledger(), "b");
    assert_eq!(books.verify_export(books.export()).problem, None);
    books.tamper("UPDATE notes SET data = x'01ff'");
    assert_finds(books.verify_export(books.export()), Some(21), "in notes");
}

#[test]
fn a_model_call_that_outlives_its_heal_does_not_break_the_seal() {
    let books = Books::full();
    let mut spend = books.spend("a");
    spend.keep_abandoned().unwrap();
    spend.end(1, &Ending::Released("late".to_owned())).unwrap();
    assert!(matches!(call(&mut spend), Reserved::Refused(..)));
    books.assert_sound();
}

#[test]
fn writers_that_start_at_once_share_one_key_and_one_chain() {
    let books = Books::new();
    let start = std::sync::Barrier::new(4);
    std::thread::scope(|scope| {
        for id in ["a", "b", "c", "d"] {
            let (books, start) = (&books, &start);
            scope.spawn(move || {
                start.wait();
                let ledger = books.ledger();
                admit(&ledger, id);
                books.heal(&ledger, id);
            });
        }
    });
    assert_eq!(books.assert_sound().events, 32);
    assert_eq!(Keyring::of_host(books.root()).unwrap().keys().len(), 1);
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
        let books = Books::full();
        damage(&books.path("keys/host.pem"));
        let refusal = books.ledger().note_host("x", "").unwrap_err().to_string();
        assert!(refusal.contains("proof rotate-key"), "{refusal}");
        books.assert_sound();
        Key::rotate(books.root()).unwrap();
        books.ledger().note_host("x", "").unwrap();
        assert_eq!(books.assert_sound().events, 20);
    }
}
