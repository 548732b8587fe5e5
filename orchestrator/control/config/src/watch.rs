//! The tables and keys of unattended healing.

use super::{MAX_SECS, check_ranges};
use healhost_domain::watch::Rules;
use serde::Deserialize;
use std::path::PathBuf;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Watch {
    /// Seconds between the polls of `serve`.
    pub interval: u64,
    /// Seconds for which one poll of one repository may read the forge.
    pub deadline: u64,
    /// The bots whose pull requests are healed.
    pub bots: Vec<String>,
    /// A pull request that has not changed for this long is not healed.
    pub stale_days: u32,
    /// How many unattended heals run at once. Each is sure of one VM.
    pub concurrent_vms: u32,
    /// Whether `serve` makes baselines ahead, once the host has been idle for that many seconds.
    pub warm: bool,
    pub warm_after: u64,
    pub pulls_per_tick: u32,
    /// What a heal must leave free, or wait.
    pub spare_memory_mib: u32,
    pub spare_disk_mib: u32,
}

impl Default for Watch {
    fn default() -> Self {
        Self {
            interval: 60,
            deadline: 300,
            bots: Vec::new(),
            stale_days: 30,
            concurrent_vms: 1,
            warm: true,
            warm_after: 300,
            pulls_per_tick: 10,
            spare_memory_mib: 256,
            spare_disk_mib: 512,
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Publish {
    /// With neither of these, the author is the App's bot, or else healhost.
    pub author_name: Option<String>,
    pub author_email: Option<String>,
    /// An SSH private key.
    pub signing_key_file: Option<PathBuf>,
    /// A forge that can sign does so, in place of that key.
    pub signed_by_forge: bool,
    pub sign_off: bool,
    pub subject_prefix: String,
    pub branch_prefix: String,
    pub labels: Vec<String>,
}

impl Default for Publish {
    fn default() -> Self {
        Self {
            author_name: None,
            author_email: None,
            signing_key_file: None,
            signed_by_forge: false,
            sign_off: false,
            subject_prefix: String::new(),
            branch_prefix: "healhost/".to_owned(),
            labels: vec!["healhost".to_owned()],
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Approval,
    Direct,
}

pub fn validate(watch: &Watch, admission: &Rules, publish: &Publish) -> Result<(), String> {
    let count = |number: u32| Some(u64::from(number));
    check_ranges(&[
        ("watch.interval", Some(watch.interval), 1..=MAX_SECS),
        ("watch.deadline", Some(watch.deadline), 1..=MAX_SECS),
        ("watch.warm_after", Some(watch.warm_after), 1..=MAX_SECS),
        ("watch.stale_days", count(watch.stale_days), 1..=36_500),
        (
            "watch.concurrent_vms",
            count(watch.concurrent_vms),
            1..=1024,
        ),
        (
            "watch.pulls_per_tick",
            count(watch.pulls_per_tick),
            0..=1000,
        ),
        ("admission.attempts", count(admission.attempts), 1..=100),
        ("admission.cooldown", Some(admission.cooldown), 0..=MAX_SECS),
        (
            "admission.heals_per_day",
            count(admission.heals_per_day),
            1..=10_000,
        ),
        (
            "admission.open_pulls",
            count(admission.open_pulls),
            1..=1000,
        ),
        (
            "admission.waiting_approvals",
            count(admission.waiting_approvals),
            1..=1000,
        ),
        (
            "admission.breaker_failures",
            count(admission.breaker_failures),
            1..=1000,
        ),
        (
            "admission.breaker_rest",
            Some(admission.breaker_rest),
            0..=MAX_SECS,
        ),
    ])?;
    let is_person = |text: &String| {
        !text.trim().is_empty() && !text.contains(|c: char| c.is_control() || "<>".contains(c))
    };
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    let prefix = &publish.branch_prefix;
    let subject = &publish.subject_prefix;
    if !(publish.author_name.iter().chain(&publish.author_email)).all(is_person) {
        Err("publish.author_name and author_email must be one line, without < or >".into())
    } else if subject.len() > 40 || subject.starts_with(' ') || subject.contains(char::is_control) {
        Err(
            "publish.subject_prefix must be one line of at most 40 bytes, with no space first"
                .into(),
        )
    } else if !prefix.ends_with(['/', '-']) || !prefix.split_terminator('/').all(is_word) {
        Err(
            "publish.branch_prefix must be words of letters, digits, - and _, and end in / or -"
                .into(),
        )
    } else if publish
        .labels
        .iter()
        .any(|label| label.trim().is_empty() || label.len() > 50)
    {
        Err("each of publish.labels must have from 1 to 50 characters".into())
    } else {
        Ok(())
    }
}
