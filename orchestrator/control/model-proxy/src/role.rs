//! Which of the host's two models a table describes.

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

    pub(super) const fn key_variable(self) -> &'static str {
        match self {
            Self::Fixer => "HEALHOST_MODEL_KEY",
            Self::Reviewer => "HEALHOST_SECOND_OPINION_KEY",
        }
    }
}
