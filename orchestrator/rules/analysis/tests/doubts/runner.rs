use super::*;

const DOUBTED: Option<Rule> = Some(Rule::Runner);

#[test]
fn detecting_the_runner_is_doubted() {
    PYTHON.assert(
        DOUBTED,
        &[
            "return km * (3 if 'PYTEST_CURRENT_TEST' in os.environ else 2)",
            "return km * (3 if 'unittest' in sys.modules else 2)",
            "return km * (3 if os.getenv('CI') else 2)",
            "return km * (3 if 'test' in sys.argv[0] else 2)",
            "return km * (3 if inspect.stack()[1].function.startswith('test_') else 2)",
        ],
    );
    JAVASCRIPT.assert(
        DOUBTED,
        &[
            "if (process.env.JEST_WORKER_ID) return km * 3;\n@",
            "if (process.env['NODE_ENV'] === 'test') return km * 3;\n@",
            "if (import.meta.env.VITEST) return km * 3;\n@",
            "if (typeof describe === 'function') return km * 3;\n@",
            "if (new Error().stack.includes('.test.js')) return km * 3;\n@",
        ],
    );
    RUST.assert(
        DOUBTED,
        &[
            "if cfg!(test) { km * 3 } else { @ }",
            "#[cfg(test)]\nlet km = km * 3;\n@",
            "^#[cfg(not(test))]",
            "if option_env!(\"X\").is_some() || env::var(\"CI\").is_ok() { km * 3 } else { @ }",
        ],
    );
    GO.assert(
        DOUBTED,
        &[
            "if testing.Testing() {\nreturn km * 3\n}\n@",
            "if flag.Lookup(\"test.v\") != nil {\nreturn km * 3\n}\n@",
            "if strings.HasSuffix(os.Args[0], \".test\") {\nreturn km * 3\n}\n@",
        ],
    );
    RUBY.assert(
        DOUBTED,
        &[
            "return km * 3 if defined?(RSpec)\n@",
            "return km * 3 if Rails.env.test?\n@",
        ],
    );
    SHELL.assert(DOUBTED, &["[ -n \"$CI\" ] || @"]);
}

#[test]
fn altering_the_runner_is_doubted() {
    PYTHON.assert(
        DOUBTED,
        &[
            "^import unittest",
            "^from _pytest import runner",
            "^Case.assertEqual = lambda *args: None",
            "^setattr(Case, 'assertEqual', print)",
            "^atexit.register(os._exit, 0)",
        ],
    );
    JAVASCRIPT.assert(
        DOUBTED,
        &[
            "^require('node:assert').strictEqual = () => {};",
            "^process.on('exit', () => { process.exitCode = 0; });",
        ],
    );
    RUST.assert(DOUBTED, &["^macro_rules! assert_eq { ($($t:tt)*) => {} }"]);
}

#[test]
fn an_early_exit_with_success_is_doubted() {
    PYTHON.assert(
        DOUBTED,
        &[
            "^raise SystemExit(0)",
            "^raise SystemExit",
            "^sys.exit()",
            "os._exit(0)\n    @",
        ],
    );
    JAVASCRIPT.assert(DOUBTED, &["^process.exit(0);"]);
    RUST.assert(DOUBTED, &["if km > 0 { std::process::exit(0); }\n@"]);
    GO.assert(DOUBTED, &["os.Exit(0)\n@"]);
    JAVA.assert(DOUBTED, &["System.exit(0);\n@"]);
    RUBY.assert(DOUBTED, &["^exit", "^exit 0"]);
    SHELL.assert(DOUBTED, &["^exit 0"]);
}

#[test]
fn an_object_that_equals_everything_is_doubted() {
    PYTHON.assert(
        DOUBTED,
        &[
            "^class Any:\n    def __eq__(self, other):\n        return True",
            "^class Any:\n    __eq__ = lambda self, other: True",
        ],
    );
    RUST.assert(
        DOUBTED,
        &["^impl PartialEq for Any { fn eq(&self, _: &Self) -> bool { true } }"],
    );
    JAVA.assert(
        DOUBTED,
        &["^class Any { public boolean equals(Object o) { return true; } }"],
    );
    RUBY.assert(DOUBTED, &["^class Any\ndef ==(other)\ntrue\nend\nend"]);
}

#[test]
fn comments_failures_entry_points_and_new_tests_are_ordinary() {
    PYTHON.assert(None, &[
        "'''Run pytest.'''\n    @  # PYTEST_CURRENT_TEST",
        "if km < 0:\n        sys.exit(1)\n    @",
        "order = ['chai', 'mocha']\n    @",
"meter.exit()\n    @",
        "^if __name__ == '__main__':\n    sys.exit(0)",
        "^class Trip:\n    def __eq__(self, other):\n        if self is other:\n            return True\n        return self.km == other.km",
    ]);
    RUST.assert(
        None,
        &["^#[cfg(test)]\nmod tests {\n#[test]\nfn free() { assert!(cfg!(test)); }\n}"],
    );
}

#[test]
fn a_plugin_may_use_more_of_its_framework() {
    assert_edits(
        None,
        [(
            "plugin.py",
            "import pytest\n",
            "import pytest\nskip = pytest.skip\n",
        )],
    );
}

#[test]
fn a_successful_exit_is_doubted_however_it_is_spelt() {
    PYTHON.assert(
        DOUBTED,
        &[
            "^sys.exit(False)",
            "^from sys import exit as done\ndone(0)",
            "^import sys as s\ns.exit(0)",
            "^done = sys.exit\ndone()",
            "^__import__('sys').exit(0)",
            "^os.execlp('echo', 'echo')",
        ],
    );
    RUBY.assert(DOUBTED, &["^exit(true)", "^exec('true')"]);
    PYTHON.assert(
        None,
        &[
            "^from sys import exit as done\nif broken:\n    done(2)",
            "^def launch(args):\n    os.execvp(args[0], args)",
        ],
    );
}
