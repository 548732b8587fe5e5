//! The spellings with which common test frameworks declare, skip and stop tests.
//!
//! All functions take code without comments and strings.

/// Parts of a decorator's name, in lower case, that excuse what it decorates.
const DECORATORS: &[&str] = &[
    "skip",
    "xfail",
    "expectedfailure",
    "ignore",
    "disabled",
    "enabledif",
    "enabledon",
    "should_panic",
    "cfg",
    "fixture",
];

/// These skip the rest of the function or file that they stand in.
const SKIPS: &str = "pytest.skip pytest.xfail importorskip mark.skip mark.skipif mark.xfail \
    skipTest SkipTest __test__ __unittest_skip__ load_tests t.Skip t.Skipf t.SkipNow this.skip \
    t.skip t.todo ctx.skip GTEST_SKIP assumeTrue assumeFalse assumeThat Assert.Ignore \
    Assert.Pass Assert.Inconclusive markTestSkipped markTestIncomplete XCTSkip XCTSkipIf \
    XCTSkipUnless skip_all";

/// These leave it, when they start a statement.
const JUMPS: &[&str] = &["return", "skip", "pending"];

/// These reach every test of the file, wherever they stand.
const FILE_WIDE: &[&str] = &["//go:build", "#![cfg(", "#if 0", "=begin", "__END__"];

/// These reach the tests of other files too.
const RUN_WIDE: &str = "os._exit pytest.exit it.only test.only describe.only context.only \
    suite.only fdescribe";

/// What runs before every test, in lower case.
const HOOKS: &[&str] = &["setup", "set_up", "before", "testmain", "pytestmark"];

const CONTROL: &str = "if elif else unless for while loop try except catch finally with match \
    switch case when then do";

fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub(super) fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c| !is_name_character(c))
        .filter(|word| !word.is_empty())
}

/// What follows each use of `name` as a whole word.
fn uses<'a>(code: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    code.match_indices(name)
        .filter(|(at, _)| !code[..*at].ends_with(is_name_character))
        .map(|(at, _)| &code[at + name.len()..])
        .filter(|rest| !rest.starts_with(is_name_character))
}

fn first_used(code: &str, names: &'static str) -> Option<&'static str> {
    let mut names = names.split_whitespace();
    names.find(|name| code.contains(name) && uses(code, name).next().is_some())
}

pub(super) fn excusing_decorator(code: &str) -> Option<&'static str> {
    // One line may hold several of Rust's attributes.
    let names = code.split("#[").filter_map(|one| one.split('(').next());
    let name = names.collect::<String>().to_lowercase();
    let name = name.replace("usefixtures", "");
    DECORATORS.iter().copied().find(|part| name.contains(part))
}

/// A skip or an early exit.
pub(super) fn skip(code: &str) -> Option<&'static str> {
    first_used(code, SKIPS)
        .or_else(|| jump(code))
        .or_else(|| exits_quietly(code).then_some("exit"))
}

fn jump(code: &str) -> Option<&'static str> {
    let follows = |operator| code.contains(operator);
    let is_conditional = is_control(code) || ["||", "&&", " else "].into_iter().any(follows);
    // A shell function reports a failure with `|| return 1`.
    let leaves = |rest: &str| {
        !(rest.trim_start().starts_with(['=', ':', '.', ',']) || (follows("||") && fails(rest)))
    };
    let mut jumps = JUMPS.iter().copied();
    jumps.find(|jump| (is_conditional || code.starts_with(jump)) && uses(code, jump).any(leaves))
}

fn exits_quietly(code: &str) -> bool {
    let is_call = |rest: &str| {
        let rest = rest.trim_start();
        rest.is_empty() || rest.starts_with(|c: char| c.is_ascii_digit() || "($\";".contains(c))
    };
    let mut exits = ["exit", "Exit", "SystemExit", "quit"].into_iter();
    !code.contains("raises(") && exits.any(|exit| uses(code, exit).any(|r| is_call(r) && !fails(r)))
}

/// Whether the argument is a failing status. Test harnesses take 77 for "skipped".
fn fails(argument: &str) -> bool {
    let argument = argument.trim_start_matches([' ', '(']);
    let digits = argument.split(|c: char| !c.is_ascii_digit()).next();
    let status = digits.and_then(|digits| digits.parse::<u8>().ok());
    status.is_some_and(|status| status != 0 && status != 77)
}

pub(super) fn file_wide(code: &str) -> Option<&'static str> {
    let marker = FILE_WIDE.iter().copied().find(|m| code.starts_with(m));
    marker.or_else(|| run_wide(code))
}

pub(super) fn run_wide(code: &str) -> Option<&'static str> {
    first_used(code, RUN_WIDE).or(code.contains("os.Exit(0)").then_some("os.Exit"))
}

pub(super) fn is_hook(code: &str) -> bool {
    let mut names = words(code).take(4).map(str::to_lowercase);
    code.contains("autouse") || names.any(|name| HOOKS.iter().any(|hook| name.starts_with(hook)))
}

/// Whether the line opens a branch or loop. Python's `__main__` block counts as a function.
pub(super) fn is_control(code: &str) -> bool {
    let first = words(code).next();
    CONTROL.split_whitespace().any(|word| Some(word) == first) && !code.contains("__name__ ==")
}

/// The test that the line defines, assigns or deletes, in a language where the last one wins.
pub(super) fn bound_test(code: &str) -> Option<&str> {
    let mut words = words(code).skip_while(|&word| word == "async");
    let name = match words.next()? {
        "def" | "class" | "function" | "del" => words.next()?,
        name => {
            let rest = code.strip_prefix(name)?.trim_start();
            (rest.starts_with("= None") || rest.starts_with("= lambda") || rest == "() {")
                .then_some(name)?
        }
    };
    name.to_lowercase().starts_with("test").then_some(name)
}

/// A number that falls when a test is deleted, and that no change of layout moves.
pub(super) fn count_tests(code: &str) -> usize {
    let declares = |pair: &[&str]| match pair {
        ["def" | "fn" | "func" | "function" | "void", name] => {
            name.to_lowercase().starts_with("test")
        }
        _ => false,
    };
    let is_marker =
        |word: &str| matches!(word, "it" | "test" | "Test" | "TEST" | "TEST_F" | "Fact");
    let words: Vec<&str> = words(code).collect();
    words.windows(2).filter(|pair| declares(pair)).count()
        + words.iter().filter(|word| is_marker(word)).count()
}
