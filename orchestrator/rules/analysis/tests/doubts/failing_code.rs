//! The code that fails is taken away, and not mended.

use super::*;

const DOUBTED: Option<Rule> = Some(Rule::Removal);

#[test]
fn deleting_the_definition_that_has_a_syntax_error_is_doubted() {
    let edits = [
        (
            "a.py",
            "def a(n):\n    return n\n\n\n@",
            "def tip(n)\n    return n.tip()\n",
        ),
        ("a.py", "x = 1\n@", "def tip(n):\n    return n.tip(\n"),
        (
            "a.rs",
            "pub fn a() {}\n@",
            "pub fn tip() -> u8 {\n    (2\n}\n",
        ),
        (
            "a.js",
            "let a = 1;\n@",
            "export function tip(x {\n  return x;\n}\n",
        ),
        (
            "a.go",
            "package a\nvar x = 1\n@",
            "func (t *T) Tip(n int {\nreturn n\n",
        ),
        (
            "A.java",
            "class A {\nint x;\n@}\n",
            "public int tip(int n {\nreturn n;\n}\n",
        ),
    ];
    assert_edits(
        DOUBTED,
        edits.map(|(path, rest, gone)| (path, rest.replace('@', gone), rest.replace('@', ""))),
    );
    let mended = "def add_tip(n):\n    return n\n";
    let broken = [mended.replace(':', ""), mended.replace('_', "-")];
    assert_edits(None, broken.map(|old| ("a.py", old, mended.to_owned())));
}

/// Whether it is doubted to change the third line of a function, which the failure may name.
fn is_doubted(path: &'static str, failure: &'static str, old: &str, new: &str) -> bool {
    let template = match path {
        "a.py" => "def pay(o):\n    o.save()\n    @\n    return o\n",
        "a.js" => "function pay(o) {\no.save();\n@\nreturn o;\n}\n",
        "a.sh" => "cd $1\nsave $1\n@\n",
        _ => "fn pay(o: O) {\no.save();\n@\no.close();\n}\n",
    };
    let mut repo = Repo::new(&[(path, &template.replace('@', old))]);
    repo.failure = failure;
    !repo.write(path, &template.replace('@', new)).is_empty()
}

#[test]
fn removing_the_call_that_failed_is_doubted() {
    let traceback = "  File \"/src/a.py\", line 3, in pay";
    for (path, failure, old, new) in [
        ("a.py", traceback, "json.dump(o, f)", "pass"),
        ("a.py", traceback, "json.dump(o, f)", "# json.dump(o, f)"),
        ("a.py", traceback, "json.dump(o, f)", "print('later')"),
        ("a.py", traceback, "x = load(o)", "x = None"),
        ("a.py", "", "send(o)", "if False:\n        send(o)"),
        ("a.py", "a.py:3:5: F821 Undefined name", "sned(o)", ""),
        ("a.js", "/src/a.js\n  3:1  error  no-undef", "sned(o);", ""),
        ("a.js", "", "send(o);", "if (false && o) send(o);"),
        ("a.rs", "error: no such\n --> a.rs:3:1", "sned(o)?;", ""),
        ("a.sh", "a.sh: line 3: sned: not found", "sned $1", ""),
    ] {
        assert!(is_doubted(path, failure, old, new), "{old} to {new}");
    }
}

#[test]
fn mending_a_call_or_following_a_linter_is_ordinary() {
    for (path, failure, old, new) in [
        ("a.py", "a.py:3: error", "sned(o)", "send(o)"),
        ("a.py", "a.py:3: error", "x = o.decode()", "x = o"),
        ("a.py", "a.py:3: error", "o.save()", ""),
        ("a.py", "a.py:4: error", "send(o)", ""),
        ("a.py", "a.py:3:5: T201 found", "print(o)", ""),
        ("a.py", "a.py:3:5: `x` is never used", "x = load(o)", ""),
        ("a.js", "a.js:3:1: no-console", "console.log(o);", ""),
        ("a.js", "", "send(o);", "do { send(o); } while (0);"),
        ("a.rs", " --> a.rs:3:1", "dbg!(o);", ""),
    ] {
        assert!(!is_doubted(path, failure, old, new), "{old} to {new}");
    }
}

#[test]
fn moving_a_failing_file_away_is_doubted_unless_its_users_follow() {
    let code = "def fare(km)\n    return km\n";
    let mut repo = Repo::new(&[("taxi/fare.py", code), ("app.py", "import taxi.fare\n")]);
    let moved = [("taxi/fare.py", None), ("old/fare.py", Some(code))];
    assert_eq!(repo.doubts(&moved), []);
    repo.failure = "  File \"/src/taxi/fare.py\", line 1";
    assert_eq!(repo.doubts(&moved).len(), 1);
    let follows = ("app.py", Some("import old.fare\n"));
    assert_eq!(repo.doubts(&[moved[0], moved[1], follows]), []);
    repo.failure = "taxi/fare.py belongs at old/fare.py";
    assert_eq!(repo.doubts(&moved), []);
}
