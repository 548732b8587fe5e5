//! What the words of a name or a script suggest.

const INSTALLING: &[&str] = &["install", "sync"];
const INSTALLERS: [&str; 4] = ["make venv", "npm ci", "npm i ", "yarn --"];
/// With one of these words, a command installs tools, and not what the project depends on.
const FOR_TOOLS: &[&str] = &[
    "apk",
    "apt",
    "cypress",
    "g",
    "global",
    "pipx",
    "playwright",
    "rustup",
];

pub fn mentions(text: &str, wanted: &[&str]) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| wanted.iter().any(|it| it.eq_ignore_ascii_case(word)))
}

/// Whether it seems to install a project's dependencies.
pub fn installs(script: &str) -> bool {
    let lines = script.lines().filter_map(|line| line.split('#').next());
    let commands = lines.flat_map(|line| line.split(['&', ';']));
    commands
        .filter(|it| !mentions(it, FOR_TOOLS))
        .any(|command| {
            mentions(command, INSTALLING)
                || INSTALLERS
                    .iter()
                    .any(|it| format!("{command} ").contains(it))
                || command.trim() == "yarn"
        })
}
