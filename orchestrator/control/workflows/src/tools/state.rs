//! Statements that change the shell, and so must be repeated before each later command.

use crate::draft::Draft;
use crate::files::join;
use crate::statements::Statement;
use healhost_shell::assignment;

const BUILTINS: [&str; 10] = [
    "cd", "pushd", "popd", "export", "unset", "source", ".", "set", "shopt", "ulimit",
];

/// Records the statement in the draft if it changes the shell's state, and returns whether it did.
pub fn absorb(draft: &mut Draft, statement: &Statement) -> bool {
    let Some(words) = statement.commands.first() else {
        return false;
    };
    let text = &statement.text;
    let values: Vec<_> = words.iter().map(|word| &*word.value).collect();
    if !statement.is_simple && !statement.is_function {
        return false;
    }
    let place = &mut draft.place;
    // A prelude may hold paths that start from the old directory.
    let can_move = place.prelude.iter().all(|l| l.starts_with("export "));
    let file = statement.stdout.as_deref().unwrap_or_default();
    match values[..] {
        ["echo", line] if file.contains("GITHUB_ENV") && assignment(line).is_some() => {
            let line = &text[words[1].span.clone()];
            draft.exported.push(format!("export {line}"));
        }
        ["echo", _] if file.contains("GITHUB_PATH") => {
            let path = &text[words[1].span.clone()];
            draft.exported.push(format!("export PATH={path}:\"$PATH\""));
        }
        ["cd", path] if can_move && join(&place.directory, path).is_some() => {
            place.directory = join(&place.directory, path).unwrap_or_default();
        }
        ["set", flags, ..]
            if flags.starts_with('-') && flags.chars().all(|c| "-euxo".contains(c)) => {}
        _ if text.contains("GITHUB_") => return false,
        _ if statement.is_function || BUILTINS.contains(&values[0]) => {
            place.prelude.push(text.clone())
        }
        _ if values.iter().all(|word| assignment(word).is_some()) => {
            place.prelude.push(text.clone())
        }
        _ => return false,
    }
    draft.spend(text.len());
    true
}
