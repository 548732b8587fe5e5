//! Who makes a call, and what they may see and do.

use healhost_base::{Error, Result};
use healhost_domain::watch::Person;
use healhost_forge::Access;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Caller {
    /// The ledger records this with each decision.
    pub person: Person,
    pub rights: Rights,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rights {
    /// Sees and does everything.
    Operator,
    /// Sees everything, and changes nothing.
    Auditor,
    /// Only these watched repositories, by their names in the configuration.
    Repos(BTreeMap<String, Access>),
}

/// Who may make a call.
#[derive(Clone, Copy)]
pub(super) enum Audience {
    Operators,
    /// Operators and auditors, who see the whole host.
    Host,
    /// The call itself keeps to the caller's repositories.
    Anyone,
}

impl Caller {
    /// Someone with an account on the host.
    pub fn operator(name: impl Into<String>) -> Self {
        Self {
            person: Person::local(name),
            rights: Rights::Operator,
        }
    }

    pub fn is_operator(&self) -> bool {
        self.rights == Rights::Operator
    }

    pub fn sees_host(&self) -> bool {
        matches!(self.rights, Rights::Operator | Rights::Auditor)
    }

    pub fn may_read(&self, repo: &str) -> bool {
        self.access(repo).is_some()
    }

    pub fn may_write(&self, repo: &str) -> bool {
        self.access(repo) == Some(Access::Write)
    }

    /// Anyone may read a public repository. So its readers see only the heals of CI's own failures,
    /// and not those of alerts or of an operator's patches.
    pub(super) fn sees_in_full(&self, repo: &str) -> bool {
        self.sees_host() || self.may_write(repo)
    }

    pub(super) fn require(&self, audience: Audience) -> Result<()> {
        let who = match audience {
            Audience::Operators if !self.is_operator() => "operators",
            Audience::Host if !self.sees_host() => "operators and auditors",
            _ => return Ok(()),
        };
        Err(Error::Forbidden(format!("that is only for {who}")))
    }

    fn access(&self, repo: &str) -> Option<Access> {
        match &self.rights {
            Rights::Operator => Some(Access::Write),
            Rights::Auditor => Some(Access::Read),
            Rights::Repos(repos) => repos.get(repo).copied(),
        }
    }
}
