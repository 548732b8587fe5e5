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
    state: Mutex<State>,
    secrets: Vec<String>,
    max_fetches: u32,
    total_mib: u32,
}

#[derive(Default)]
struct State {
    new: Entries,
    /// Every denial and refusal so far, so that each is recorded once.
    denied: BTreeSet<String>,
    refused: BTreeSet<String>,
    flags: Vec<String>,
    /// The last thing that went wrong, other than an unlisted host.
    trouble: Option<String>,
    fetches: u32,
    bytes: u64,
}

impl Journal {
    pub fn new(rules: &Rules) -> Self {
        Self {
            state: Mutex::default(),
            secrets: rules.secrets(),
            max_fetches: rules.config.fetches,
            total_mib: rules.config.total_mib,
        }
    }

    /// Takes a place for one fetch, so that none goes unrecorded.
    pub fn reserve(&self) -> Result<(), Refusal> {
        self.spend(0).map_err(Refusal::Forbidden)?;
        let mut state = self.state();
        if state.fetches == self.max_fetches {
            let why = format!("setup has made {} fetches (gateway.fetches)", state.fetches);
            return Err(Refusal::Forbidden(why));
        }
        state.fetches += 1;
        Ok(())
    }

    pub fn spend(&self, bytes: u64) -> Result<(), String> {
        let (mut state, mib) = (self.state(), self.total_mib);
        state.bytes += bytes;
        match state.bytes > u64::from(mib) << 20 {
            true => Err(format!(
                "setup has fetched over {mib} MiB (gateway.total_mib)"
            )),
            false => Ok(()),
        }
    }

    pub fn fetched(&self, mut fetch: Fetch) {
        fetch.url = self.clean(&fetch.url);
        fetch.error = fetch.error.map(|error| self.clean(&error));
        let Fetch { method, url, .. } = &fetch;
        let mut state = self.state();
        if let Some(error) = fetch.error.as_ref().filter(|error| *error != ABANDONED) {
            state.trouble = Some(format!(
                "the gateway could not {method} {url:.150}: {error}"
            ));
        } else if let Some(status @ (401 | 403)) = fetch.status {
            state.trouble = Some(format!(
                "{url:.150} answered {status}, and only a [[gateway.credential]] can log in"
            ));
        }
        state.new.fetches.push(fetch);
    }

    /// `request` is a method and a target.
    pub fn refused(&self, request: &str, refusal: &Refusal) {
        let line = self.clean(&format!("{:.200}: {refusal}", self.clean(request)));
        let mut state = self.state();
        if let Refusal::Unlisted(origin) | Refusal::NotPublic(origin) = refusal {
            let (socket, flag) = (self.clean(&origin.socket()), self.clean(&flag(origin)));
            if state.denied.len() < MAX_REFUSALS && state.denied.insert(socket.clone()) {
                state.new.denied.push(socket);
                if !state.flags.contains(&flag) {
                    state.flags.push(flag);
                }
            }
        }
        if matches!(refusal, Refusal::Unlisted(_)) {
            return;
        } else if !request.contains(NPM_AUDIT) {
            state.trouble = Some(format!("the gateway refused {line}"));
        }
        if state.refused.len() < MAX_REFUSALS && state.refused.insert(line.clone()) {
            state.new.refused.push(line);
        }
    }

    /// Also forgets the last trouble, which should not be blamed for a later command's failure.
    pub fn take(&self) -> Entries {
        let mut state = self.state();
        state.trouble = None;
        std::mem::take(&mut state.new)
    }

    pub fn explain(&self, failure: &str) -> String {
        let state = self.state();
        let mut length = 0;
        let fits = |flag: &&String| {
            length += flag.len() + 1;
            length <= MAX_ADVICE
        };
        let flags: Vec<_> = state.flags.iter().take_while(fits).cloned().collect();
        let advice = (!flags.is_empty()).then(|| {
            let flags = flags.join(" ");
            format!("add {flags} (or gateway.allow_hosts) if setup may download from there")
        });
        let parts = [advice.as_deref(), Some(failure), state.trouble.as_deref()];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    fn clean(&self, text: &str) -> String {
        one_line(&scrub(text, &self.secrets), MAX_TEXT)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
