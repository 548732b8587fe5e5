//! The presets in `presets/`: how to run other makers' coding agents as fixers.

use serde::Deserialize;

pub const NAMES: [&str; 4] = ["claude-code", "codex", "mini-swe-agent", "opencode"];
/// In the order of [`NAMES`].
const FILES: [&str; NAMES.len()] = [
    include_str!("../presets/claude-code.toml"),
    include_str!("../presets/codex.toml"),
    include_str!("../presets/mini-swe-agent.toml"),
    include_str!("../presets/opencode.toml"),
];

#[derive(Debug, Clone)]
pub struct Preset {
    pub name: &'static str,
    /// The image add-on that installs the program.
    pub image: String,
    /// The model APIs that it can speak: `anthropic`, `openai-chat` or `openai-responses`.
    pub dialects: Vec<String>,
    /// What must be on the guest's `PATH`.
    pub program: String,
    /// A bash script, run in the checkout.
    pub run: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    image: String,
    dialects: Vec<String>,
    program: String,
    run: String,
}

impl Preset {
    pub fn named(name: &str) -> Option<Self> {
        let (name, text) = NAMES.into_iter().zip(FILES).find(|(n, _)| *n == name)?;
        let file: File = toml::from_str(text).expect("a test parses every embedded preset");
        Some(Self {
            name,
            image: file.image,
            dialects: file.dialects,
            program: file.program,
            run: file.run,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_preset_parses_and_names_known_dialects() {
        for name in NAMES {
            let preset = Preset::named(name).unwrap();
            let known = ["anthropic", "openai-chat", "openai-responses"];
            assert_eq!(preset.image, name);
            assert!(!preset.dialects.is_empty());
            assert!(preset.dialects.iter().all(|d| known.contains(&d.as_str())));
        }
        assert!(Preset::named("revert").is_none());
    }
}
