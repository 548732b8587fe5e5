//! Reads a heal's attempts from its events. Old ledgers cannot be rewritten, so the wording that
//! is relied on here must always be understood.

use super::{HealHistory, Spend};
use crate::Ledger;
use crate::db::REPLAY;
use healhost_base::Result;
use healhost_domain::fixer_input::FixerResult;
use healhost_domain::memory::{Attempt, REGRESSION};
use healhost_domain::watch::OfferState;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

/// How a heal stands to others.
#[derive(Default)]
pub(super) struct Signs {
    /// It measured a patch that another heal had kept.
    pub is_carried: bool,
    /// It did, or it ended before that could show.
    pub may_be_carried: bool,
    /// The heals that took its patch to a newer base.
    pub moved_by: Vec<String>,
}

/// The part of a kept patch's record that is needed here.
#[derive(Deserialize)]
struct Candidate {
    file: String,
    origin: Origin,
}

#[derive(Deserialize)]
struct Origin {
    fixer: Option<String>,
    claim: Option<FixerResult>,
}

/// A time in which a fixer ran, and the attempt that it belongs to.
struct Turn {
    attempt: usize,
    from: String,
    until: Option<String>,
}

impl Ledger {
    pub(super) fn follow(&self, history: &mut HealHistory) -> Result<Signs> {
        let query = "SELECT at, iif(kind = 'state', state, kind), detail FROM events WHERE heal = ?1 \
                     AND (kind IN ('attempt', 'claim', 'candidate', 'offer', 'memory', ?2) \
                          OR kind = 'state' AND state IN ('fix', 'gate', 'verify', 'done')) ORDER BY seq";
        let events: Vec<(String, String, String)> =
            self.select(query, [&history.id, REPLAY], |row| row.try_into())?;
        let (mut signs, mut turns, mut kept) = (Signs::default(), Vec::<Turn>::new(), None);
        for (at, name, detail) in events {
            let turn = turns
                .last_mut()
                .filter(|_| matches!(&*name, "fix" | "gate" | "done"));
            if let Some(turn) = turn {
                turn.until.get_or_insert_with(|| at.clone());
            }
            match &*name {
                "fix" => {
                    history.begin(detail.strip_prefix("running the fixer ").unwrap_or(&detail));
                    let (attempt, from, until) = (history.attempts.len() - 1, at, None);
                    turns.push(Turn {
                        attempt,
                        from,
                        until,
                    });
                }
                "gate" if history.attempts.is_empty() => history.attempts.push(Default::default()),
                "gate" => history.amend(|last| {
                    let said = (!detail.starts_with("ran the fixer ")).then_some(detail);
                    last.summary = last.summary.take().or(said);
                }),
                "claim" => {
                    let claim = serde_json::from_str::<FixerResult>(&detail).ok();
                    history.amend(|last| last.summary = claim.and_then(|claim| claim.summary));
                }
                "attempt" => history.amend(|last| last.setback = Some(detail)),
                "verify" | "candidate" => {
                    history.furthest = history.attempts.len().checked_sub(1);
                    kept = (name == "candidate").then_some(detail).or(kept);
                }
                "offer" => signs.moved_by.extend(history.hear_of_offer(&detail)),
                "memory" => history.is_regression = detail.starts_with(REGRESSION),
                REPLAY => history.is_repeat = true,
                _ => {}
            }
        }
        if let Some(kept) = kept.and_then(|json| serde_json::from_str::<Candidate>(&json).ok()) {
            history.patch.get_or_insert(kept.file);
            signs.is_carried = turns.is_empty();
            if signs.is_carried {
                let Origin { fixer, claim } = kept.origin;
                history.amend(|last| {
                    (last.fixer, last.summary) = (fixer, claim.and_then(|it| it.summary))
                });
            }
        }
        signs.may_be_carried =
            !history.is_repeat && (signs.is_carried || history.attempts.is_empty());
        self.charge(history, &turns).and(Ok(signs))
    }

    /// A call is a fixer's if it began in that one's turn.
    fn charge(&self, history: &mut HealHistory, turns: &[Turn]) -> Result<()> {
        let query = "SELECT at, tokens, money FROM calls WHERE heal = ?";
        let calls: Vec<(String, i64, i64)> =
            self.select(query, [&history.id], |row| row.try_into())?;
        for (at, tokens, money) in calls {
            let (tokens, money) = (tokens.unsigned_abs(), money.unsigned_abs());
            let holds =
                |turn: &&Turn| turn.from <= at && turn.until.as_ref().is_none_or(|end| at <= *end);
            if let Some(turn) = turns.iter().rfind(holds) {
                history.attempts[turn.attempt].1 += Spend { tokens, money };
            }
            history.spend += Spend { tokens, money };
        }
        Ok(())
    }
}

impl HealHistory {
    /// A fixer that runs again with no setback in between is still at the same attempt.
    fn begin(&mut self, fixer: &str) {
        let fresh = Attempt {
            fixer: Some(fixer.to_owned()),
            ..Attempt::default()
        };
        let goes_on =
            |(last, _): &(Attempt, _)| last.fixer == fresh.fixer && last.setback.is_none();
        if !self.attempts.last().is_some_and(goes_on) {
            self.attempts.push((fresh, Spend::default()));
        }
    }

    fn amend(&mut self, change: impl FnOnce(&mut Attempt)) {
        if let Some((last, _)) = self.attempts.last_mut() {
            change(last);
        }
    }

    /// A docket forgets old offers, but their events stay. Returns the heal that moved the patch.
    fn hear_of_offer(&mut self, detail: &str) -> Option<String> {
        let (_repo, news) = detail.split_once(": ")?;
        let (state, reason) = news.split_once(": ").unwrap_or(("", news));
        if let Ok(state) = OfferState::deserialize(StrDeserializer::<Error>::new(state)) {
            self.fate = Some(state.into());
        }
        self.was_green |= reason.starts_with("CI has since passed");
        let moved = reason.strip_prefix("the base moved to ");
        let moved = moved.and_then(|rest| Some(rest.split_once(", where heal ")?.1));
        let heal = moved.or(reason.strip_prefix("heal "))?;
        heal.split(' ').next().map(str::to_owned)
    }
}
