//! Where a thing is: in this process, or in the sandbox service.

use crate::service::Lease;
use healhost_base::{Error, Result};
use std::sync::Arc;

#[derive(Debug, Clone)]
pub(crate) enum Held<T> {
    Here(T),
    Lent(Arc<Lease>),
}

impl<T> Held<T> {
    pub fn here(&self) -> Result<&T> {
        match self {
            Self::Here(thing) => Ok(thing),
            Self::Lent(_) => Err(foreign()),
        }
    }

    pub fn here_mut(&mut self) -> Result<&mut T> {
        match self {
            Self::Here(thing) => Ok(thing),
            Self::Lent(_) => Err(foreign()),
        }
    }

    pub fn lease(&self) -> Result<&Lease> {
        match self {
            Self::Here(_) => Err(foreign()),
            Self::Lent(lease) => Ok(lease),
        }
    }
}

fn foreign() -> Error {
    Error::Internal("an image, baseline or VM was given to a sandbox that it is not from".into())
}
