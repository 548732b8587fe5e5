//! What can go wrong with a forge, by what the caller should do next.

use healhost_base::Error;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ForgeError {
    /// Nothing is sent before `until`, in seconds since 1970.
    #[error("the forge's rate limit holds until {}", shown(*until))]
    RateLimited { until: i64 },
    /// A retry will not mend it.
    #[error("{0}")]
    Refused(String),
    /// A retry may mend it. A request that changes something may have taken effect.
    #[error("{0}")]
    Unavailable(String),
}

fn shown(seconds: i64) -> String {
    jiff::Timestamp::from_second(seconds).map_or(seconds.to_string(), |time| time.to_string())
}

impl From<ForgeError> for Error {
    fn from(error: ForgeError) -> Self {
        match error {
            ForgeError::Refused(why) => Self::InvalidInput(why),
            _ => Self::Internal(error.to_string()),
        }
    }
}

/// An error, for callers to which some refusals are answers.
pub(super) struct Problem {
    /// The HTTP status, if it answers the very request that the caller made.
    pub status: Option<u16>,
    pub error: ForgeError,
}

impl From<ForgeError> for Problem {
    fn from(error: ForgeError) -> Self {
        let status = None;
        Self { status, error }
    }
}

impl From<Problem> for ForgeError {
    fn from(problem: Problem) -> Self {
        problem.error
    }
}

pub(super) type Outcome<T> = Result<T, Problem>;
