//! What people can tell healhost in a comment.

use regex::Regex;
use std::sync::LazyLock;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    Approve {
        /// In lower case. An approval without one is refused.
        sha256: Option<String>,
        note: Option<String>,
    },
    Decline {
        sha256: Option<String>,
        note: Option<String>,
    },
    Retry {
        sha256: Option<String>,
        hint: Option<String>,
    },
}

/// People copy a command with its backticks, and type it as they would for other bots.
static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?isx) \A (?: `{3,}[a-z]*\s*\n | `+ )? [/@]? healhost [:,]? [^\S\n]+
        (?<verb> approve | decline | retry ) (?: \z | [\s:.,!`] ) (?<rest> .* )";
    Regex::new(pattern).expect("the pattern is fixed")
});

impl Command {
    /// A command must start its comment, so a quotation or a mention of one is none.
    pub fn parse(comment: &str) -> Option<Self> {
        let found = COMMAND.captures(comment.trim())?;
        let rest = &found["rest"];
        let unquoted = rest.trim_start_matches(is_padding);
        let after_hex = unquoted.trim_start_matches(|c: char| c.is_ascii_hexdigit());
        let hex = &unquoted[..unquoted.len() - after_hex.len()];
        // Words such as "bad" are hexadecimal too. A digest that was cut short is still one.
        let (sha256, note) = match hex.len() {
            8.. => (Some(hex.to_ascii_lowercase()), words(after_hex)),
            _ => (None, words(rest)),
        };
        Some(match &*found["verb"].to_ascii_lowercase() {
            "approve" => Self::Approve { sha256, note },
            "decline" => Self::Decline { sha256, note },
            // A hint can start with a commit's id.
            _ if hex.len() == 64 => Self::Retry { sha256, hint: note },
            _ => Self::Retry {
                sha256: None,
                hint: words(rest).map(|_| rest.trim().to_owned()),
            },
        })
    }
}

fn is_padding(character: char) -> bool {
    character.is_whitespace() || "`:.,".contains(character)
}

fn words(text: &str) -> Option<String> {
    Some(text.trim_matches(is_padding).to_owned()).filter(|text| !text.is_empty())
}
