//! Tries fixers in order, until one's changes are verified.

use super::{Attempt, Proposed};
use crate::fixer::{Chain, Fixer};
use crate::heal::gate::Gated;
use crate::heal::{Heal, Input, Red, Request, Step, StillRed, Stop, Verified};
use healhost_base::Result;
use healhost_base::logging::ALWAYS;
use healhost_domain::Outcome;
use healhost_domain::fixer_input::AttemptFeedback;
use healhost_git::command::short;
use healhost_git::mirror::Mirror;
use healhost_ledger::Ledger;
use std::cell::RefCell;
use std::collections::BTreeMap;

/// The outcomes after which another attempt may follow, from the least progress to the most.
const RETRYABLE: [Outcome; 4] = [
    Outcome::Skipped,
    Outcome::NoFix,
    Outcome::Rejected,
    Outcome::Unverified,
];

/// How often the mechanical fixers may start again on a failure that their work has uncovered.
const MAX_RESTARTS: u32 = 3;

/// What the attempts so far have shown.
#[derive(Default)]
struct History {
    latest: Option<AttemptFeedback>,
    /// Each tree that was still red, and how.
    red_trees: BTreeMap<String, String>,
    /// Whether the last fixer could do better for hearing of `latest`.
    is_worth_repeating: bool,
    furthest: Option<Stop>,
    /// What fixers learned of the cause, as clauses.
    findings: Vec<String>,
    /// A mechanical fixer's work that mends part of the failure, and what it leaves.
    partial_fix: Option<(Gated, StillRed)>,
    restarts: u32,
    /// Why each fixer that might have helped was not allowed to run.
    skips: Vec<String>,
}

impl Heal<'_> {
    /// Ends a heal that no fixer may work on, before it costs a VM.
    pub fn require_a_fixer(&self, chain: &Chain) -> Step<()> {
        let reasons = chain.fixers.iter().map(|it| self.skip_reason(chain, it));
        match reasons.collect::<Result<Option<Vec<_>>>>()? {
            Some(reasons) => Err(Stop::new(Outcome::Skipped, reasons.join("; "))),
            None => Ok(()),
        }
    }

    /// Verifies `start`. If there is none, or the check is still red with it, the fixers go on from
    /// there. If every one fails, the outcome is that of the attempt that got furthest.
    pub async fn mend(&self, red: &Red<'_>, start: Option<Proposed>) -> Step<Verified> {
        let chain = self.request.remedy.chain();
        let mut history = History::default();
        if let Some(start) = start {
            let verified = async {
                let gated = self.gate(start, red).await?;
                let verified = self.verify(red, gated.clone()).await;
                verified.map_err(|mut stop| {
                    history.partial_fix = stop.still_red.take().map(|left| (gated, *left));
                    stop
                })
            };
            let stop = match verified.await {
                Err(stop) if chain.is_some() && RETRYABLE.contains(&stop.outcome) => stop,
                ended => return ended,
            };
            // For another check, a patch that starts afresh would lose the first one's fix.
            if self.is_for_another_check && history.partial_fix.is_none() {
                return Err(stop);
            }
            self.note("attempt", &stop.reason)?;
            history.keep(stop);
        }
        let none = || Stop::new(Outcome::NoFix, "no fixer was given");
        let ended = self.try_from(chain.ok_or_else(none)?, 0, red, &mut history);
        match ended.await? {
            Some(mut verified) => {
                let is_new = |it: &String| !verified.gated().origin.summary.contains(it);
                history.findings.retain(is_new);
                verified.findings.evidence.extend(history.findings);
                Ok(verified)
            }
            None => {
                let mut stop = history.furthest.unwrap_or_else(none);
                history.findings.retain(|it| !stop.reason.contains(it));
                history.findings.push(stop.reason);
                if stop.outcome == Outcome::NoFix {
                    history.findings.append(&mut history.skips);
                }
                stop.reason = history.findings.join("; ");
                Err(stop)
            }
        }
    }

    /// Tries the fixers from the one numbered `first`, on top of any partial fix.
    async fn try_from(
        &self,
        chain: &Chain,
        first: usize,
        red: &Red<'_>,
        history: &mut History,
    ) -> Step<Option<Verified>> {
        if let Some((gated, left)) = history.partial_fix.take() {
            let amended = red.layer_of(&left).await?;
            let red = red.on_top_of(gated, left.measured, amended.as_ref());
            history.latest = None;
            return Box::pin(self.try_from(chain, first, &red, history)).await;
        }
        for (place, fixer) in chain.fixers.iter().enumerate().skip(first) {
            if let Some(reason) = self.skip_reason(chain, fixer)? {
                tracing::info!(target: ALWAYS, "notice: {reason}");
                self.note("skipped", &reason)?;
                history.keep(Stop::new(Outcome::Skipped, &reason));
                history.skips.push(reason);
                continue;
            }
            let attempt = Attempt {
                heal: self,
                chain,
                fixer,
                red,
                revert: RefCell::default(),
            };
            if let Some(verified) = Box::pin(attempt.repeat(history)).await? {
                return Ok(Some(verified));
            } else if let Some((_, left)) = &history.partial_fix {
                let mut next = place + 1;
                if history.restarts < MAX_RESTARTS && red.had_hidden(&left.measured) {
                    history.restarts += 1;
                    let mut earlier = chain.fixers[..place].iter();
                    next = earlier
                        .rposition(|it| !it.is_mechanical())
                        .map_or(0, |at| at + 1);
                }
                return Box::pin(self.try_from(chain, next, red, history)).await;
            }
        }
        Ok(None)
    }

    fn skip_reason(&self, chain: &Chain, fixer: &Fixer) -> Result<Option<String>> {
        if let Some(reason) = self.request.unsuitability(fixer) {
            return Ok(Some(reason));
        }
        let off_default = self.input.off_default_branch();
        skip_reason(chain, fixer, off_default, Some(&self.state.ledger))
    }
}

