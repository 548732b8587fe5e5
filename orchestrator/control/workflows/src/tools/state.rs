//! Statements that change the shell, and so must be repeated before each later command.

use crate::draft::Draft;
use crate::files::join;
use crate::shell::{Statement, is_assignment};

const BUILTINS: [&str; 10] = [
    "cd", "pushd", "popd", "export", "unset", "source", ".", "set", "shopt", "ulimit",
];

/// Takes the statement if it is one of those.
pub fn absorb(draft: &mut Draft, statement: &Statement) -> bool {
    let (Some(words), text) = (statement.commands.first(), &statement.text) else {
        return false;
    };
    let values: Vec<_> = words.iter().map(|word| &*word.value).collect();
    let is_function = values[0].ends_with("()") || values[0] == "function";
    if !statement.is_simple && !is_function {
        return false;
    }
    let place = &mut draft.place;
    // A prelude may hold paths that start from the old directory.
    let can_move = place.prelude.iter().all(|l| l.starts_with("export "));
    match values[..] {
        ["echo", line, ">>", file] if file.contains("GITHUB_ENV") && is_assignment(line) => {
            let line = &text[words[1].span.clone()];
            draft.exported.push(format!("export {line}"));
        }
        ["echo", _, ">>", file] if file.contains("GITHUB_PATH") => {
            let path = &text[words[1].span.clone()];
            draft.exported.push(format!("export PATH={path}:\"$PATH\""));
        }
        ["cd", path] if can_move && join(&place.directory, path).is_some() => {
            place.directory = join(&place.directory, path).unwrap_or_default();
        }
        ["set", flags, ..]
            if flags.starts_with('-') && flags.chars().all(|c| "-euxo".contains(c)) => {}
        _ if text.contains("GITHUB_") => return false,
        _ if is_function || BUILTINS.contains(&values[0]) => place.prelude.push(text.clone()),
        _ if values.iter().all(|word| is_assignment(word)) => place.prelude.push(text.clone()),
        _ => return false,
    }
    draft.spend(text.len());
    true
}
