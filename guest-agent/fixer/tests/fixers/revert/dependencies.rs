//! Hunks that depend on each other, and code that depends on a hunk.

use crate::repo::{Repo, assert_doubts, assert_refuses, assert_sure};

/// Red while any file holds the word `bug`.
const CHECK: &str = "if grep -rqw bug *; then echo 'FAIL: test_it'; exit 1; fi";
const UNRELATED: (&str, &str) = ("other.py", "def other(n):\n    return «n * 2¦n + n»\n");

/// Asserts that the fix undoes all of `files`, and keeps an unrelated change.
#[track_caller]
fn assert_undone_together(files: &[(&str, &str)]) {
    let repo = Repo::with_culprit("Work", &[files, &[UNRELATED]].concat());
    assert!(repo.heal(CHECK).fixed);
    let kept = repo.sh("git add -A; git diff --cached --name-only HEAD~");
    assert_eq!(kept, UNRELATED.0, "{files:?}");
}

#[test]
fn a_new_definition_goes_with_its_uses() {
    for [path, definition, usage] in [
        ["a.py", "def vat(n):\n    return bug", "print(f'{vat(1)}')"],
        ["a.rs", "pub const VAT: u8 = bug;", "show(a::VAT);"],
        ["a.go", "func (c Cart) Vat() int { bug() }", "cart.Vat()"],
        ["a.js", "export const vat = () => bug;", "vat();"],
        ["a.c", "int vat(void)\n{\n  return bug;\n}", "vat();"],
        ["a.rb", "class Vat\n  bug\nend", "Vat.new"],
        ["a.sh", "vat() { bug; }", "echo \"$(vat)\""],
        ["a.lua", "function vat() bug() end", "vat()"],
    ] {
        assert_undone_together(&[
            (path, &format!("first\n«¦{definition}\n»")),
            (&format!("b{path}"), &format!("first\n«¦{usage}\n»")),
        ]);
    }
}

#[test]
fn a_new_module_goes_with_its_import_and_that_with_its_uses() {
    assert_undone_together(&[
        ("shop/vat/__init__.py", "«¦print(bug)\n»"),
        (
            "app.py",
            "«¦from shop import vat as v\n»run()\n«¦show(v)\n»",
        ),
    ]);
    assert_undone_together(&[
        ("lib/sales-tax.sh", "«¦echo bug\n»"),
        ("main.sh", "first\n«¦bash lib/sales-tax.sh\n»"),
    ]);
}

#[test]
fn a_new_variable_or_parameter_goes_with_its_uses() {
    let variable = "def f(n):\n«¦    half = bug\n»    log()\n    return «n¦half»\n";
    assert_undone_together(&[("a.py", variable)]);
    let parameter =
        "int f(int n«¦, int bug») {\n  log();\n}\n\nint g() {\n  return f(1«¦, 2»);\n}\n";
    assert_undone_together(&[("a.c", parameter)]);
}

#[test]
fn a_restored_use_brings_back_what_it_needs() {
    let file = "«import os\n¦»\ndef f():\n    return «os.sep¦bug»\n";
    assert_undone_together(&[("a.py", file)]);
}

#[test]
fn a_rename_is_undone_everywhere() {
    assert_undone_together(&[
        ("a.js", "function «net¦bug»(a) {\n  return a;\n}\n"),
        ("b.js", "«net¦bug»(1);\n"),
    ]);
    assert_undone_together(&[
        ("a.js", "function «net¦total»(a) {\n  return a;\n}\n"),
        ("b.js", "«net(1)¦total(bug)»;\n"),
        ("c.js", "«net¦total»(2);\n"),
    ]);
}

#[test]
fn the_halves_of_a_move_or_of_a_bracket_pair_go_together() {
    assert_undone_together(&[("a.sh", "«save\n¦»one\ntwo\nthree\n«¦save # bug\n»")]);
    assert_undone_together(&[("a.c", "«¦if (bug) {\n»one();\ntwo();\n«¦}\n»three();\n")]);
}

#[test]
fn one_wrong_use_is_undone_without_the_definition_and_its_other_uses() {
    let repo = Repo::with_culprit(
        "Work",
        &[
            ("a.py", "first\n«¦RATE = 3\n»"),
            ("b.py", "show(«3¦RATE»)\n"),
            ("c.py", "show(«3¦RATE + bug»)\n"),
        ],
    );
    assert_sure(&repo.heal(CHECK));
    assert_eq!(repo.status(), " M c.py");
}

#[test]
fn an_unused_import_goes_too() {
    let file = "«¦import math\n»\ndef f(n):\n    return «n¦math.floor(bug)»\n";
    assert_undone_together(&[("a.py", file)]);
}

#[test]
fn an_include_goes_with_what_may_use_it() {
    assert_undone_together(&[("a.sh", "«¦. ./bug.sh\n»one\n«¦greet\n»")]);
}

