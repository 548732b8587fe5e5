//! A test file as tokens, without what a formatter is free to change: white space, trailing commas,
//! the kind of quote, and brackets that only wrap a long line.

use std::borrow::Cow;
use std::ops::Range;

use super::language::{Language, Span};

/// How many tokens and bracket groups of one statement are read.
pub(super) const MAX_STATEMENT: usize = 256;

/// A bracket after one of these words is not a call.
const KEYWORDS: &str = "assert return if elif while for in of range and or not is else with import";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    Punctuation,
    /// A string, or one line of it.
    String,
    Comment,
    /// A line break that ends a statement. In Python it holds the depth of the next one's block.
    Break(usize),
}

#[derive(Clone)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: Cow<'a, str>,
    /// Counted from zero. It takes no part in comparisons.
    pub line: usize,
    /// For an opening bracket, the distance to its partner, and the commas directly inside.
    pub span: usize,
    pub commas: usize,
}

impl PartialEq for Token<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.text == other.text
    }
}

impl<'a> Token<'a> {
    fn new(kind: Kind, text: impl Into<Cow<'a, str>>, line: usize) -> Self {
        Token {
            kind,
            text: text.into(),
            line,
            span: 0,
            commas: 0,
        }
    }

    /// Whether it is code, and one of these space-separated spellings.
    pub fn is(&self, spellings: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Punctuation)
            && spellings.split(' ').any(|spelling| spelling == self.text)
    }

    /// A name, a number or a string.
    pub fn is_operand(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::String)
    }
}

pub(super) fn tokens(language: Language, source: &str) -> Vec<Token<'_>> {
    let mut tokens = with_breaks(language, source, split(language, source));
    match_brackets(&mut tokens);
    let mut is_optional = optional_punctuation(language, &tokens).into_iter();
    tokens.retain(|_| is_optional.next() == Some(false));
    match_brackets(&mut tokens);
    tokens
}

/// Each line as one token, without its indentation. A shell reads `a=b` and `a = b` differently.
pub(super) fn whole_lines(source: &str) -> Vec<Token<'_>> {
    let lines = source.lines().map(str::trim).enumerate();
    let lines = lines.filter(|(_, text)| !text.is_empty());
    lines
        .map(|(line, text)| Token::new(Kind::String, text, line))
        .collect()
}

/// The indices of the tokens on these lines.
pub(super) fn on_lines(tokens: &[Token], lines: &Range<usize>) -> Range<usize> {
    let first = |line| tokens.partition_point(|token| token.line < line);
    first(lines.start)..first(lines.end)
}

/// The start of `tokens`, up to a `;`, a stray closing bracket, or a line's end outside brackets.
pub(super) fn statement<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let mut end = 0;
    for _ in 0..MAX_STATEMENT {
        let Some(next) = tokens.get(end).filter(|next| !next.is("; ) ] }")) else {
            break;
        };
        if end > 0 && next.line > tokens[end - 1].line && !next.is(". | &") {
            break;
        }
        end += next.span + 1;
    }
    &tokens[..end]
}

/// Whether the bracket at `index` holds a call's arguments or a subscript.
pub(super) fn is_call(tokens: &[Token], index: usize) -> bool {
    tokens[..index].last().is_some_and(|before| {
        before.is(") ]")
            || (before.kind == Kind::Word && !before.is(KEYWORDS))
            || (before.is("! >") && tokens[index].is("("))
    })
}

fn split(language: Language, source: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut line = 0;
    let mut at = 0;
    for (span, range) in language.spans(source) {
        split_code(language, &source[at..range.start], &mut line, &mut tokens);
        at = range.end;
        for piece in source[range].split_inclusive('\n') {
            if span == Span::String {
                tokens.push(Token::new(Kind::String, unquoted(language, piece), line));
            } else {
                let words = piece.trim_start_matches(['#', '/']).split_whitespace();
                tokens.extend(words.map(|word| Token::new(Kind::Comment, word, line)));
            }
            line += usize::from(piece.ends_with('\n'));
        }
    }
    split_code(language, &source[at..], &mut line, &mut tokens);
    tokens
}

fn split_code<'a>(
    language: Language,
    mut code: &'a str,
    line: &mut usize,
    tokens: &mut Vec<Token<'a>>,
) {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let length_of = |code: &str, end: &dyn Fn(char) -> bool| code.find(end).unwrap_or(code.len());
    while let Some(first) = code.chars().next() {
        let (kind, length) = match first {
            '\r' if code.starts_with("\r\n") => (None, 1),
            '\n' | ' ' | '\t' => (None, 1),
            // A string too long for `Language::spans`, whose spaces still matter.
            '"' | '\'' if language != Language::Rust => {
                (Some(Kind::String), length_of(code, &|c| c == '\n'))
            }
            _ if is_name(first) => (Some(Kind::Word), length_of(code, &|c| !is_name(c))),
            _ => (Some(Kind::Punctuation), first.len_utf8()),
        };
        let (text, rest) = code.split_at(length);
        tokens.extend(kind.map(|kind| Token::new(kind, text, *line)));
        *line += usize::from(first == '\n');
        code = rest;
    }
}

/// One spelling for a string, in the languages where both quotes mean the same.
fn unquoted(language: Language, string: &str) -> Cow<'_, str> {
    let inner = ['"', '\'']
        .into_iter()
        .find_map(|quote| string.strip_prefix(quote)?.strip_suffix(quote));
    match (language, inner) {
        (Language::Python | Language::JavaScript, Some(inner)) => {
            format!("\"{}\"", inner.replace("\\'", "'").replace("\\\"", "\"")).into()
        }
        _ if string.ends_with("\r\n") => string.replace("\r\n", "\n").into(),
        _ => string.into(),
    }
}

