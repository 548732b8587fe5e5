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

/// `title` and `url` are a stranger's words.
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
    /// Why an incident is not healed, or nothing if it has a fix that stands.
    pub fn why_unhealed(&self, incident: &Incident) -> Option<String> {
        let offer = self
            .offers
            .iter()
            .rfind(|offer| offer.incident == incident.id);
        match (offer.map(|offer| offer.state), incident.state) {
            (Some(OfferState::Merged | OfferState::Added), _) => None,
            (Some(state), _) if state.is_live() => None,
            (Some(state), _) => Some(format!("its patch is {}", state.name())),
            (None, IncidentState::Running) => Some("it is being healed".to_owned()),
            (None, IncidentState::Waiting) if incident.reason.is_empty() => {
                Some("it waits".to_owned())
            }
            (None, IncidentState::Waiting) => Some(format!("it waits: {}", incident.reason)),
            (None, IncidentState::Lapsed) => Some(incident.reason.clone()),
            (None, IncidentState::Done(outcome)) => {
                Some(format!("{}: {}", outcome.name(), incident.reason))
            }
        }
    }

    /// The red checks that were seen or tried from `since` on, and are not healed.
    pub fn unhealed_checks(&self, since: i64) -> Vec<Entry> {
        let mut by_key = BTreeMap::<_, Vec<&Incident>>::new();
        let last_at = |incident: &Incident| {
            incident
                .starts
                .last()
                .map_or(incident.seen_at, |start| start.at)
        };
        for incident in &self.incidents {
            let is_current = incident.is_open() || last_at(incident) >= since;
            if is_current && !incident.needs_a_test() && !incident.is_resolved {
                by_key.entry(&incident.key).or_default().push(incident);
            }
        }
        let entry = |incidents: Vec<&Incident>| {
            let reasons = incidents.iter().map(|incident| self.why_unhealed(incident));
            // A heal says more than a later head that had to wait or lapsed.
            let told = incidents.iter().zip(reasons.collect::<Option<Vec<_>>>()?);
            let (incident, reason) =
                told.max_by_key(|(incident, _)| !incident.starts.is_empty())?;
            let failure = &incident.failure;
            let reported = incident.failure.reported.as_ref();
            Some(Entry {
                fingerprint: failure.fingerprint.clone().unwrap_or_default(),
                source: reported.map_or("forge".to_owned(), |it| it.source.clone()),
                title: format!("{} on {}", failure.check, incident.head.branch),
                url: failure.url.clone(),
                count: incidents.len() as u64,
                first_at: incidents.iter().map(|incident| incident.seen_at).min()?,
                last_at: incidents.iter().map(|incident| last_at(incident)).max()?,
                incident: Some(incident.id.clone()),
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
        if self.is_empty() {
            "Nothing is left.\n".to_owned()
        } else {
            text
        }
    }
}

impl Entry {
    fn markdown(&self) -> String {
        let time = |at| {
            let time = jiff::Timestamp::from_second(at).unwrap_or_default();
            time.strftime("%Y-%m-%d %H:%M").to_string()
        };
        let title = span(&self.title, TITLE);
        let source = span(&self.source, PATH);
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
