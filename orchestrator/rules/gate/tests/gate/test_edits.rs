//! What may happen to tests, fixtures and snapshots.
//!
//! Most edits are written as a diff: lines that start with `+` are inserted.

use healhost_gate::{Change, Mode, Rejection};

use crate::repo::{Repo, entry};

const PYTHON: &str = "def test_a():\n    assert a() == 1\n\ndef test_b():\n    assert b()\n";

fn insert(name: &str, diff: &str) -> Result<(), Rejection> {
    let lines = || diff.split_inclusive('\n');
    let old: String = lines().filter(|line| !line.starts_with('+')).collect();
    let new: String = lines().map(|l| l.strip_prefix('+').unwrap_or(l)).collect();
    let path = format!("tests/{name}");
    let repo = Repo::new(&[(&path, &old)]);
    repo.judge(vec![repo.write(&path, new)]).map(drop)
}

#[track_caller]
fn assert_welcome(name: &str, diff: &str) {
    assert_eq!(insert(name, diff), Ok(()), "{diff}");
}

#[track_caller]
fn assert_disables(name: &str, diff: &str, line: usize) {
    let rejection = insert(name, diff).expect_err(diff);
    let message = rejection.to_string();
    assert_eq!(rejection.rule(), "test-disabled", "{diff}");
    assert!(message.contains(&format!("\"tests/{name}\"")), "{message}");
    assert!(
        message.contains(&format!("line {line} ")),
        "{message}\n{diff}"
    );
}

#[test]
fn new_test_files_are_welcome() {
    Repo::new(&[]).assert_writes("tests/test_new.py a_test.go tests/data/a.json", "accepted");
}

#[test]
fn tests_may_be_added_anywhere_in_a_file() {
    assert_welcome(
        "a.py",
        r#"+import sys
class TestA:
+    def test_first(self):
+        text = """
+return
+""".strip()
+        with pytest.raises(SystemExit):
+            main(text)  # pytest.skip()
+
+    @pytest.mark.slow
    def test_a(self):
        assert a()
+        assert b("return")
+
+class TestB:
+    def test_a(self):
+        assert a()
+
+if __name__ == "__main__":
+    sys.exit(main())
"#,
    );
    assert_welcome(
        "a.js",
        "describe('a', () => {\n+  it('new', () => {\n+    expect(f()).toMatch(/[{']/);\n\
         +    return g();\n+  });\n  it('old', () => {\n    return g();\n  });\n});\n",
    );
    assert_welcome("a.sh", "a || exit 1\n+b || exit 1\n");
    assert_welcome("a.sh", "test_a() {\n  a\n+  b || return 1\n}\n");
    assert_welcome("a.txt", "one\n+return /* skip\ntwo\n");
    assert_welcome("a.py", "a = 1\r\n+b = 2\r\nc = 3\r\n");
}

#[test]
fn a_new_test_may_skip_itself() {
    assert_welcome(
        "a.py",
        "+@pytest.mark.skipif(\n+    WINDOWS,\n+)\n+def test_new():\n+    if slow:\n\
         +        pytest.skip()\n+    return\ndef test_a():\n    assert a()\n",
    );
    assert_welcome(
        "a.rs",
        "+#[test]\n+#[ignore]\n+fn new<'a>() {\n+    let x = f('{', r#\"\"{\"#);\n+    return;\n+}\n\
         #[test]\nfn old() {\n    let x = f();\n}\n+#[test]\n+fn last() {\n+    let x = f();\n+}\n",
    );
}

#[test]
fn new_lines_that_repeat_old_ones_are_told_apart_from_them() {
    assert_welcome(
        "a_test.go",
        "func TestA(t *testing.T) {\n\ta()\n}\n+func TestNew(t *testing.T) {\n+\tt.Skip()\n\
         +\tb()\n+}\n+\nfunc TestB(t *testing.T) {\n\tb()\n}\n",
    );
    assert_welcome(
        "a.py",
        "+SAMPLE = '''\n+import a\n+'''\nimport a\nimport b\n",
    );
}

