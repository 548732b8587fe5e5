//! Reads and hashes rows. A heal's are found by column, so that later tables are sealed too.
//!
//! A migration keeps old seals valid as long as it leaves the columns that it adds null, and adds
//! no row to a finished heal. What happens to a heal after its end must be an event.

use super::Fallible;
use crate::format::{Columns, RowHasher, Seal};
use healhost_base::sha256_of_file;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Params, Row};
use serde_json::json;
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

pub const FIXERS: &str = "SELECT * FROM fixers ORDER BY identity";
/// The condition that `id` starts with `?1`, in a form that uses an index.
pub const ID_HAS_PREFIX: &str = "id >= ?1 AND id < ?1 || char(0x10FFFF)";

pub fn select<T>(
    connection: &Connection,
    query: &str,
    keys: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    let mut query = connection.prepare_cached(query)?;
    query.query_map(keys, read)?.collect()
}

pub fn each(
    connection: &Connection,
    query: &str,
    parameters: impl Params,
    mut visit: impl FnMut(Columns) -> Fallible<()>,
) -> Fallible<()> {
    let mut query = connection.prepare_cached(query)?;
    let mut rows = query.query(parameters)?;
    while let Some(row) = rows.next()? {
        let mut columns = Columns::new();
        for (index, name) in row.as_ref().column_names().enumerate() {
            let value = match row.get_ref(index)? {
                ValueRef::Null => continue,
                ValueRef::Integer(number) => number.into(),
                // As text, since JSON libraries do not agree on how to print a fraction.
                ValueRef::Real(number) => json!({"real": number.to_string()}),
                ValueRef::Text(bytes) => match str::from_utf8(bytes) {
                    Ok(text) => text.into(),
                    Err(_) => json!({"text": hex::encode(bytes)}),
                },
                ValueRef::Blob(bytes) => json!({"blob": hex::encode(bytes)}),
            };
            columns.insert(name.to_owned(), value);
        }
        visit(columns)?;
    }
    Ok(())
}

pub fn fixers_digest(connection: &Connection) -> Fallible<String> {
    digest_of(connection, &[FIXERS])
}

/// The digest of the rows that `queries` give, in order.
pub fn digest_of(connection: &Connection, queries: &[&str]) -> Fallible<String> {
    let mut hasher = RowHasher::default();
    for query in queries {
        each(connection, query, [], |columns| {
            hasher.add(columns);
            Ok(())
        })?;
    }
    Ok(hasher.finish())
}

/// `heals`, and each table apart from `events` that has a column `heal` or `vm`.
pub struct Tables(Vec<Table>);

struct Table {
    name: String,
    /// The `FROM` and `WHERE` of the rows of heal `?1`.
    selection: String,
}

impl Tables {
    pub fn find(connection: &Connection) -> Fallible<Self> {
        let query = "SELECT t.name, min(c.name) AS link \
                     FROM sqlite_schema t, pragma_table_info(t.name) c \
                     WHERE t.type = 'table' AND t.name != 'events' \
                     AND (c.name IN ('heal', 'vm') OR (t.name, c.name) = ('heals', 'id')) \
                     GROUP BY t.name ORDER BY link = 'vm', link = 'heal', t.name";
        let mut query = connection.prepare_cached(query)?;
        let tables = query.query_map([], |row| {
            let (name, link): (String, String) = row.try_into()?;
            let filter = match link.as_str() {
                "vm" => "IN (SELECT id FROM vms WHERE heal = ?1)",
                _ => "= ?1",
            };
            let selection = format!("FROM {} WHERE {link} {filter}", quoted(&name));
            Ok(Table { name, selection })
        })?;
        Ok(Self(tables.collect::<rusqlite::Result<_>>()?))
    }

    pub fn each_row(
        &self,
        connection: &Connection,
        heal: &str,
        mut visit: impl FnMut(&str, Columns) -> Fallible<()>,
    ) -> Fallible<()> {
        self.0.iter().try_for_each(|Table { name, selection }| {
            // The head vouches for attempts that were added after their heal was sealed.
            let sealed = if name == "attempts" {
                "AND NOT is_migrated"
            } else {
                ""
            };
            let query = format!("SELECT * {selection} {sealed} ORDER BY rowid");
            each(connection, &query, [heal], |columns| visit(name, columns))
        })
    }

    /// Rows that refer to a VM go first, while the VM still leads to them.
    pub fn delete(&self, connection: &Connection, heal: &str) -> Fallible<()> {
        for Table { selection, .. } in self.0.iter().rev() {
            let mut delete = connection.prepare_cached(&format!("DELETE {selection}"))?;
            delete.execute([heal])?;
        }
        Ok(())
    }

    /// The seal of a finished heal, as JSON.
    pub fn seal(&self, connection: &Connection, root: &Path, heal: &str) -> Fallible<String> {
        let mut tables = BTreeMap::<String, RowHasher>::new();
        self.each_row(connection, heal, |table, columns| {
            tables.entry(table.to_owned()).or_default().add(columns);
            Ok(())
        })?;
        let digests = tables.into_iter().map(|(name, rows)| (name, rows.finish()));
        let mut seal = Seal {
            rows: digests.collect(),
            ..Seal::default()
        };
        let query = "SELECT patch, proof FROM heals WHERE id = ?";
        let (patch, proof): (Option<String>, Option<String>) =
            connection.query_row(query, [heal], |row| row.try_into())?;
        for file in patch.into_iter().chain(proof) {
            match sha256_of_file(&root.join(&file)) {
                Ok(digest) => drop(seal.files.insert(file, digest)),
                // The files of an old heal may have been cleared away before it is sealed.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(format!("cannot read {file}: {error}").into()),
            }
        }
        Ok(serde_json::to_string(&seal)?)
    }
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
