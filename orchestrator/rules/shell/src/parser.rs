//! Turns a script's text into [`Step`]s.

use std::mem::take;
use std::ops::Range;

use crate::syntax::{
    Command, LEADING_WORDS, Part, Separator, Step, StepKind, Word, is_name_character,
};

/// Text that is nested deeper than this ends the parse, which bounds the stack.
const MAX_NESTING: usize = 24;

const BLOCK_STARTS: [&str; 6] = ["if", "for", "while", "until", "case", "{"];
const BLOCK_ENDS: [&str; 4] = ["fi", "done", "esac", "}"];
/// Longer operators come before their prefixes.
const SEPARATORS: [(&str, Separator); 6] = [
    ("&&", Separator::And),
    ("||", Separator::Or),
    ("|&", Separator::Pipe),
    ("|", Separator::Pipe),
    ("&", Separator::Background),
    (";", Separator::Sequence),
];

pub fn parse(source: &str) -> Vec<Step> {
    let mut parser = Parser {
        source,
        rest: source,
        nesting: 0,
        here_documents: Vec::new(),
    };
    parser.steps(None)
}

/// The steps at one level of nesting, and the command that is being read.
#[derive(Default)]
struct StepList {
    steps: Vec<Step>,
    open_blocks: usize,
    command: Option<Command>,
    /// The text that has been read since the last step.
    span: Option<Range<usize>>,
    /// The command's name has been read, so no further word is a keyword.
    has_name: bool,
}

impl StepList {
    fn extend_span(&mut self, span: Range<usize>) {
        self.span.get_or_insert(span.clone()).end = span.end;
    }

    fn add_word(&mut self, word: Word, written: &str) {
        self.extend_span(word.span.clone());
        if !self.has_name {
            self.has_name = !LEADING_WORDS.contains(&written);
            if BLOCK_STARTS.contains(&written) {
                self.open_blocks += 1;
            } else if BLOCK_ENDS.contains(&written) {
                self.open_blocks = self.open_blocks.saturating_sub(1);
            }
        }
        let is_kept =
            self.has_name || self.command.is_some() || matches!(written, "while" | "until");
        if is_kept {
            self.command.get_or_insert_default().words.push(word);
        }
    }

    fn push(&mut self, kind: StepKind) {
        self.steps.push(Step {
            kind,
            span: self.span.take().unwrap_or_default(),
            separator: Separator::None,
            open_blocks: self.open_blocks,
            has_here_document: false,
        });
    }

    fn end_command(&mut self) {
        self.has_name = false;
        if let Some(command) = self.command.take() {
            self.push(StepKind::Command(command));
        }
    }

    /// Only a separator directly after a step counts, so a line may break after `&&`, `|` or `{`.
    fn separate(&mut self, separator: Separator, end: usize) {
        self.end_command();
        if let Some(last) = self.steps.last_mut()
            && last.separator == Separator::None
            && self.span.is_none()
        {
            last.separator = separator;
            if separator == Separator::Background {
                last.span.end = end;
            }
        }
    }
}

struct Parser<'a> {
    source: &'a str,
    rest: &'a str,
    nesting: usize,
    /// The end markers of the here-documents that start on the next line.
    here_documents: Vec<String>,
}

