//! The host's side of the detectors: their command, and what their guests are told.

use healhost_gate::Scripts;
use healhost_jobs::detector::{Detector, OUTPUT_VARIABLE, PROTECTED_VARIABLE};
use healhost_protocol::layout::{AGENT_BIN, DETECT};
use healhost_shell::quote;
use std::collections::BTreeMap;

/// The add-on that a visual check needs.
pub const BROWSER: &str = "chromium";
/// The `PATH` for an image that sets none.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The shell command that runs a configured detector, as `--check` would spell it.
pub fn command(detector: &Detector) -> Result<String, String> {
    detector.validate()?;
    let words: Vec<_> = detector.words().iter().map(|word| quote(word)).collect();
    Ok(format!("{DETECT} {}", words.join(" ")))
}

/// Whether a check's own command takes a screenshot.
pub fn needs_browser(command: &str) -> bool {
    let words: Vec<_> = command.split_whitespace().collect();
    let mut pairs = words.windows(2);
    pairs.any(|pair| pair[0].ends_with(DETECT) && pair[1] == "visual")
}

/// Lets any command find the detectors, before any file that the repository could supply.
pub fn equip(env: &mut BTreeMap<String, String>, scripts: &Scripts, checkout: &str, output: &str) {
    let path = env.get("PATH").map_or(DEFAULT_PATH, String::as_str);
    env.insert("PATH".into(), format!("{AGENT_BIN}:{path}"));
    let files = scripts.recordings().filter_map(<[String]>::last);
    let files: Vec<_> = files.map(|file| format!("{checkout}/{file}")).collect();
    env.insert(PROTECTED_VARIABLE.into(), files.join("\n"));
    env.insert(OUTPUT_VARIABLE.into(), output.into());
}
