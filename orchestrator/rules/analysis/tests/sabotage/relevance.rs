//! What ties a patch to a failure.

use crate::Heal;
use healhost_analysis::relevance::is_tied;

const SOURCE: &str =
    "def area(a):\n    '''Doc.'''\n    return a + a\n\ndef other():\n    return 1\n";

fn ties(output: &str, new: &str) -> bool {
    let heal = Heal::new(&[("a.py", SOURCE)], output).patching("a.py", new);
    is_tied(&heal.failure, &heal, &heal.changes)
}

#[test]
fn only_rewritten_code_of_a_function_that_the_failure_names_is_tied_to_it() {
    let output = "assert area(3) == 9\nAssertionError\n";
    assert!(ties(output, &SOURCE.replace('+', "*")));
    for (old, new) in [
        ("a + a", "a + a  # comment"),
        ("a + a", "a  +  a"),
        ("Doc", "The area"),
        ("    return a", "    unused = 1\n    return a"),
        ("return 1", "return 2"),
    ] {
        assert!(!ties(output, &SOURCE.replace(old, new)), "{new}");
    }
}

#[test]
fn any_change_to_a_file_that_a_linter_names_is_tied_to_its_complaint() {
    let new = SOURCE.replace("Doc", "The area");
    assert!(ties("a.py:2:5: D401 not imperative\n", &new));
    assert!(!ties("b.py:2:5: D401 not imperative\n", &new));
}
