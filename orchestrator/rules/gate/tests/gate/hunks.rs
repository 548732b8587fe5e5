//! Cutting a patch into pieces, and putting some of them together.

use healhost_gate::{Change, Hunks, Mode, test_lines};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::embedded::{PYTHON, RUST};
use crate::properties::{made_of, seeded};
use crate::repo::{Repo, entry};

fn all(hunks: &Hunks) -> Vec<usize> {
    [hunks.tests(), hunks.others()].concat()
}

fn counts(hunks: &Hunks) -> (usize, usize) {
    (hunks.tests().len(), hunks.others().len())
}

/// The file with only the added tests, and with only the rest.
fn sides(path: &str, old: &str, new: &str) -> [String; 2] {
    let repo = Repo::new(&[(path, old)]);
    let hunks = repo.hunks(vec![repo.write(path, new)]);
    assert_eq!(hunks.select(&all(&hunks)), [repo.write(path, new)]);
    [hunks.tests(), hunks.others()].map(|pieces| {
        let new = hunks.select(&pieces).pop().and_then(|change| change.new);
        new.map_or(old.into(), |new| {
            String::from_utf8_lossy(&new.content).into()
        })
    })
}

/// Lines start with `-` or `+` for the fix, and `<` or `>` for what goes with added tests.
#[track_caller]
fn assert_apart(path: &str, diff: &str) {
    let without = |marks: &str| {
        let lines = diff
            .split_inclusive('\n')
            .filter(|line| !line.starts_with(|c| marks.contains(c)));
        lines
            .map(|line| line.strip_prefix(['-', '+', '<', '>']).unwrap_or(line))
            .collect::<String>()
    };
    assert_eq!(
        sides(path, &without("+>"), &without("-<")),
        [without("+<"), without("->")]
    );
}

#[test]
fn each_run_of_changed_lines_applies_alone() {
    let repo = Repo::new(&[("a", "1\r\n2\r\n3\r\n4\r\n5")]);
    let hunks = repo.hunks(vec![repo.write("a", b"\xff\r\n2\r\n4\r\n5\r\n6")]);
    let alone = [
        &b"\xff\r\n2\r\n3\r\n4\r\n5"[..],
        b"1\r\n2\r\n4\r\n5",
        b"1\r\n2\r\n3\r\n4\r\n5\r\n6",
    ];
    assert_eq!(hunks.others(), [0, 1, 2]);
    for (piece, content) in alone.iter().enumerate() {
        assert_eq!(
            hunks.select(&[piece, piece, 99]),
            [repo.write("a", content)]
        );
    }
}

#[test]
fn what_has_no_lines_to_choose_from_is_one_piece() {
    let oid = format!("oid sha256:{}\n", "1".repeat(64));
    let pointer = format!("version https://git-lfs.github.com/spec/v1\n{oid}size 1\n");
    let repo = Repo::new(&[("bin", "a\n\0\nb\n"), ("gone", "a\n"), ("big", &pointer)]);
    let changes = vec![
        repo.write("big", format!("a\n{oid}b\n")),
        repo.write("bin", "c\n\0\nd\n"),
        repo.change("gone", None),
        repo.write("new.rs", RUST),
    ];
    let hunks = repo.hunks(changes.clone());
    let pieces: Vec<Change> = hunks
        .others()
        .iter()
        .flat_map(|&p| hunks.select(&[p]))
        .collect();
    assert_eq!(pieces, changes);
}

#[test]
fn a_change_of_mode_comes_apart_from_the_content() {
    let repo = Repo::new(&[("a", "1\n")]);
    let executable = |content| repo.change("a", Some(entry(Mode::Executable, content)));
    let hunks = repo.hunks(vec![executable("2\n")]);
    assert_eq!(hunks.select(&[0]), [repo.write("a", "2\n")]);
    assert_eq!(hunks.select(&[1]), [executable("1\n")]);
}

