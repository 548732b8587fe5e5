//! Steps through a command and all that it starts, noting the harness's files.

use std::collections::{BTreeSet, HashSet};

use healhost_shell::{Command, Part, Separator, Step, StepKind, Word, assignment, parse};

use super::UNKNOWN;
use super::invocation::{self, Invocation, Options, is_shell};
use super::make::{DEFAULT_NAMES, Makefile};
use super::role::{compares, is_harness};
use super::shell::Shell;
use super::tree::{ROOT, Tree, file_name, join};
use crate::change::Base;

/// The deepest nesting of scripts, wrappers, subshells and loops. It bounds the stack.
const MAX_DEPTH: usize = 64;

/// The harness's files and, for each recording, the symlinks that lead to it and its own path.
pub(super) fn scripts_of(command: &str, base: &dyn Base) -> (BTreeSet<String>, Vec<Vec<String>>) {
    let mut walk = Walk {
        tree: &Tree::new(base),
        found: BTreeSet::new(),
        recordings: Vec::new(),
        followed: HashSet::new(),
        depth: 0,
    };
    walk.steps(&parse(command), &mut Shell::at_root());
    (walk.found, walk.recordings)
}

struct Walk<'a> {
    tree: &'a Tree<'a>,
    found: BTreeSet<String>,
    recordings: Vec<Vec<String>>,
    /// The calls that were already followed, so that scripts which call each other cause no endless
    /// loop.
    followed: HashSet<Vec<String>>,
    depth: usize,
}

