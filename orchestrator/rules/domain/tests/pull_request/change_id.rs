//! Which patches are the same fix.

use healhost_domain::pull_request::change_id;

const TEXT: &str = "diff --git a/a.py b/a.py\nindex 1111..2222 100644\n--- a/a.py\n+++ b/a.py\n\
    @@ -3,3 +3,3 @@ def add\n before\n--- a\n+a + b\n between\n+more\n after\n";
const BINARY: &str = "diff --git a/a.png b/a.png\nindex 3333..4444 100644\nGIT binary patch\n\
    literal 3\nKcmZQzWC8#H2LJ>B\n\nliteral 2\nJcmZQz1ONa700IC2\n\n";

fn is_same(from: &str, to: &str) -> bool {
    let patch = [BINARY, TEXT].concat();
    assert!(patch.contains(from));
    change_id(patch.as_bytes()) == change_id(patch.replace(from, to).as_bytes())
}

#[test]
fn a_fix_is_the_same_on_another_base() {
    for (from, to) in [
        ("-3,3 +3,3 @@ def add", "-90,3 +90,3 @@ class Sum"),
        (" before\n", " other\n context\n"),
        (" between\n", " x\n@@ -50 +50,2 @@\n y\n"),
        (" after\n", " after\n\\ No newline at end of file\n"),
        ("1111..2222 100644", "5555..6666 100755"),
        ("3333", "7777"),
        ("literal 3\nKcmZQzWC8#H2LJ>B", "delta 9\nQcmZ3"),
    ] {
        assert!(is_same(from, to), "{to}");
    }
}

#[test]
fn another_line_path_mode_or_binary_is_another_fix() {
    for (from, to) in [
        ("+a + b", "+b + a"),
        ("+more", "-more"),
        ("+more", "+ more"),
        ("--- a\n", "--- b\n"),
        ("+more\n after\n", "+more\n\\ No newline at end of file\n"),
        ("a.py", "b.py"),
        ("a.png", "b.png"),
        ("index 1111", "old mode 100644\nnew mode 100755\nindex 1111"),
        ("4444", "8888"),
    ] {
        assert!(!is_same(from, to), "{to}");
    }
}
