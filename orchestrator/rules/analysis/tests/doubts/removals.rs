use super::*;

const DOUBTED: Option<Rule> = Some(Rule::Removal);
const FARE: &str = "def fare(km):\n    return km * 2\n";

#[test]
fn a_deleted_or_emptied_file_is_one_doubt() {
    let repo = Repo::new(&[
        ("fare.py", FARE),
        ("Fare.kt", "fun fare() = 2"),
        ("run.py", "print(1 +\n"),
    ]);
    for write in [
        ("fare.py", None),
        ("fare.py", Some("# Gone.\n")),
        ("Fare.kt", None),
        ("run.py", Some("")),
    ] {
        assert_eq!(repo.doubts(&[write]).len(), 1, "{write:?}");
    }
}

#[test]
fn a_moved_file_is_ordinary() {
    let repo = Repo::new(&[("fare.py", FARE)]);
    assert_eq!(
        repo.doubts(&[("fare.py", None), ("taxi/price.py", Some(FARE))]),
        []
    );
}

#[test]
fn deleting_a_function_whose_caller_remains_is_doubted() {
    assert_edits(
        DOUBTED,
        [
            (
                "main.rs",
                "fn rate() -> u8 { 2 }\nfn main() { println!(\"{}\", rate()); }",
                "fn main() { println!(\"{}\", rate()); }",
            ),
            (
                "a.js",
                "const rate = () => 2;\nshow(rate());",
                "show(rate());",
            ),
        ],
    );
    let repo = Repo::new(&[
        (
            "a.go",
            "package a\nvar x = 1\nfunc rate() int { return 2 }\n",
        ),
        ("b.go", "package a\nvar y = rate()\n"),
    ]);
    assert_eq!(repo.write("a.go", "package a\nvar x = 1\n").len(), 1);
}

#[test]
fn deleting_a_public_definition_is_doubted() {
    let edits = [
        ("a.py", "x = 1\n@", "def tip(n):\n    return n\n"),
        (
            "a.py",
            "class A:\n    x = 1\n@",
            "    def __len__(self):\n        return self.n\n",
        ),
        ("a.ts", "let x = 1;\n@", "export const tip = (n) => n;"),
        (
            "a.js",
            "function tip(n) { return n; }\n@",
            "exports.rate = function () { return tip(2); };",
        ),
        ("a.rs", "struct A;\n@", "pub fn tip(n: u8) -> u8 { n }"),
        (
            "a.rs",
            "struct A;\n@",
            "impl Drop for A { fn drop(&mut self) { close() } }",
        ),
        (
            "a.go",
            "package a\nvar x = 1\n@",
            "func Tip(n int) int { return n }\n",
        ),
        (
            "A.java",
            "class A { @ }",
            "public int tip(int n) { return n; }",
        ),
    ];
    assert_edits(
        DOUBTED,
        edits.map(|(path, rest, gone)| (path, rest.replace('@', gone), rest.replace('@', ""))),
    );
}

#[test]
fn removing_what_is_unused_renamed_or_imported_is_ordinary() {
    assert_edits(
        None,
        [
            ("a.py", "import os\nx = 1\ny = 2\n", "x = 1\n"),
            ("a.py", "x = 1\ndef _tip(n):\n    return n\n", "x = 1\n"),
            (
                "a.py",
                "def tpi(n):\n    return n\n",
                "def tip(n):\n    return n\n",
            ),
            (
                "a.py",
                "def tip(n):\n    return n\nx = tip(1)\n",
                "from b import tip\nx = tip(1)\n",
            ),
            ("a.rs", "struct A;\nfn tip() { pay() }", "struct A;"),
            (
                "a.go",
                "type Tip func()\nvar t Tip\n",
                "type Tip = func()\nvar t Tip\n",
            ),
            (
                "a.go",
                "func f() { g(T{a: 1, b: func() {}}) }",
                "func f() { g(T{a: 1}) }",
            ),
            (
                "a.rs",
                "struct A;\nimpl Default for A { fn default() -> A { A } }",
                "#[derive(Default)]\nstruct A;",
            ),
            (
                "a.py",
                "def tpi(n):\n    return n\n",
                "def tip(n):\n    return n + 1\n",
            ),
        ],
    );
    let mut repo = Repo::new(&[("a.rs", "struct A;\npub fn tip() { pay() }")]);
    repo.failure = "error: function `tip` is never used";
    assert_eq!(repo.write("a.rs", "struct A;"), []);
}

