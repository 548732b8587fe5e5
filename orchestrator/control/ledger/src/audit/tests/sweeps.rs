//! One changed byte at a time. `HEALHOST_TEST_STRIDE=1` tries every byte.

use super::*;

fn positions(length: usize, usual_stride: usize) -> impl Iterator<Item = usize> {
    let stride = std::env::var("HEALHOST_TEST_STRIDE");
    (0..length).step_by(stride.map_or(usual_stride, |stride| stride.parse().unwrap()))
}

fn changed(bytes: &[u8], at: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[at] ^= 1 << (at % 8);
    bytes
}

#[test]
fn one_changed_byte_of_an_export_is_found() {
    let rig = Rig::full();
    let export = rig.export().into_bytes();
    for at in positions(export.len(), 23) {
        assert!(!rig.verify_export(changed(&export, at)).verified, "{at}");
    }
    println!("an export of {} bytes", export.len());
}

#[test]
fn a_line_that_is_dropped_repeated_or_respelled_is_found() {
    let rig = Rig::full();
    let export = rig.export();
    for line in export.split_inclusive('\n') {
        for other in [String::new(), line.repeat(2), format!(" {line}")] {
            let report = rig.verify_export(export.replacen(line, &other, 1));
            assert!(!report.verified, "{other}");
        }
    }
}

/// All that a query can tell, read without the code under test.
fn meaning(rig: &Rig) -> rusqlite::Result<Vec<Vec<rusqlite::types::Value>>> {
    let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY;
    let ledger = Connection::open_with_flags(rig.path(FILE), flags)?;
    let mut queries: Vec<String> = ledger
        .prepare("SELECT 'SELECT * FROM ' || name FROM sqlite_schema WHERE type = 'table'")?
        .query_map([], |row| row.get(0))?
        .collect::<rusqlite::Result<_>>()?;
    queries.push("SELECT type, name, sql FROM sqlite_schema".to_owned());
    let mut rows = Vec::new();
    for query in queries {
        let mut query = ledger.prepare(&query)?;
        let columns = 0..query.column_count();
        for row in query.query_map([], |row| columns.clone().map(|n| row.get(n)).collect())? {
            rows.push(row?);
        }
    }
    Ok(rows)
}

#[test]
fn one_changed_byte_of_the_ledger_is_found_or_changes_nothing() {
    let rig = Rig::full();
    let (file, before) = (fs::read(rig.path(FILE)).unwrap(), meaning(&rig).unwrap());
    let (mut found, mut idle) = (0, 0);
    for at in positions(file.len(), 211) {
        fs::write(rig.path(FILE), changed(&file, at)).unwrap();
        if rig.verify().verified {
            assert!(meaning(&rig).is_ok_and(|after| after == before), "{at}");
            idle += 1;
        } else {
            found += 1;
        }
    }
    println!(
        "of {} bytes, {found} changes were found and {idle} meant nothing",
        file.len()
    );
    assert!(found > 0 && idle > 0);
}

#[test]
fn a_column_name_that_is_not_text_is_a_finding() {
    let rig = Rig::full();
    let mut file = fs::read(rig.path(FILE)).unwrap();
    for at in Vec::from_iter(memchr::memmem::find_iter(&file, "ready_ms")) {
        file[at] ^= 0x80;
    }
    fs::write(rig.path(FILE), file).unwrap();
    assert_finds(rig.verify(), None, "damaged");
}
