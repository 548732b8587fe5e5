//! The import statements of a test file, in any language.

use std::collections::HashSet;
use std::ops::Range;

use super::tokens::{Kind, Token, on_lines, statement};

const KEYWORDS: &str = "import from use using require require_relative alias";

/// The lines of each import statement, in order.
pub(super) fn find(tokens: &[Token]) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for line in tokens.chunk_by(|a, b| a.line == b.line) {
        let number = line[0].line;
        let skipped = usize::from(matches!(line[0].kind, Kind::Break(_)) || line[0].is("pub"));
        if !line.get(skipped).is_some_and(may_start_import) || contain(&found, number) {
            continue;
        }
        let rest = &tokens[tokens.partition_point(|token| token.line < number) + skipped..];
        let statement = statement(rest);
        let last = statement.last().map_or(number, |token| token.line);
        let beside = rest[statement.len()..].iter();
        let mut beside = beside.take_while(|token| token.line == last);
        if is_import(statement) && beside.all(|token| token.is(";") || token.kind == Kind::Comment)
        {
            found.push(number..last + 1);
        }
    }
    found
}

pub(super) fn contain(imports: &[Range<usize>], line: usize) -> bool {
    let next = imports.get(imports.partition_point(|import| import.end <= line));
    next.is_some_and(|import| import.contains(&line))
}

fn may_start_import(token: &Token) -> bool {
    token.is(KEYWORDS) || token.is("const let var")
}

fn is_import(statement: &[Token]) -> bool {
    match statement {
        [first, .., require, _, _, _] if first.is("const let var") => require.is("require"),
        [first, ..] if first.is("from") => statement.iter().any(|token| token.is("import")),
        [first, second, ..] if first.is("import") => !second.is("."),
        [first, second, ..] => first.is(KEYWORDS) && second.is_operand() && !second.is("var"),
        _ => false,
    }
}

/// What the statements import, in a form that does not depend on their order or that of their names.
pub(super) fn sorted(tokens: &[Token], imports: &[Range<usize>]) -> Vec<Vec<String>> {
    let names = |lines: &Range<usize>| {
        let statement = &tokens[on_lines(tokens, lines)];
        let parts = statement.split(|token| token.is(", ( ) { } ; import"));
        let text = |part: &[Token]| part.iter().map(|token| &*token.text).collect::<String>();
        let mut names: Vec<String> = parts.map(text).filter(|name| !name.is_empty()).collect();
        names.sort();
        names
    };
    let mut statements: Vec<_> = imports.iter().map(names).collect();
    statements.sort();
    statements
}

/// Whether `new` imports all that `old` does, and more.
pub(super) fn gains_names(old: &[Token], new: &[Token]) -> bool {
    let commas = |tokens: &[Token]| tokens.iter().filter(|token| token.is(",")).count();
    let names: HashSet<_> = new.iter().map(|token| &token.text).collect();
    let mut operands = old.iter().filter(|token| token.is_operand());
    commas(new) > commas(old) && operands.all(|token| names.contains(&token.text))
}
