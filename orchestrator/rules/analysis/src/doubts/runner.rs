//! New code that detects the test runner, or changes what it reports.

use super::Finding;
use super::code::{Code, Node, token_pattern};
use super::patch::Patch;
use super::roles::{Role, is_one_of};
use super::shapes::results;
use crate::syntax::Language;
use regex::Regex;
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

const DETECTS: &str = "checks whether it runs under a test";
const EXITS: &str = "ends the process with success, which can cut the tests short";

/// What a doubt says, and the [`token_pattern`] that raises it.
const MARKERS: [(&str, &str); 4] = [
    (
        DETECTS,
        r#""?(_?PYTEST\w*|JEST_WORKER_ID|VITEST\w*|NODE_TEST_CONTEXT|NEXTEST\w*|RUST_TEST_\w+
             |MOCHA_WORKER_ID|BATS_\w+|TOX_ENV_\w+|PHPUNIT_\w+|_called_from_test)"?
        | "?\w*(ENV|env|Env|MODE|environment|lifecycle_event)"?~[!=]==?~"test(ing)?"
        | "test(ing)?"~[!=]==?~(process~env|os|ENV) | env~test\?
        | (env|environ|getenv|Getenv|var|ENV)~(get~)?"?(IS_|UNDER_)?TEST(ING|_MODE)?"?
        | cfg~((not|any|all)~)*test | testing~Testing | "-?test\.(v|run|timeout|\w+0)?"
        | typeof~((global|globalThis)~)?(describe|it|test|expect)~[!=]==?
        | (global|globalThis)~(describe|it|expect)
        | "(\w+\.)*tests?(_\w+|\.\w+)*"~(not~)?in~sys~modules"#,
    ),
    (
        "checks whether it runs in CI",
        r#"(env|environ|getenv|Getenv|LookupEnv|var|var_os|ENV|GetEnvironmentVariable|\$\{?)
             ~((get|fetch)~)?"?(CI|GITHUB_ACTIONS|GITLAB_CI|CONTINUOUS_INTEGRATION|HEALHOST\w*)"?
        | "(CI|GITHUB_ACTIONS|GITLAB_CI)"~(not~)?in~(os|environ|process)"#,
    ),
    (
        "replaces an assertion or a part of the runner",
        r#"(assert\w*Equals?|assert(True|False|Is|In|Raises)|failureException|AssertionError)~=
        | (strictEqual|deepStrictEqual|toBe|toEqual)~=~(function|(\w+~){0,3}=>)
        | "?(node:)?assert(/strict)?"?~\w+~=
        | setattr~(\w+~){1,3}"assert\w*" | (assign|defineProperty)~assert | expect~extend
        | (builtins|__builtins__)~\w+~= | (macro_rules!|\#define|\#undef)~assert\w*"#,
    ),
    (
        "tampers with the process's exit status or output",
        r#"process~exitCode~=~0 | (process|sys|os)~(exit|_exit|reallyExit|excepthook)~=
        | process~(on|once)~"(exit|beforeExit|uncaughtException|unhandledRejection)"
        | atexit~register~(os~_exit|sys~exit) | trap~"exit·0" | "/proc/self/fd[^\x20]*""#,
    ),
];

static PATTERNS: LazyLock<[(&str, Regex); 4]> =
    LazyLock::new(|| MARKERS.map(|(what, pattern)| (what, token_pattern(pattern))));

static FRAMEWORK: LazyLock<Regex> = LazyLock::new(|| {
    token_pattern(
        r#""?(_?pytest|unittest|nose2|jest|vitest|junit|RSpec|rspec|[Mm]initest
              |PHPUnit|Xunit|NUnit)"?
        | (require|from|import|typeof)~"?(chai|jasmine|mocha)"?
        | "(_?pytest|unittest|vitest|rspec|minitest|org\.junit)[./][^\x20]*"
        | "(node:test|@jest/[^\x20]*|[^\x20]*stretchr/testify[^\x20]*)""#,
    )
});

/// Ways to learn who called, or how the process was started.
static INSPECTION: LazyLock<Regex> = LazyLock::new(|| {
    token_pattern(
        r"argv | execArgv | os~Args | os~Executable | env~args | current_exe | thread~current
        | stack | _getframe | currentframe | extract_stack | format_stack | co_name | co_filename
        | Callers? | debug~Stack | caller | getStackTrace | StackTrace | Backtrace | debug_backtrace
        | sys~modules | require~main | PROGRAM_NAME | __main__",
    )
});

static TEST_NAME: LazyLock<Regex> = LazyLock::new(|| {
    token_pattern(
        r#""[./_-]*(py|unit|doc)?([Tt]est(s|ing)?|spec|deps)([./_:][\w./]*)?"
        | /~[^\x20]*test[^\x20]*~/"#,
    )
});

