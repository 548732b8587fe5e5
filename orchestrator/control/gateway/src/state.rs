//! What the connections of one VM share.

use crate::journal::Journal;
use crate::rules::Rules;
use healhost_authority::Authority;
use healhost_base::Result;
use std::sync::Arc;
use tokio::sync::{Notify, Semaphore};

/// How many requests may hold a body in memory at once.
const MAX_BODIES: usize = 4;

pub struct State {
    pub rules: Arc<Rules>,
    pub authority: Authority,
    pub journal: Journal,
    pub bodies: Semaphore,
    pub closing: Notify,
}

impl State {
    pub fn new(rules: Arc<Rules>) -> Result<Self> {
        Ok(Self {
            authority: Authority::new()?,
            journal: Journal::new(&rules),
            bodies: Semaphore::new(MAX_BODIES),
            closing: Notify::new(),
            rules,
        })
    }
}
