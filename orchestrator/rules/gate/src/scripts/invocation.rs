//! Works out what one command line executes. Files that are only a tool's arguments do not count.

use healhost_protocol::layout::DETECT;
use healhost_shell::assignment;

use super::UNKNOWN;
use super::tree::file_name;

pub(super) enum Invocation<'a> {
    /// Another command, in this directory.
    Wrapped(&'a str, &'a [String]),
    /// A file that is run directly, by its `#!` line, then its arguments.
    Program(&'a [String]),
    /// A shell script, then its arguments.
    ShellScript(&'a [String]),
    /// A shell script that shares its caller's variables and directory.
    Sourced(&'a [String]),
    /// Shell commands, then `$0` and the arguments.
    ShellText(&'a [String]),
    /// A shell that reads its commands from standard input.
    ShellInput,
    /// Files in a language whose own calls are not followed.
    Interpreted(Vec<&'a str>),
    PythonModule(&'a str),
    Make(Options<'a>),
    /// A detector, with the file that it compares against. Its server is the program under test.
    Detector(&'a str),
    /// A script of the `package.json` in this directory.
    PackageScript(&'a str, &'a str),
}

/// Commands that run their operands, each with its options that take a value.
const WRAPPERS: &[(&str, &str)] = &[
    ("env", "-u --unset -C --chdir"),
    ("timeout", "-k --kill-after -s --signal"),
    ("nice", "-n --adjustment"),
    ("ionice", "-c -n"),
    ("time", "-f -o"),
    ("stdbuf", "-i -o -e"),
    ("sudo", "-u -g"),
    ("xargs", "-n -P -I -L -d"),
    ("xvfb-run", "-s -n -e -f"),
    ("exec", "-a"),
    ("npx", "-p --package"),
    ("command", ""),
    ("nohup", ""),
    ("setsid", ""),
    ("cross-env", ""),
    ("while", ""),
    ("until", ""),
];

/// Interpreters, each with its options that take a value, and those after which no operand is run
/// as a script.
const INTERPRETERS: &[(&str, &str, &str)] = &[
    (
        "node nodejs tsx ts-node",
        "-r --require --import --loader",
        "-e --eval -p --print -c --check --test",
    ),
    ("ruby", "-I -r", "-e -c"),
    ("perl", "-I", "-e -E -c -ne -pe"),
    ("php", "-d -c", "-r -l"),
    ("lua luajit Rscript julia elixir pwsh tclsh", "", "-e"),
];

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|item| item == word)
}

pub(super) fn is_shell(name: &str) -> bool {
    listed("sh bash dash ash ksh zsh", name)
}

/// A command's options, apart from its operands.
pub(super) struct Options<'a> {
    options: Vec<(&'a str, Option<&'a str>)>,
    pub operands: Vec<&'a str>,
}

impl<'a> Options<'a> {
    /// Reads the options before the first operand, and returns the rest too.
    fn leading(mut words: &'a [String], valued: &str) -> (Options<'a>, &'a [String]) {
        let mut options = Vec::new();
        while let [option, rest @ ..] = words
            && option.len() > 1
            && option.starts_with(['-', '+'])
        {
            words = rest;
            let attached = option.split_at_checked(2).filter(|o| listed(valued, o.0));
            options.push(match (rest, attached.or(option.split_once('='))) {
                ([value, rest @ ..], _) if listed(valued, option) => {
                    words = rest;
                    (option.as_str(), Some(value.as_str()))
                }
                (_, Some((option, value))) => (option, Some(value)),
                _ => (option.as_str(), None),
            });
            // Python hands all that follows to the module.
            if options.last().is_some_and(|o| o.0 == "-m" && o.1.is_some()) {
                break;
            }
        }
        let operands = Vec::new();
        (Options { options, operands }, words)
    }

    /// Reads options wherever they stand.
    fn anywhere(words: &'a [String], valued: &str) -> Options<'a> {
        let (mut all, mut words) = Options::leading(words, valued);
        while let [operand, rest @ ..] = words {
            all.operands.push(operand);
            let (more, rest) = Options::leading(rest, valued);
            all.options.extend(more.options);
            words = rest;
        }
        all
    }

    fn has(&self, names: &str) -> bool {
        self.options.iter().any(|option| listed(names, option.0))
    }

    pub fn values(&self, names: &'a str) -> impl Iterator<Item = &'a str> {
        let named = self.options.iter().filter(move |o| listed(names, o.0));
        named.filter_map(|option| option.1)
    }

    pub fn directory(&self, names: &'a str) -> &'a str {
        self.values(names).last().unwrap_or(".")
    }
}

pub(super) fn of(words: &[String]) -> Option<Invocation<'_>> {
    let (program, arguments) = words.split_first()?;
    let name = file_name(program);
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let subcommand = arguments.first().map_or("", String::as_str);
    if assignment(program).is_some() {
        return Some(Invocation::Wrapped(".", arguments));
    }
    if let Some((_, valued)) = WRAPPERS.iter().find(|wrapper| wrapper.0 == name) {
        let (options, command) = Options::leading(arguments, valued);
        let command = command.get(usize::from(name == "timeout")..)?;
        let directory = options.directory("-C --chdir");
        return Some(Invocation::Wrapped(directory, command));
    }
    if let Some((_, valued, inert)) = INTERPRETERS.iter().find(|i| listed(i.0, unversioned)) {
        let (options, operands) = Options::leading(arguments, valued);
        let preloaded = options.values("-r --require --import --loader");
        let mut files: Vec<_> = preloaded.filter(|file| file.starts_with('.')).collect();
        files.extend(
            operands
                .first()
                .filter(|_| !options.has(inert))
                .map(|f| &**f),
        );
        return Some(Invocation::Interpreted(files));
    }
    match (name, subcommand) {
        _ if is_shell(name) => shell(arguments),
        _ if listed("python pypy", unversioned) => python(arguments),
        ("coverage", "run") => python(&arguments[1..]),
        (DETECT, _) => recording(arguments.get(1..)?).map(Invocation::Detector),
        ("source" | ".", _) => Some(Invocation::Sourced(arguments)),
        ("eval", _) if arguments.len() == 1 => Some(Invocation::ShellText(arguments)),
        ("eval", _) => Some(Invocation::Wrapped(".", arguments)),
        ("make" | "gmake", _) => {
            let valued = "-C --directory -f --file --makefile -I -o -W";
            Some(Invocation::Make(Options::anywhere(arguments, valued)))
        }
        ("uv" | "poetry" | "pipenv" | "pdm" | "hatch" | "deno", "run")
        | ("bundle" | "npm" | "pnpm" | "yarn", "exec") => {
            let valued = "--with --extra --group --python -p --project --directory";
            let (options, command) = Options::leading(&arguments[1..], valued);
            let directory = options.directory("--directory");
            Some(Invocation::Wrapped(directory, command))
        }
        ("npm" | "pnpm" | "yarn" | "bun", _) => package_script(arguments),
        // An interpreter that a variable names, as in `$PYTHON run_tests.py`.
        (UNKNOWN, _) => Some(Invocation::Wrapped(".", arguments)),
        _ => (program.contains('/') || is_script_name(name)).then_some(Invocation::Program(words)),
    }
}

/// A detector's options all take a value, but for `--strict`.
fn recording(arguments: &[String]) -> Option<&str> {
    let mut words = arguments.iter().filter(|word| *word != "--strict");
    loop {
        let word = words.next()?;
        let option = word.split_once('=');
        if let ("--file", file) = option.or_else(|| Some((word, words.next()?)))? {
            return Some(file);
        }
    }
}

fn is_script_name(name: &str) -> bool {
    let extension = name.rsplit_once('.').map(|(_, extension)| extension);
    extension.is_some_and(|extension| listed("sh bash py js mjs cjs ts rb pl", extension))
}

fn shell(mut arguments: &[String]) -> Option<Invocation<'_>> {
    let mut flags = String::new();
    while let [option, rest @ ..] = arguments
        && option.starts_with(['-', '+'])
    {
        let letters = if option.starts_with("--") { "" } else { option };
        flags.push_str(letters);
        // As in `-euo pipefail`.
        arguments = rest.get(usize::from(letters.ends_with(['o', 'O']))..)?;
    }
    if flags.contains('n') {
        None
    } else if flags.contains('c') {
        Some(Invocation::ShellText(arguments))
    } else if flags.contains('s') || arguments.is_empty() {
        Some(Invocation::ShellInput)
    } else {
        Some(Invocation::ShellScript(arguments))
    }
}

fn python(arguments: &[String]) -> Option<Invocation<'_>> {
    let valued = "-m -c -W -X --source --rcfile --include --omit";
    let (options, operands) = Options::leading(arguments, valued);
    match options.values("-m").next() {
        Some(module) => Some(Invocation::PythonModule(module)),
        None if options.has("-c") => None,
        None => Some(Invocation::Interpreted(vec![operands.first()?])),
    }
}

fn package_script(arguments: &[String]) -> Option<Invocation<'_>> {
    const DIRECTORY: &str = "--prefix --cwd --dir -C";
    let options = Options::anywhere(arguments, DIRECTORY);
    let script = match options.operands[..] {
        ["run" | "run-script", script, ..] => script,
        ["t", ..] => "test",
        [script, ..] => script,
        [] => return None,
    };
    Some(if is_script_name(script) {
        Invocation::Interpreted(vec![script])
    } else {
        Invocation::PackageScript(options.directory(DIRECTORY), script)
    })
}
