//! A whole heal by `revert`, split into the repository's own commands and healhost's share.

use super::Bench;
use super::report::Spread;
use healhost_base::interrupt::Interrupt;
use healhost_base::{Context, Error, Result, random_id};
use healhost_domain::Outcome;
use healhost_ledger::{Record, StateDir};
use healhost_pipeline::capacity::Room;
use healhost_pipeline::heal::{PROBES_EVENT, Probes, Remedy, Request, heal};
use healhost_pipeline::sandbox::Vms;
use jiff::Timestamp;
use std::ops::Range;
use std::time::{Duration, Instant};

pub const CHECK: &str = "python3 -m pytest -q";
const FILES: u32 = 20;
const TESTS_PER_FILE: u32 = 10;
const COMMITS_BEFORE: u32 = 8;
const COMMITS_SINCE: u32 = 12;

/// A suite of 200 tests that wait for 10 s in all, and a commit that breaks one of them.
pub fn history() -> String {
    let add = |path: &str, text: &str| {
        let lines = String::from_iter(text.lines().map(|line| format!("+{line}\n")));
        let count = text.lines().count();
        format!("--- /dev/null\n+++ b/{path}\n@@ -0,0 +1,{count} @@\n{lines}")
    };
    let note = |number| {
        format!(
            "=== Add a note\n{}",
            add(&format!("notes/{number}.txt"), "A note.")
        )
    };
    let mut history = "=== Add prices\n".to_owned() + &add(".gitignore", "__pycache__");
    history += &add("prices.py", PRICES);
    for file in 0..FILES {
        let test = |number| {
            let amount = file * TESTS_PER_FILE + number + 1;
            let price = if amount < 200 { amount } else { amount - 20 };
            format!(
                "\ndef test_{amount}():\n    time.sleep(0.05)\n    assert discounted({amount}) == {price}\n"
            )
        };
        let tests = String::from_iter((0..TESTS_PER_FILE).map(test));
        let text = format!("import time\nfrom prices import discounted\n{tests}");
        history += &add(&format!("tests/test_prices_{file}.py"), &text);
    }
    history.extend((0..COMMITS_BEFORE).map(note));
    history += CULPRIT;
    history.extend((COMMITS_BEFORE..COMMITS_BEFORE + COMMITS_SINCE).map(note));
    history
}

const PRICES: &str = "\
def discounted(amount):
    if amount >= 200:
        return amount - 20
    return amount


def label(amount):
    return '%d.00' % amount
";
const CULPRIT: &str = "\
=== Tidy up
--- a/prices.py
+++ b/prices.py
@@ -1,8 +1,8 @@
 def discounted(amount):
-    if amount >= 200:
+    if amount > 200:
         return amount - 20
     return amount
\x20
\x20
 def label(amount):
-    return '%d.00' % amount
+    return f'{amount}.00'
";

impl Bench<'_> {
    /// `request` heals the repository of [`history`].
    pub(super) async fn heals(&self, mut request: Request) -> Result<Option<Spread>> {
        // Its ledger and mirror go with the claim, so the real ledger hears nothing of this.
        let claim = self.store.claim(&format!("bench-{}", random_id()?))?;
        let state = StateDir::open(&claim.path().join("state"))?;
        let vms = Vms {
            sandbox: self.sandbox.clone(),
            workers: None,
            room: Some(Room::new(self.config, &state.store)),
        };
        let run = async |request: &Request, outcome| {
            let mut interrupt = Interrupt::listen()?;
            let record = heal(
                random_id()?,
                request,
                &state,
                &vms,
                self.progress,
                &mut interrupt,
            )
            .await?;
            if record.outcome == Some(outcome) {
                return Ok(record);
            }
            Err(Error::Internal(format!(
                "the sample's heal failed: {}",
                record.reason.unwrap_or_default()
            )))
        };
        let fixers = std::mem::replace(&mut request.remedy, Remedy::Warm);
        run(&request, Outcome::Recorded).await?;
        request.remedy = fixers;
        let mut samples = Vec::new();
        for _ in 0..self.plan.heals {
            self.sandbox.settle();
            let began = Instant::now();
            let record = run(&request, Outcome::Healed).await?;
            let (whole, commands) = (began.elapsed(), time_in_commands(&record)?);
            samples.push(vec![
                ("commands", commands),
                ("healhost", whole.saturating_sub(commands)),
            ]);
        }
        Ok(Spread::of_laps(&samples))
    }
}

/// For how long at least one of the repository's commands was running.
fn time_in_commands(record: &Record) -> Result<Duration> {
    let mut spans = Vec::new();
    for run in &record.runs {
        let vm = record.vms.iter().find(|vm| vm.id == run.vm);
        let end = vm.and_then(|vm| vm.ended_at.as_deref()).unwrap_or_default();
        let end = end
            .parse::<Timestamp>()
            .context("read when a VM ended")?
            .as_millisecond();
        spans.push(end - run.duration_ms..end);
    }
    // The fixer's VM runs alone.
    let events = record
        .events
        .iter()
        .filter(|event| event.kind == PROBES_EVENT);
    let probes = events.filter_map(|event| serde_json::from_str::<Probes>(&event.detail).ok());
    let in_the_fixer: u64 = probes.map(|probes| probes.duration_ms).sum();
    Ok(Duration::from_millis(covered(spans) + in_the_fixer))
}

fn covered(mut spans: Vec<Range<i64>>) -> u64 {
    spans.sort_by_key(|span| span.start);
    let (mut total, mut reached) = (0, i64::MIN);
    for span in spans {
        total += u64::try_from(span.end - span.start.max(reached)).unwrap_or(0);
        reached = reached.max(span.end);
    }
    total
}

#[cfg(test)]
mod tests {
    #[test]
    fn commands_that_run_at_once_count_once() {
        assert_eq!(super::covered(vec![20..30, 0..10, 2..12, 3..4]), 22);
    }
}
