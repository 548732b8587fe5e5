//! What the contract's schemas require beyond the shape of a document.

use super::{Document, Signal};

/// The contract's limits, in characters or items.
pub mod caps {
    pub const SOURCE: usize = 120;
    pub const NAME: usize = 200;
    pub const PATH: usize = 400;
    pub const URL: usize = 1000;
    pub const TEXT: usize = 2000;
    pub const LOG: usize = 4000;
    pub const SIGNALS: usize = 50;
    pub const SUSPECTS: usize = 50;
    /// Of `ciFailures`, and of `demoChapters`.
    pub const FAILURES: usize = 20;
    /// Of a `dedupKey`, which the contract lacks.
    pub const KEY: usize = 200;
}

impl Signal {
    pub(super) fn validate_all(signals: &[Self]) -> Result<(), String> {
        each("signals", signals, caps::SIGNALS, |signal| {
            within([
                ("source", Some(&signal.source), caps::SOURCE),
                ("title", Some(&signal.title), caps::NAME),
                ("detail", Some(&signal.detail), caps::TEXT),
                ("url", signal.url.as_ref(), caps::URL),
                ("dedupKey", signal.dedup_key.as_ref(), caps::KEY),
                ("firstSeen", signal.first_seen.as_ref(), caps::NAME),
                ("release", signal.release.as_ref(), caps::NAME),
            ])
        })
    }
}

impl Document {
    /// The schema's limits, which count characters.
    pub fn validate(&self) -> Result<(), String> {
        let range = self.suspect_ref.as_ref();
        let diagnosis = self.diagnosis.as_ref();
        let repro = self.repro.as_ref();
        one_of("contractVersion", self.contract_version.as_ref(), &["v1"])?;
        let kinds = ["command", "derived", "none"];
        one_of("repro.kind", repro.map(|repro| &repro.kind), &kinds)?;
        let text = caps::TEXT;
        let path = caps::PATH;
        within([
            ("incidentId", Some(&self.incident_id), caps::NAME),
            ("repo", Some(&self.repo), caps::NAME),
            ("suspectRef.base", range.map(|it| &it.base), path),
            ("suspectRef.head", range.map(|it| &it.head), path),
            ("diagnosis.title", diagnosis.map(|it| &it.title), text),
            ("diagnosis.area", diagnosis.map(|it| &it.area), text),
            (
                "diagnosis.diagnosis",
                diagnosis.map(|it| &it.diagnosis),
                text,
            ),
            (
                "diagnosis.suggestedFix",
                diagnosis.map(|it| &it.suggested_fix),
                text,
            ),
            (
                "repro.command",
                repro.and_then(|it| it.command.as_ref()),
                text,
            ),
            ("repro.note", repro.and_then(|it| it.note.as_ref()), text),
        ])?;
        Signal::validate_all(&self.signals)?;
        each("ciFailures", &self.ci_failures, caps::FAILURES, |failure| {
            one_of(
                "kind",
                Some(&failure.kind),
                &["actions", "pages", "run-step"],
            )?;
            within([
                ("name", Some(&failure.name), text),
                ("conclusion", Some(&failure.conclusion), caps::NAME),
                ("command", failure.command.as_ref(), text),
                ("logTail", failure.log_tail.as_ref(), caps::LOG),
                ("url", failure.url.as_ref(), caps::URL),
            ])
        })?;
        each(
            "demoChapters",
            &self.demo_chapters,
            caps::FAILURES,
            |chapter| {
                let kinds = ["assertion", "timeout", "infra", "unparseable"];
                one_of("failureKind", chapter.failure_kind.as_ref(), &kinds)?;
                within([
                    ("name", Some(&chapter.name), caps::NAME),
                    ("narrative", chapter.narrative.as_ref(), caps::LOG),
                    ("replayUri", chapter.replay_uri.as_ref(), caps::URL),
                    (
                        "keyScreenshotUri",
                        chapter.key_screenshot_uri.as_ref(),
                        caps::URL,
                    ),
                ])
            },
        )?;
        each(
            "suspectFiles",
            &self.suspect_files,
            caps::SUSPECTS,
            |file| within([("the path", Some(file), path)]),
        )
    }
}

pub(super) fn within<const N: usize>(
    fields: [(&str, Option<&String>, usize); N],
) -> Result<(), String> {
    for (name, text, cap) in fields {
        if text.is_some_and(|text| text.chars().nth(cap).is_some()) {
            return Err(format!("{name} is over {cap} characters"));
        }
    }
    Ok(())
}

fn one_of(name: &str, given: Option<&String>, allowed: &[&str]) -> Result<(), String> {
    if given.is_none_or(|given| allowed.contains(&&**given)) {
        Ok(())
    } else {
        Err(format!("{name} must be {}", allowed.join(" or ")))
    }
}

fn each<T>(
    name: &str,
    items: &[T],
    cap: usize,
    check: impl Fn(&T) -> Result<(), String>,
) -> Result<(), String> {
    if items.len() > cap {
        return Err(format!("{name} has over {cap} items"));
    }
    let mut items = items.iter().enumerate();
    items.try_for_each(|(at, item)| check(item).map_err(|why| format!("in {name}[{at}], {why}")))
}
