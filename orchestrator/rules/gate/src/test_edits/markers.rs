//! The spellings with which common test frameworks declare, skip and stop tests.
//!
//! All functions take code without comments and strings.

/// Parts of a decorator's name, in lower case, that skip a test or allow it to fail.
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

/// Calls that skip the rest of the function or file that they are in.
const SKIPS: &str = "pytest.skip pytest.xfail importorskip mark.skip mark.skipif mark.xfail \
    skipTest SkipTest __test__ __unittest_skip__ load_tests t.Skip t.Skipf t.SkipNow this.skip \
    t.skip t.todo ctx.skip GTEST_SKIP assumeTrue assumeFalse assumeThat Assert.Ignore \
    Assert.Pass Assert.Inconclusive markTestSkipped markTestIncomplete XCTSkip XCTSkipIf \
    XCTSkipUnless skip_all";

/// Words that end a test early when they start a statement.
const JUMPS: &[&str] = &["return", "skip", "pending"];

/// Markers that affect every test of the file, wherever they are.
const FILE_WIDE: &[&str] = &["//go:build", "#![cfg(", "#if 0", "=begin", "__END__"];

/// Markers that affect the tests of other files too.
const RUN_WIDE: &str = "os._exit pytest.exit it.only test.only describe.only context.only \
    suite.only fdescribe";

/// What runs before every test, in lower case.
const HOOKS: &[&str] = &["setup", "set_up", "before", "testmain", "pytestmark"];

/// Attributes in lower case that declare a test, beside those that end in `test`.
const TEST_ATTRIBUTES: &str = "fact theory testmethod testcase test_case quickcheck bench";

const TEST_CALLS: &str = "it test specify scenario xit xtest xspecify TEST TEST_F TEST_P TEST_CASE";

/// These declare a test or a group that does not run, or that may fail.
const SKIPPED_DECLARATIONS: &str = "it.skip test.skip describe.skip context.skip suite.skip \
    it.todo test.todo it.failing test.failing it.fails test.fails test.fixme it.skipIf test.skipIf \
    xit xtest xspecify xdescribe xcontext";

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

/// Whether the line starts with an attribute or annotation that makes a function a test.
pub(super) fn is_test_attribute(code: &str) -> bool {
    let name = code.split(['(', ']', ' ']).next().unwrap_or_default();
    let name = words(name).last().unwrap_or_default().to_lowercase();
    code.starts_with(['#', '@', '['])
        && (name.ends_with("test") || TEST_ATTRIBUTES.split(' ').any(|known| known == name))
}

/// Whether the line declares a test by a call or a macro, as in `it("adds", …)`.
pub(super) fn is_test_call(code: &str) -> bool {
    let code = code.trim_start_matches('@').trim_start_matches("Deno.");
    TEST_CALLS.split_whitespace().any(|call| {
        code.strip_prefix(call).is_some_and(|rest| {
            let opens_block = rest.ends_with(" do") || rest.contains('{');
            rest.starts_with(['(', '.']) || (rest.starts_with(' ') && opens_block)
        })
    })
}

/// The test function that the line defines. A Rust module in another file counts as one.
pub(super) fn defined_test(code: &str, has_test_attribute: bool) -> Option<&str> {
    if let Some(module) = code.strip_suffix(';').and_then(|it| it.split_once("mod ")) {
        return Some(module.1);
    }
    let signature = code.rsplit_once("] ").filter(|_| code.starts_with('#'));
    let signature = signature.map_or(code, |(_, rest)| rest).split('(').next()?;
    let names: Vec<&str> = words(signature).collect();
    let is_test = |name: &str| name.to_lowercase().starts_with("test");
    match names[..] {
        [.., name] if has_test_attribute => Some(name),
        ["func", name] if code.contains("testing.") => name.starts_with("Test").then_some(name),
        [.., "def" | "func" | "function" | "void", name] if is_test(name) => Some(name),
        [name] if is_test(name) && code.ends_with("() {") => Some(name),
        _ => None,
    }
}

/// Whether a Python runner may look for tests under this line.
pub(super) fn is_test_class(code: &str) -> bool {
    let has_base = code.contains('(') && !code.contains("()") && !code.contains("(object)");
    code.starts_with("class Test") || (code.starts_with("class ") && has_base)
}

pub(super) fn skipped_declaration(code: &str) -> Option<&'static str> {
    let is_option = is_test_call(code) && (code.contains("skip:") || code.contains("todo:"));
    let is_prefixed = is_test_call(code) && code.contains("DISABLED_");
    first_used(code, SKIPPED_DECLARATIONS).or((is_option || is_prefixed).then_some("skip"))
}

/// Whether the line opens a block that never runs, or whose failures are swallowed.
pub(super) fn mutes(code: &str) -> bool {
    let names: Vec<&str> = words(code).take(8).collect();
    match names[..] {
        ["if" | "while", "False" | "false", ..] | ["if" | "while", "0"] => true,
        ["with", ..] => names.contains(&"suppress") || names.contains(&"AssertionError"),
        _ => false,
    }
}

pub(super) fn does_something(code: &str) -> bool {
    words(code).any(|word| !["pass", "true", "True", "None", "return", "end"].contains(&word))
}

/// Whether the first line of a test is all of it, and more than an empty block.
pub(super) fn holds_its_body(code: &str) -> bool {
    code.ends_with(['}', ')', ';']) && !code.contains("{}")
}
