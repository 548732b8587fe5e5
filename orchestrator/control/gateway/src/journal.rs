//! What one VM fetched and was refused, within the limits of both.

use super::refusal::{Refusal, flag};
use super::rules::Rules;
use healhost_base::text::one_line;
use healhost_domain::downloads::{Entries, Fetch};
use healhost_secrets::scrub;
use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

const MAX_REFUSALS: usize = 256;
const MAX_TEXT: usize = 500;
/// Leaves room in a heal's reason for the failure itself.
const MAX_ADVICE: usize = 600;
/// npm goes on without its audit, so that refusal explains no failure.
const NPM_AUDIT: &str = "/-/npm/v1/security/";
/// A client that fails drops its other downloads, so this is a symptom and never a cause.
pub const ABANDONED: &str = "the client stopped waiting";

pub struct Journal {
    record: Mutex<Record>,
    secrets: Vec<String>,
    max_fetches: u32,
    total_mib: u32,
}

#[derive(Default)]
struct Record {
    new: Entries,
    /// Every denial and refusal so far, so that each is recorded once.
    denied: BTreeSet<String>,
    refused: BTreeSet<String>,
    flags: Vec<String>,
    /// The last thing that went wrong, other than an unlisted host.
    last_failure: Option<String>,
    fetches: u32,
    answers: u32,
    bytes: u64,
}

impl Journal {
    pub fn new(rules: &Rules) -> Self {
        Self {
            record: Mutex::default(),
            secrets: rules.secrets(),
            max_fetches: rules.config.fetches,
            total_mib: rules.config.total_mib,
        }
    }

    /// Counts one fetch before it is made, so that none goes unrecorded.
    pub fn reserve(&self) -> Result<(), Refusal> {
        self.spend(0).map_err(Refusal::Forbidden)?;
        let mut record = self.record();
        if record.fetches == self.max_fetches {
            let why = format!(
                "setup has made {} fetches (gateway.fetches)",
                record.fetches
            );
            return Err(Refusal::Forbidden(why));
        }
        record.fetches += 1;
        Ok(())
    }

    /// Counts one answer of a recording, which need not be a fetch.
    pub fn reserve_answer(&self) -> Result<(), Refusal> {
        let mut record = self.record();
        if record.answers == self.max_fetches {
            let why = format!(
                "the job has made {} requests (gateway.fetches)",
                record.answers
            );
            return Err(Refusal::Forbidden(why));
        }
        record.answers += 1;
        Ok(())
    }

    pub fn spend(&self, bytes: u64) -> Result<(), String> {
        let mut record = self.record();
        let mib = self.total_mib;
        record.bytes += bytes;
        if record.bytes > u64::from(mib) << 20 {
            Err(format!(
                "setup has fetched over {mib} MiB (gateway.total_mib)"
            ))
        } else {
            Ok(())
        }
    }

    pub fn fetched(&self, mut fetch: Fetch) {
        fetch.url = self.clean(&fetch.url);
        fetch.error = fetch.error.map(|error| self.clean(&error));
        let Fetch { method, url, .. } = &fetch;
        tracing::debug!(method, url, status = fetch.status, "the gateway fetched");
        let mut record = self.record();
        if let Some(error) = fetch.error.as_ref().filter(|error| *error != ABANDONED) {
            record.last_failure = Some(format!(
                "the gateway could not {method} {url:.150}: {error}"
            ));
        } else if let Some(status @ (401 | 403)) = fetch.status {
            record.last_failure = Some(format!(
                "{url:.150} answered {status}, and only a [[gateway.credential]] can log in"
            ));
        }
        record.new.fetches.push(fetch);
    }

    /// `request` is a method and a target.
    pub fn refused(&self, request: &str, refusal: &Refusal) {
        let line = self.clean(&format!("{:.200}: {refusal}", self.clean(request)));
        let mut record = self.record();
        if let Refusal::Unlisted(origin) | Refusal::NotPublic(origin) = refusal {
            let socket = self.clean(&origin.socket());
            let flag = self.clean(&flag(origin));
            if record.denied.len() < MAX_REFUSALS && record.denied.insert(socket.clone()) {
                record.new.denied.push(socket);
                if !record.flags.contains(&flag) {
                    record.flags.push(flag);
                }
            }
        }
        if matches!(refusal, Refusal::Unlisted(_)) {
            return;
        } else if !request.contains(NPM_AUDIT) {
            record.last_failure = Some(format!("the gateway refused {line}"));
        }
        if record.refused.len() < MAX_REFUSALS && record.refused.insert(line.clone()) {
            record.new.refused.push(line);
        }
    }

    /// Also forgets the last failure, which should not be blamed for a later command's failure.
    pub fn take(&self) -> Entries {
        let mut record = self.record();
        record.last_failure = None;
        std::mem::take(&mut record.new)
    }

    pub fn explain(&self, failure: &str) -> String {
        let record = self.record();
        let mut length = 0;
        let fits = |flag: &&String| {
            length += flag.len() + 1;
            length <= MAX_ADVICE
        };
        let flags: Vec<_> = record.flags.iter().take_while(fits).cloned().collect();
        let advice = (!flags.is_empty()).then(|| {
            let flags = flags.join(" ");
            format!("add {flags} (or gateway.allow_hosts) if setup may download from there")
        });
        let parts = [
            advice.as_deref(),
            Some(failure),
            record.last_failure.as_deref(),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    fn clean(&self, text: &str) -> String {
        one_line(&scrub(text, &self.secrets), MAX_TEXT)
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
