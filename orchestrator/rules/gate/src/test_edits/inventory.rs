//! The tests of a file, with the things that a patch may not reduce in each: statements, assertions
//! and cases.

use std::collections::HashSet;
use std::ops::Range;

use super::cases::Cases;
use super::language::Language;
use super::outline::{Line, outline};
use super::tokens::{Kind, Token, on_lines, tokens};
use super::{assertions, imports, markers};

pub(super) struct Inventory {
    pub tests: Vec<Test>,
    /// Everything outside the tests. In a script of assertions, that is the test.
    pub rest: Test,
}

#[derive(Default)]
pub(super) struct Test {
    pub name: String,
    /// Counted from zero.
    pub line: usize,
    /// The names and literals under its first line.
    pub body: HashSet<String>,
    /// Lines that do something.
    pub statements: usize,
    /// The assertions that can fail.
    pub assertions: usize,
    pub cases: usize,
    pub skips: Vec<Skip>,
}

pub(super) struct Skip {
    pub marker: &'static str,
    /// Skips are compared by this text, so a skip with a wider condition counts as a new one.
    pub spelling: String,
    pub line: usize,
}

/// Where a line stands.
#[derive(Clone, Copy, Default)]
struct Place {
    /// An index into the tests.
    test: Option<usize>,
    /// The line that opens the function around it.
    function: Option<usize>,
    /// It never runs, or its failure is caught.
    is_muted: bool,
}

impl Inventory {
    /// Skips on the `ignored` lines are left out.
    pub fn of(language: Language, source: &str, ignored: &[Range<usize>]) -> Inventory {
        let code = language.code(source);
        let lines = outline(language, source, &code);
        let tokens = tokens(language, source);
        let import_lines = imports::find(&tokens);
        let tokens_of = |line: &Line| on_lines(&tokens, &(line.number..line.number + 1));
        let (mut tests, places) = find_tests(language, &lines, |line| &tokens[tokens_of(line)]);
        let names: HashSet<String> = tests.iter().map(|test| test.name.clone()).collect();
        let cases = Cases::of(language, &lines);
        let mut rest = Test::default();
        for (line, place) in lines.iter().zip(places) {
            if imports::contain(&import_lines, line.number) {
                continue;
            }
            let test = place.test.map_or(&mut rest, |index| &mut tests[index]);
            let range = tokens_of(line);
            let own = &tokens[range.clone()];
            let is_first = place.test.is_some() && line.number == test.line;
            let operands = own.iter().filter(|token| token.is_operand());
            if !is_first && line.decorates.is_none() {
                (test.body).extend(operands.map(|token| token.text.to_string()));
                test.statements += usize::from(markers::does_something(line.code));
            } else if is_first && markers::holds_its_body(line.code) {
                let body = operands.skip_while(|token| token.text != test.name).skip(1);
                test.body.extend(body.map(|token| token.text.to_string()));
                test.statements += 1;
            }
            if !place.is_muted {
                test.assertions += assertions::count(language, &tokens, range.clone(), &names);
                test.cases += cases.count(line, &tokens[range.start..]);
            }
            // A `return` in a helper or a closure does not leave a test.
            let function = place.function.map(|index| lines[index].number);
            let can_leave = is_first || function == place.test.map(|_| test.line);
            if !imports::contain(ignored, line.number) {
                test.skips.extend(skip(line, own, can_leave));
            }
        }
        Inventory { tests, rest }
    }
}

fn find_tests<'t>(
    language: Language,
    lines: &[Line],
    tokens_of: impl Fn(&Line) -> &'t [Token<'t>],
) -> (Vec<Test>, Vec<Place>) {
    let attributes = lines.iter().filter(|l| markers::is_test_attribute(l.code));
    let marked: HashSet<usize> = attributes.filter_map(|line| line.decorates).collect();
    let each = |holds: fn(&str) -> bool| Vec::from_iter(lines.iter().map(|line| holds(line.code)));
    let is_control = each(markers::is_control);
    let is_test_class = each(markers::is_test_class);
    let mut mutes = each(markers::mutes);
    let mut open_tries = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        match markers::words(line.code).next() {
            Some("try" | "begin") => open_tries.push(index),
            Some("except" | "catch" | "rescue") => {
                open_tries.pop().into_iter().for_each(|at| mutes[at] = true);
            }
            _ => {}
        }
    }
    let mut tests = Vec::new();
    let mut places = Vec::<Place>::new();
    for (index, line) in lines.iter().enumerate() {
        let mut place = line.parent.map_or(Place::default(), |parent| Place {
            test: places[parent].test,
            function: if is_control[parent] {
                places[parent].function
            } else {
                Some(parent)
            },
            is_muted: places[parent].is_muted,
        });
        place.is_muted |= mutes[index];
        let is_collected = language != Language::Python
            || (place.function).is_none_or(|outer| is_test_class[outer]);
        if place.test.is_none()
            && is_collected
            && let Some(name) = test_name(line, tokens_of(line), marked.contains(&index))
        {
            place.test = Some(tests.len());
            tests.push(Test {
                name,
                line: line.number,
                ..Test::default()
            });
        }
        places.push(place);
    }
    // A decorator comes before its test, and may go on for several lines.
    for (index, line) in lines.iter().enumerate() {
        let owner = line.decorates.or(line.parent);
        places[index].test = (places[index].test).or(owner.and_then(|owner| places[owner].test));
    }
    (tests, places)
}

/// The name of the test that starts on this line. `is_marked` says that an attribute makes it one.
fn test_name(line: &Line, tokens: &[Token], is_marked: bool) -> Option<String> {
    if line.decorates.is_some() {
        return None;
    }
    if markers::is_test_call(line.code) {
        let title = tokens.iter().find(|token| token.kind == Kind::String);
        return Some(title.map_or(line.text, |title| &title.text).to_owned());
    }
    let is_marked = is_marked || markers::is_test_attribute(line.code);
    markers::defined_test(line.code, is_marked).map(str::to_owned)
}

fn skip(line: &Line, tokens: &[Token], can_leave: bool) -> Option<Skip> {
    let decorator = line
        .decorates
        .and_then(|_| markers::excusing_decorator(line.code));
    let marker = (decorator.filter(|marker| *marker != "fixture"))
        .or_else(|| markers::skipped_declaration(line.code))
        .or_else(|| markers::file_wide(line.code))
        .or_else(|| markers::skip(line.code))
        .or(line.code.contains("{ return;").then_some("return"))?;
    let spelling = match marker {
        "return" if !can_leave || line.code.starts_with("return expect(") => return None,
        // The argument of these is an expectation or a result, not a condition, so it is left out.
        "return" | "should_panic" | "exit" => marker.to_owned(),
        _ => {
            let code = tokens.iter().filter(|token| token.kind != Kind::Comment);
            code.map(|token| &*token.text).collect()
        }
    };
    Some(Skip {
        marker,
        spelling,
        line: line.number,
    })
}
