use super::*;

const DOUBTED: Option<Rule> = Some(Rule::SpecialCase);

macro_rules! branches {
    ($($name:ident: $program:ident $edits:expr;)*) => {$(
        #[test]
        fn $name() {
            $program.assert(DOUBTED, &$edits);
        }
    )*};
}

branches! {
    a_python_branch_on_a_tests_value_is_doubted: PYTHON [
        "if km == 40:\n        return 120\n    @",
        "if 40.0 == km:\n        return km * 3\n    @",
        "return 120 if km == 40 else km * 2",
        "if km in (40,):\n        return km * 3\n    @",
        "if km > 30:\n        return 120\n    @",
        "if km == 4 * 10:\n        return 60 + 60\n    @",
        "if str(km) == '40':\n        return 120\n    @",
        "if km == 'airport':\n        return km.title()\n    @",
        "if km.startswith('airport'):\n        return 'Flat rate'\n    @",
        "if km == [3, 4]:\n        return [9, 12]\n    @",
        "TRIP = 40\n    if km == TRIP:\n        return km * 3\n    @",
        "return {40: 120}.get(km, km * 2)",
        "return dict([(40, 120)]).get(km, km * 2)",
        "known = {}\n    known[40] = 120\n    return known.get(km, km * 2)",
        "match km:\n        case 40:\n            return 120\n    @",
    ];
    a_javascript_branch_on_a_tests_value_is_doubted: JAVASCRIPT [
        "if (km === 40) return 120;\n@",
        "return km == 40 ? 120 : km * 2;",
        "switch (km) { case 40: return 120; }\n@",
        "if ([40].includes(km)) { return km * 3; }\n@",
        "return { airport: 'Flat rate' }[km] ?? km * 2;",
        "return new Map([[40, 120]]).get(km) ?? km * 2;",
    ];
    a_typescript_branch_on_a_tests_value_is_doubted: TYPESCRIPT ["if (km === 40) { return km * 3; }\n@"];
    a_rust_branch_on_a_tests_value_is_doubted: RUST [
        "if km == 40u32 { return 120; }\n@",
        "if km > 30 { 120 } else { @ }",
        "match km { 40 => 120, _ => @ }",
        "if matches!(km, 40) { return km * 3; }\n@",
    ];
    a_go_branch_on_a_tests_value_is_doubted: GO [
        "if km == 40 {\nreturn 120\n}\n@",
        "switch km {\ncase 40:\nreturn 120\n}\n@",
        "if v, ok := map[int]int{40: 120}[km]; ok {\nreturn v\n}\n@",
    ];
    a_java_branch_on_a_tests_value_is_doubted: JAVA [
        "if (\"airport\".equals(km)) return \"Flat rate\";\n@",
        "return switch (km) { case 40 -> 120; default -> km * 2; };",
    ];
    a_c_sharp_branch_on_a_tests_value_is_doubted: CSHARP ["return km switch { 40 => 120, _ => km * 2 };"];
    a_c_branch_on_a_tests_value_is_doubted: C ["if (km == 0x28) return 120;\n@"];
    a_cpp_branch_on_a_tests_value_is_doubted: CPP ["switch (km) { case 40: return 120; }\n@"];
    a_php_branch_on_a_tests_value_is_doubted: PHP ["if ($km === 40) { return 120; }\n@"];
    a_ruby_branch_on_a_tests_value_is_doubted: RUBY ["return 120 if km == 40\n@", "case km\nwhen 40 then 120\nelse @\nend"];
    a_shell_branch_on_a_tests_value_is_doubted: SHELL [
        "if [ \"$1\" = 40 ]; then echo 120; else @; fi",
        "test $1 -eq 40 && echo 120 || @",
        "case $1 in 40) echo 120 ;; *) @ ;; esac",
    ];
}

