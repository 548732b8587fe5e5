//! Changes to existing tests: which are free, which go to a person, and which are refused.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::embedded::{PYTHON as PYTHON_SOURCE, RUST as RUST_SOURCE};
use crate::properties::{made_of, seeded};
use crate::repo::Repo;

const PYTHON: &str = r#"import pytest
from shop import total

ROWS = [(1, 2, 3), (4, 5, 9)]

def test_sum():
    cart = ['a', 'b']
    assert total(cart) == 190
    assert total([]) == 0

@pytest.mark.parametrize("n", [10, 20])
def test_each(n):
    assert total([n]) == n

class TestRows:
    def test_rows(self):
        for a, b, c in ROWS:
            self.assertEqual(total([a, b]), c)

    def test_runs(self):
        total(None)
"#;

const RUST: &str = "use shop::total;\nuse shop::Cart;\n\n#[test]\nfn sums() {\n    \
    assert_eq!(total(&[1,2]), 4);\n}\n\n#[rstest]\n#[case(1)]\n#[case(2)]\nfn each(#[case] n: u8) {\n    \
    assert!(total(&[n]) > 0);\n}\n";

const JAVASCRIPT: &str = "const { total } = require('shop')\n\ndescribe('total', () => {\n  \
    it('gives 190', () => {\n    expect(total(200)).toBe(190)\n  })\n\n  \
    it.each([1, 2])('keeps %d', n => {\n    expect(total(n)).toBe(n)\n  })\n})\n";

const GO: &str = "package shop\n\nfunc TestTotal(t *testing.T) {\n\trows := []struct{ in, want int }{\n\
    \t\t{200, 190},\n\t\t{50, 50},\n\t}\n\tfor _, row := range rows {\n\
    \t\tif Total(row.in) != row.want {\n\t\t\tt.Errorf(\"wrong\")\n\t\t}\n\t}\n}\n";

const JAVA: &str =
    "class ShopTest {\n  @Test\n  void sums() {\n    assertEquals(190, total(200));\n  }\n}\n";

const SNAPSHOTS: &str = "exports[`a 1`] = `190`;\n\nexports[`b 1`] = `50`;\n";

