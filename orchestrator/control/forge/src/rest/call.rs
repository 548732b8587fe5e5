//! One call to the API about one repository, and the errors that name it.

use crate::error::{ForgeError, Result};
use crate::names;
use hyper::Method;
use serde_json::Value;
use std::fmt::Display;

#[derive(Clone)]
pub struct Call<'a> {
    pub repo: &'a str,
    pub method: Method,
    /// Beneath the API's root, with its query.
    pub path: String,
    pub body: Option<Value>,
    /// Whether sending it twice does no harm.
    pub is_repeatable: bool,
    /// Completes "cannot" in an error.
    action: String,
}

impl<'a> Call<'a> {
    /// A GET. The repository's name is checked, so `path` may hold it.
    pub fn new(repo: &'a str, path: String, action: impl Into<String>) -> Result<Self> {
        Ok(Self {
            repo: names::repo(repo)?,
            method: Method::GET,
            path,
            body: None,
            is_repeatable: true,
            action: action.into(),
        })
    }

    pub fn post(self, body: Value) -> Self {
        Self {
            method: Method::POST,
            body: Some(body),
            is_repeatable: false,
            ..self
        }
    }

    /// It stays repeatable: setting values twice is the same as setting them once.
    pub fn patch(self, body: Value) -> Self {
        Self {
            method: Method::PATCH,
            body: Some(body),
            ..self
        }
    }

    /// How each of its errors starts.
    pub fn context(&self) -> String {
        format!("cannot {} in {}", self.action, self.repo)
    }

    pub fn refused(&self, why: impl Display) -> ForgeError {
        ForgeError::Refused(format!("{}: {why}", self.context()))
    }

    pub fn unavailable(&self, why: impl Display) -> ForgeError {
        ForgeError::Unavailable(format!("{}: {why}", self.context()))
    }
}

/// An error with its HTTP status, for callers that expect some refusals, such as a 404.
pub struct CallError {
    /// `None` unless the forge answered this very call, and not a request for its token.
    pub status: Option<u16>,
    /// The forge's own explanation.
    pub message: String,
    pub error: ForgeError,
}

impl CallError {
    /// Adds `advice` if the key was not allowed to make the call.
    pub fn advise(self, advice: &str) -> ForgeError {
        match (self.status, self.error) {
            (Some(403), ForgeError::Refused(why)) => {
                ForgeError::Refused(format!("{why}; {advice}"))
            }
            (_, error) => error,
        }
    }
}

pub type CallResult<T> = std::result::Result<T, CallError>;

impl From<ForgeError> for CallError {
    fn from(error: ForgeError) -> Self {
        Self {
            status: None,
            message: String::new(),
            error,
        }
    }
}

impl From<CallError> for ForgeError {
    fn from(failed: CallError) -> Self {
        failed.error
    }
}
