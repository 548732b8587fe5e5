//! Each fixer's cooldown and breaker. They outlive the heal that started them.

use super::{Chain, Ledger, Written, add_event};
use healhost_base::{Context, Result};
use healhost_domain::health::{ChainRules, FixerOutcome, Health, Rest};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};

/// A fixer as `healhost fixers` prints it.
#[derive(Debug, Serialize, Deserialize)]
pub struct FixerHealth {
    pub fixer: String,
    pub failures: u32,
    /// Absent while it may run.
    rest: Option<Rest>,
    until: Option<String>,
    /// What last went wrong.
    pub cause: String,
}

impl FixerHealth {
    fn new(fixer: String, health: Health, cause: String) -> Self {
        let (rest, until) = health.rest(Timestamp::now().as_second()).unzip();
        let time = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
        Self {
            fixer,
            failures: health.failures,
            rest,
            until: until.map(|second| time(second).to_string()),
            cause,
        }
    }

    pub fn describe_rest(&self) -> Option<String> {
        let until = self.until.as_ref()?;
        let cause = &self.cause;
        let failures = self.failures;
        Some(match self.rest? {
            Rest::Cooldown => format!("it is cooling down until {until} ({cause})"),
            Rest::Breaker => {
                format!("its breaker is open until {until}, after {failures} failures ({cause})")
            }
        })
    }
}

impl Ledger {
    pub fn fixer_health(&self, identity: &str) -> Result<FixerHealth> {
        let read = self.with_records(|records| {
            records.check_fixers()?;
            Ok(stored(&self.connection, identity)?)
        });
        let (health, cause) = read.context("read the ledger")?;
        Ok(FixerHealth::new(identity.to_owned(), health, cause))
    }

    pub fn all_fixer_health(&self) -> Result<Vec<FixerHealth>> {
        let health = |row: &Row| {
            let (health, cause) = health_in(row)?;
            Ok(FixerHealth::new(row.get("identity")?, health, cause))
        };
        self.connection
            .prepare("SELECT * FROM fixers ORDER BY identity")
            .and_then(|mut query| query.query_map([], health)?.collect())
            .context("read the ledger")
    }

    /// Records how a fixer fared in the heal `id`, with an event if its rest begins or ends.
    pub fn rate(
        &self,
        id: &str,
        identity: &str,
        outcome: FixerOutcome,
        cause: &str,
        rules: &ChainRules,
    ) -> Result<()> {
        let now = Timestamp::now().as_second();
        self.write(|transaction| {
            let (before, _) = stored(transaction, identity)?;
            let after = before.after(outcome, now, rules);
            if after == before {
                return Ok(());
            }
            Chain::extend(transaction, |chain| {
                chain.change_fixers(|| store(transaction, identity, after, cause))
            })?;
            if after.rest(now) == before.rest(now) {
                return Ok(());
            }
            let rest =
                FixerHealth::new(identity.to_owned(), after, cause.to_owned()).describe_rest();
            let rest = rest.unwrap_or_else(|| "it works again".to_owned());
            add_event(transaction, id, "rest", &format!("{identity}: {rest}"))
        })
    }
}

fn store(connection: &Connection, identity: &str, health: Health, cause: &str) -> Written {
    if health == Health::default() {
        connection.execute("DELETE FROM fixers WHERE identity = ?", [identity])?;
    } else {
        let cooldown = health.cooldown_until;
        let breaker = health.breaker_until;
        connection.execute(
            "REPLACE INTO fixers VALUES (?, ?, ?, ?, ?)",
            params![identity, health.failures, cooldown, breaker, cause],
        )?;
    }
    Ok(())
}

fn stored(connection: &Connection, identity: &str) -> rusqlite::Result<(Health, String)> {
    let query = "SELECT * FROM fixers WHERE identity = ?";
    let row = connection.query_row(query, [identity], health_in);
    row.optional().map(Option::unwrap_or_default)
}

fn health_in(row: &Row) -> rusqlite::Result<(Health, String)> {
    let health = Health {
        failures: row.get("failures")?,
        cooldown_until: row.get("cooldown_until")?,
        breaker_until: row.get("breaker_until")?,
    };
    Ok((health, row.get("cause")?))
}