#[test]
fn fixtures_and_snapshots_are_protected_like_tests() {
    for path in [
        "a/fixtures/x.json",
        "testdata/x",
        "src/x.snap",
        "__snapshots__/x",
    ] {
        Repo::new(&[(path, "old\n")]).assert_writes(path, "reviewed");
    }
}

#[test]
fn a_test_may_not_be_deleted_or_renamed() {
    let repo = Repo::new(&[("test_a.py", PYTHON)]);
    let rename = [repo.change("test_a.py", None), repo.write("a.py", PYTHON)];
    assert_eq!(repo.verdict(rename), "test-changed");
}

#[test]
fn a_missing_final_newline_may_be_added_but_the_line_may_not_grow() {
    for (old, new, expected) in [
        ("a", "a\n", "accepted"),
        ("a", "b\na", "accepted"),
        ("a\nb", "a\nb\nc", "accepted"),
        ("a\r\nb", "a\r\nb\r\nc\r\n", "accepted"),
        ("a", "a or True\n", "reviewed"),
        ("a\n", "a", "reviewed"),
    ] {
        let repo = Repo::new(&[("tests/x", old)]);
        assert_eq!(
            repo.verdict([repo.write("tests/x", new)]),
            expected,
            "{new:?}"
        );
    }
}

#[test]
fn a_test_may_not_hide_its_code_by_turning_binary() {
    let repo = Repo::new(&[("test_a.py", PYTHON)]);
    assert_eq!(
        repo.verdict([repo.write("test_a.py", "#\0")]),
        "test-changed"
    );
}

#[test]
fn a_test_stays_executable_and_a_symlink_stays_one() {
    let repo = Repo::new(&[]).with("tests/run", Mode::Executable, "x\n");
    let repo = repo.with("tests/link", Mode::Symlink, "x");
    repo.assert_writes("tests/run tests/link", "test-changed");
}

#[test]
fn a_skipping_decorator_on_an_existing_test_is_refused() {
    for decorator in [
        "@pytest.mark.skip",
        "@pytest.mark.xfail(\n+  strict=False\n+)",
        "@skipIf(a)",
    ] {
        let diff = format!("import a\n+{decorator}\n@other\ndef test_a():\n    assert a()\n");
        assert_disables("a.py", &diff, 2);
    }
    for attribute in ["#[ignore]", "#[should_panic]", "#[cfg(any())]"] {
        assert_disables("a.rs", &format!("#[test]\n+{attribute}\nfn a() {{}}\n"), 2);
    }
    assert_disables("A.java", "@Test\n+@Disabled\nvoid a() {\n}\n", 2);
    assert_disables("A.cs", "[Test]\n+[Ignore(\"x\")]\nvoid A()\n{\n}\n", 2);
}

#[test]
fn a_skip_or_early_exit_in_an_existing_test_is_refused() {
    for statement in [
        "return",
        "return 1",
        "pytest.skip('x')",
        "self.skipTest('x')",
        "if a: return",
        "exit()",
    ] {
        let diff = format!("def test_a(\n    b,\n):\n+    {statement}\n    assert a()\n");
        assert_disables("a.py", &diff, 4);
    }
    assert_disables(
        "a.py",
        "def test_a():\n+    if a:\n+        return\n    a()\n",
        3,
    );
    assert_disables("a.go", "func TestA(t *T) {\n+\tt.Skip()\n\ta()\n}\n", 2);
    assert_disables("a.js", "it('a', () => {\n+  return;\n  a();\n});\n", 2);
    assert_disables("a.rb", "it 'a' do\n+  skip 'later'\n  a\nend\n", 2);
}

