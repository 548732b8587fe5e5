//! Heals for tests, written as the pipeline writes them.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

use healhost_domain::watch::{Offer, OfferState};
use healhost_domain::{Check, HealSpec, Outcome, State};
use healhost_ledger::Ledger;
use healhost_ledger::db::{FILE, Payload, Published};
use rusqlite::Connection;
use serde_json::json;

pub const NAME: &str = "acme/shop";
pub const REPO: &str = "https://forge.invalid/acme/shop.git";

pub struct Staged<'a> {
    ledger: &'a Ledger,
    id: &'a str,
}

pub trait Stage {
    /// A heal whose failure has been reproduced.
    fn stage<'a>(&'a self, id: &'a str, commit: (&str, &str), fingerprint: &str) -> Staged<'a>;

    /// Makes copies of a heal, with its events, attempts and calls, which no signature covers.
    fn multiply(&self, id: &str, copies: u32);

    /// Moves the heals and their calls into the past, so that each day up to now has `per_day`.
    fn spread(&self, per_day: u32);
}

fn connect(ledger: &Ledger) -> Connection {
    Connection::open(ledger.root().join(FILE)).unwrap()
}

impl Stage for Ledger {
    fn stage<'a>(
        &'a self,
        id: &'a str,
        (repo, base): (&str, &str),
        fingerprint: &str,
    ) -> Staged<'a> {
        let [repo, base, image] = [repo, base, "default"].map(str::to_owned);
        let check = Check::default();
        self.admit(
            id,
            &HealSpec {
                repo,
                base,
                check,
                image,
            },
        )
        .unwrap();
        self.name_failure(id, "test", fingerprint).unwrap();
        let staged = Staged { ledger: self, id };
        staged.enter(State::Prepare, "").enter(State::Reproduce, "")
    }

    /// The copied events come before the real ones, so that the signed head still has the last.
    fn multiply(&self, id: &str, copies: u32) {
        let script = format!(
            "CREATE TEMP TABLE n AS WITH RECURSIVE n(i) AS \
                 (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {copies}) SELECT i FROM n;
             INSERT INTO heals (id, repo, base, command, incident, state, outcome, tree, started_at, \
                 request, fingerprint) SELECT i, repo, i, command, incident, state, outcome, tree, \
                 started_at, json_set(coalesce(request, '{{}}'), '$.policy', hex(zeroblob(1500))), \
                 i % 1000 FROM n, heals WHERE id = '{id}';
             INSERT INTO events (seq, heal, at, kind, state, detail, payload, previous, hash, keyid, sig) \
                 SELECT seq - 1000 * i, i, at, kind, state, detail, payload, previous, hash, keyid, sig FROM n, events \
                 WHERE heal = '{id}' ORDER BY i, seq;
             INSERT INTO attempts SELECT i, number, fixer, summary, setback, passed_gate, patch, \
                 is_carried, tokens, money, is_migrated FROM n, attempts WHERE heal = '{id}';
             INSERT INTO calls (heal, at, deadline, model, attempt, state, reserved, tokens, money) \
                 SELECT i, at, deadline, model, attempt, state, reserved, tokens, money FROM n, calls \
                 WHERE heal = '{id}';"
        );
        connect(self).execute_batch(&script).unwrap();
    }

    fn spread(&self, per_day: u32) {
        let script = format!(
            "UPDATE heals SET started_at = strftime('%Y-%m-%dT%H:%M:%fZ', \
                 julianday() - ((SELECT max(rowid) FROM heals) - rowid) / {per_day}.0);
             UPDATE calls SET at = (SELECT started_at FROM heals WHERE id = heal);"
        );
        connect(self).execute_batch(&script).unwrap();
    }
}

impl Staged<'_> {
    fn enter(self, state: State, detail: &str) -> Self {
        self.ledger.enter(self.id, state, detail).unwrap();
        self
    }

    pub fn note(self, kind: &str, detail: &str) -> Self {
        self.ledger.note(self.id, kind, detail).unwrap();
        self
    }

    pub fn fix(self, fixer: &str, summary: &str) -> Self {
        let claim = json!({ "summary": summary }).to_string();
        let fixer = fixer.to_owned();
        let started = Payload::FixerStarted { fixer };
        (self.ledger.enter_with(self.id, State::Fix, "", &started)).unwrap();
        self.note("claim", &claim)
    }

    pub fn regression(self) -> Self {
        (self
            .ledger
            .note_with(self.id, "memory", "", &Payload::Regression))
        .unwrap();
        self
    }

    /// Each token costs two millionths.
    pub fn spend(self, tokens: u32) -> Self {
        let call = "INSERT INTO calls (heal, at, deadline, model, attempt, state, reserved, tokens, money) \
                    VALUES (?1, ?2, ?2, 'm', 1, 'settled', 0, ?3, ?3 * 2)";
        // The ledger's times are in milliseconds.
        let pause = || std::thread::sleep(std::time::Duration::from_millis(2));
        pause();
        connect(self.ledger)
            .execute(
                call,
                (self.id, format!("{:.3}", jiff::Timestamp::now()), tokens),
            )
            .unwrap();
        pause();
        self
    }

    pub fn gate(self) -> Self {
        self.enter(State::Gate, "").enter(State::Verify, "")
    }

    /// The gate of an unattended heal.
    pub fn keep(self, fixer: &str) -> Self {
        let kept = json!({ "file": format!("{}.patch", self.id), "origin": { "fixer": fixer } });
        self.gate().note("candidate", &kept.to_string())
    }

    pub fn end(self, outcome: Outcome) -> Self {
        self.ledger
            .finish(self.id, outcome, "it ended so", None)
            .unwrap();
        self
    }

    /// Its patch is `ID.patch` in the state directory.
    pub fn heal(self, tree: &str) -> Self {
        let staged = self.enter(State::Publish, "");
        let published = Published {
            fixer: None,
            confidence: None,
            tree: tree.to_owned(),
            patch: format!("{}.patch", staged.id),
            proof: "proof".to_owned(),
        };
        (staged.ledger)
            .finish(staged.id, Outcome::Healed, "", Some(&published))
            .unwrap();
        staged
    }

    /// Offers its patch, and takes it along the usual path to `end`.
    pub fn offer(self, end: OfferState, merge_commit: Option<&str>) -> Self {
        use OfferState::*;
        let path: &[_] = match end {
            Awaiting | Approved | Declined | Superseded => &[],
            Open | Added => &[Approved, Pushed],
            Reverted => &[Approved, Pushed, Open, Merged],
            _ => &[Approved, Pushed, Open],
        };
        let mut steps = path.iter().chain([&end]).filter(|_| end != Awaiting);
        let offered = self.ledger.amend(NAME, |repo_state, _| {
            repo_state.offers.push(Offer {
                id: self.id.to_owned(),
                follows: repo_state
                    .offers
                    .last()
                    .map(|last| last.id.clone())
                    .filter(|_| end == Added),
                merge_commit: merge_commit.map(str::to_owned),
                ..Offer::default()
            });
            steps.try_for_each(|state| repo_state.advance(self.id, *state, "why"))
        });
        offered.map(|()| self).unwrap()
    }
}