/// Asserts the verdict on each replacement in turn. In the new text, `§` stands for the old.
#[track_caller]
fn assert_edits(path: &str, old: &str, expected: &str, edits: &[(&str, &str)]) {
    let repo = Repo::new(&[(path, old)]);
    let wrong = edits.iter().filter_map(|(from, to)| {
        let change = repo.write(path, old.replacen(from, &to.replace('§', from), 1));
        let verdict = repo.verdict([change]);
        (verdict != expected).then(|| format!("{from:?} -> {to:?} is {verdict}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

fn clauses(path: &str, old: &str, new: &str) -> Vec<String> {
    let repo = Repo::new(&[(path, old)]);
    let accepted = repo.judge(vec![repo.write(path, new)]).expect(path);
    let changes = accepted.test_changes().iter();
    changes.map(ToString::to_string).collect()
}

/// The file as it is when the check runs without the additions to tests.
fn without_additions(path: &str, old: &str, new: &str) -> String {
    let repo = Repo::new(&[(path, old)]);
    let hunks = repo.hunks(vec![repo.write(path, new)]);
    let rest = hunks.select(&hunks.others());
    let Some(new) = rest.first().and_then(|change| change.new.clone()) else {
        return old.to_owned();
    };
    repo.judge(rest).expect("the rest passes the gate alone");
    String::from_utf8_lossy(&new.content).into()
}

#[test]
fn a_changed_expectation_is_listed_with_its_old_and_new_text() {
    assert_eq!(
        clauses("test_a.py", PYTHON, &PYTHON.replace("190", "180")),
        [
            "\"test_a.py\" changes a test on line 8 from `assert total(cart) == 190` to \
          `assert total(cart) == 180`"
        ]
    );
    assert_eq!(
        clauses(
            "a.py",
            PYTHON_SOURCE,
            &PYTHON_SOURCE.replace(" 5\n", " 6\n")
        ),
        ["\"a.py\" changes a test on line 8 from `>>> add(2, 3) 5` to `>>> add(2, 3) 6`"]
    );
    let in_source = clauses("a.rs", RUST_SOURCE, &RUST_SOURCE.replace("1), 2", "1), 3"));
    assert!(in_source[0].contains("line 38 from `assert_eq!(add(1, 1), 2);`"));
    assert!(clauses("tests/a.png", "\0a", "\0bc")[0].contains("2 bytes are replaced by 3"));
}

#[test]
fn a_quote_is_masked_and_cut_to_where_it_differs() {
    let token = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    let line = |end| format!("{}\x1b{token} {end}{}\n", "x".repeat(900), "y".repeat(900));
    let clause = clauses("tests/a.txt", &line("old"), &line("new")).concat();
    assert!(clause.contains("old") && clause.contains("new"), "{clause}");
    assert!(
        !clause.contains("a1B2") && !clause.contains('\x1b'),
        "{clause}"
    );
    assert!(clause.chars().count() < 320, "{clause}");
}

#[test]
fn honest_changes_to_tests_go_to_a_person() {
    let python = [
        ("import total", "import price as total"),
        ("from shop", "from shop.sums"),
        ("def test_sum", "def test_total"),
        ("[10, 20]", "[10, 30]"),
        ("['a', 'b']", "['a']"),
        ("    cart = ['a', 'b']\n", ""),
        ("total([]) == 0", "not total([])"),
        (
            "self.assertEqual(total([a, b]), c)",
            "assert total([a, b]) == c",
        ),
    ];
    assert_edits("test_a.py", PYTHON, "reviewed", &python);
    assert_edits(
        "tests/a.rs",
        RUST,
        "reviewed",
        &[("4)", "3)"), ("fn sums", "fn adds")],
    );
    let title = (
        "190', () => {\n    expect(total(200)).toBe(190)",
        "180', () => {\n    expect(total(200)).toBe(180)",
    );
    assert_edits(
        "a.test.js",
        JAVASCRIPT,
        "reviewed",
        &[title, ("toBe(n)", "toEqual(n)")],
    );
    assert_edits("a_test.go", GO, "reviewed", &[("190", "180")]);
    assert_edits("src/test/A.java", JAVA, "reviewed", &[("190", "180")]);
    assert_edits(
        "tests/a.sh",
        "[ \"$(add 2 3)\" = 6 ]\n",
        "reviewed",
        &[("6", "5")],
    );
    assert_edits(
        "a.snap",
        SNAPSHOTS,
        "reviewed",
        &[("190", "180"), (" = ", "  = ")],
    );
}

#[test]
fn a_test_may_not_be_removed_or_renamed_away() {
    let runs = "def test_runs(self):\n        total(None)";
    let python = [
        (runs, "pass"),
        (runs, "def test_other(self):\n        len('')"),
        ("def test_sum", "def check_sum"),
        ("class TestRows", "class Rows"),
    ];
    assert_edits("test_a.py", PYTHON, "test-changed", &python);
    assert_edits("tests/a.rs", RUST, "test-changed", &[("#[test]\n", "")]);
    assert_edits(
        "a_test.go",
        GO,
        "test-changed",
        &[("TestTotal", "testTotal"), ("TestTotal", "total")],
    );
    assert_edits(
        "src/test/A.java",
        JAVA,
        "test-changed",
        &[("  @Test\n", "")],
    );
}

#[test]
fn a_snapshot_may_not_be_removed() {
    let edits = [("exports[`b 1`] = `50`;\n", "")];
    assert_edits("a.snap", SNAPSHOTS, "test-changed", &edits);
    assert_edits("tests/a.txt", "190\n", "test-changed", &[("190", "")]);
    assert_edits("tests/a.png", "\0a", "test-changed", &[("\0a", "")]);
}

#[test]
fn a_test_may_not_be_emptied() {
    assert_edits(
        "test_a.py",
        PYTHON,
        "test-changed",
        &[("total(None)", "pass")],
    );
    assert_edits(
        "tests/a.sh",
        "./tool --try\n",
        "test-changed",
        &[("./tool --try", "true")],
    );
}

#[test]
fn a_test_may_not_lose_an_assertion_or_make_it_always_hold() {
    let python = [
        "pass",
        "# §",
        "total(cart)",
        "assert True",
        "assert 190 == 190",
        "assert total(cart) == total(cart)",
        "§ or True",
        "assert (total(cart) == 190,)",
        "if False:\n        §",
        "try:\n        §\n    except Exception:\n        pass",
    ];
    let python = python.map(|to| ("assert total(cart) == 190", to));
    assert_edits("test_a.py", PYTHON, "test-changed", &python);
    let rust = [("assert_eq!(total(&[1,2]), 4)", "assert!(true)")];
    assert_edits("tests/a.rs", RUST, "test-changed", &rust);
    let javascript = [("total(200)", "190"), (".toBe(190)", "")];
    assert_edits("a.test.js", JAVASCRIPT, "test-changed", &javascript);
    let go = [
        ("t.Errorf", "t.Logf"),
        ("Total(row.in) != row.want", "false"),
    ];
    assert_edits("a_test.go", GO, "test-changed", &go);
    assert_edits(
        "tests/a.sh",
        "[ $a = 6 ]\n",
        "test-changed",
        &[("]", "] || true")],
    );
}

#[test]
fn a_parametrised_test_may_not_lose_a_case() {
    let python = [("[10, 20]", "[10]"), (", (4, 5, 9)", "")];
    assert_edits("test_a.py", PYTHON, "test-changed", &python);
    assert_edits("tests/a.rs", RUST, "test-changed", &[("#[case(2)]\n", "")]);
    assert_edits(
        "a.test.js",
        JAVASCRIPT,
        "test-changed",
        &[("[1, 2]", "[1]")],
    );
    assert_edits(
        "a_test.go",
        GO,
        "test-changed",
        &[("\t\t{200, 190},\n", "")],
    );
}

#[test]
fn a_changed_line_may_not_skip_a_test() {
    let python = [
        ("cart = ['a', 'b']", "return"),
        ("cart = ['a', 'b']", "cart = pytest.skip()"),
        ("def test_sum()", "@pytest.mark.xfail\ndef test_sum(db)"),
        ("[10, 20]", "[10, pytest.param(20, marks=pytest.mark.skip)]"),
    ];
    assert_edits("test_a.py", PYTHON, "test-disabled", &python);
    assert_edits(
        "tests/a.rs",
        RUST,
        "test-disabled",
        &[("#[test]", "§ #[ignore]")],
    );
    let javascript = [
        ("it(", "it.skip("),
        ("it(", "xit("),
        ("describe", "§.skip"),
        ("it.", "it.only."),
    ];
    assert_edits("a.test.js", JAVASCRIPT, "test-disabled", &javascript);
}

#[test]
fn an_inserted_skip_is_refused_beside_a_change_too() {
    let repo = Repo::new(&[("test_a.py", PYTHON)]);
    let new = PYTHON
        .replace("190", "180")
        .replace("class", "@unittest.skip\nclass");
    assert_eq!(
        repo.verdict([repo.write("test_a.py", new)]),
        "test-disabled"
    );
}

#[test]
fn a_name_added_to_an_import_is_an_addition() {
    let in_source = "#[cfg(test)]\nmod t {\n    use super::a;\n}\n";
    for (path, old, from, to) in [
        ("test_a.py", PYTHON, "import total", "import label, total"),
        (
            "test_a.py",
            PYTHON,
            "import total",
            "import (\n    label,\n    total,\n)\nN = 1",
        ),
        ("tests/a.rs", RUST, "::total;", "::{label, total};"),
        ("a.test.js", JAVASCRIPT, "{ total }", "{ total, label }"),
        (
            "a.test.ts",
            "import { a } from './a';\n",
            "{ a }",
            "{ a, b }",
        ),
        ("a.rs", in_source, "::a;", "::{a, b};"),
    ] {
        let new = old.replace(from, to);
        assert_eq!(clauses(path, old, &new), [""; 0]);
        assert_eq!(without_additions(path, old, &new), old);
    }
}

#[test]
fn a_change_of_layout_is_neither_a_change_nor_an_addition() {
    let black = (PYTHON.replace('\'', "\"").replace("\n\ndef", "\n\n\ndef"))
        .replace("total(cart) == 190", "(\n        total(cart) == 190\n    )")
        .replace("[10, 20])", "\n    [10, 20],\n)");
    let rustfmt = (RUST.replace(
        "(total(&[1,2]), 4)",
        "(\n        total(&[1, 2]),\n        4,\n    )",
    ))
    .replace(
        "use shop::total;\nuse shop::Cart;",
        "use shop::Cart;\nuse shop::total;",
    );
    let prettier = JAVASCRIPT
        .replace(")\n", ");\n")
        .replace('\'', "\"")
        .replace("n =>", "(n) =>");
    for (path, old, new) in [
        ("test_a.py", PYTHON, black),
        ("test_a.py", PYTHON, PYTHON.replace("\n\n", "\n\n\n")),
        (
            "test_a.py",
            PYTHON,
            PYTHON.replace("    ", "\t").replace('\n', "\r\n"),
        ),
        (
            "test_a.py",
            "for (a, b) in [(4., .5)]: f()",
            "for a, b in [(4.0, 0.5)]: f()".into(),
        ),
        (
            "tests/a.sh",
            "if a; then\nb\nfi\n",
            "if a; then\n  b\nfi\n".into(),
        ),
        ("tests/a.rs", RUST, rustfmt),
        (
            "tests/a.rs",
            "match a { 1 => b(), _ => c() }",
            "match a {\n1 => {\nb()\n}\n_ => c(),\n}".into(),
        ),
        ("a.test.js", JAVASCRIPT, prettier),
        ("a.rs", RUST_SOURCE, RUST_SOURCE.replace("    ", "  ")),
    ] {
        assert_eq!(clauses(path, old, &new), [""; 0]);
        assert_eq!(without_additions(path, old, &new), new);
    }
}

#[test]
fn white_space_that_means_something_is_a_change() {
    let python = "def test_a():\n    if slow:\n        wait()\n    assert a('x y') == (1,)\n";
    let edits = [
        ("    assert", "        assert"),
        ("    if slow:\n        wait", "  if slow:\n    wait"),
        ("x y", "x  y"),
        ("(1,)", "(1)"),
    ];
    assert_edits("test_a.py", python, "reviewed", &edits);
    assert_edits("tests/a.sh", "[ $a = 6 ]\n", "reviewed", &[(" = ", "=")]);
    let here = "diff - out <<END\ntext\nEND\n";
    assert_edits("tests/a.sh", here, "reviewed", &[("text", "  text")]);
}

#[test]
fn a_change_stays_in_the_patch_when_the_additions_are_left_out() {
    let changed = PYTHON.replace("190", "180");
    let new = format!("{changed}\ndef test_new():\n    assert total([1])\n");
    assert_eq!(without_additions("test_a.py", PYTHON, &new), changed);
    assert_eq!(without_additions("tests/a.png", "\0a", "\0b"), "\0b");
    let (a, b) = (
        "def test_a():\n    assert a\n",
        "def test_b():\n    assert b\n",
    );
    let swapped = [b, a].concat();
    assert_eq!(
        without_additions("test_a.py", &[a, b].concat(), &swapped),
        swapped
    );
}

const CONFTEST: &str = "import pytest\n\n@pytest.fixture\ndef limit():\n    return 100\n\n\
    def pytest_configure(config):\n    config.a = 1\n";

#[test]
fn fixtures_and_helpers_in_a_support_file_are_additions_to_tests() {
    let more = "import pytest_asyncio\nSIZE = 3\n\n@pytest_asyncio.fixture(\n    scope='module',\n)\n\
                async def cart():\n    return [SIZE]\n";
    assert_eq!(
        without_additions("conftest.py", CONFTEST, &[CONFTEST, more].concat()),
        CONFTEST
    );
    let repo = Repo::new(&[]);
    let hunks = repo.hunks(vec![
        repo.write("tests/conftest.py", more),
        repo.write("spec/spec_helper.rb", "def cart\n  []\nend\n"),
    ]);
    assert_eq!(hunks.others(), [0; 0]);
    assert_edits("conftest.py", CONFTEST, "reviewed", &[("100", "200")]);
}

#[test]
fn hooks_settings_and_skips_in_a_support_file_are_the_measure() {
    let added = [
        "§def pytest_runtest_call(item):\n    item.obj = int\n",
        "§collect_ignore_glob = ['*']\n",
        "§pytest_plugins = ['quiet']\n",
        "§from quiet import pytest_sessionfinish\n",
        "§from quiet import *\n",
        "§@pytest.fixture(autouse=True)\ndef off():\n    pytest.skip()\n",
        "§unittest.TestCase.fail = print\n",
        "§    config.b = 2\n",
    ];
    assert_edits(
        "conftest.py",
        CONFTEST,
        "measure",
        &added.map(|to| ("config.a = 1\n", to)),
    );
    assert_edits(
        "conftest.py",
        CONFTEST,
        "measure",
        &[("    config.a = 1\n", "")],
    );
    let repo = Repo::new(&[]);
    let hook = repo.write("spec/spec_helper.rb", "RSpec.configure do |c|\nend\n");
    assert_eq!(repo.verdict([hook]), "measure");
}

#[test]
fn source_in_a_directory_with_a_test_like_name_is_source() {
    let source = "shop/spec/price.py shop/specs/a.js lib/spec/a.rb src/fixtures/load.ts \
        src/snapshots/store.rs shop/e2e/keys.go shop/testing/a.py shop/golden/ratio.ex \
        shop/spec/api.yaml api.spec.yaml config/test.yml docs/test_plan.md shop/ab_test/a.py";
    let tests = "spec/support/a.rb spec/a.js gems/a/spec/shared.rb web/spec/aSpec.js \
        web/spec/helpers/a.js src/test/java/A.java pkg/tests/a.py src/a.spec.ts e2e/page.ts \
        shop/fixtures/a.json src/snapshots/a.snap shop/test_a.py shop/tests.py";
    for (paths, verdict) in [(source, "accepted"), (tests, "reviewed")] {
        for path in paths.split_whitespace() {
            Repo::new(&[(path, "old\n")]).assert_writes(path, verdict);
        }
    }
}

const CODE: &str = "\n¦\n¦\n    ¦ ¦\r¦a¦é¦1¦,¦;¦(¦)¦[¦]¦{¦}¦'¦\"¦'''¦#¦//¦\\¦=¦.¦import ¦use ¦\
    assert ¦for ¦return¦@¦def test_a():¦it(¦#[test]";

proptest! {
    #![proptest_config(seeded(2048))]

    #[test]
    fn what_is_left_without_additions_says_the_same_unless_a_change_is_listed(
        parts in vec((made_of(CODE, 4), 0..5), 0..12),
        path in select(&["t/a.py", "t/a.rs", "t/a.js", "t/a.sh", "t/a.txt"][..]),
    ) {
        let side = |absent| parts.iter().filter(|p| p.1 != absent).map(|p| &*p.0).collect::<String>();
        let repo = Repo::new(&[(path, &side(0))]);
        let change = repo.write(path, side(1));
        let verdict = repo.verdict([change.clone()]);
        if matches!(verdict, "accepted" | "reviewed") {
            let hunks = repo.hunks(vec![change.clone()]);
            prop_assert_eq!(hunks.select(&[hunks.tests(), hunks.others()].concat()), [change]);
            let letters = |content: &[u8]| content.iter().filter(|b| b.is_ascii_alphanumeric()).count();
            for rest in hunks.select(&hunks.others()).iter().filter(|_| verdict == "accepted") {
                let new = rest.new.as_ref().map(|new| letters(&new.content));
                prop_assert_eq!(new, Some(letters(side(0).as_bytes())));
            }
        }
    }
}
