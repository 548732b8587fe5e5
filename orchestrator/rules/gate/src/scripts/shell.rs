//! A shell's state between two commands, and the built-in commands that change or print it.

use std::collections::HashMap;
use std::rc::Rc;

use healhost_shell::assignment;

use super::UNKNOWN;
use super::tree::{ROOT, join, parent};

#[derive(Clone)]
pub(super) struct Shell {
    pub directory: String,
    /// Where the current script started.
    pub origin: String,
    /// `$0`, `$1` and so on.
    pub arguments: Rc<[String]>,
    /// These commands come from the operator's configuration, not from a file of the repository.
    pub direct: bool,
    /// Something compares this shell's output with what it expects.
    pub compared: bool,
    previous: String,
    variables: Rc<HashMap<String, String>>,
}

impl Shell {
    pub fn at_root() -> Shell {
        Shell {
            directory: ROOT.to_owned(),
            origin: ROOT.to_owned(),
            arguments: Rc::new([]),
            direct: true,
            compared: false,
            previous: ROOT.to_owned(),
            variables: Rc::default(),
        }
    }

    /// The shell that runs commands from a file of the repository.
    pub fn child(&self, directory: &str) -> Shell {
        Shell {
            directory: directory.to_owned(),
            origin: directory.to_owned(),
            direct: false,
            ..self.clone()
        }
    }

    /// Roughly what a copy of this shell costs.
    pub fn size(&self) -> usize {
        let variables = self.variables.iter().map(|(k, v)| k.len() + v.len());
        self.directory.len() + variables.sum::<usize>()
    }

    pub fn set(&mut self, name: &str, value: &str) {
        Rc::make_mut(&mut self.variables).insert(name.to_owned(), value.to_owned());
    }

    /// The value of `${name…}`, where `modifier` is the rest of the braces.
    pub fn get(&self, name: &str, modifier: &str) -> String {
        let value = match (name, name.parse::<usize>()) {
            ("PWD", _) => Some(self.directory.clone()),
            ("@" | "*", _) => self.arguments.get(1..).map(|rest| rest.join(" ")),
            (_, Ok(index)) => self.arguments.get(index).cloned(),
            _ => self.variables.get(name).cloned(),
        };
        let default = modifier.trim_start_matches(':').strip_prefix(['-', '=']);
        match (value, default) {
            (Some(value), _) if modifier == "%/*" => parent(&value),
            (Some(value), _) if modifier.is_empty() => value,
            (Some(value), Some(_)) => value,
            (None, Some(default)) => default.to_owned(),
            _ => UNKNOWN.to_owned(),
        }
    }

    /// If `words` is such a command, applies it and returns what it prints.
    pub fn builtin(&mut self, words: &[String]) -> Option<String> {
        let (name, arguments) = words.split_first()?;
        let operand = arguments.iter().find(|word| !word.starts_with('-'));
        let operand = operand.map(|path| join(&self.directory, path));
        let has = |flag: &str| arguments.iter().any(|word| word == flag);
        match name.as_str() {
            "cd" | "pushd" | "popd" => {
                let target = operand.unwrap_or_else(|| self.previous.clone());
                self.previous = std::mem::replace(&mut self.directory, target);
                Some(String::new())
            }
            "export" | "local" | "readonly" | "declare" => {
                for (name, value) in arguments.iter().filter_map(|word| assignment(word)) {
                    self.set(name, value);
                }
                Some(String::new())
            }
            "pwd" => Some(self.directory.clone()),
            "dirname" => operand.map(|path| parent(&path)),
            "realpath" | "readlink" => operand,
            "git" if has("--show-toplevel") => Some(ROOT.to_owned()),
            "which" => arguments.last().cloned(),
            "command" if has("-v") => arguments.last().cloned(),
            _ => None,
        }
    }
}
