//! Which of the host's two models a table describes.

use super::config::ModelConfig;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ModelRole {
    Fixer,
    Reviewer,
}

impl ModelRole {
    /// Its table in the configuration.
    pub fn table(self) -> &'static str {
        match self {
            Self::Fixer => "model",
            Self::Reviewer => "second_opinion",
        }
    }

    pub(super) fn key_variable(self) -> &'static str {
        match self {
            Self::Fixer => "HEALHOST_MODEL_KEY",
            Self::Reviewer => "HEALHOST_SECOND_OPINION_KEY",
        }
    }

    /// Any other key in the environment may be the fixer's, so the reviewer sees none. AWS's are
    /// the host's own identity, and serve it at Amazon's own address.
    pub(super) fn may_read(self, variable: &str, model: &ModelConfig) -> bool {
        self == Self::Fixer
            || variable == self.key_variable()
            || variable.to_ascii_uppercase().ends_with("_PROXY")
            || variable.ends_with("_REGION")
            || variable.starts_with("AWS_") && model.url.is_none()
    }
}
