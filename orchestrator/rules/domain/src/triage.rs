//! The day's report of what was not healed: one entry for each failure, however often it came.

use crate::intake::Class;
use crate::pull_request::span;
use crate::watch::{Incident, IncidentState, OfferState, RepoState};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const TITLE: usize = 200;
const REASON: usize = 300;
const PATH: usize = 100;
const MAX_FILES: usize = 3;
/// GitHub takes 65,536 characters.
pub const PULL_REQUEST_BYTES: usize = 60_000;

/// Scripts depend on these field names. `title` and `url` are a stranger's words.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub fingerprint: String,
    pub class: Class,
    /// `forge`, or the host's name for where it was reported.
    pub source: String,
    pub title: String,
    pub url: Option<String>,
    /// How often it was reported, or the sender's own count if that is higher.
    pub count: u64,
    /// Seconds since 1970.
    pub first_at: i64,
    pub last_at: i64,
    pub suspect_files: Vec<String>,
    pub range: Option<(String, String)>,
    pub confidence: Option<f64>,
    pub incident: Option<String>,
    /// Why it is not healed.
    pub reason: String,
}

/// One repository's part, or that of the sources which name none.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Section {
    pub repo: Option<String>,
    /// The most frequent first.
    pub entries: Vec<Entry>,
    /// For each source, how many signals were over a cap and only counted.
    pub dropped: BTreeMap<String, u64>,
}

impl RepoState {
    /// Why a case is not healed, or nothing if it has a fix that stands.
    pub fn why_unhealed(&self, case: &Incident) -> Option<String> {
        let offer = self.offers.iter().rfind(|offer| offer.case == case.id);
        match (offer.map(|offer| offer.state), case.state) {
            (Some(OfferState::Merged | OfferState::Added), _) => None,
            (Some(state), _) if state.is_live() => None,
            (Some(state), _) => Some(format!("its patch is {}", state.name())),
            (None, IncidentState::Running) => Some("it is being healed".to_owned()),
            (None, IncidentState::Waiting) if case.reason.is_empty() => Some("it waits".to_owned()),
            (None, IncidentState::Waiting) => Some(format!("it waits: {}", case.reason)),
            (None, IncidentState::Lapsed) => Some(case.reason.clone()),
            (None, IncidentState::Done(outcome)) => {
                Some(format!("{}: {}", outcome.name(), case.reason))
            }
        }
    }

    /// The red checks that were seen or tried from `since` on, and are not healed.
    pub fn unhealed_checks(&self, since: i64) -> Vec<Entry> {
        let mut by_key = BTreeMap::<_, Vec<&Incident>>::new();
        let last_at = |case: &Incident| case.starts.last().map_or(case.seen_at, |start| start.at);
        for case in &self.cases {
            let is_current = case.is_open() || last_at(case) >= since;
            if is_current && !case.needs_a_test() && !case.is_resolved {
                by_key.entry(&case.key).or_default().push(case);
            }
        }
        let entry = |cases: Vec<&Incident>| {
            let reasons = cases.iter().map(|case| self.why_unhealed(case));
            // A heal says more than a later head that had to wait or lapsed.
            let told = cases.iter().zip(reasons.collect::<Option<Vec<_>>>()?);
            let (case, reason) = told.max_by_key(|(case, _)| !case.starts.is_empty())?;
            let (failure, reported) = (&case.failure, case.failure.reported.as_ref());
            Some(Entry {
                fingerprint: failure.fingerprint.clone().unwrap_or_default(),
                source: reported.map_or("forge".to_owned(), |it| it.source.clone()),
                title: format!("{} on {}", failure.check, case.head.branch),
                url: failure.url.clone(),
                count: cases.len() as u64,
                first_at: cases.iter().map(|case| case.seen_at).min()?,
                last_at: cases.iter().map(|case| last_at(case)).max()?,
                incident: Some(case.id.clone()),
                reason,
                ..Entry::default()
            })
        };
        by_key.into_values().filter_map(entry).collect()
    }
}

impl Section {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.dropped.is_empty()
    }

    pub fn sort(&mut self) {
        let rank = |entry: &Entry| (std::cmp::Reverse(entry.count), entry.first_at);
        (self.entries).sort_by(|a, b| (rank(a), &a.fingerprint).cmp(&(rank(b), &b.fingerprint)));
    }

    /// Markdown that a forge will not act on, in little more than `max_bytes`.
    pub fn markdown(&self, max_bytes: usize) -> String {
        let mut text = String::new();
        for (source, count) in &self.dropped {
            let source = span(source, PATH);
            text +=
                &format!("{count} signals from {source} were over a cap, and only counted.\n\n");
        }
        for (shown, entry) in self.entries.iter().enumerate() {
            let item = entry.markdown();
            if text.len() + item.len() > max_bytes {
                let more = self.entries.len() - shown;
                return text + &format!("\n{more} more are in the report on the host.\n");
            }
            text += &item;
        }
        match self.is_empty() {
            true => "Nothing is left.\n".to_owned(),
            false => text,
        }
    }
}

impl Entry {
    fn markdown(&self) -> String {
        let time = |at| {
            let time = jiff::Timestamp::from_second(at).unwrap_or_default();
            time.strftime("%Y-%m-%d %H:%M").to_string()
        };
        let (title, source) = (span(&self.title, TITLE), span(&self.source, PATH));
        let mut lines = vec![
            format!("- **{} ×** {title}", self.count),
            format!(
                "{} from {source}, {} to {} UTC",
                self.class.name(),
                time(self.first_at),
                time(self.last_at)
            ),
            format!("Not healed: {}", span(&self.reason, REASON)),
        ];
        if let Some(confidence) = self.confidence.filter(|_| !self.suspect_files.is_empty()) {
            let files = self.suspect_files.iter().take(MAX_FILES);
            let files: Vec<_> = files.map(|path| span(path, PATH)).collect();
            let range = self.range.as_ref().map(|(base, head)| {
                let short = |id: &str| id.chars().take(10).collect::<String>();
                format!(
                    " in {}",
                    span(&format!("{}..{}", short(base), short(head)), PATH)
                )
            });
            lines.push(format!(
                "Suspects: {}{}, with a confidence of {confidence:.2}",
                files.join(", "),
                range.unwrap_or_default()
            ));
        }
        lines.extend(self.url.as_ref().map(|url| span(url, TITLE)));
        lines.join("\n  - ") + "\n"
    }
}
