//! The report, for a terminal.

use super::Report;
use super::sheets::{self, Column, Sheet};

const WIDTH: usize = 100;
/// What the last column keeps, however wide the others are.
const NARROWEST: usize = 12;

impl Report {
    /// Plain text, within 100 columns.
    pub fn to_table(&self, old: Option<&Self>) -> String {
        let warnings = sheets::warnings(self).into_iter();
        let warnings = warnings.map(|(mark, meaning)| hang(&format!("*** {mark}: "), meaning));
        let facts = sheets::facts(self).into_iter();
        let facts = facts.map(|(name, fact)| hang(&format!("{name:7}"), &fact));
        let mut parts: Vec<String> = vec![warnings.collect(), facts.collect()];
        let sheets = [
            sheets::measures,
            sheets::phases,
            sheets::sweep,
            sheets::targets,
        ];
        parts.extend(sheets.map(|sheet| lay_out(&sheet(self))));
        if let Some(comparison) = old.map(|old| self.compare(old)) {
            let differences = sheets::differences(&comparison);
            let differences = (differences.iter()).map(|it| hang("*** NOT LIKE FOR LIKE: ", it));
            let heading = hang("compared with ", &sheets::older(&comparison));
            parts.push(heading + &differences.collect::<String>());
            parts.push(lay_out(&sheets::changes(&comparison)));
        }
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }
}

/// Figures stand to the right, and words in the last column wrap.
fn lay_out(sheet: &Sheet) -> String {
    if sheet.rows.is_empty() {
        return String::new();
    }
    let titles = sheet.columns.iter().map(|it| it.title().to_uppercase());
    let titles: Vec<_> = titles.map(|title| title.replace("MIB", "MiB")).collect();
    let rows = || std::iter::once(&titles).chain(sheet.rows.iter().map(|(_, cells)| cells));
    let width = |at: usize| rows().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..titles.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let mut line = String::new();
        for (at, (cell, column)) in row.iter().zip(sheet.columns).enumerate() {
            let width = widths[at];
            match column {
                Column::Figures(_) => line += &format!("{cell:>width$}  "),
                _ if at + 1 == row.len() => return hang(&line, cell),
                _ => line += &format!("{cell:width$}  "),
            }
        }
        hang(&line, "")
    };
    rows().map(line).collect()
}

/// The text after a label, wrapped so that each line starts where the first does.
fn hang(label: &str, text: &str) -> String {
    let indent = label.chars().count();
    let room = WIDTH.saturating_sub(indent).max(NARROWEST);
    let characters: Vec<_> = text.chars().collect();
    let mut rest = &characters[..];
    let mut lines = label.to_owned();
    while rest.len() > room {
        // A phrase stays whole if it can, and a word otherwise.
        let comma = rest[..=room].windows(2).rposition(|it| it == [',', ' ']);
        let comma = comma.map(|at| at + 1).filter(|at| *at > room / 2);
        let space = comma.or_else(|| rest[..=room].iter().rposition(|it| *it == ' '));
        let (end, next) = space.map_or((room, room), |at| (at, at + 1));
        lines.extend(&rest[..end]);
        lines += &format!("\n{:indent$}", "");
        rest = &rest[next..];
    }
    lines.extend(rest);
    lines.trim_end().to_owned() + "\n"
}
