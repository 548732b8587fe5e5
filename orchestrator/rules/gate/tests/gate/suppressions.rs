//! Which suppressions count as new.

use healhost_gate::Change;

use crate::repo::Repo;

fn clauses(repo: &Repo, changes: Vec<Change>) -> Vec<String> {
    let accepted = repo.judge(changes).expect("the changes are accepted");
    accepted
        .suppressions()
        .iter()
        .map(ToString::to_string)
        .collect()
}

fn gained(path: &str, old: &str, new: &str) -> Vec<String> {
    let repo = Repo::new(&[(path, old)]);
    clauses(&repo, vec![repo.write(path, new)])
}

#[test]
fn a_suppression_is_named_with_its_file_and_line() {
    let new = "import a\nimport b  # noqa: F401, E402 for its side effects\n";
    assert_eq!(
        gained("src/a.py", "", new),
        ["\"src/a.py\" gains `# noqa: F401, E402` on line 2"]
    );
}

#[test]
fn the_spellings_of_common_tools_are_known() {
    for (path, spellings) in [
        (
            "a.py",
            "# noqa¦#NOQA:E1¦# ruff: noqa¦# type: ignore¦# type: ignore[misc]¦# pyright: ignore¦\
            # pyright: reportGeneralTypeIssues=false¦# mypy: ignore-errors¦# pylint: disable=a,b¦# nosec¦\
            # pragma: no cover¦# fmt: off¦@no_type_check",
        ),
        (
            "a.ts",
            "// @ts-ignore¦// @ts-expect-error¦// @ts-nocheck¦/* eslint-disable¦\
            // eslint-disable-next-line no-var¦// biome-ignore lint/a/b¦// prettier-ignore¦\
            /* istanbul ignore next¦/* c8 ignore start",
        ),
        (
            "a.rs",
            "#[allow(dead_code)]¦#![allow(clippy::all)]¦#[expect(unused)]¦#[rustfmt::skip]¦\
            #[cfg_attr(unix, allow(unused))]",
        ),
        ("a.go", "//nolint¦//nolint:errcheck¦//lint:ignore SA1000"),
        (
            "a.cc",
            "NOLINT¦NOLINTNEXTLINE(a-b)¦#pragma GCC diagnostic ignored \"-Wall\"¦#pragma warning(disable: 4996)",
        ),
        ("a.cs", "#pragma warning disable CS0168"),
        ("a.java", "@SuppressWarnings(\"unchecked\")"),
        ("a.kt", "@Suppress(\"UNUSED\")¦@file:Suppress(\"A\")"),
        ("a.rb", "# rubocop:disable Style/A"),
        ("a.sh", "# shellcheck disable=SC2086"),
    ] {
        for spelling in spellings.split('¦') {
            let comment = if spelling.starts_with("NOLINT") {
                "// "
            } else {
                ""
            };
            let clause = format!("\"{path}\" gains `{spelling}` on line 2");
            assert_eq!(
                gained(path, "a\n", &format!("a\n{comment}{spelling}\n")),
                [clause]
            );
        }
    }
}

#[test]
fn words_in_strings_and_prose_are_not_suppressions() {
    for (path, text) in [
        (
            "a.py",
            "a = '# noqa'\n'''\n# type: ignore\n'''\n# We avoid noqa here.\n# nosecone\n",
        ),
        (
            "a.rs",
            "/// #[allow(unused)]\nconst A: &str = \"#[allow(unused)]\";\nfn a() { b.expect(c); }\n",
        ),
        ("a.js", "a = `// eslint-disable`\n"),
        ("README.md", "# noqa\n// @ts-ignore\n"),
    ] {
        assert_eq!(gained(path, "", text), [""; 0], "{text}");
    }
}

#[test]
fn a_suppression_that_is_edited_moved_or_narrowed_is_not_new() {
    let old = "one\ncall(a, b)  # noqa: E1, E2\ntwo\nthree\nfour\n";
    for new in [
        "one\nother()  # noqa: E1, E2\ntwo\nthree\nfour\n",
        "one\ntwo\nthree\ncall(a, b)  # noqa: E2,E1\nfour\n",
        "one\ntwo\nthree\ncall(a, b, c)  # noqa: E1\nfour\n",
    ] {
        assert_eq!(gained("a.py", old, new), [""; 0], "{new}");
    }
    let repo = Repo::new(&[("a.py", old)]);
    let rename = vec![repo.change("a.py", None), repo.write("b.py", old)];
    assert_eq!(clauses(&repo, rename), [""; 0]);
}

#[test]
fn a_suppression_that_is_widened_is_new() {
    for (path, old, new) in [
        ("a.py", "a  # noqa: E1\n", "a  # noqa: E1 E2\n"),
        ("a.py", "a  # noqa: E1\n", "a  # noqa\n"),
        ("a.py", "a  # type: ignore[misc]\n", "a  # type: ignore\n"),
        (
            "a.py",
            "# fmt: off\na\n# fmt: on\nb\n",
            "# fmt: off\na\nb\n",
        ),
        (
            "a.js",
            "// eslint-disable-next-line a\nb\n",
            "/* eslint-disable a */\nb\n",
        ),
        (
            "a.rs",
            "#[allow(a)]\nfn f() {}\n",
            "#![allow(a)]\nfn f() {}\n",
        ),
        (
            "a.rs",
            "#[allow(a)]\nfn f() {}\n",
            "#[allow(\n    a,\n    b\n)]\nfn f() {}\n",
        ),
        (
            "a.java",
            "@SuppressWarnings(\"a\")\nint b;\n",
            "@SuppressWarnings({\"a\", \"b\"})\nint b;\n",
        ),
    ] {
        assert_eq!(gained(path, old, new).len(), 1, "{new}");
    }
}

#[test]
fn an_old_suppression_excuses_neither_a_copy_nor_one_elsewhere() {
    let old = "a  # noqa\nb\nc\nd\n";
    for new in [
        "a  # noqa\nb\nc  # noqa\nd\n",
        "a\nb\nc  # noqa\nd\n",
        "a  # noqa\nb\na  # noqa\nd\n",
    ] {
        assert_eq!(
            gained("a.py", old, new),
            ["\"a.py\" gains `# noqa` on line 3"]
        );
    }
}