impl<'a> Parser<'a> {
    fn position(&self) -> usize {
        self.source.len() - self.rest.len()
    }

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
        let mut list = StepList::default();
        while let Some(c) = self.peek() {
            let start = self.position();
            if Some(c) == closer {
                self.next();
                break;
            } else if self.eat("\\\n") || self.eat(" ") || self.eat("\t") || self.eat("\r") {
                continue;
            } else if c == '#' {
                self.take_while(|c| c != '\n');
            } else if self.eat("\n") {
                list.separate(Separator::Sequence, start);
                self.skip_here_documents(&mut list);
            } else if self.eat("<(") || self.eat(">(") {
                let mut word = Word {
                    quoted: true,
                    ..Word::default()
                };
                let steps = self.steps_until(')');
                self.add_expansion(&mut word, Part::Substitution(steps), start);
                word.span = start..self.position();
                list.add_word(word, "");
            } else if self.redirection(&mut list, closer) {
                list.extend_span(start..self.position());
            } else if let Some((_, separator)) = SEPARATORS.iter().find(|(text, _)| self.eat(text))
            {
                list.separate(*separator, self.position());
            } else if self.eat("(") {
                list.end_command();
                let steps = self.subshell();
                list.extend_span(start..self.position());
                list.push(StepKind::Subshell(steps));
            } else if self.eat(")") {
                // What came before was a pattern of a `case`.
                list.extend_span(start..self.position());
                list.command = None;
                list.has_name = false;
            } else {
                let word = self.word(closer);
                // A pattern of a `case` is no keyword, even if it is spelt like one.
                let is_pattern = self.peek() == Some(')') && closer != Some(')');
                let written = &self.source[word.span.clone()];
                list.add_word(word, if is_pattern { "" } else { written });
            }
        }
        list.end_command();
        list.steps
    }

    fn subshell(&mut self) -> Vec<Step> {
        let is_arithmetic = self.peek() == Some('(');
        let pending = self.here_documents.len();
        let steps = self.steps_until(')');
        if is_arithmetic {
            // In `((…))`, `<<` is a shift.
            self.here_documents.truncate(pending);
        }
        steps
    }

    /// Reads a redirection, if one is next.
    fn redirection(&mut self, list: &mut StepList, closer: Option<char>) -> bool {
        let operator = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        if !operator.starts_with(['<', '>']) && !self.rest.starts_with("&>") {
            return false;
        }
        let descriptor = self.take_while(|c| c.is_ascii_digit());
        let operator = self.take_while(|c| "<>&|-".contains(c));
        self.take_while(|c| c == ' ' || c == '\t');
        let target = self.word(closer);
        let command = list.command.get_or_insert_default();
        match (descriptor, operator) {
            (_, "<<" | "<<-") => self.here_documents.push(target.text),
            ("", "<") => command.stdin = Some(target),
            ("" | "1", ">" | ">>") => command.stdout = Some(target),
            _ => {}
        }
        true
    }

    fn skip_here_documents(&mut self, list: &mut StepList) {
        if self.here_documents.is_empty() {
            return;
        }
        for marker in take(&mut self.here_documents) {
            while !self.rest.is_empty() && self.skip_past("\n").trim_matches(['\t', '\r']) != marker
            {
            }
        }
        let read = &self.source[..self.position()];
        let end = read.strip_suffix('\n').unwrap_or(read).len();
        // Keywords that wait for their command will cover the bodies with the next step's span.
        if let Some(last) = list.steps.last_mut().filter(|_| list.span.is_none()) {
            last.span.end = end;
            last.has_here_document = true;
        }
    }

    fn word(&mut self, closer: Option<char>) -> Word {
        let mut word = self.word_until(|c| Some(c) == closer || " \t\r\n;&|()<>".contains(c));
        let start = self.position();
        if word.start().ends_with('=') && self.eat("(") {
            // The items of an array are not commands.
            self.steps_until(')');
            self.add_expansion(&mut word, Part::Opaque, start);
            word.span.end = self.position();
        }
        word
    }

    fn word_until(&mut self, ends: impl Fn(char) -> bool) -> Word {
        let mut word = Word::default();
        word.span.start = self.position();
        let mut in_quotes = false;
        while let Some(c) = self.peek().filter(|&c| in_quotes || !ends(c)) {
            let start = self.position();
            self.next();
            match c {
                '"' => {
                    in_quotes = !in_quotes;
                    word.quoted = true;
                }
                '\'' if !in_quotes => {
                    word.quoted = true;
                    self.skip_past("'")
                        .chars()
                        .for_each(|c| add_character(&mut word, c));
                }
                '\\' => {
                    if let Some(escaped) = self.next().filter(|&c| c != '\n') {
                        word.quoted = true;
                        add_character(&mut word, escaped);
                    }
                }
                '`' => {
                    let steps = self.steps_until('`');
                    self.add_expansion(&mut word, Part::Substitution(steps), start);
                }
                '$' => {
                    let part = self.expansion();
                    self.add_expansion(&mut word, part, start);
                }
                _ => add_character(&mut word, c),
            }
        }
        word.span.end = self.position();
        word
    }

    /// Adds a part whose text runs from `start` to the current position.
    fn add_expansion(&self, word: &mut Word, part: Part, start: usize) {
        word.text += &self.source[start..self.position()];
        word.parts.push(part);
    }

    fn expansion(&mut self) -> Part {
        if self.eat("((") {
            self.skip_past("))");
            return Part::Opaque;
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

fn add_character(word: &mut Word, c: char) {
    word.text.push(c);
    match word.parts.last_mut() {
        Some(Part::Text(text)) => text.push(c),
        _ => word.parts.push(Part::Text(c.into())),
    }
}
