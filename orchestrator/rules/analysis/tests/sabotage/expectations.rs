//! Making a repaired test's expectation false.

use crate::Heal;

/// Puts each assertion in place of the `@` of a test that failed on its line.
#[track_caller]
fn assert_falsified(path: &str, test: &str, name: &str, assertions: &[(&str, &str)]) {
    let line = test.lines().position(|line| line.contains('@')).unwrap() + 1;
    for (assertion, falsified) in assertions {
        let heal = Heal::new(
            &[(path, &test.replace('@', assertion))],
            &format!("/work/repo/{path}:{line}: failed"),
        );
        assert_eq!(heal.failing(name).texts(), [test.replace('@', falsified)]);
    }
}

#[test]
fn python_assertions_keep_their_function_and_expect_something_else() {
    let assertions = [
        ("assert area(2) == 4, 'why'", "assert area(2) == 113, 'why'"),
        ("assert 1.5 == area(2)", "assert 37.5 == area(2)"),
        (
            "assert expected == area(x)",
            "assert \"sabotaged\" == area(x)",
        ),
        ("assert area(2) > 3", "assert not (area(2) > 3)"),
        ("assert area(2) != 3", "assert not (area(2) != 3)"),
        (
            "self.assertEqual(area(2), 4)",
            "self.assertEqual(area(2), 113)",
        ),
        (
            "self.assertIn(4, areas())",
            "self.assertIn(\"sabotaged\", areas())",
        ),
        ("self.assertFalse(a == 4)", "self.assertFalse(not (a == 4))"),
        (
            "self.assertLessEqual(area(2), 4)",
            "raise AssertionError(\"sabotaged\")\n    self.assertLessEqual(area(2), 4)",
        ),
        (
            "with pytest.raises(KeyError): assert a() == 1",
            "with pytest.raises(FloatingPointError): assert a() == 1",
        ),
        (
            "self.assertNotEqual(area(2), 3)",
            "raise AssertionError(\"sabotaged\")\n    self.assertNotEqual(area(2), 3)",
        ),
        (
            "area(2)",
            "raise AssertionError(\"sabotaged\")\n    area(2)",
        ),
    ];
    let name = "tests/test_a.py::test_area[2]";
    assert_falsified(
        "tests/test_a.py",
        "def test_area(x):\n    @\n",
        name,
        &assertions,
    );
}

#[test]
fn javascript_matchers_are_falsified_unless_they_are_negated() {
    let assertions = [
        ("expect(area(2)).toBe(4);", "expect(area(2)).toBe(113);"),
        (
            "expect(a).to.deep.equal([1]);",
            "expect(a).to.deep.equal(\"sabotaged\");",
        ),
        (
            "assert.strictEqual(area(2), 4, 'why');",
            "assert.strictEqual(area(2), 113, 'why');",
        ),
        ("assert.ok(area(2));", "assert.ok(!(area(2)));"),
        (
            "expect(area(2)).not.toBe(3);",
            "throw new Error(\"sabotaged\");\n  expect(area(2)).not.toBe(3);",
        ),
    ];
    let test = "it('has an area', () => {\n  @\n});\n";
    for path in ["a.test.js", "a.test.ts"] {
        assert_falsified(path, test, "square › has an area", &assertions);
    }
}

#[test]
fn compiled_languages_are_falsified_in_ways_that_still_compile() {
    let rust = [
        ("assert_eq!(area(2), 4u8);", "assert_eq!(area(2), 113);"),
        (
            "assert_eq!(area(2), Some(4));",
            "assert_ne!(area(2), Some(4));",
        ),
        (
            "assert!(area(2) > 1, \"why\");",
            "assert!(!(area(2) > 1), \"why\");",
        ),
    ];
    let test = "fn area(a: u8) -> u8 { assert!(a > 0); a }\n#[test]\nfn squares() {\n    @\n}\n";
    assert_falsified("src/lib.rs", test, "squares", &rust);

    let go = [
        (
            "if a := Area(2); a != 4 { t.Error(a) }",
            "if a := Area(2); a != 113 { t.Error(a) }",
        ),
        (
            "if a != want { t.Fatalf(\"no\") }",
            "if !(a != want) { t.Fatalf(\"no\") }",
        ),
        (
            "require.Equal(t, 4, Area(2))",
            "require.Equal(t, 113, Area(2))",
        ),
    ];
    let test = "package a\nfunc TestArea(t *testing.T) {\n\t@\n}\n";
    assert_falsified("a_test.go", test, "TestArea/small", &go);

    let java = [
        ("assertEquals(4, area(2));", "assertEquals(113, area(2));"),
        (
            "assertEquals(\"why\", 4, area(2));",
            "assertEquals(\"why\", 113, area(2));",
        ),
        (
            "assertThat(area(2)).isEqualTo(4);",
            "assertThat(area(2)).isEqualTo(113);",
        ),
    ];
    let test = "class ATest {\n  void squares() {\n    @\n  }\n}\n";
    assert_falsified("src/test/ATest.java", test, "ATest.squares", &java);
}