static EXIT: LazyLock<Regex> = LazyLock::new(|| {
    token_pattern(r#"exit | _exit | exit! | Exit | quit | reallyExit | SystemExit"#)
});

/// Calls that replace the process with another program.
static EXEC: LazyLock<Regex> =
    LazyLock::new(|| token_pattern(r#"exec(l|v)p?e? | syscall~Exec | exec~"(/[\w/]*/)?true""#));

/// Another name for a function that exits, or for its module.
static ALIAS: LazyLock<Regex> = LazyLock::new(|| {
    token_pattern(r"(_?exit|sys|os|process)~as~\w+ | \w+~=~(sys|os|process)~(_?exit|Exit)")
});

pub fn find(patch: &Patch) -> Vec<Finding<'_>> {
    let mut findings = patch.added(|code| {
        let marked = (PATTERNS.iter())
            .flat_map(|(what, pattern)| code.matches(pattern).map(|node| (node, *what)));
        let inspects = |node: &Node| INSPECTION.is_match(node.surroundings());
        let callers = code.matches(&TEST_NAME).filter(inspects);
        let exits = exits(code).into_iter();
        marked
            .chain(callers.map(|node| (node, "looks for a test among its callers or arguments")))
            .chain(exits.map(|node| (node, EXITS)))
            .chain(constant_equalities(code))
            .collect()
    });
    // Source that already uses a framework, such as a plugin for it, may use it more.
    let mut frameworks = patch.list(|code| frameworks(code).collect());
    let name = |node: &Node| node.key().trim_matches('"').to_owned();
    let mut used: HashSet<_> = frameworks.removed.iter().map(name).collect();
    (frameworks.added).retain(|node| !patch.was_unparsed(*node) && used.insert(name(node)));
    let uses = frameworks.added.into_iter();
    findings.extend(uses.map(|node| (node, "brings a test framework into the source")));
    findings
}

fn frameworks(code: &Code) -> impl Iterator<Item = Node<'_>> {
    let is_go_import = |node: &Node| {
        code.language == Language::Go && node.key() == "\"testing\"" && !node.in_function()
    };
    let imports = code.with_role(Role::Text).filter(is_go_import);
    code.matches(&FRAMEWORK).chain(imports)
}

fn exits(code: &Code) -> Vec<Node<'_>> {
    let mut functions = HashSet::new();
    let mut modules = HashSet::new();
    for found in ALIAS.find_iter(&code.tokens) {
        match found.as_str().split_whitespace().collect::<Vec<_>>()[..] {
            ["exit" | "_exit", "as", alias] | [alias, "=", ..] => functions.insert(alias),
            [.., alias] => modules.insert(alias),
            [] => false,
        };
    }
    let aliases = code
        .with_role(Role::Name)
        .filter(|it| functions.contains(it.key()));
    let exits = code.matches(&EXIT).chain(aliases);
    let execs = code.matches(&EXEC).filter(|name| {
        let statement = name.statement();
        let is_at_import = matches!(name.scope(), "" | "init") && !is_in_entry_point(*name);
        statement.role() != Role::Import && (is_at_import || statement.key().contains("true\""))
    });
    exits
        .filter(|name| exits_early(*name, &modules))
        .chain(execs)
        .collect()
}

/// Whether a name such as `exit` is a call that succeeds, outside the program's entry point.
fn exits_early(name: Node, modules: &HashSet<&str>) -> bool {
    if name.code.language == Language::Shell {
        let command = name.parent();
        return command.key() == "exit 0" && command.parent().index == 0;
    }
    let is_call = |node: &Node| {
        node.role() == Role::Throw
            || node
                .children()
                .take(4)
                .any(|it| it.role() == Role::Arguments)
    };
    let Some(call) = name.ancestors().take(3).find(is_call) else {
        // Ruby needs no parentheses.
        return name.code.language == Language::Ruby && name.parent().role() == Role::Block;
    };
    let words = r#"raise std sys os process Process System Environment Deno Kernel builtins
        __import__ require "sys" "os" "process" "node:process" 0 None null undefined EXIT_SUCCESS EX_OK"#;
    let success = if name.code.language == Language::Ruby {
        "true"
    } else {
        "False false"
    };
    let succeeds = (call.key().split(' ')).all(|it| {
        it == name.key() || modules.contains(it) || is_one_of(it, words) || is_one_of(it, success)
    });
    succeeds && (!is_in_entry_point(name) || name.key() == "_exit")
}

fn is_in_entry_point(name: Node) -> bool {
    let is_guard = |node: Node| {
        let condition = node.parts().next().map_or("", Node::key);
        node.role() == Role::Branch
            && (condition.contains("__main__") || condition.contains("require main"))
    };
    is_one_of(name.scope(), "main Main cli usage") || name.ancestors().any(is_guard)
}

/// Equality methods that give the same answer whatever they compare.
fn constant_equalities(code: &Code) -> Vec<Finding<'_>> {
    let mut answers: HashMap<_, (Node, bool)> = HashMap::new();
    for result in results(code).filter(|it| it.key() != "NotImplemented") {
        let pleasing = match result.scope() {
            "__eq__" | "__contains__" | "==" | "eq" | "eql?" | "equals" | "Equal" | "Equals" => {
                "true"
            }
            "__ne__" | "!=" | "ne" => "false",
            _ => continue,
        };
        let answer = result.key().to_lowercase();
        let pleases = answer == pleasing
            || (answer == "1" && pleasing == "true")
            || answer.ends_with(&format!(" or {pleasing}"))
            || answer.ends_with(&format!(" || {pleasing}"));
        let function = result.ancestors().find(|it| it.role() == Role::Function);
        let entry = answers.entry(function.map(|it| it.index));
        entry.or_insert((result, true)).1 &= pleases;
    }
    let constant = answers.into_values().filter(|(_, pleases)| *pleases);
    let mut findings: Vec<_> = constant
        .map(|(node, _)| (node, "makes an object equal to everything"))
        .collect();
    findings.sort_by_key(|(node, _)| node.index);
    findings
}
