//! What the agent is for: a red check, or a fault that no test shows yet.

use std::env;

use crate::error::Error;

const VARIABLE: &str = "HEALHOST_WRITE_TEST";
/// What holds for either goal.
const RULES: &str = include_str!("prompt/rules.txt");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// The check is red, and must turn green.
    GreenCheck,
    /// The check is green. The patch must add a test that turns it red, and the fix for that.
    RegressionTest,
}

impl Goal {
    pub(crate) fn from_environment() -> Result<Goal, Error> {
        match env::var_os(VARIABLE).unwrap_or_default().to_str() {
            Some("" | "0") => Ok(Goal::GreenCheck),
            Some("1") => Ok(Goal::RegressionTest),
            _ => Err(Error::Environment {
                variable: VARIABLE,
                cause: "it is not 0 or 1",
            }),
        }
    }

    pub(super) fn system_prompt(self) -> String {
        let opening = match self {
            Goal::GreenCheck => include_str!("prompt/green_check.txt"),
            Goal::RegressionTest => include_str!("prompt/regression_test.txt"),
        };
        format!("{opening}\n{RULES}")
    }
}
