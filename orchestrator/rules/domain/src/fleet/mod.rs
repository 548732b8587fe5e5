//! A fleet's rules: who is enrolled, which worker gets a job, and whose word is enough.

mod placement;
mod witnesses;

pub use placement::{Eligible, Room, WaitFor, choose};
pub use witnesses::Witnesses;

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

const MAX_NAME: usize = 48;

/// The enrolled workers, by name.
pub type Workers = BTreeMap<String, Enrolment>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enrolment {
    /// Its certificate has this too, so an old one is no good to a new worker of the same name.
    pub serial: String,
    /// The operator gives these. A worker cannot claim one.
    pub labels: BTreeSet<String>,
    /// It gets no new job.
    pub is_drained: bool,
}

/// Checks the name of a worker or a label. It becomes part of a DNS name and of a NATS subject.
pub fn check_name(kind: &str, name: &str) -> Result<(), String> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if (1..=MAX_NAME).contains(&name.len())
        && name.bytes().all(is_plain)
        && name.trim_matches('-') == name
    {
        return Ok(());
    }
    Err(format!(
        "the {kind} {name:?} must be 1 to {MAX_NAME} lower-case letters, digits and inner hyphens"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_holds_nothing_that_means_something_in_a_subject() {
        for name in [
            "",
            "a.b",
            "*",
            ">",
            "a b",
            "A",
            "-a",
            "a-",
            "é",
            &"a".repeat(49),
        ] {
            assert!(check_name("name", name).is_err(), "{name}");
        }
        assert_eq!(check_name("name", "rack-2"), Ok(()));
    }
}
