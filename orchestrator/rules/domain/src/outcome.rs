//! How a heal ends.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The check was red on the base and is green on the patched commit.
    Healed,
    AlreadyGreen,
    /// A dry run.
    Planned,
    /// A detector's recording was made. Nothing was healed.
    Recorded,
    /// The check both passed and failed on the base.
    Flaky,
    /// Setup failed, or the cause is not in the code.
    Environment,
    NoFix,
    /// A person must decide. There can be a verified patch.
    NeedsHuman,
    /// The gate refused the changes.
    Rejected,
    /// The check is still red on the patched commit, or has lost tests.
    Unverified,
    /// No fixer was allowed to run, or a person cancelled the heal.
    Skipped,
    /// A fault of the host.
    Error,
}

impl Outcome {
    pub const ALL: [Self; 12] = [
        Self::Healed,
        Self::AlreadyGreen,
        Self::Planned,
        Self::Recorded,
        Self::Flaky,
        Self::Environment,
        Self::NoFix,
        Self::NeedsHuman,
        Self::Rejected,
        Self::Unverified,
        Self::Skipped,
        Self::Error,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Healed => "healed",
            Self::AlreadyGreen => "already-green",
            Self::Planned => "planned",
            Self::Recorded => "recorded",
            Self::Flaky => "flaky",
            Self::Environment => "environment",
            Self::NoFix => "no-fix",
            Self::NeedsHuman => "needs-human",
            Self::Rejected => "rejected",
            Self::Unverified => "unverified",
            Self::Skipped => "skipped",
            Self::Error => "error",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|outcome| outcome.name() == name)
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Healed | Self::AlreadyGreen | Self::Planned | Self::Recorded => 0,
            Self::Flaky
            | Self::Environment
            | Self::NoFix
            | Self::NeedsHuman
            | Self::Rejected
            | Self::Unverified
            | Self::Skipped => 1,
            Self::Error => 3,
        }
    }
}