impl Attempt<'_> {
    /// Runs the fixer as often as is allowed and could help.
    async fn repeat(&self, history: &mut History) -> Step<Option<Verified>> {
        for _ in 0..self.chain.rules.attempts {
            history.is_worth_repeating = false;
            let mut result = self.run(history).await;
            if let Err(stop) = &result
                && stop.still_red.is_some()
                && self.give_up_shortcut()
            {
                self.heal.note("attempt", &stop.reason)?;
                result = self.run(history).await;
            }
            match result {
                // The failure is not of its kind, so it has not run.
                Err(stop) if stop.outcome == Outcome::Skipped => history.keep(stop),
                Err(stop) if RETRYABLE.contains(&stop.outcome) => {
                    self.heal.note("attempt", &stop.reason)?;
                    history.keep(stop);
                }
                ended => return ended.map(Some),
            }
            if !history.is_worth_repeating {
                break;
            }
        }
        Ok(None)
    }

    async fn run(&self, history: &mut History) -> Step<Verified> {
        let earlier = history.latest.as_ref();
        let fix = Box::pin(self.fix(earlier, &mut history.findings)).await?;
        let model_failure = fix.model_failure.clone();
        let judged = async {
            let gated = self.heal.gate(fix, self.red).await?;
            let tree = gated.candidate.tree.clone();
            // Running it until it passes once would measure luck.
            if let Some(reason) = history.red_trees.get(&tree) {
                return Err(Stop::new(Outcome::Unverified, reason));
            }
            let verified = self.heal.verify(self.red, gated.clone()).await;
            verified.map_err(|mut stop| {
                history.red_trees.insert(tree, stop.reason.clone());
                let left = stop.still_red.take_if(|_| self.fixer.is_mechanical());
                let left = left.filter(|left| self.red.is_advanced_by(&gated, &left.measured));
                history.partial_fix = left.map(|left| (gated, *left));
                stop
            })
        };
        judged.await.map_err(|mut stop| {
            if let Some(feedback) = stop.feedback.take() {
                let can_learn = match *feedback {
                    AttemptFeedback::Rejected(_) => self.fixer.needs_model(),
                    AttemptFeedback::Unverified { .. } => self.fixer.can_write_tests(),
                };
                history.is_worth_repeating = can_learn && model_failure.is_none();
                history.latest = Some(*feedback);
            }
            stop.after(model_failure.as_deref())
        })
    }
}

impl Request {
    /// Only a manual heal takes a person's own default branch for the repository's.
    pub(crate) async fn is_on_local_default(&self, mirror: &Mirror) -> Result<bool> {
        match self.remedy.chain() {
            Some(chain) if !chain.is_unattended => mirror.is_on_local_default(&self.source).await,
            _ => Ok(false),
        }
    }

    pub(crate) fn unsuitability(&self, fixer: &Fixer) -> Option<String> {
        (self.needs_a_test() && !fixer.can_write_tests()).then(|| {
            let name = fixer.name();
            format!("the fixer {name} is skipped, since it cannot write a regression test")
        })
    }
}

impl Input {
    /// The base, unless it is on the default branch.
    pub(crate) fn off_default_branch(&self) -> Option<&str> {
        let is_default = self.is_on_default_branch || self.is_on_local_default;
        (!is_default).then(|| short(&self.incident.base))
    }
}

/// Why no fixer of the chain may run now, if none may.
pub fn skip_reasons(
    chain: &Chain,
    off_default: Option<&str>,
    ledger: &Ledger,
) -> Result<Option<String>> {
    let reasons = chain.fixers.iter();
    let reasons = reasons.map(|fixer| skip_reason(chain, fixer, off_default, Some(ledger)));
    let reasons = reasons.collect::<Result<Option<Vec<_>>>>()?;
    Ok(reasons.map(|reasons| reasons.join("; ")))
}

/// Why `fixer` must not run now, if it must not.
pub fn skip_reason(
    chain: &Chain,
    fixer: &Fixer,
    off_default: Option<&str>,
    ledger: Option<&Ledger>,
) -> Result<Option<String>> {
    let name = fixer.name();
    if let Some(base) = off_default.filter(|_| fixer.is_revert() && !chain.may_revert_a_branch) {
        let advice = if chain.is_unattended {
            ""
        } else {
            "; give --fixer revert to allow that"
        };
        return Ok(Some(format!(
            "the fixer {name} is skipped, since {base} is not on the default branch and it would \
             undo its author's work{advice}"
        )));
    }
    // A person who asks for a heal overrules a cooldown or a breaker.
    let Some(ledger) = ledger.filter(|_| chain.is_unattended) else {
        return Ok(None);
    };
    let rest = ledger.fixer_health(&chain.identity(fixer))?.describe_rest();
    Ok(rest.map(|rest| format!("the fixer {name} is skipped: {rest}")))
}

impl History {
    /// Keeps the attempt that got furthest. If fixers proposed nothing, all their reasons are kept,
    /// so that a later "changed nothing" does not hide that the model refused its key.
    fn keep(&mut self, stop: Stop) {
        let reach = |stop: &Stop| RETRYABLE.iter().position(|other| *other == stop.outcome);
        match &mut self.furthest {
            Some(best) if reach(best) > reach(&stop) => {}
            Some(best)
                if best.outcome == stop.outcome
                    && matches!(stop.outcome, Outcome::NoFix | Outcome::Skipped) =>
            {
                best.reason = format!("{}; {}", best.reason, stop.reason);
            }
            furthest => *furthest = Some(stop),
        }
    }
}