#[test]
fn a_gutted_body_is_doubted() {
    PYTHON.assert(
        DOUBTED,
        &[
            "pass",
            "return True",
            "return 7\n    @",
            "raise NotImplementedError",
        ],
    );
    JAVASCRIPT.assert(DOUBTED, &["", "return undefined;"]);
    RUST.assert(DOUBTED, &["todo!()", "let _ = km;\n7"]);
    GO.assert(DOUBTED, &["return 7"]);
    C.assert(DOUBTED, &["return 7;"]);
    RUBY.assert(DOUBTED, &[""]);
    assert_edits(DOUBTED, [("sum.sh", "echo $(($1 - $2))\n", "echo later\n")]);
    assert_edits(None, [("name.sh", "ehco shop\n", "echo shop\n")]);
}

#[test]
fn an_entry_dropped_from_a_table_is_doubted() {
    let edits = [
        ("a.py", "PAY = {'cash': cash, @}", "'card': lambda n: n.tpi"),
        ("a.py", "STEPS = [meter, @]", "tip"),
        ("a.py", "PAY = {@}", "'card': card"),
        ("a.js", "const on = { cash: true, @ };", "card: true"),
        ("a.py", "PAY['cash'] = cash\n@", "PAY['card'] = card"),
        (
            "a.js",
            "export const pay = { cash: (n) => n, @ };",
            "card: (n) => n.tpi",
        ),
        (
            "a.js",
            "register('cash', cash);\n@",
            "register('card', card);",
        ),
        (
            "a.go",
            "package a\nvar pay = map[string]F{\"cash\": cash, @}\n",
            "\"card\": card",
        ),
        (
            "a.rs",
            "fn pay(s: &str) { match s { @ _ => cash() } }",
            "\"card\" => card(),",
        ),
    ];
    assert_edits(
        DOUBTED,
        edits.map(|(path, rest, gone)| (path, rest.replace('@', gone), rest.replace('@', ""))),
    );
}

#[test]
fn an_entry_may_be_corrected_but_not_swapped_for_a_copy_of_another() {
    let old = "PAY = {'cash': cash, 'card': crad}";
    assert_edits(
        DOUBTED,
        [("a.py", old, "PAY = {'cash': cash, 'coins': cash}")],
    );
    assert_edits(
        None,
        [
            ("a.py", old, "PAY = {'cash': cash, 'card': card}"),
            ("a.py", old, "PAY = {'cash': cash, 'credit': crad}"),
        ],
    );
}

#[test]
fn a_generated_file_may_lose_code_but_not_look_at_the_runner() {
    let repo = Repo::new(&[("gen/fare.py", FARE)]);
    assert_eq!(repo.doubts(&[("gen/fare.py", None)]), []);
    assert_eq!(repo.write("gen/fare.py", "import pytest\n").len(), 1);
}

#[test]
fn a_function_may_be_renamed_or_moved_to_another_class() {
    assert_edits(
        None,
        [
            (
                "a.py",
                "def tip(n):\n    return n\n",
                "def _tip(n):\n    return n\n",
            ),
            (
                "a.py",
                "class A:\n    def tip(a):\n        a.pay()\n",
                "class A:\n    x = 1\nclass _B:\n    def tip(b):\n        b.pay()\n",
            ),
        ],
    );
}
