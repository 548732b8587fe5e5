//! What the words of a name or a script suggest.

const INSTALLING: &[&str] = &["install", "sync"];
const INSTALLERS: [&str; 3] = ["npm ci", "npm i ", "yarn --"];

pub fn mentions(text: &str, wanted: &[&str]) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| wanted.iter().any(|it| it.eq_ignore_ascii_case(word)))
}

/// Whether it seems to install a project's dependencies.
pub fn installs(script: &str) -> bool {
    script.lines().any(|line| {
        mentions(line, INSTALLING)
            || INSTALLERS.iter().any(|it| format!("{line} ").contains(it))
            || line.trim() == "yarn"
    })
}
