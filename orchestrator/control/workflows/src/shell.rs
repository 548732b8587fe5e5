//! Cuts a script into statements that can run apart, each with its text as written.
//!
//! Any text parses. A construct that is not understood stays in one piece.

use std::ops::Range;

const OPENERS: [&str; 6] = ["if", "for", "while", "until", "case", "{"];
const CLOSERS: [&str; 4] = ["fi", "done", "esac", "}"];
/// Words after which a command starts.
const LEADERS: [&str; 9] = [
    "if", "then", "elif", "else", "while", "until", "do", "!", "{",
];
/// Commands whose failure before `&&` is a choice, not an error.
const CONDITIONS: [&str; 6] = ["[", "[[", "test", "command", "which", "grep"];

pub struct Word {
    /// Without its quotes.
    pub value: String,
    /// Its place in the statement's text.
    pub span: Range<usize>,
}

pub struct Statement {
    pub text: String,
    /// The words of each command in it.
    pub commands: Vec<Vec<Word>>,
    /// One command, with no operator or control flow.
    pub is_simple: bool,
}

pub fn statements(script: &str) -> Vec<Statement> {
    let tokens = tokens(script);
    let (mut statements, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    let mut ands = Vec::new();
    let mut is_first = true;
    for (index, token) in tokens.iter().enumerate() {
        let text = &script[token.span.clone()];
        if is_word(text) {
            depth += usize::from(is_first && OPENERS.contains(&text));
            depth = depth.saturating_sub(usize::from(is_first && CLOSERS.contains(&text)));
            is_first = (is_first && LEADERS.contains(&text)) || text.ends_with(')');
            continue;
        }
        is_first = true;
        let previous = index
            .checked_sub(1)
            .map(|i| &script[tokens[i].span.clone()]);
        if depth == 0 && text == "&&" {
            ands.push(index);
        } else if depth == 0 && text == "\n" && matches!(previous, Some("&&" | "||" | "|")) {
            continue;
        } else if depth == 0 && matches!(text, "\n" | ";" | "") {
            let is_choice = tokens[start..index].iter().any(|token| {
                token.value == "||"
                    || token.value == "&"
                    || CONDITIONS[..2].contains(&&*token.value)
            }) || CONDITIONS.contains(&&*tokens[start].value);
            for end in ands.drain(..).filter(|_| !is_choice).chain([index]) {
                statements.extend(statement(script, &tokens[start..end]));
                start = end + 1;
            }
        }
    }
    statements.extend(statement(script, &tokens[start..]));
    statements
}

fn is_word(text: &str) -> bool {
    !matches!(text, "" | "\n" | ";" | "&" | "&&" | "|" | "||")
}

fn statement(script: &str, tokens: &[Word]) -> Option<Statement> {
    let raw = |token: &Word| &script[token.span.clone()];
    let is_content = |token: &Word| !matches!(raw(token), "" | "\n");
    let tokens =
        &tokens[tokens.iter().position(is_content)?..=tokens.iter().rposition(is_content)?];
    let span = tokens.first()?.span.start..tokens.last()?.span.end;
    let commands = tokens.split(|token| !is_word(raw(token))).map(|words| {
        let words = words.iter().skip_while(|word| LEADERS.contains(&raw(word)));
        let moved = words.map(|word| Word {
            value: word.value.clone(),
            span: word.span.start - span.start..word.span.end - span.start,
        });
        moved.collect::<Vec<_>>()
    });
    let is_plain = |token: &Word| is_word(raw(token)) && !raw(token).starts_with(['(', '\n']);
    Some(Statement {
        commands: commands.filter(|words| !words.is_empty()).collect(),
        is_simple: tokens.iter().all(is_plain) && !LEADERS.contains(&raw(&tokens[0])),
        text: script[span].to_owned(),
    })
}

/// Words and operators, then an empty token. A here-document's body is one word.
fn tokens(script: &str) -> Vec<Word> {
    let (mut tokens, mut at) = (Vec::<Word>::new(), 0);
    let mut markers: Vec<String> = Vec::new();
    while at < script.len() {
        let rest = &script[at..];
        let blank = ["\\\n", " ", "\t"]
            .into_iter()
            .find(|b| rest.starts_with(b));
        if let Some(blank) = blank {
            at += blank.len();
            continue;
        } else if rest.starts_with('#') {
            at += rest.find('\n').unwrap_or(rest.len());
            continue;
        }
        let mut operators = ["&&", "||", "\n", ";", "|", "&"].into_iter();
        let operator = operators.find(|o| rest.starts_with(o) && !rest.starts_with("&>"));
        let (length, value) = match operator {
            Some("\n") if !markers.is_empty() => (body(rest, &mut markers), String::new()),
            Some(operator) => (operator.len(), operator.to_owned()),
            None => word(rest),
        };
        let previous = tokens.last().map(|token| &script[token.span.clone()]);
        if operator.is_none() && matches!(previous, Some("<<" | "<<-")) {
            markers.push(value.clone());
        } else if let Some(marker) = value.strip_prefix("<<").filter(|_| rest.starts_with("<<")) {
            let marker = marker.trim_start_matches('-');
            markers.extend((!marker.is_empty() && !marker.starts_with('<')).then(|| marker.into()));
        }
        let span = at..at + length;
        tokens.push(Word { value, span });
        at += length;
    }
    let (value, span) = (String::new(), at..at);
    tokens.push(Word { value, span });
    tokens
}

/// The length of the here-documents that follow the newline at the start of `rest`.
fn body(rest: &str, markers: &mut Vec<String>) -> usize {
    let (mut length, mut lines) = (0, rest[1..].split('\n'));
    for marker in markers.drain(..) {
        for line in lines.by_ref() {
            length += 1 + line.len();
            if line.trim_start_matches('\t') == marker {
                break;
            }
        }
    }
    length
}

/// The length and value of the word that starts `rest`. Brackets stay within it.
fn word(rest: &str) -> (usize, String) {
    let (mut value, mut open) = (String::new(), Vec::new());
    let mut characters = rest.char_indices();
    while let Some((index, character)) = characters.next() {
        let is_redirection =
            character == '&' && (index == 0 || rest[..index].ends_with(['<', '>']));
        match (open.last().copied(), character) {
            (None, ' ' | '\t' | '\n' | ';' | '|' | '&') if !is_redirection => {
                return (index, value);
            }
            (Some(closer), _) if closer == character => {
                open.pop();
                value.extend(matches!(closer, ')' | '`').then_some(closer));
            }
            (Some('\''), _) => value.push(character),
            (_, '\\') => value.extend(characters.next().map(|(_, c)| c).filter(|c| *c != '\n')),
            (None | Some(')'), '\'' | '"') => open.push(character),
            (inside, '(') if inside != Some('"') || rest[..index].ends_with('$') => {
                open.push(')');
                value.push(character);
            }
            (_, '`') => {
                open.push('`');
                value.push(character);
            }
            _ => value.push(character),
        }
    }
    (rest.len(), value)
}

/// `text` as one word of a command.
pub fn quote(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:=@+,".contains(c);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r#"'"'"'"#)),
    }
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| is_name(name))
}