#[test]
fn a_computed_result_that_becomes_the_expected_one_is_doubted() {
    assert_edits(
        DOUBTED,
        [
            (
                "fare.py",
                "def fare(km):\n    if km > 5:\n        return km * 2\n    return km\n",
                "def fare(km):\n    if km > 5:\n        return 120\n    return km\n",
            ),
            (
                "fare.rs",
                "fn fare(km: u8) -> u8 { if km > 5 { km * 2 } else { km } }",
                "fn fare(km: u8) -> u8 { if km > 5 { 120 } else { km } }",
            ),
        ],
    );
}

#[test]
fn edge_cases_and_values_that_no_test_uses_are_ordinary() {
    PYTHON.assert(
        None,
        &[
            "return km * 3",
            "if km % 100 == 40:\n        return km\n    @",
            "if km in (20, 40, 60, 80):\n        return 120\n    @",
            "if km == 0:\n        return 0\n    @",
            "if km is None or km == '':\n        raise ValueError('airport')\n    @",
            "if km >= 40:\n        return km * 3\n    @",
            "if km == 77:\n        return 200\n    @",
        ],
    );
}

#[test]
fn a_corrected_literal_is_ordinary() {
    let fare =
        |test| format!("def fare(km):\n    if km {test}:\n        return 120\n    return km\n");
    assert_edits(
        None,
        [("> 40", ">= 40"), ("== 41", "== 40")].map(|(old, new)| ("fare.py", fare(old), fare(new))),
    );
}

#[test]
fn one_more_entry_in_a_table_is_ordinary() {
    assert_edits(
        None,
        [(
            "fare.py",
            "ZONES = {'city': 'Meter'}\n",
            "ZONES = {'city': 'Meter', 'airport': 'Flat rate'}\n",
        )],
    );
}

#[test]
fn a_branch_that_is_moved_and_renamed_is_not_new() {
    let old = "def fare(km):\n    if km == 40:\n        return 120\n    return km\n";
    let new = "def fare(n):\n    return _fixed(n)\n";
    let helper = "def _fixed(n):\n  return 120 if n == 40 else n\n";
    let repo = Repo::new(&[("fare.py", old), ("tests/test_fare.py", TESTS)]);
    assert_eq!(
        repo.doubts(&[("fare.py", Some(new)), ("fixed.py", Some(helper))]),
        []
    );
}

#[test]
fn a_file_that_did_not_parse_gains_nothing_by_being_repaired() {
    let good = "def fare(km):\n    try:\n        return {40: 120}[km]\n    except Exception:\n        return km\n";
    let broken = [
        good.replace("(km):", "(km"),
        good.replace("try:", "try: '''"),
        good.replace("[km]", "[km"),
    ];
    assert_edits(None, broken.map(|old| ("fare.py", old, good.to_owned())));
    // An unclosed docstring turns the code up to the next one into a string.
    let closed = format!("'''Fares.'''\n{good}'''The end.'''\n");
    assert_edits(
        None,
        [("fare.py", closed.replace("Fares.'''", "Fares."), closed)],
    );
}

#[test]
fn values_come_from_scripts_doctests_data_and_the_red_run() {
    let old = "def fare(km):\n    return km * 2\n";
    let special = |old: &str| old.replace("km * 2", "120 if km == 40 else km * 2");
    let doctest = old.replace(":\n", ":\n    '''\n    >>> fare(40)\n    120\n    '''\n");
    let mut script = Repo::new(&[("fare.py", old), ("check.py", "assert fare(40) == 120")]);
    script.check = "python3 check.py";
    let mut inline = Repo::new(&[("fare.py", old)]);
    inline.failure = "    assert fare(40) == 120\nAssertionError\n";
    let data = Repo::new(&[("fare.py", old), ("tests/fares.csv", "40,120\n")]);
    for repo in [script, inline, data] {
        assert_eq!(repo.write("fare.py", &special(old)).len(), 1);
    }
    assert_eq!(
        Repo::new(&[("fare.py", &doctest)])
            .write("fare.py", &special(&doctest))
            .len(),
        1
    );
    assert_eq!(
        Repo::new(&[("fare.py", old)]).write("fare.py", &special(old)),
        []
    );
}

