//! The parts of a parsed script. Every span is a range of bytes in the script's text.

use std::ops::Range;

/// Words that leave the next word in the place of a command's name.
pub(crate) const LEADING_WORDS: [&str; 9] = [
    "if", "then", "elif", "else", "while", "until", "do", "!", "{",
];

/// A command or a subshell, and how it is joined to the next.
#[derive(Debug)]
pub struct Step {
    pub kind: StepKind,
    /// It includes any keywords or `case` pattern before the step, and a `&` after it. The bodies
    /// of a line's here-documents are in the span of the line's last step.
    pub span: Range<usize>,
    pub separator: Separator,
    /// How many `if`s, `case`s, loops and `{` groups are still open after this step.
    pub open_blocks: usize,
    /// The span ends with the body of a here-document.
    pub has_here_document: bool,
}

#[derive(Debug)]
pub enum StepKind {
    Command(Command),
    Subshell(Vec<Step>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Separator {
    /// The text ends, or the next step follows directly, as `()` follows a function's name.
    None,
    /// `;` or a line break.
    Sequence,
    And,
    Or,
    Pipe,
    Background,
}

#[derive(Debug, Default)]
pub struct Command {
    /// Without redirections, and without a leading `if`, `then`, `elif`, `else`, `do`, `!` or `{`.
    /// The keywords of loops stay, as does the keyword that ends a block.
    pub words: Vec<Word>,
    pub stdin: Option<Word>,
    pub stdout: Option<Word>,
}

#[derive(Debug, Default)]
pub struct Word {
    pub parts: Vec<Part>,
    /// The word without its quotes. Expansions stay as they were written.
    pub text: String,
    pub span: Range<usize>,
    /// Some of it is quoted, so the shell does not split it.
    pub quoted: bool,
}

#[derive(Debug)]
pub enum Part {
    Text(String),
    /// A name, and what follows it inside `${…}`.
    Variable(String, Word),
    Substitution(Vec<Step>),
    /// Arithmetic or an array, which is not parsed further.
    Opaque,
}

impl Step {
    pub fn command(&self) -> Option<&Command> {
        match &self.kind {
            StepKind::Command(command) => Some(command),
            StepKind::Subshell(_) => None,
        }
    }
}

impl Command {
    /// The first word, up to any expansion.
    pub fn name(&self) -> &str {
        self.words.first().map_or("", Word::start)
    }

    /// The words after any `while` or `until`.
    pub fn without_keywords(&self) -> &[Word] {
        let is_keyword = |word: &&Word| !word.quoted && LEADING_WORDS.contains(&&*word.text);
        &self.words[self.words.iter().take_while(is_keyword).count()..]
    }
}

impl Word {
    /// The word's text up to its first expansion.
    pub fn start(&self) -> &str {
        match self.parts.first() {
            Some(Part::Text(text)) => text,
            _ => "",
        }
    }
}

pub(crate) fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Whether `text` can be the name of a variable.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_character)
}

/// Splits `NAME=value`.
pub fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| is_name(name))
}