/// Adds the line breaks that mean something.
fn with_breaks<'a>(language: Language, source: &str, plain: Vec<Token<'a>>) -> Vec<Token<'a>> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let indents: Vec<usize> = source.split('\n').map(indent).collect();
    let mut tokens = Vec::<Token>::new();
    let mut blocks = Vec::new();
    let mut brackets = 0_usize;
    let mut last_code: Option<Token> = None;
    for token in plain {
        if token.kind == Kind::Comment {
            tokens.push(token);
            continue;
        }
        let starts_line = last_code.as_ref().is_none_or(|last| {
            last.line < token.line && !last.text.ends_with('\n') && !last.is("\\")
        });
        if starts_line && language == Language::Python && brackets == 0 {
            let indent = indents[token.line];
            blocks.truncate(blocks.partition_point(|&outer| outer < indent));
            tokens.push(Token::new(Kind::Break(blocks.len()), "", token.line));
            blocks.push(indent);
        } else if starts_line && last_code.is_some_and(|last| last.is("return")) {
            tokens.push(Token::new(Kind::Break(0), "", token.line));
        }
        brackets += usize::from(token.is("( [ {"));
        brackets = brackets.saturating_sub(usize::from(token.is(") ] }")));
        last_code = Some(token.clone());
        tokens.push(token);
    }
    tokens
}

fn match_brackets(tokens: &mut [Token]) {
    let mut open = Vec::new();
    for index in 0..tokens.len() {
        (tokens[index].span, tokens[index].commas) = (0, 0);
        match (tokens[index].kind, &*tokens[index].text, open.last()) {
            (Kind::Punctuation, "(" | "[" | "{", _) => open.push(index),
            (Kind::Punctuation, ",", Some(&start)) => tokens[start].commas += 1,
            (Kind::Punctuation, ")" | "]" | "}", Some(&start)) => {
                tokens[start].span = index - start;
                open.pop();
            }
            _ => {}
        }
    }
}

/// For each token, whether the code means the same without it.
fn optional_punctuation(language: Language, tokens: &[Token]) -> Vec<bool> {
    let mut is_optional = vec![false; tokens.len()];
    let is_code = |token: &Token| token.kind != Kind::Comment;
    for (index, token) in tokens.iter().enumerate() {
        if token.kind != Kind::Punctuation {
            continue;
        }
        if language == Language::Python && token.is(".") {
            // `4.` and `.5` may gain a zero.
            for beside in [index.saturating_sub(1), index + 1] {
                if tokens.get(beside).is_some_and(|digit| digit.is("0")) {
                    is_optional[beside] = true;
                }
            }
        }
        let before = &tokens[..index];
        let end = index + token.span;
        let after = tokens[end + 1..].iter().find(|token| is_code(token));
        let follows = |spellings| before.last().is_some_and(|last| last.is(spellings));
        is_optional[index] |= match language {
            Language::Python => token.is("\\"),
            // Of `return;` at the end of a block.
            Language::Rust => token.is(";") && follows("return break continue"),
            Language::JavaScript => {
                token.is(";") && after.is_none_or(|next| next.line > token.line || next.is("}"))
            }
            _ => false,
        };
        if language == Language::Rust && is_arrow(last_two(&tokens[..=index])) {
            // A match arm needs its comma only while its body has no braces.
            let next = |at: &usize| Some(at + tokens.get(*at)?.span + 1);
            let mut arm = std::iter::successors(Some(index), next).take(MAX_STATEMENT);
            let end = arm.find(|&at| tokens.get(at).is_some_and(|token| token.is(", ; ) ] }")));
            if let Some(comma) = end.filter(|&at| tokens[at].is(",")) {
                is_optional[comma] = true;
            }
        }
        if token.span == 0 {
            continue;
        }
        // The comma of `(a,)` makes a tuple, and `assert (a,)` always holds.
        if let Some(last) = tokens[..end].iter().rposition(is_code)
            && tokens[last].is(",")
            && (token.commas > 1 || !token.is("(") || is_call(tokens, index))
        {
            is_optional[last] = true;
        }
        let only_wraps = match language {
            Language::Python => {
                token.is("(")
                    && starts_python_expression(before)
                    && after
                        .is_none_or(|next| matches!(next.kind, Kind::Break(_)) || next.is(", :"))
            }
            // The body of a closure or of a match arm.
            Language::Rust => token.is("{") && (follows("|") || is_arrow(last_two(before))),
            // The one parameter of an arrow function.
            Language::JavaScript => token.is("(") && is_arrow(tokens.get(end + 1..end + 3)),
            _ => false,
        };
        let is_loop_target = language == Language::Python
            && follows("for")
            && after.is_some_and(|next| next.is("in"));
        if is_loop_target || (only_wraps && token.commas == 0 && token.span > 1) {
            is_optional[index] = true;
            is_optional[end] = true;
        }
    }
    is_optional
}

fn last_two<'t, 'a>(tokens: &'t [Token<'a>]) -> Option<&'t [Token<'a>]> {
    tokens.get(tokens.len().checked_sub(2)?..)
}

fn is_arrow(pair: Option<&[Token]>) -> bool {
    matches!(pair, Some([first, second]) if first.is("=") && second.is(">"))
}

fn starts_python_expression(before: &[Token]) -> bool {
    match before {
        [.., operator, equals] if equals.is("=") => !operator.is("= ! < >"),
        [.., last] => last.is("assert return if elif while ,"),
        [] => false,
    }
}