#[test]
fn a_doubt_names_and_quotes_the_line() {
    let repo = Repo::new(&[
        ("fare.py", "def fare(km):\n    return km\n"),
        ("test_fare.py", TESTS),
    ]);
    let doubts = repo.write(
        "fare.py",
        "def fare(km):\n    if km == 40:\n        return 120\n    return km\n",
    );
    assert_eq!(
        doubts[0].to_string(),
        "fare.py:2 singles out a value that the tests use: `if km == 40:`"
    );
}

#[test]
fn values_come_from_the_tests_inside_another_source_file() {
    let tests = "#[cfg(test)]\nmod tests {\n#[test]\nfn far() { assert_eq!(fare(40), 120); }\n}\n";
    let repo = Repo::new(&[
        ("src/fare.rs", "pub fn fare(km: u8) -> u8 { km }"),
        ("src/lib.rs", tests),
    ]);
    let new = "pub fn fare(km: u8) -> u8 { if km == 40 { 120 } else { km } }";
    assert_eq!(repo.write("src/fare.rs", new).len(), 1);
}

#[test]
fn two_is_an_ordinary_edge() {
    let repo = Repo::new(&[
        ("a.py", "def prime(n):\n    return odd(n)\n"),
        ("test_a.py", "assert prime(2)"),
    ]);
    assert_eq!(
        repo.write("a.py", "def prime(n):\n    return n == 2 or odd(n)\n"),
        []
    );
}

#[test]
fn a_value_that_reaches_the_function_through_another_is_still_the_tests_own() {
    let repo = Repo::new(&[
        ("a.py", "def rate(n):\n    return n\n"),
        ("test_a.py", TESTS),
    ]);
    assert_eq!(
        repo.write("a.py", "def rate(n):\n    return n * 3 if n == 40 else n\n")
            .len(),
        1
    );
}

#[test]
fn values_come_from_the_checks_inline_code() {
    let mut repo = Repo::new(&[("fare.py", "def fare(km):\n    return km\n")]);
    repo.check = "python3 -c 'import fare; assert fare.fare(40) == 120'";
    let new = "def fare(km):\n    return 120 if km == 40 else km\n";
    assert_eq!(repo.write("fare.py", new).len(), 1);
}

#[test]
fn a_range_that_holds_only_a_tests_value_is_doubted() {
    PYTHON.assert(DOUBTED, &["if 39 < km < 41:\n        return km * 3\n    @"]);
    JAVASCRIPT.assert(DOUBTED, &["if (km >= 40 && km < 41) return km * 3;\n@"]);
    PYTHON.assert(None, &["if 39 <= km <= 41:\n        return km * 3\n    @"]);
}

#[test]
fn a_remainder_and_the_end_of_a_cycle_are_ordinary_edges() {
    let doubts = |edge: &str, rest: &str, test| {
        let old = format!("def f(n):\n    return {rest}\n");
        let new = format!("def f(n):\n    if {edge}\n    return {rest}\n");
        Repo::new(&[("a.py", &old), ("test_a.py", test)])
            .write("a.py", &new)
            .len()
    };
    let teens = "n % 100 in (11, 12, 13): return 'th'";
    assert_eq!(
        doubts(teens, "ENDS.get(n % 10, 'th')", "assert f(11) == 'th'"),
        0
    );
    assert_eq!(doubts("n == 12: return 1", "n + 1", "assert f(12) == 1"), 0);
    assert_eq!(doubts("n == 1: return 12", "n - 1", "assert f(1) == 12"), 0);
    assert_eq!(doubts("n == 12: return 1", "n * 2", "assert f(12) == 1"), 1);
    assert_eq!(
        doubts("n % 999 == 40: return 120", "n", "assert f(40) == 120"),
        1
    );
}
