//! Enough of the shell's grammar to list a script's commands. Any text parses.
//!
//! Control flow is flattened: every branch and function body counts as run.

use std::mem::take;

use super::UNKNOWN;

/// Text that is nested deeper than this ends the parse.
const MAX_NESTING: usize = 24;

const KEYWORDS: &[&str] = &["if", "then", "elif", "else", "do", "!", "{"];

pub(super) enum Step {
    Command(Command),
    Subshell(Vec<Step>),
}

#[derive(Default)]
pub(super) struct Command {
    pub words: Vec<Word>,
    pub stdin: Option<Word>,
    pub stdout: Option<Word>,
    /// The next step reads this command's output.
    pub piped: bool,
}

#[derive(Default)]
pub(super) struct Word {
    pub parts: Vec<Part>,
    pub quoted: bool,
}

pub(super) enum Part {
    Text(String),
    /// A name, and what follows it inside `${…}`.
    Variable(String, Word),
    Substitution(Vec<Step>),
}

impl Word {
    /// The word's text up to its first expansion.
    pub fn start(&self) -> &str {
        match self.parts.first() {
            Some(Part::Text(text)) => text,
            _ => "",
        }
    }

    fn push(&mut self, c: char) {
        match self.parts.last_mut() {
            Some(Part::Text(text)) => text.push(c),
            _ => self.parts.push(Part::Text(c.into())),
        }
    }
}

impl Command {
    /// The first word, as written.
    pub fn name(&self) -> &str {
        self.words.first().map_or("", Word::start)
    }
}

pub(super) fn parse(source: &str) -> Vec<Step> {
    let mut parser = Parser {
        rest: source,
        nesting: 0,
        here_documents: Vec::new(),
    };
    parser.steps(None)
}

struct Parser<'a> {
    rest: &'a str,
    nesting: usize,
    /// The end markers of the here-documents that start on the next line.
    here_documents: Vec<String>,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    fn next(&mut self) -> Option<char> {
        let c = self.peek()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    fn skip_past(&mut self, end: &str) -> &'a str {
        let (skipped, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        skipped
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> T) -> T {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            self.rest = "";
        }
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    fn steps_until(&mut self, closer: char) -> Vec<Step> {
        self.nested(|parser| parser.steps(Some(closer)))
    }

    fn steps(&mut self, closer: Option<char>) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut command = Command::default();
        let end = |command: &mut Command, steps: &mut Vec<Step>| {
            let command = take(command);
            steps.extend((!command.words.is_empty()).then_some(Step::Command(command)));
        };
        while let Some(c) = self.peek() {
            if Some(c) == closer {
                self.next();
                break;
            } else if self.eat("\\\n") || self.eat(" ") || self.eat("\t") || self.eat("\r") {
                continue;
            } else if c == '#' {
                self.take_while(|c| c != '\n');
            } else if self.eat("\n") {
                end(&mut command, &mut steps);
                self.skip_here_documents();
            } else if self.eat("||") || self.eat(";") || self.eat("&") {
                end(&mut command, &mut steps);
            } else if self.eat("|") {
                command.piped = true;
                end(&mut command, &mut steps);
            } else if self.eat("<(") || self.eat(">(") {
                let parts = vec![Part::Substitution(self.steps_until(')'))];
                let quoted = true;
                command.words.push(Word { parts, quoted });
            } else if self.eat("(") {
                end(&mut command, &mut steps);
                steps.push(Step::Subshell(self.steps_until(')')));
            } else if self.eat(")") {
                // What came before was a pattern of a `case`.
                command = Command::default();
            } else if !self.redirection(&mut command, closer) {
                let word = self.word(closer);
                if !(command.words.is_empty() && KEYWORDS.contains(&word.start())) {
                    command.words.push(word);
                }
            }
        }
        end(&mut command, &mut steps);
        steps
    }

    fn redirection(&mut self, command: &mut Command, closer: Option<char>) -> bool {
        let operator = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        if !operator.starts_with(['<', '>']) {
            return false;
        }
        let descriptor = self.take_while(|c| c.is_ascii_digit());
        let operator = self.take_while(|c| "<>&|-".contains(c));
        self.take_while(|c| c == ' ' || c == '\t');
        let target = self.word(closer);
        match (descriptor, operator) {
            (_, "<<" | "<<-") => self.here_documents.push(target.start().to_owned()),
            ("", "<") => command.stdin = Some(target),
            ("" | "1", ">" | ">>") => command.stdout = Some(target),
            _ => {}
        }
        true
    }

    fn skip_here_documents(&mut self) {
        for marker in take(&mut self.here_documents) {
            while !self.rest.is_empty() && self.skip_past("\n").trim() != marker {}
        }
    }

    fn word(&mut self, closer: Option<char>) -> Word {
        let mut word = self.word_until(|c| Some(c) == closer || " \t\r\n;&|()<>".contains(c));
        if word.start().ends_with('=') && self.eat("(") {
            // The items of an array are no commands.
            self.steps_until(')');
            word.parts.push(Part::Text(UNKNOWN.into()));
        }
        word
    }

    fn word_until(&mut self, ends: impl Fn(char) -> bool) -> Word {
        let mut word = Word::default();
        let mut in_quotes = false;
        while let Some(c) = self.peek().filter(|&c| in_quotes || !ends(c)) {
            self.next();
            match c {
                '"' => (in_quotes, word.quoted) = (!in_quotes, true),
                '\'' if !in_quotes => {
                    word.quoted = true;
                    self.skip_past("'").chars().for_each(|c| word.push(c));
                }
                '\\' => {
                    if let Some(escaped) = self.next().filter(|&c| c != '\n') {
                        word.quoted = true;
                        word.push(escaped);
                    }
                }
                '`' => word.parts.push(Part::Substitution(self.steps_until('`'))),
                '$' => word.parts.push(self.expansion()),
                _ => word.push(c),
            }
        }
        word
    }

    fn expansion(&mut self) -> Part {
        if self.eat("((") {
            self.skip_past("))");
            return Part::Text(UNKNOWN.into());
        }
        if self.eat("(") {
            return Part::Substitution(self.steps_until(')'));
        }
        let braced = self.eat("{");
        let name = match self.peek() {
            Some(special @ ('@' | '*' | '#' | '?' | '$' | '!')) => {
                self.next();
                special.to_string()
            }
            _ => self.take_while(is_name_character).to_owned(),
        };
        if !braced {
            return Part::Variable(name, Word::default());
        }
        self.eat("[0]");
        let modifier = self.nested(|parser| parser.word_until(|c| c == '}'));
        self.eat("}");
        Part::Variable(name, modifier)
    }
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Splits `NAME=value`.
pub(super) fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=')
        .filter(|(name, _)| !name.is_empty() && name.chars().all(is_name_character))
}
