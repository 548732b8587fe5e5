//! Buffers a fixer's calls and refusals until the pipeline writes them to the ledger.
//! It holds nothing of any reply's text.

use super::parameter::{Argument, Arguments};
use healhost_secrets::scrub;
use serde::Serialize;
use std::sync::{Mutex, MutexGuard, PoisonError};
use tokio::sync::Notify;

pub enum Entry {
    Call(Call),
    /// The request and the reason, in the host's own words.
    Refusal(String),
}

#[derive(Default, Serialize)]
pub struct Call {
    pub query: String,
    pub parameters: Arguments,
    /// The service's HTTP status, if it answered.
    pub status: Option<u16>,
    /// The length and digest of the reply, as the fixer got it inside the fence.
    pub bytes: usize,
    pub sha256: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Default)]
pub struct Journal {
    state: Mutex<State>,
    written: Notify,
}

#[derive(Default)]
struct State {
    entries: Vec<Entry>,
    /// Calls are made one at a time.
    in_flight: Option<Call>,
    is_closed: bool,
}

/// Dropping it records the call, as abandoned unless it was ended.
pub struct CallGuard<'a>(&'a Journal);

impl Journal {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn refused(&self, summary: String) {
        self.lock().entries.push(Entry::Refusal(summary));
        self.written.notify_one();
    }

    /// Returns `None` once the journal is closed: a call that cannot be recorded is not made.
    pub fn begin(&self, query: &str, arguments: &Arguments) -> Option<CallGuard<'_>> {
        let mut state = self.lock();
        if state.is_closed {
            return None;
        }
        let mut parameters = arguments.clone();
        for argument in parameters.values_mut() {
            if let Argument::Text(text) = argument {
                *text = scrub(text, &[]);
            }
        }
        state.in_flight = Some(Call {
            query: query.to_owned(),
            parameters,
            error: Some("the fixer did not wait for the answer".to_owned()),
            ..Call::default()
        });
        Some(CallGuard(self))
    }

    fn record_call(&self) {
        let mut state = self.lock();
        let call = state.in_flight.take();
        state.entries.extend(call.map(Entry::Call));
        self.written.notify_one();
    }

    /// The entries since the last look, once there may be any. Nothing is lost if it is cancelled.
    pub async fn take_new(&self) -> Vec<Entry> {
        self.written.notified().await;
        std::mem::take(&mut self.lock().entries)
    }

    /// The last entries, with any call that is still in flight.
    pub fn close(&self) -> Vec<Entry> {
        self.lock().is_closed = true;
        self.record_call();
        std::mem::take(&mut self.lock().entries)
    }
}

impl CallGuard<'_> {
    pub fn end(self, describe: impl FnOnce(&mut Call)) {
        if let Some(call) = &mut self.0.lock().in_flight {
            call.error = None;
            describe(call);
        }
    }
}

impl Drop for CallGuard<'_> {
    fn drop(&mut self) {
        self.0.record_call();
    }
}