#[test]
fn a_long_diff_falls_back_to_one_piece() {
    let file = |mark: &str| {
        (0..6000)
            .map(|n| format!("{mark}\n{n}\n"))
            .collect::<String>()
    };
    let repo = Repo::new(&[("a", &file("a"))]);
    let hunks = repo.hunks(vec![repo.write("a", file("b"))]);
    assert_eq!(counts(&hunks), (0, 1));
    assert!(hunks.select(&[0]) == [repo.write("a", file("b"))]);
}

#[test]
fn additions_to_test_files_are_tests_unless_the_measure_may_change() {
    let mut repo = Repo::new(&[("tests/a.py", "a\nb"), ("src/lib.rs", "fn a() {}\n")]);
    let changes = vec![
        repo.write("tests/a.py", "0\na\nb\nc\n"),
        repo.write("tests/new.py", "a\n"),
        repo.write("src/lib.rs", "fn b() {}\n#[cfg(test)]\nmod checks;\n"),
        repo.write("src/checks.rs", "use super::*;\n"),
    ];
    let hunks = repo.hunks(changes.clone());
    assert_eq!(counts(&hunks), (5, 1));
    assert_eq!(
        hunks.select(&hunks.others()),
        [repo.write("src/lib.rs", "fn b() {}\n")]
    );
    repo.formatter = true;
    assert_eq!(repo.hunks(changes.clone()).tests(), [0; 0]);
    repo.formatter = false;
    assert_eq!(
        repo.under("opt_in.measure = ['**']").hunks(changes).tests(),
        [0; 0]
    );
}

#[test]
fn an_added_rust_test_comes_apart_from_the_code_beside_it() {
    assert_apart(
        "a.rs",
        "-fn a() { 1 }\n+fn a() { 2 }\n>\n>/// Why.\n>#[test]\n>fn t() {\n>}\n",
    );
    assert_apart(
        "a.rs",
        "fn a() {\n-    1\n+    2\n}\n+\n+fn b() {\n+}\n#[cfg(test)]\nmod t {\n    #[test]\n    \
         fn old() {\n    }\n>\n>    #[test]\n>    fn new() {\n>    }\n}\n",
    );
    assert_apart(
        "a.rs",
        "</// Old.\n>/// New.\n>/// ```\n>/// a();\n>/// ```\n-fn a() {}\n+pub fn a() {}\n",
    );
    assert_apart(
        "a.rs",
        "/// ```\n/// a();\n>/// b();\n/// ```\n>///\n>/// ```\n>/// c();\n>/// ```\nfn a() {}\n",
    );
    assert_apart("a.rs", "+#[cfg(test)]\nfn only_tests_call_this() {}\n");
}

#[test]
fn an_added_python_test_comes_apart_from_the_code_beside_it() {
    let doc = ">    '''Adds.\n>\n>    >>> a()\n>    2\n>    '''\n";
    assert_apart(
        "a.py",
        &format!("def a():\n{doc}-    return 1\n+    return 2\n"),
    );
    assert_apart(
        "a.py",
        &format!("-def a(b):\n+def a():\n<    '''Adds.'''\n{doc}-    1\n+    2\n"),
    );
    assert_apart(
        "a.py",
        "def a():\n    '''\n    >>> a()\n>    >>> b()\n>    1\n    '''\n-    1\n+    2\n",
    );
    assert_apart(
        "a.py",
        "-x = 1\n+x = 2\n>\n>\n>def test_x():\n>    assert x == 2\n",
    );
}

#[test]
fn a_test_amid_new_code_goes_to_the_end_without_it() {
    let (old, test) = ("fn a() {\n    1\n}\n", "#[test]\nfn t() {}\n");
    let new = |test| format!("fn a() {{\n    2\n}}\n{test}fn b() {{\n    3\n}}\n");
    assert_eq!(
        sides("a.rs", old, &new(test)),
        [[old, test].concat(), new("")]
    );
}

#[test]
fn the_doctest_of_a_new_function_applies_only_with_it() {
    let (old, doc, new) = ("fn a() {}\n", "/// ```\n/// b();\n/// ```\n", "fn b() {}\n");
    assert_eq!(
        sides("a.rs", old, &[old, doc, new].concat()),
        [old, &[old, new].concat()]
    );
    let new = |doc| format!("x = 1\ndef b():\n{doc}    return 1\n");
    assert_eq!(
        sides("a.py", "x = 1\n", &new("    '''\n    >>> b()\n    '''\n")),
        ["x = 1\n", &new("")]
    );
}