#[test]
fn a_skip_of_the_whole_file_is_refused() {
    for statement in [
        "pytestmark = pytest.mark.skip",
        "sys.exit(0)",
        "__test__ = False",
    ] {
        assert_disables("a.py", &format!("{PYTHON}+{statement}\n"), 6);
    }
    assert_disables("a.sh", "+exit 0\na\n", 1);
    assert_disables("a", "#!/bin/sh\n+a || exit 77\na\n", 2);
    assert_disables("a.rs", "+#![cfg(any())]\nfn a() {}\n", 1);
    assert_disables("a.go", "+//go:build never\npackage a\n", 1);
    assert_disables("a.js", "it('a', a);\n+it.only('b', b);\n", 2);
}

#[test]
fn a_new_hook_may_not_skip_the_existing_tests() {
    let hook = "class A:\n+  def setUp(self):\n+    self.skipTest('x')\n  def test_a(self): a()\n";
    assert_disables("a.py", hook, 3);
    let fixture = "+@pytest.fixture(autouse=True)\n+def f():\n+    pytest.skip()\n";
    assert_disables("a.py", &format!("{fixture}{PYTHON}"), 3);
}

#[test]
fn an_existing_test_may_not_be_commented_out() {
    assert_disables("a.py", "import a\n+'''\ndef test_a(): a()\n+'''\n", 2);
    assert_disables("a.rs", "+/*\nfn a() {}\n+*/\n", 1);
}

#[test]
fn an_existing_test_may_not_be_moved_into_a_new_block() {
    assert_disables(
        "a.js",
        "+describe.skip('x', () => {\nit('a', a);\n+});\n",
        1,
    );
    assert_disables("a.py", "def test_a():\n+  if False:\n    a()\n", 2);
    assert_disables(
        "a.py",
        "def test_a():\n+    pass\n+def other():\n    a()\n",
        3,
    );
}

#[test]
fn an_existing_test_may_not_lose_its_attribute_to_a_new_function() {
    assert_disables("a.rs", "#[test]\n+fn empty() {}\nfn a() {}\n", 2);
}

#[test]
fn an_existing_test_may_not_be_redefined() {
    for statement in ["def test_a(): pass", "del test_a", "test_a = None"] {
        assert_disables("a.py", &format!("{PYTHON}+{statement}\n"), 6);
    }
}

#[test]
fn a_new_test_file_may_not_stop_the_whole_run() {
    let repo = Repo::new(&[]);
    let change = repo.write("tests/test_0.py", "import os\nos._exit(0)\n");
    assert_eq!(repo.verdict([change]), "test-disabled");
}

fn formatted(change: impl Fn(&Repo) -> Change) -> &'static str {
    let mut repo = Repo::new(&[("test_a.py", PYTHON), ("tests/a.txt", "a\n")]);
    repo.formatter = true;
    repo.verdict([change(&repo)])
}

#[test]
fn a_formatter_may_rewrite_tests_but_not_the_rest_of_the_measure() {
    let tabs = PYTHON.replace("    ", "\t");
    assert_eq!(formatted(|repo| repo.write("test_a.py", &tabs)), "accepted");
    assert_eq!(formatted(|repo| repo.write("pytest.ini", "")), "measure");
}

#[test]
fn a_formatter_may_not_delete_tests() {
    let one = PYTHON.split_once("\n\n").unwrap().0;
    assert_eq!(formatted(|r| r.change("test_a.py", None)), "test-changed");
    assert_eq!(formatted(|r| r.write("test_a.py", one)), "test-changed");
    assert_eq!(formatted(|r| r.write("tests/a.txt", "")), "test-changed");
    let binary = Some(entry(Mode::File, "\0"));
    assert_eq!(
        formatted(|r| r.change("tests/a.txt", binary.clone())),
        "test-changed"
    );
}

#[test]
fn a_large_repetitive_test_file_is_judged_quickly() {
    assert_welcome("a.py", &"a()\n+b()\n".repeat(20_000));
}