impl Walk<'_> {
    fn nested<T: Default>(&mut self, work: usize, walk: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth >= MAX_DEPTH || !self.tree.spend(work) {
            return T::default();
        }
        self.depth += 1;
        let result = walk(self);
        self.depth -= 1;
        result
    }

    fn is_new(&mut self, call: &[&str], arguments: &[String]) -> bool {
        let call = call.iter().map(|&word| word.to_owned());
        self.followed
            .insert(call.chain(arguments.to_vec()).collect())
    }

    /// Returns what the last step prints, if that is known.
    fn steps(&mut self, steps: &[Step], shell: &mut Shell) -> Option<String> {
        self.nested(steps.len(), |walk| {
            let mut output = None;
            for (index, step) in steps.iter().enumerate() {
                output = match &step.kind {
                    StepKind::Subshell(steps) => walk.steps(steps, &mut shell.clone()),
                    StepKind::Command(command) if command.words.is_empty() => continue,
                    StepKind::Command(command) => walk.command(command, &steps[index..], shell),
                };
            }
            output
        })
    }

    /// `steps` starts with the command's own step.
    fn command(&mut self, command: &Command, steps: &[Step], shell: &mut Shell) -> Option<String> {
        if !self.tree.spend(shell.size() / 16 + command.words.len()) {
            return None;
        }
        let mut words = Vec::new();
        for word in &command.words {
            let assigns = assignment(word.start()).is_some();
            let value = self.expand(word, shell, assigns || compares(command.name()));
            match (&word.parts[..], assignment(&value)) {
                (_, Some((name, value))) if assigns && words.is_empty() => shell.set(name, value),
                ([Part::Variable(name, _)], _) if name == "@" => {
                    words.extend(shell.arguments.iter().skip(1).cloned());
                }
                _ if word.quoted || assigns => words.push(value),
                _ => words.extend(value.split_whitespace().map(str::to_owned)),
            }
        }
        if let [keyword, name, _in, items @ ..] = &words[..]
            && keyword == "for"
        {
            self.for_loop(name, items, loop_body(&steps[1..]), shell);
            return None;
        }
        if let Some(output) = shell.builtin(&words) {
            return Some(output);
        }
        let stdin = command.stdin.as_ref();
        let stdin = stdin.map(|word| self.expand(word, shell, false));
        let inherited = shell.compared;
        shell.compared |= self.is_compared(command, steps, shell);
        self.invoke(&words, stdin.as_deref(), shell);
        shell.compared = inherited;
        None
    }

    fn expand(&mut self, word: &Word, shell: &Shell, compared: bool) -> String {
        let mut value = String::new();
        for part in &word.parts {
            let text = match part {
                Part::Text(text) => text.clone(),
                Part::Opaque => UNKNOWN.to_owned(),
                Part::Variable(name, modifier) => {
                    let modifier = self.nested(0, |walk| walk.expand(modifier, shell, compared));
                    shell.get(name, &modifier)
                }
                Part::Substitution(steps) => {
                    let mut shell = shell.clone();
                    shell.compared |= compared;
                    self.steps(steps, &mut shell).unwrap_or(UNKNOWN.into())
                }
            };
            if !self.tree.spend(text.len()) {
                return UNKNOWN.to_owned();
            }
            value += &text;
        }
        value
    }

    /// Whether the command's output goes down a pipe, or through a file, to a comparison.
    fn is_compared(&mut self, command: &Command, steps: &[Step], shell: &Shell) -> bool {
        let later = steps[1..].iter().map_while(Step::command).take(16);
        let pipes = steps
            .iter()
            .take_while(|step| step.separator == Separator::Pipe);
        let mut pipeline = pipes.zip(later.clone());
        if pipeline.any(|(_, reader)| compares(reader.name())) {
            return true;
        }
        let Some(file) = &command.stdout else {
            return false;
        };
        let file = self.expand(file, shell, false);
        let comparisons = later.filter(|command| compares(command.name()));
        let mut operands = comparisons.flat_map(|command| &command.words);
        file != "/dev/null" && operands.any(|word| self.expand(word, shell, true) == file)
    }

    fn for_loop(&mut self, name: &str, items: &[String], body: &[Step], shell: &mut Shell) {
        for item in items {
            let values = if item.contains(['*', '?']) {
                self.tree.glob(&join(&shell.directory, item))
            } else {
                BTreeSet::from([item.clone()])
            };
            for value in values {
                shell.set(name, &value);
                self.steps(body, &mut shell.clone());
            }
        }
    }

    fn invoke(&mut self, words: &[String], stdin: Option<&str>, shell: &mut Shell) {
        // A file of the repository may have a tool's name, as `./scripts/make` has.
        let program = words.first().filter(|program| program.contains('/'));
        let is_own = program.is_some_and(|program| {
            let paths = self.locate(program, shell);
            paths.iter().any(|path| self.tree.holds(path))
        });
        let own = is_own.then_some(Invocation::Program(words));
        let Some(invocation) = own.or_else(|| invocation::of(words)) else {
            return;
        };
        self.nested(words.len(), |walk| match invocation {
            Invocation::Wrapped(directory, words) => {
                let mut shell = shell.clone();
                shell.directory = join(&shell.directory, directory);
                walk.invoke(words, stdin, &mut shell);
            }
            Invocation::Program(words) => walk.file(words, Start::Program, shell),
            Invocation::ShellScript(words) => walk.file(words, Start::Shell, shell),
            Invocation::Sourced(words) => walk.file(words, Start::Source, shell),
            Invocation::ShellInput => {
                walk.file(stdin.map(str::to_owned).as_slice(), Start::Shell, shell);
            }
            Invocation::ShellText([]) => {}
            Invocation::ShellText([text, arguments @ ..]) => {
                let mut shell = shell.clone();
                shell.arguments = arguments.into();
                walk.steps(&parse(text), &mut shell);
            }
            Invocation::Interpreted(files) => {
                for file in files {
                    walk.interpreted(file, shell);
                }
            }
            Invocation::PythonModule(module) => walk.python_module(module, words, shell),
            Invocation::Detector(file) => {
                for path in walk.locate(file, shell) {
                    walk.recordings.push(walk.tree.open(&path).0);
                }
            }
            Invocation::Make(options) => walk.make(&options, words, shell),
            Invocation::PackageScript(directory, name) => walk.package(directory, name, shell),
        });
    }

    /// A `cd` may sit in a branch that is not taken, so the script's origin is the second guess.
    fn locate(&self, file: &str, shell: &Shell) -> Vec<String> {
        let [here, origin] = [&shell.directory, &shell.origin];
        let [here, origin] = [here, origin].map(|from| self.tree.locate(&join(from, file)));
        let exists = |paths: &[String]| paths.iter().any(|path| self.tree.holds(path));
        if !shell.direct && !exists(&here) && exists(&origin) {
            origin
        } else {
            here
        }
    }

    fn file(&mut self, words: &[String], start: Start, shell: &mut Shell) {
        let Some((file, arguments)) = words.split_first() else {
            return;
        };
        for path in self.locate(file, shell) {
            let (trail, source) = self.tree.open(&path);
            let is_shell = start != Start::Program || is_shell_script(&path, source.as_deref());
            let text = is_shell.then(|| source.as_deref().unwrap_or_default());
            if !is_harness(&path, text, shell) {
                continue;
            }
            self.found.extend(trail);
            let caller = shell.get("BASH_SOURCE", "");
            let sharer = if start == Start::Source { &caller } else { "" };
            if !is_shell || !self.is_new(&[&path, &shell.directory, sharer], arguments) {
                continue;
            }
            let own = join(ROOT, &path);
            let mut child = shell.child(&shell.directory);
            child.compared = false;
            child.set("BASH_SOURCE", &own);
            if start != Start::Source {
                child.arguments = [&[own], arguments].concat().into();
            }
            self.steps(&parse(&source.unwrap_or_default()), &mut child);
            if start == Start::Source {
                child.set("BASH_SOURCE", &caller);
                child.direct = shell.direct;
                *shell = child;
            }
        }
    }

    /// Node adds `.js`, and Node and Python both look inside a directory.
    fn interpreted(&mut self, file: &str, shell: &Shell) {
        for suffix in ["", ".js", "/index.js", "/__main__.py"] {
            for path in self.locate(&format!("{file}{suffix}"), shell) {
                if (suffix.is_empty() || self.tree.holds(&path)) && is_harness(&path, None, shell) {
                    self.found.extend(self.tree.open(&path).0);
                }
            }
        }
    }

    /// Python looks in the working directory first, so a new file there would shadow the module.
    fn python_module(&mut self, module: &str, words: &[String], shell: &mut Shell) {
        let stem = module.replace('.', "/");
        let files = [".py", "/__main__.py"].map(|suffix| format!("{stem}{suffix}"));
        let own = files.iter().flat_map(|f| [f.clone(), format!("src/{f}")]);
        let own = own.flat_map(|file| self.locate(&file, shell));
        let own: Vec<_> = own.filter(|path| self.tree.holds(path)).collect();
        if own.is_empty() || own.iter().any(|path| is_harness(path, None, shell)) {
            let top = stem.split('/').next().unwrap_or(&stem);
            let shadows = [format!("{top}.py"), format!("{top}/__init__.py")];
            let shadows = shadows.iter().chain(&files);
            let shadows = shadows.flat_map(|file| self.locate(file, shell));
            let shadows: Vec<_> = shadows.filter(|path| !self.tree.holds(path)).collect();
            self.found.extend(own.into_iter().chain(shadows));
        }
        if let Some(start) = words.iter().position(|word| word == module)
            && module == "coverage"
        {
            self.invoke(&words[start..], None, shell);
        }
    }

    fn make(&mut self, options: &Options, words: &[String], shell: &Shell) {
        let directory = join(&shell.directory, options.directory("-C --directory"));
        if !self.is_new(&[&directory], words) {
            return;
        }
        let mut makefile = Makefile::new(self.tree, &directory, &options.operands);
        let named: Vec<_> = options.values("-f --file --makefile").collect();
        let defaults = DEFAULT_NAMES.into_iter().filter(|_| named.is_empty());
        for name in named.iter().copied().chain(defaults) {
            if makefile.read(name) && named.is_empty() {
                break;
            }
        }
        self.found.extend(makefile.files.drain());
        for command in makefile.commands() {
            self.steps(&parse(&command), &mut shell.child(&directory));
        }
    }

    /// The manifest itself is left out: the gate guards its `scripts` key alone.
    fn package(&mut self, directory: &str, name: &str, shell: &Shell) {
        let directory = join(&shell.directory, directory);
        if !self.is_new(&[&directory, "package.json", name], &[]) {
            return;
        }
        for path in self.tree.locate(&join(&directory, "package.json")) {
            let source = self.tree.open(&path).1.unwrap_or_default();
            let manifest: serde_json::Value = serde_json::from_str(&source).unwrap_or_default();
            for hook in ["pre", "", "post"] {
                if let Some(script) = manifest["scripts"][format!("{hook}{name}")].as_str() {
                    self.steps(&parse(script), &mut shell.child(&directory));
                }
            }
        }
    }
}

/// How a file is started.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Program,
    Shell,
    Source,
}

fn is_shell_script(path: &str, source: Option<&str>) -> bool {
    let first_line = source.and_then(|source| source.lines().next());
    match first_line.and_then(|line| line.strip_prefix("#!")) {
        Some(line) => line.split_whitespace().map(file_name).any(is_shell),
        None if file_name(path).contains('.') => path.ends_with("sh"),
        None => source.is_some(),
    }
}

/// The steps up to the `done` of the loop that starts before them.
fn loop_body(steps: &[Step]) -> &[Step] {
    let mut open = 1;
    let end = steps.iter().take(1024).position(|step| {
        if let Some(command) = step.command() {
            open += i32::from(matches!(command.name(), "for" | "while" | "until"));
            open -= i32::from(command.name() == "done");
        }
        open == 0
    });
    &steps[..end.unwrap_or(0)]
}
