//! Writes the token rules of gitleaks, which `secrets_scanner` ships, as a Rust table.
//!
//! The crate's own scanner parses and compiles a thousand rules when it starts. A table costs no
//! start-up time, and keeps that crate out of the programs and so out of every guest.

use secrets_scanner::rules::BUNDLED_RULES;
use secrets_scanner::{RuleConfig, RulesetConfig};
use std::error::Error;
use std::path::PathBuf;

/// The starts of the ids that are left out.
const LEFT_OUT: [&str; 6] = [
    // These take any hash near a vendor's name for a token.
    "kingfisher.",
    // `secrets::context` covers these, and tells a password from a placeholder or a cache key.
    "generic-api-key",
    "curl-auth-",
    "private-key",
    "mongodb-atlas-db-uri",
    // The crate's example.
    "my-internal-",
];
/// Many rules end a token only at a quote or a space, as source code does. A log has more ways.
const END_IN_SOURCE: &str = r#"(?:[\x60'"\s;]|\\[nr]|$)"#;
const END_IN_A_LOG: &str = r"(?:\W|$)";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let set: RulesetConfig = toml::from_str(BUNDLED_RULES)?;
    let rows: String = set.rules.iter().filter_map(row).collect();
    let table = PathBuf::from(std::env::var("OUT_DIR")?).join("token_rules.rs");
    Ok(std::fs::write(table, format!("&[\n{rows}]"))?)
}

fn row(rule: &RuleConfig) -> Option<String> {
    // A rule with a path is for one kind of file.
    if rule.path.is_some() || LEFT_OUT.iter().any(|id| rule.id.starts_with(id)) {
        return None;
    }
    let pattern = rule.regex.as_ref()?.replace(END_IN_SOURCE, END_IN_A_LOG);
    Some(format!(
        "Rule {{ keywords: &{:?}, pattern: {pattern:?}, group: {}, entropy: {:?} }},\n",
        rule.keywords,
        rule.secret_group.unwrap_or(1),
        rule.entropy.unwrap_or_default(),
    ))
}