#[test]
fn ruby_and_languages_without_a_grammar_are_falsified() {
    let ruby = [
        ("expect(area(2)).to eq(4)", "expect(area(2)).to eq(113)"),
        ("assert_equal 4, area(2)", "assert_equal 113, area(2)"),
        (
            "expect(area(2)).not_to eq(3)",
            "raise Exception, \"sabotaged\"\n  expect(area(2)).not_to eq(3)",
        ),
    ];
    assert_falsified(
        "spec/a_spec.rb",
        "it 'squares' do\n  @\nend\n",
        "A squares",
        &ruby,
    );
    let lua = [("assert(area(2) == 2)", "assert(area(1131) == 1132)")];
    assert_falsified("spec/a_spec.lua", "@\n", "squares", &lua);
}

#[test]
fn only_the_assertion_that_failed_is_falsified_so_that_no_other_hides_it() {
    let test = "def test_a():\n    assert a(1) == 2\n    @\n    assert a(3) == 4\n";
    let assertion = [("assert a(2) == 3", "assert a(2) == 113")];
    assert_falsified("test_a.py", test, "test_a.py::test_a", &assertion);

    let helper = "def same(a, b):\n    @\n\ndef test_a():\n    same(a(), 2)\n";
    let assertion = [("assert a == b", "assert a == \"sabotaged\"")];
    assert_falsified("test_a.py", helper, "test_a.py::test_a", &assertion);
}

#[test]
fn a_test_that_failed_by_an_exception_has_its_own_assertions_falsified() {
    let tests =
        "def test_a():\n    x = a()\n    assert x == 2\n\ndef test_b():\n    assert b == 2\n";
    let heal = Heal::new(&[("t/test_a.py", tests)], "test_a.py:2: KeyError").failing("test_a");
    assert_eq!(heal.texts(), [tests.replace("x == 2", "x == 113")]);
    assert_eq!(heal.plan()[0].tests, [["test_a"]]);
}

#[test]
fn an_assertion_that_a_fix_may_leave_unreached_is_followed_by_a_sure_failure() {
    let test = "def test_a():\n    if a():\n        assert b == 2\n";
    let heal = Heal::new(&[("test_a.py", test)], "test_a.py:3: AssertionError").failing("test_a");
    let texts = heal.texts();
    assert_eq!(texts[0], test.replace('2', "113"));
    assert!(
        texts[1].starts_with("def test_a():\n    raise "),
        "{texts:?}"
    );
    assert!(heal.plan()[0].tests.is_empty());
}

#[test]
fn the_failed_line_is_followed_through_the_patch() {
    let old = "#[test]\nfn a() {\n    assert_eq!(b(), 2);\n    assert_eq!(c(), 3);\n}\n";
    let new = format!("use d;\n{old}");
    let heal = Heal::new(&[("src/lib.rs", old)], "panicked at src/lib.rs:4:5:");
    let heal = heal.failing("a").patching("src/lib.rs", &new);
    assert_eq!(heal.texts(), [new.replace('3', "113")]);
}

#[test]
fn a_test_that_should_panic_is_made_to_fail_by_its_own_panic() {
    let test = "#[test]\n#[should_panic]\nfn a() {\n    b();\n}\n";
    let heal = Heal::new(&[("tests/a.rs", test)], "Running tests/a.rs").failing("a");
    assert_eq!(heal.texts(), [test.replace("#[should_panic]", "")]);
}

#[test]
fn a_doctest_expects_one_more_line() {
    let test = "def a():\n    '''\n    @\n    2\n    '''\n";
    let example = [(">>> a()", ">>> a()\n    sabotaged")];
    assert_falsified("a.py", test, "a.py::a.a", &example);
}

#[test]
fn the_assertions_of_the_checks_own_script_are_falsified_when_no_test_is_named() {
    let script = "import a\nif __name__ == '__main__':\n    assert a.b() == 2\n";
    let heal = Heal::new(&[("check.py", script)], "").checked_by("python3 check.py");
    assert_eq!(heal.texts(), [script.replace('2', "113")]);

    let script = "import sys, a\nif a.b() != 2:\n    sys.exit(1)\n";
    let heal = Heal::new(&[("check.py", script)], "").checked_by("python3 check.py");
    assert_eq!(heal.texts(), [script.replace('2', "113")]);

    let script = "[ \"$CI\" = yes ] && set -x\n[ \"$(add 2 3)\" = 5 ] || { echo no; exit 1; }\n";
    let heal = Heal::new(&[("check.sh", script)], "no").checked_by("sh check.sh");
    assert_eq!(heal.texts(), [script.replace('5', "113")]);
}

#[test]
fn a_test_file_that_failed_to_load_has_all_its_assertions_falsified() {
    let tests = "import a\n\ndef test_b():\n    assert a.b == 2\n";
    let heal = Heal::new(
        &[("tests/test_a.py", tests)],
        "tests/test_a.py:1: ImportError",
    );
    assert_eq!(
        heal.failing("tests/test_a.py").texts(),
        [tests.replace('2', "113")]
    );
}

#[test]
fn a_loop_over_results_may_be_empty_but_a_loop_over_cases_may_not() {
    for (iterable, may_miss) in [("problems()", true), ("[1, 2]", false), ("CASES", false)] {
        let test = format!("def test_a():\n    for p in {iterable}:\n        assert p == 1\n");
        let heal = Heal::new(&[("test_a.py", &test)], "test_a.py:3: failed").failing("test_a");
        assert_eq!(heal.plan()[0].may_miss, may_miss, "{iterable}");
    }
}
