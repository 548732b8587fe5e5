//! Tries fixers in order, until one's changes are verified.

use super::Attempt;
use crate::fixer::{Chain, Fixer};
use crate::heal::{Heal, Input, Red, Request, Step, Stop, Verified};
use healhost_base::Result;
use healhost_base::logging::ALWAYS;
use healhost_domain::Outcome;
use healhost_domain::fixer_input::AttemptFeedback;
use healhost_git::command::short;
use healhost_git::mirror::Mirror;
use healhost_ledger::Ledger;
use std::collections::BTreeMap;

/// The outcomes after which another attempt may follow, from the least progress to the most.
const RETRYABLE: [Outcome; 4] = [
    Outcome::Skipped,
    Outcome::NoFix,
    Outcome::Rejected,
    Outcome::Unverified,
];

/// What the attempts so far have shown.
#[derive(Default)]
struct History {
    latest: Option<AttemptFeedback>,
    /// Each tree that was still red, and how.
    red_trees: BTreeMap<String, String>,
    /// Whether the last fixer could do better for hearing of `latest`.
    is_worth_repeating: bool,
    furthest: Option<Stop>,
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

    /// If every fixer fails, the outcome is that of the attempt that got furthest.
    pub async fn try_each(&self, chain: &Chain, red: &Red<'_>) -> Step<Verified> {
        let mut history = History::default();
        for fixer in &chain.fixers {
            if let Some(reason) = self.skip_reason(chain, fixer)? {
                tracing::info!(target: ALWAYS, "notice: {reason}");
                self.note("skipped", &reason)?;
                history.keep(Stop::new(Outcome::Skipped, reason));
                continue;
            }
            let attempt = Attempt {
                heal: self,
                chain,
                fixer,
                red,
            };
            for _ in 0..chain.rules.attempts {
                history.is_worth_repeating = false;
                match attempt.run(&mut history).await {
                    Err(stop) if RETRYABLE.contains(&stop.outcome) => {
                        self.note("attempt", &stop.reason)?;
                        history.keep(stop);
                    }
                    ended => return ended,
                }
                if !history.is_worth_repeating {
                    break;
                }
            }
        }
        let none = || Stop::new(Outcome::NoFix, "no fixer was given");
        Err(history.furthest.unwrap_or_else(none))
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
    async fn run(&self, history: &mut History) -> Step<Verified> {
        let earlier = history.latest.as_ref();
        let fix = self.fix(earlier).await?;
        let model_failure = fix.model_failure.clone();
        let judged = async {
            let gated = self.heal.gate(fix, self.red).await?;
            let tree = gated.candidate.tree.clone();
            // Running it until it passes once would measure luck.
            if let Some(reason) = history.red_trees.get(&tree) {
                return Err(Stop::new(Outcome::Unverified, reason));
            }
            let verified = self.heal.verify(self.red, gated).await;
            verified.inspect_err(|stop| drop(history.red_trees.insert(tree, stop.reason.clone())))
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
            Some(best) if best.outcome == Outcome::NoFix && stop.outcome == Outcome::NoFix => {
                best.reason = format!("{}; {}", best.reason, stop.reason);
            }
            furthest => *furthest = Some(stop),
        }
    }
}
