//! Counts the cases of parametrised and table-driven tests.

use std::collections::HashSet;

use super::language::Language;
use super::markers::words;
use super::outline::Line;
use super::tokens::{Kind, MAX_STATEMENT, Token, is_call, statement};

/// A statement with one of these words runs a test once for each item of a list.
const DRIVERS: &str = "parametrize parameterized params each forEach ValueSource CsvSource";
/// Attributes that each give one case.
const CASE_ATTRIBUTES: &str = "case test_case InlineData TestCase DataRow example";

pub(super) struct Cases<'a> {
    language: Language,
    /// The words of the loops and decorators. A list that is assigned to one is a table of cases.
    tables: HashSet<&'a str>,
}

impl<'a> Cases<'a> {
    pub fn of(language: Language, lines: &[Line<'a>]) -> Self {
        let drives: Vec<bool> = lines.iter().map(is_driver).collect();
        let is_argument = |line: &Line| {
            (line.parent).is_some_and(|parent| drives[parent] && lines[parent].decorates.is_some())
        };
        let mut tables = HashSet::new();
        for (index, line) in lines.iter().enumerate() {
            if drives[index] || is_argument(line) {
                tables.extend(words(line.code));
            }
        }
        Cases { language, tables }
    }

    /// The cases in the statement that starts on `line`, with the first of `tokens`.
    pub fn count(&self, line: &Line, tokens: &[Token]) -> usize {
        let first = words(line.code).next();
        if line.decorates.is_some() && CASE_ATTRIBUTES.split(' ').any(|it| Some(it) == first) {
            return 1;
        }
        let assigned = line.code.split_once('=').and_then(|(left, _)| {
            let is_keyword = |word: &&str| ["let", "mut", "const", "var", "val"].contains(word);
            words(left).find(|word| !is_keyword(word) && !left.contains('('))
        });
        if !is_driver(line) && !assigned.is_some_and(|name| self.tables.contains(name)) {
            return 0;
        }
        let statement = statement(tokens);
        let mut at = 0;
        let mut items = 0;
        for _ in 0..MAX_STATEMENT {
            let Some(token) = statement.get(at) else {
                break;
            };
            let is_attribute = at < 2 && line.decorates.is_some();
            if token.span > 0 && !is_attribute && (token.is("{") || !is_call(statement, at)) {
                // The names that a loop or a callback binds are no cases.
                let binds = statement
                    .get(at + token.span + 1)
                    .is_some_and(|it| it.is("in of ="));
                if !binds && !self.is_body(line, statement, at) {
                    items += token.commas + usize::from(token.span > 1 && !token.is("("));
                }
                at += token.span;
            }
            at += 1;
        }
        items
    }

    /// Whether the bracket at `index` holds the code of a loop or a callback, and not a list.
    fn is_body(&self, line: &Line, statement: &[Token], index: usize) -> bool {
        let rest = statement.iter().skip(index + statement[index].span + 1);
        self.language != Language::Python
            && statement[index].is("{")
            && line.decorates.is_none()
            && is_driver(line)
            && rest.take(4).all(|t| t.is(")") || t.kind == Kind::Comment)
    }
}

fn is_driver(line: &Line) -> bool {
    let is_listed = |word| DRIVERS.split(' ').any(|driver| driver == word);
    let is_loop = matches!(words(line.code).next(), Some("for" | "foreach"));
    let is_call =
        line.decorates.is_some() || line.code.contains("each") || line.code.contains("Each");
    is_loop || (is_call && words(line.code).any(is_listed))
}
