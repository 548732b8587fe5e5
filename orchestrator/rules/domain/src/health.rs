//! Decides when a fixer is paused: after a provider's rate limit, or after repeated faults of its
//! own.

use serde::{Deserialize, Serialize};

/// A provider's own `Retry-After` is believed up to a day.
const MAX_ASKED_SECS: u64 = 24 * 3600;

/// The `[chain]` table.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ChainRules {
    /// How often one fixer may try in one heal.
    pub attempts: u32,
    /// Seconds of rest after a rate limit.
    pub cooldown: u64,
    /// Breakdowns in a row that open the breaker.
    pub breaker_failures: u32,
    /// Seconds for which it stays open.
    pub breaker_rest: u64,
}

impl Default for ChainRules {
    fn default() -> Self {
        Self {
            attempts: 2,
            cooldown: 900,
            breaker_failures: 3,
            breaker_rest: 1800,
        }
    }
}

/// Whether a fixer itself worked. Finding no fix is not a fault, since most fixers suit few
/// failures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FixerOutcome {
    Worked,
    RateLimited {
        retry_after_secs: Option<u64>,
    },
    BrokeDown,
    /// It ran out of the heal's budget, which says nothing about the fixer.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rest {
    Cooldown,
    Breaker,
}

/// Times are seconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Health {
    /// Breakdowns since it last worked.
    pub failures: u32,
    pub cooldown_until: i64,
    pub breaker_until: i64,
}

impl Health {
    /// The count survives a rest, so the first breakdown after one opens the breaker again.
    #[must_use]
    pub fn after(mut self, outcome: FixerOutcome, now: i64, rules: &ChainRules) -> Self {
        match outcome {
            FixerOutcome::Unknown => {}
            FixerOutcome::Worked => self = Self::default(),
            FixerOutcome::RateLimited { retry_after_secs } => {
                let asked = retry_after_secs.unwrap_or(0).min(MAX_ASKED_SECS);
                let until = now.saturating_add_unsigned(asked.max(rules.cooldown));
                self.cooldown_until = self.cooldown_until.max(until);
            }
            FixerOutcome::BrokeDown => {
                self.failures = self.failures.saturating_add(1);
                if self.failures >= rules.breaker_failures {
                    self.breaker_until = now.saturating_add_unsigned(rules.breaker_rest);
                }
            }
        }
        self
    }

    /// Why and until when it rests, if it does.
    pub fn rest(&self, now: i64) -> Option<(Rest, i64)> {
        let rests = [
            (Rest::Cooldown, self.cooldown_until),
            (Rest::Breaker, self.breaker_until),
        ];
        let current = rests.into_iter().filter(|(_, until)| *until > now);
        current.max_by_key(|(_, until)| *until)
    }
}
