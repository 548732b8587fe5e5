//! Text that GitLab will not take for a command.

use healhost_base::text::one_line;

const DRAFT_PREFIX: &str = "Draft: ";
/// GitLab reads each of these, in any case, as the start of a draft's title.
const DRAFT_MARKS: [&str; 3] = ["draft:", "[draft]", "(draft)"];
/// GitLab takes 255, with the prefix.
const MAX_TITLE_CHARS: usize = 240;

/// A description or a comment with no quick action, such as `/merge`, which GitLab would carry
/// out with the token's rights. Markdown shows the escaped slash as a plain one.
///
/// An escape would show in a code block, but versions differ in where they see one end. So a slash
/// there is spared only if it would be no command outside the block either. That is true of every
/// line of a diff.
pub fn without_quick_actions(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    let mut fence = None;
    for line in text.split_inclusive('\n') {
        if fence.is_some() && cannot_be_command(line) {
            safe.push_str(line);
        } else {
            push_escaped(&mut safe, line);
        }
        let line = line.trim_end();
        let ticks = line.len() - line.trim_start_matches('`').len();
        fence = match fence {
            None if ticks >= 3 && !line[ticks..].contains('`') => Some(ticks),
            Some(opened) if ticks >= opened && ticks == line.len() => None,
            unchanged => unchanged,
        };
    }
    safe
}

/// A command is a slash in the first column, and then a name.
fn cannot_be_command(line: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_graphic() || b" \t\n".contains(&byte);
    let is_one_line = !line.trim_end().contains('\r');
    match *line.as_bytes() {
        [b'/', next, ..] => is_one_line && is_plain(next) && !next.is_ascii_alphanumeric(),
        [first, ..] => is_one_line && is_plain(first),
        [] => true,
    }
}

fn push_escaped(safe: &mut String, line: &str) {
    let mut is_line_blank = true;
    for character in line.chars() {
        if character == '/' && is_line_blank {
            safe.push('\\');
        }
        safe.push(character);
        // GitLab deletes carriage returns and trims the text before it looks.
        let is_blank =
            character.is_whitespace() || character.is_control() || character == '\u{feff}';
        let is_break = matches!(character, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}');
        is_line_blank = is_break || (is_line_blank && is_blank);
    }
}

/// One line, which alone decides whether the merge request is a draft.
pub fn title(title: &str, is_draft: bool) -> String {
    let title = one_line(title, MAX_TITLE_CHARS);
    let mut rest = title.trim_start();
    while let Some(mark) = DRAFT_MARKS.iter().find(|mark| {
        rest.get(..mark.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(mark))
    }) {
        rest = rest[mark.len()..].trim_start();
    }
    let prefix = if is_draft { DRAFT_PREFIX } else { "" };
    without_quick_actions(&format!("{prefix}{rest}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_line_of_prose_starts_with_a_slash_and_nothing_is_lost(text in "(/|/merge|a|é|```|\n|\r|\r\n| |\t|\0|\u{2028}){0,12}") {
            let safe = without_quick_actions(&text);
            for read in [safe.replace('\r', ""), safe.replace(['\r', '\u{2028}'], "\n")] {
                let mut lines = read.lines().map(|line| line.trim_start_matches([' ', '\t', '\0']));
                prop_assert!(text.contains("```") || !lines.any(|line| line.starts_with('/')), "{safe:?}");
            }
            prop_assert_eq!(safe.replace('\\', ""), text);
        }

        #[test]
        fn no_line_of_a_code_block_would_be_a_command_outside_it(text in "(```\n)?(/|merge|/merge|`|```\n|\n|\r| |\t){0,12}") {
            let safe = without_quick_actions(&text);
            for read in [safe.replace('\r', ""), safe.replace('\r', "\n")] {
                prop_assert!(!read.trim().lines().any(|line| line.starts_with("/merge")), "{safe:?}");
            }
        }

        #[test]
        fn a_diff_in_a_code_block_is_unchanged(rows in "([ +-](/|/merge|//|a|```| |\t|\u{c}){0,4}\n){0,8}") {
            let text = format!("Text\n````diff\n{rows}````\n");
            prop_assert_eq!(without_quick_actions(&format!("{text} /a")), format!("{text} \\/a"));
        }

        #[test]
        fn a_title_is_a_drafts_only_if_that_is_asked_for(text in r"(Draft:|\[DRAFT\]|\(draft\)|é| |\n|/ready){0,60}") {
            let (draft, ready) = (title(&text, true), title(&text, false).to_lowercase());
            prop_assert!(draft.starts_with("Draft: ") && draft.chars().count() <= 255 && !draft.contains('\n'));
            prop_assert!(!DRAFT_MARKS.iter().any(|mark| ready.trim_start().starts_with(mark)));
        }
    }

    #[test]
    fn a_slash_within_a_line_is_left_alone() {
        let text = "- **Red:** `/bin/sh` in a/b\n│ /usr/lib\n";
        assert_eq!(without_quick_actions(text), text);
    }
}