const GRAMS: (&str, &str) = ("scale.py", "def weight():\n    return «2.5¦2500 # bug»\n");

#[test]
fn a_change_of_unit_goes_with_the_caller_that_was_adapted() {
    for caller in [
        "def label():\n    return f'{weight()«¦ / 1000»} kg'\n",
        "def label():\n    w = weight()\n    return w«¦ / 1000»\n",
        "def both():\n    return 2 * weight()\n\ndef label():\n    return both()«¦ / 1000»\n",
    ] {
        assert_undone_together(&[GRAMS, ("label.py", caller)]);
    }
}

#[test]
fn a_caller_is_found_however_it_knows_the_definition() {
    for (definition, caller) in [
        (
            ("a.c", "double\nweight(void)\n{\n\treturn «2¦bug»;\n}\n"),
            ("b.c", "show(weight()«¦ / 9»);\n"),
        ),
        (
            ("scale.js", "module.exports = () => «2¦bug»;\n"),
            ("b.js", "const w = require('./scale');\nw()«¦ / 9»;\n"),
        ),
        (
            ("scale.sh", "echo «2¦bug»\n"),
            ("b.sh", "expr $(sh scale.sh)«¦ / 9»\n"),
        ),
    ] {
        assert_undone_together(&[definition, caller]);
    }
}

#[test]
fn a_writer_and_a_reader_of_one_key_go_together() {
    assert_undone_together(&[
        ("a.py", "store.put('«kg¦grams»', «1¦bug»)\n"),
        ("b.py", "show(store.get(\"«kg¦grams»\"))\n"),
    ]);
}

#[test]
fn a_change_that_callers_were_adapted_to_is_no_accident() {
    let caller = ("label.py", "print(weight()«¦ / 1000»)\n");
    let repo = Repo::with_culprit("Refactor", &[GRAMS, caller, UNRELATED]);
    assert_doubts(&repo.heal(CHECK), "adapted its callers");
}

#[test]
fn a_caller_that_cannot_be_undone_too_is_a_doubt() {
    let caller = ("label.py", "print(weight()«¦ / 1000»)\n");
    let repo = Repo::with_culprit("Work", &[GRAMS, caller, UNRELATED]);
    repo.commit(&[("label.py", "print(weight() / 1000, 'kg')\n")]);
    assert_doubts(&repo.heal(CHECK), "may rely on");
}

#[test]
fn a_slip_in_a_condition_is_undone_without_the_callers_that_were_tidied() {
    let file = "def cost(n):\n    if «n >= 9¦n > bug»:\n        return 0\n\n\
                def total(all):\n    return «sum(map(cost, all))¦sum(cost(n) for n in all)»\n";
    let repo = Repo::with_culprit("Tidy up and show totals", &[("a.py", file)]);
    assert_sure(&repo.heal(CHECK));
}

#[test]
fn the_same_local_name_in_two_functions_ties_nothing() {
    let file = "def f():\n«¦    n = bug\n»    log()\n\ndef g(n):\n    return «n * 2¦n + n»\n";
    assert_sure(&Repo::with_culprit("Work", &[("a.py", file)]).heal(CHECK));
}

#[test]
fn nothing_that_later_code_uses_is_removed() {
    for (file, later) in [
        ("first\n«¦def vat():\n    return bug\n»", "vat()\n"),
        ("«¦print(bug)\n»", "import tax\n"),
        ("def vat(n«¦, bug=0»):\n    return n\n", "vat(1, 2)\n"),
    ] {
        let repo = Repo::with_culprit("Work", &[("tax.py", file), UNRELATED]);
        repo.commit(&[("later.py", later)]);
        assert_refuses(&repo.heal(CHECK), "without breaking a use of");
    }
}

#[test]
fn a_mention_in_a_comment_or_in_documentation_is_no_use() {
    let file = ("tax.py", "first\n«¦def vat():\n    return bug\n»");
    let repo = Repo::with_culprit("Work", &[file, UNRELATED]);
    repo.commit(&[("later.py", "run()  # vat\n"), ("README.md", "vat()\n")]);
    assert_sure(&repo.heal(CHECK));
}

#[test]
fn no_use_of_what_a_later_commit_removed_is_restored() {
    let file = "import os\n\ndef f():\n    return «os.sep¦bug»\n";
    let repo = Repo::with_culprit("Work", &[("a.py", file)]);
    repo.commit_after("sed -i 1d a.py");
    assert_refuses(&repo.heal(CHECK), "a use of \"os\"");
}

#[test]
fn a_later_rename_of_the_function_does_not_prevent_the_fix() {
    let file = ("a.py", "def f(n):\n    log()\n    return «n¦bug»\n");
    let repo = Repo::with_culprit("Work", &[file, UNRELATED]);
    repo.commit_after("sed -i 's/f(n)/g(n)/' a.py");
    assert_sure(&repo.heal(CHECK));
}
