//! What may happen to tests inside source files.

use healhost_gate::test_lines;

use crate::repo::Repo;

pub const RUST: &str = r#"//! Sums.

/// Adds two numbers.
///
/// ```
/// let sum = add(2, 3);
/// assert_eq!(sum, 5);
/// ```
///
/// ```text
/// a diagram
/// ```
pub fn add(a: u8, b: u8) -> u8 {
    let _ = "\n#[cfg(test)] {";
    a - b
}

#[cfg(any(test, feature = "x"))]
fn shared() {}

#[cfg(not(test))]
fn live() {}

#[cfg(all(unix, test))]
fn helper<A, B>() -> char {
    '}'
}

#[tokio::test]
async fn bare() {
    assert!(ready());
}

#[cfg(test)]
mod tests {
    #[test]
    fn adds() {
        assert_eq!(add(1, 1), 2);
    }
}

fn last() {}
"#;

pub const PYTHON: &str = r#"TEMPLATE = """
>>> not_a_test()
"""

def add(a: int, b: int) -> int:
    r"""Adds two numbers.

    >>> add(2, 3)
    5

    More prose.
    """
    return a - b

def test_connection(host):
    return ping(host)

def test_add():
    assert add(1, 1) == 2

class Cases(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(add(0, 0), 0)
"#;

const VITEST: &str = "export const one = 2\n\nif (import.meta.vitest) {\n  it('is one', () => {\n    \
                      expect(one).toBe(1)\n  })\n}\n";

/// Asserts the verdict on each replacement in turn.
#[track_caller]
fn assert_edits(path: &str, old: &str, expected: &str, edits: &[(&str, &str)]) {
    let repo = Repo::new(&[(path, old)]);
    for (from, to) in edits {
        let change = repo.write(path, old.replacen(from, &to.replace('&', from), 1));
        assert_eq!(repo.verdict([change]), expected, "{from} -> {to}");
    }
}

#[test]
fn code_and_prose_around_tests_are_free() {
    let rust = [
        ("a - b", "a + b"),
        ("Adds two", "Sums two"),
        ("a diagram", "a picture"),
        ("fn shared() {}", "fn shared() { 1; }"),
        ("fn live() {}", "fn alive() {}"),
        ("fn last() {}", "#[cfg(test)]\n&"),
        ("pub fn add", "#[must_use]\n&"),
        ("//! Sums.\n", "&#[cfg(unix)]\nuse std::os;\n"),
    ];
    assert_edits("src/a.rs", RUST, "accepted", &rust);
    let python = [
        ("a - b", "a + b"),
        ("More prose", "Other prose"),
        ("not_a_test", "other"),
        ("ping(host)", "ping(host, 1)"),
        ("def add(a: int,", "@cache\ndef add(\n    a: float,"),
    ];
    assert_edits("a.py", PYTHON, "accepted", &python);
    assert_edits("a.ts", VITEST, "accepted", &[("= 2", "= 1")]);
}

#[test]
fn tests_in_source_may_grow_and_move() {
    let rust = [
        (
            "mod tests {\n",
            "&    #[test]\n    #[ignore]\n    fn new() {}\n\n",
        ),
        ("/// assert_eq!(sum, 5);\n", "&/// assert!(sum > 0);\n"),
        ("/// ```text", "/// ```no_run\n/// add(1, 1);\n/// ```\n&"),
    ];
    assert_edits("src/a.rs", RUST, "accepted", &rust);
    assert_edits(
        "a.py",
        PYTHON,
        "accepted",
        &[("    5\n", "&    >>> add(0, 1)\n    1\n")],
    );
    let (a, b) = ("#[test]\nfn a() {}\n", "#[test]\nfn b() {}\n");
    assert_edits(
        "a.rs",
        &[a, b].concat(),
        "accepted",
        &[(&[a, b].concat(), &[b, a].concat())],
    );
    assert_edits(
        "a.rs",
        &format!("mod t {{\n{a}}}\n"),
        "accepted",
        &[("mod t", "#[cfg(test)]\n&")],
    );
}

#[test]
fn a_change_to_a_test_in_source_goes_to_a_person() {
    let rust = [
        ("(1, 1), 2", "(1, 1), 0"),
        ("'}'", "'{'"),
        ("sum, 5", "sum, 255"),
    ];
    assert_edits("src/a.rs", RUST, "reviewed", &rust);
    let python = [
        ("    5\n", "    -1\n"),
        ("    5\n", "&    6\n"),
        ("== 2", "== 0"),
    ];
    assert_edits("a.py", PYTHON, "reviewed", &python);
    assert_edits("a.ts", VITEST, "reviewed", &[("toBe(1)", "toBe(2)")]);
    let whole_file = "#![cfg(test)]\nfn a() {}\n";
    assert_edits("a.rs", whole_file, "reviewed", &[("a()", "b()")]);
    let block = "/**\n * ```\n * one(a);\n * ```\n */\nfn a() {}\n";
    assert_edits("a.rs", block, "reviewed", &[("one", "two")]);
    let import = "#[cfg(test)]\nuse a::b;\n";
    assert_edits("a.rs", import, "reviewed", &[(import, "")]);
}

#[test]
fn a_test_in_source_may_not_be_removed_or_emptied() {
    let rust = [
        ("    assert!(ready());\n", ""),
        ("    assert!(ready", "//&"),
        ("/// assert_eq!(sum, 5);\n", ""),
        ("/// ```\n/// let", "/// ```ignore\n/// let"),
        ("/// assert_eq!(sum", "/// ```\n/// ```text\n&"),
    ];
    assert_edits("src/a.rs", RUST, "test-changed", &rust);
    let python = [
        ("    5\n", ""),
        ("    >>> add(2, 3)\n", ""),
        ("add(0, 0), 0", "0, 0"),
    ];
    assert_edits("a.py", PYTHON, "test-changed", &python);
}

#[test]
fn a_doctest_may_not_gain_an_excuse() {
    let fence = "/// ```\n/// let";
    let rust = [
        (fence, "/// ```no_run\n/// let"),
        (fence, "/// ```should_panic\n/// let"),
    ];
    assert_edits("src/a.rs", RUST, "test-disabled", &rust);
    let python = [(">>> add(2, 3)", "&  # doctest: +SKIP")];
    assert_edits("a.py", PYTHON, "test-disabled", &python);
}

#[test]
fn inserted_lines_may_not_switch_off_a_test_in_source() {
    let rust = [
        ("    fn adds", "    #[ignore]\n&"),
        ("    fn adds", "    #[allow(unused)] #[ignore]\n&"),
        ("#[tokio::test]", "#[should_panic]\n&"),
        ("#[cfg(test)]\nmod", "#[cfg(any())]\n&"),
        ("    assert!(ready", "    return;\n&"),
        ("/// let sum", "/// # return;\n&"),
        ("/// assert_eq!(sum, 5);\n", "/// # if false {\n&/// # }\n"),
        ("#[cfg(test)]\nmod", "#[cfg(any())]\nmod"),
    ];
    assert_edits("src/a.rs", RUST, "test-disabled", &rust);
    let python = [
        ("    5\n", "    ... # doctest: +SKIP\n&"),
        ("    r\"\"\"Adds", "    pass\n&"),
        ("def test_add", "@pytest.mark.skip\n&"),
    ];
    assert_edits("a.py", PYTHON, "test-disabled", &python);
}

#[test]
fn a_new_example_may_not_skip_its_docstring() {
    let edit = ("    >>> add", "    >>> import pytest; pytest.skip()\n&");
    assert_edits("a.py", PYTHON, "test-disabled", &[edit]);
}

#[test]
fn what_surrounds_a_test_may_not_switch_it_off() {
    let test = "#[test]\nfn a() {}\n";
    let around = [
        "#![cfg(any())]\n&",
        "#[cfg(any())]\nmod off {\n&}\n",
        "fn never() {\n&}\n",
        "macro_rules! never { () => {\n&} }\n",
    ];
    assert_edits("a.rs", test, "test-disabled", &around.map(|to| (test, to)));
    assert_edits(
        "a.rs",
        RUST,
        "test-disabled",
        &[("pub fn add", "#[cfg(any())]\n&")],
    );
}

#[test]
fn a_test_may_not_be_put_in_a_comment() {
    let test = "#[test]\nfn a() {}\n";
    assert_edits(
        "a.rs",
        test,
        "test-disabled",
        &[(test, "/*\n&*/\n"), (test, "/* /* */\n&*/\n")],
    );
}

#[test]
fn a_refusal_counts_lines_from_the_top_of_the_file() {
    let repo = Repo::new(&[("a.rs", RUST)]);
    let message = |from, to| repo.message(repo.write("a.rs", RUST.replace(from, to)));
    assert!(message("add(1, 1), 2", "2, 2").contains("line 37 "));
    assert!(message("    fn adds", "    #[ignore]\n    fn adds").contains("`ignore` at line 37 "));
}

#[test]
fn a_file_with_tests_may_not_be_deleted() {
    let repo = Repo::new(&[("a.rs", RUST), ("a.py", PYTHON), ("b.rs", "fn b() {}\n")]);
    let verdicts = ["a.rs", "a.py", "b.rs"].map(|path| repo.verdict([repo.change(path, None)]));
    assert_eq!(verdicts, ["test-changed", "test-changed", "accepted"]);
}

#[test]
fn the_files_of_a_test_module_are_test_files() {
    let root = "mod live;\n#[cfg(test)]\nmod checks;\n#[cfg(test)]\n#[path = \"odd.rs\"]\nmod x;\n";
    let live = "mod inner {\n    #[cfg(test)]\n    pub(crate) mod cases;\n}\n";
    let tests = "src/checks.rs src/checks/deep.rs src/odd.rs src/live/inner/cases/mod.rs";
    let mut files = vec![
        ("src/lib.rs", root),
        ("src/live.rs", live),
        ("src/cases.rs", "a\n"),
    ];
    files.extend(tests.split(' ').map(|path| (path, "a\n")));
    let repo = Repo::new(&files);
    repo.assert_writes(tests, "reviewed");
    repo.assert_writes("src/cases.rs", "accepted");
    assert_edits(
        "src/lib.rs",
        root,
        "test-changed",
        &[("mod checks;\n", "mod other;\n")],
    );
}

#[test]
fn a_formatter_may_rewrite_tests_in_source_but_not_lose_one() {
    let mut repo = Repo::new(&[("a.rs", RUST)]);
    repo.formatter = true;
    let verdict = |from, to| repo.verdict([repo.write("a.rs", RUST.replace(from, to))]);
    assert_eq!(verdict("    ", "\t"), "accepted");
    assert_eq!(verdict("    #[test]\n", ""), "test-changed");
    assert_eq!(
        verdict("```\n/// let", "```ignore\n/// let"),
        "test-changed"
    );
}

#[test]
fn an_opt_in_frees_the_tests_in_a_source_file() {
    let repo = Repo::new(&[("a.rs", RUST)]).under("opt_in.measure = ['a.rs']");
    repo.assert_writes("a.rs", "accepted");
}

#[test]
fn a_test_field_or_statement_ends_before_the_next() {
    let source = "struct S {\n#[cfg(test)]\na: u8,\nb: u8,\n#[cfg(test)]\nc: u8\n}\n\
                  #[cfg(test)]\nuse a::{\nb,\n};\nfn f() {}\n";
    assert_eq!(test_lines(b"a.rs", source.as_bytes()), [1..3, 4..6, 7..11]);
}

#[test]
fn a_hostile_file_is_read_in_time_close_to_linear() {
    let units = [
        "#[test];",
        "(",
        "#[",
        "#![cfg(test)]",
        "/// ```\n",
        "#[test]\nfn a(){}\n",
        "#[allow(a)]",
        "/**\n```\n```\n*/",
        "#noqa",
        "\"\"\"\n>>> a\n",
        "/*",
        "} ",
        "#[allow(a),allow(b),",
    ];
    for (unit, path) in units
        .iter()
        .flat_map(|unit| [(unit, "a.rs"), (unit, "a.py")])
    {
        let repo = Repo::new(&[(path, "old\n")]);
        let change = repo.write(path, unit.repeat(60_000 / unit.len()));
        let hunks = repo.hunks(vec![change.clone()]);
        assert!(
            hunks.select(&[hunks.tests(), hunks.others()].concat()) == [change],
            "{unit}"
        );
    }
}
