//! Untrusted text, made safe to show and to keep.

/// At most `max` characters on one line, with no colour codes and nothing that steers a terminal.
pub fn one_line(text: &str, max: usize) -> String {
    let mut line = String::new();
    let mut length = 0;
    let mut characters = text.trim().chars().peekable();
    while let Some(character) = characters.next() {
        if character == '\u{1b}' && characters.next_if_eq(&'[').is_some() {
            characters.find(|c| ('@'..='~').contains(c));
        } else if length == max {
            line.pop();
            return line + "…";
        } else {
            line.push(if steers(character) { ' ' } else { character });
            length += 1;
        }
    }
    line
}

/// The same lines and tabs, with every other control character shown as an escape.
pub fn harmless(text: &str) -> String {
    let shown = |character: char| match character {
        '\n' | '\t' => character.to_string(),
        _ if steers(character) => character.escape_default().to_string(),
        _ => character.to_string(),
    };
    text.chars().map(shown).collect()
}

/// What a terminal would leave of a log: its lines and tabs, with no colour, no other control
/// character and no invisible one, and only the last state of a line that was redrawn.
pub fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for line in text.lines() {
        let shown = line.rsplit('\r').find(|state| !state.is_empty());
        let mut characters = shown.unwrap_or_default().chars().peekable();
        while let Some(character) = characters.next() {
            if character == '\u{1b}' && characters.next_if_eq(&'[').is_some() {
                characters.find(|c| ('@'..='~').contains(c));
            } else if is_shown(character) {
                plain.push(character);
            }
        }
        plain.push('\n');
    }
    plain
}

/// Whether a character of a line can be seen, and leaves the terminal as it was.
pub fn is_shown(character: char) -> bool {
    let is_invisible = matches!(
        character,
        '\u{200b}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}'
    );
    character == '\t' || !(steers(character) || is_invisible)
}

/// Control characters, line separators, and the marks that reorder text.
fn steers(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
