//! Breaking the code, for a check that has no test.

use crate::Heal;

const UNUSED: &str = "src/a.py:1:8: F401 `os` imported but unused\nFound 1 error.\n";

#[test]
fn the_file_that_a_linter_named_is_broken_even_if_the_patch_hid_it_instead() {
    let heal = Heal::new(&[("src/a.py", "import os\n")], UNUSED).patching(".gitignore", "a.py\n");
    let plan = heal.plan();
    assert_eq!(plan.len(), 1);
    assert_eq!(plan[0].description, "\"src/a.py\" broken");
    assert!(heal.texts()[0].starts_with("import os\n\n)]"));
}

#[test]
fn a_tool_that_ignores_syntax_errors_gets_the_old_lines_back_beside_the_inserted_ones() {
    let heal = Heal::new(&[("src/a.py", "a = 1\nimport os\n")], UNUSED);
    let texts = heal.patching("src/a.py", "# generated\na = 1\n").texts();
    assert_eq!(texts[1], "# generated\na = 1\nimport os\n");
}

#[test]
fn a_linters_complaint_about_a_test_falsifies_no_assertion() {
    let test = "assert teh == 1\n";
    for complaint in [
        "test_a.py:1:8: F821 undefined name",
        "test_a.py:1: teh ==> the",
    ] {
        let heal = Heal::new(&[("test_a.py", test)], complaint);
        let texts = heal.patching("test_a.py", "assert the == 1\n").texts();
        assert!(texts[0].contains(")] sabotaged"), "{texts:?}");
    }
}

#[test]
fn a_patched_file_is_replaced_when_nothing_else_is_known() {
    let heal = Heal::new(&[("answer", "no\n")], "").patching("answer", "yes\n");
    assert_eq!(heal.texts(), ["\n)] sabotaged \"(\n", "no\n"]);
}

#[test]
fn code_that_the_check_runs_is_made_to_throw_and_keeps_its_early_exit() {
    let old = "def a():\n    return 1\n";
    let heal = Heal::new(
        &[("a.py", old)],
        "Traceback (most recent call last):\nAssertionError\n",
    );
    let texts = heal.patching("a.py", &format!("leave()\n{old}")).texts();
    let raise = "raise AssertionError(\"sabotaged\")";
    assert_eq!(
        texts,
        [format!(
            "leave()\ndef a():\n    {raise}\n    return 1\n\n{raise}\n"
        )]
    );
}