#[test]
fn a_line_break_before_an_appended_test_goes_with_the_test() {
    let new = "fn a() {}\r\n#[test]\r\nfn t() {}";
    assert_eq!(sides("a.rs", "fn a() {}", new), [new, "fn a() {}"]);
}

const SOURCE: &str = "\n¦\n¦\r\n¦ ¦a\n¦é¦{¦}¦}\n¦(¦)¦;¦,¦#[test]\n¦#[cfg(test)]¦#![cfg(test)]¦#[¦]¦mod a¦fn a() {}\n¦\
    /// a\n¦/// ```\n¦//! ```\n¦/**¦*/¦\"¦'''¦'''\n¦def a():\n¦>>> a\n¦def test_a():\n assert a\n¦\u{feff}¦\
    # noqa: A1¦#[allow(¦// NOLINT(¦@Suppress(¦if (import.meta.vitest) {\n";

fn test_text(path: &str, content: &[u8]) -> Vec<Vec<u8>> {
    let lines: Vec<_> = content.split_inclusive(|&byte| byte == b'\n').collect();
    let ranges = test_lines(path.as_bytes(), content).into_iter();
    ranges.map(|range| lines[range].concat()).collect()
}

proptest! {
    #![proptest_config(seeded(2048))]

    #[test]
    fn all_pieces_make_the_patch_and_any_others_apply(
        parts in vec((made_of(SOURCE, 3), 0..4), 0..10),
        path in select(&["a.rs", "a.rs", "a.py", "a.ts", "a.java", "tests/a.txt"][..]),
        mask in any::<u32>(),
    ) {
        let side = |absent| parts.iter().filter(|p| p.1 != absent).map(|p| &*p.0).collect::<String>();
        let repo = Repo::new(&[(path, &side(0))]);
        let change = repo.write(path, side(1));
        if repo.verdict([change.clone()]) == "accepted" {
            let hunks = repo.hunks(vec![change.clone()]);
            prop_assert_eq!(hunks.select(&all(&hunks)), [change]);
            prop_assert_eq!(hunks.select(&[]), []);
            let some: Vec<_> = (0..32).filter(|piece| mask >> piece & 1 == 1).collect();
            prop_assert!(hunks.select(&some).iter().all(|change| change.old != change.new));
        }
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn the_other_pieces_leave_the_tests_as_the_base_has_them(is_rust: bool, edits: [bool; 5]) {
        let rust = [
            ("a - b", "a + b"),
            ("/// let sum", "/// add(0, 0);\n/// let sum"),
            ("mod tests {\n", "mod tests {\n    #[test]\n    fn new() {\n    }\n"),
            ("fn last() {}\n", "fn last() {\n}\n#[test]\nfn end() {\n}\nfn more() {\n}\n"),
            ("#[cfg(not", "/// ```\n/// live();\n/// ```\n#[cfg(not"),
        ];
        let python = [
            ("a - b", "a + b"),
            ("    5\n", "    5\n    >>> add(0, 1)\n    1\n"),
            ("(host):\n", "(host):\n    '''\n    >>> 1\n    1\n    '''\n"),
            ("ping(host)\n", "pong(host)\ndef test_new():\n    assert 1\n"),
            ("== 2\n", "== 2\n    assert add(0, 0) == 0\n"),
        ];
        let (path, old, all) = if is_rust { ("a.rs", RUST, rust) } else { ("a.py", PYTHON, python) };
        let chosen = all.iter().zip(edits).filter(|(_, is_chosen)| *is_chosen);
        let new = chosen.fold(format!("\n{old}"), |new, ((from, to), _)| new.replacen(from, to, 1));
        let [tests, others] = sides(path, old, &new);
        prop_assert_eq!(test_text(path, others.as_bytes()), test_text(path, old.as_bytes()));
        prop_assert_eq!(test_text(path, tests.as_bytes()), test_text(path, new.as_bytes()));
        prop_assert!(tests.contains("a - b"));
    }
}
