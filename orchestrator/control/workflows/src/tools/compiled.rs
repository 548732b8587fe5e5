//! Cargo and Go, which download dependencies on their own and rebuild whatever has changed.

use super::{Call, Language};
use crate::draft::{Draft, Phase};
use healhost_shell::quote;

pub(super) fn add(draft: &mut Draft, call: Call) -> bool {
    match call.program() {
        "cargo" => cargo(draft, call),
        "go" => go(draft, call),
        _ => return false,
    }
    true
}

fn cargo(draft: &mut Draft, call: Call) {
    draft.languages.insert(Language::Rust);
    let mut text = call.text().to_owned();
    let mut verb = call.word(1);
    if verb.starts_with('+') {
        draft.note(format!(
            "CI runs `cargo {verb}`; the image has one toolchain"
        ));
        text = text.replacen(&format!(" {verb}"), "", 1);
        verb = call.word(2);
    }
    let phase = match verb {
        "install" if call.option("--path").is_some() => Phase::Build,
        "install" => {
            // Its default directory need not be on the guest's PATH.
            let root = call.option("--root").map_or(" --root ~/.local", |_| "");
            return draft.push(
                Phase::Setup,
                text.replacen(" install", &format!(" install{root}"), 1),
            );
        }
        "fetch" | "update" | "generate-lockfile" | "vendor" => {
            return draft.push(Phase::Setup, text);
        }
        "build" | "b" => Phase::Build,
        "clean" => Phase::Other,
        "audit" | "outdated" => {
            return draft.note(format!("Left out `cargo {verb}`: it needs the network"));
        }
        "test" | "t" | "check" | "clippy" | "fmt" | "doc" | "bench" | "run" | "rustc" => {
            Phase::Check
        }
        _ => {
            if !draft.sets_up(&[&format!("cargo-{verb}")], false) {
                draft.note(format!("Setup may have to install `cargo {verb}`"));
            }
            Phase::Check
        }
    };
    match call.option("--manifest-path") {
        Some(path) => draft.push(
            Phase::Setup,
            format!("cargo fetch --manifest-path {}", quote(path)),
        ),
        None => fetch(draft, Language::Rust),
    }
    draft.push(phase, text);
}

fn go(draft: &mut Draft, call: Call) {
    draft.languages.insert(Language::Go);
    let is_remote = call.words.iter().any(|word| word.value.contains('@'));
    let phase = match (call.word(1), call.word(2)) {
        ("install", _) if is_remote && call.text().starts_with("go ") => {
            return draft.push(Phase::Setup, format!("GOBIN=~/.local/bin {}", call.text()));
        }
        ("install", _) if is_remote => return draft.push(Phase::Setup, call.text()),
        ("get", _) | ("mod", "download") => return draft.push(Phase::Setup, call.text()),
        ("run", _) if is_remote => {
            return draft.note("Left out a `go run` of a remote module: install it in setup");
        }
        ("build" | "install" | "generate", _) => Phase::Build,
        ("test" | "vet" | "fmt", _) => Phase::Check,
        _ => Phase::Other,
    };
    fetch(draft, Language::Go);
    draft.push(phase, call.text());
}

/// Fetches the dependencies of the draft's directory, unless setup does already.
pub(super) fn fetch(draft: &mut Draft, language: Language) {
    let words: &[&str] = match language {
        Language::Rust => &["cargo", "fetch"],
        Language::Go => &["go", "mod", "download"],
        Language::Node | Language::Python => return,
    };
    if !draft.sets_up(words, true) {
        let prelude = std::mem::take(&mut draft.place.prelude);
        draft.push(Phase::Setup, words.join(" "));
        draft.place.prelude = prelude;
    }
}
