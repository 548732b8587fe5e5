//! What can go wrong with a forge, by what the caller should do next.

use healhost_base::Error;

pub type Result<T> = std::result::Result<T, ForgeError>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ForgeError {
    /// Nothing is sent before `until`, in seconds since 1970.
    #[error("the forge's rate limit holds until {}", timestamp(*until))]
    RateLimited { until: i64 },
    /// A retry will not fix it.
    #[error("{0}")]
    Refused(String),
    /// A retry may fix it. A request that changes something may have taken effect.
    #[error("{0}")]
    Unavailable(String),
}

fn timestamp(seconds: i64) -> String {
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
