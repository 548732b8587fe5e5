//! Each worker's last report, which the broker keeps for a few seconds.
//!
//! They are read when they are needed, through the broker's API. A subscription would hand a worker's
//! own headers to this connection's parser, which one bad header makes reconnect.

use crate::message::Report;
use crate::streams::{self, REPORT, REPORT_INTERVAL, REPORTS};
use async_nats::{Client, jetstream};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::try_join_all;
use healhost_base::text::one_line;
use healhost_base::{Context, Result};
use healhost_domain::fleet::Room;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use std::cell::{Cell, Ref, RefCell};
use std::collections::HashMap;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

/// Jobs that are placed closer together share one reading.
const MIN_INTERVAL: Duration = Duration::from_millis(20);
const MAX_WORD: usize = 40;
/// The most that a worker can be configured to offer.
const LARGEST: Room = Room {
    vcpus: 1024,
    memory_mib: 1 << 26,
};

pub struct Roster {
    account: jetstream::Context,
    /// By the workers' names. Those that are silent have none.
    reports: RefCell<HashMap<String, Report>>,
    read_at: Cell<Option<Instant>>,
    cursor: Mutex<Cursor>,
}

/// How far which stream has been read. One that was made again counts from 1 again.
#[derive(Default)]
struct Cursor {
    created: String,
    sequence: u64,
}

#[derive(Deserialize)]
struct StreamInfo {
    created: Option<String>,
    #[serde(default)]
    state: StreamState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StreamState {
    last_seq: u64,
    subjects: HashMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct Found {
    message: Option<Stored>,
}

#[derive(Deserialize)]
struct Stored {
    subject: String,
    #[serde(default)]
    data: String,
}

impl Roster {
    pub fn new(client: Client) -> Self {
        Self {
            account: jetstream::new(client),
            reports: RefCell::default(),
            read_at: Cell::new(None),
            cursor: Mutex::default(),
        }
    }

    pub fn reports(&self) -> Ref<'_, HashMap<String, Report>> {
        self.reports.borrow()
    }

    /// Counts `room` as taken until the worker's next report.
    pub fn take(&self, name: &str, room: Room) {
        if let Some(report) = self.reports.borrow_mut().get_mut(name) {
            report.free = (report.free.less(room.on(report.size))).unwrap_or_default();
        }
    }

    /// Counts the worker as silent until its next report.
    pub fn forget(&self, name: &str) {
        self.reports.borrow_mut().remove(name);
    }

    /// Reads the new reports. If the broker cannot be asked, every worker counts as silent.
    pub async fn refresh(&self) -> Result<()> {
        let is_fresh = (self.read_at.get()).is_some_and(|at| at.elapsed() < MIN_INTERVAL);
        let (false, Ok(mut cursor)) = (is_fresh, self.cursor.try_lock()) else {
            return Ok(());
        };
        let read = self.read(&mut cursor).await;
        if read.is_err() {
            *cursor = Cursor::default();
            self.reports.borrow_mut().clear();
        }
        self.read_at.set(Some(Instant::now()));
        read
    }

    async fn read(&self, cursor: &mut Cursor) -> Result<()> {
        let (action, all) = ("read the workers' reports", format!("{REPORT}.*"));
        let filter = json!({"subjects_filter": all});
        let ask = || {
            self.account
                .request::<_, _, StreamInfo>(format!("STREAM.INFO.{REPORTS}"), &filter)
        };
        let mut info = ask().await.context(action)?;
        if info.created.is_none() {
            streams::keep_reports(&self.account).await?;
            tokio::time::sleep(REPORT_INTERVAL * 5 / 4).await;
            info = ask().await.context(action)?;
        }
        let (created, state) = (info.created.unwrap_or_default(), info.state);
        let new = cursor.sequence + 1..=state.last_seq;
        let is_few = state.last_seq.saturating_sub(cursor.sequence) < state.subjects.len() as u64;
        let requests = if created == cursor.created && is_few {
            Vec::from_iter(new.map(|sequence| json!({"seq": sequence})))
        } else {
            Vec::from_iter(state.subjects.keys().map(|it| json!({"last_by_subj": it})))
        };
        let get = |request| {
            (self.account).request::<_, _, Found>(format!("STREAM.MSG.GET.{REPORTS}"), request)
        };
        let found = try_join_all(requests.iter().map(get))
            .await
            .context(action)?;
        let mut reports = self.reports.borrow_mut();
        reports.retain(|name, _| state.subjects.contains_key(&format!("{REPORT}.{name}")));
        // One that has been replaced meanwhile is not found, and its successor is read next time.
        reports.extend(found.into_iter().filter_map(|it| it.message?.parse()));
        *cursor = Cursor {
            created,
            sequence: state.last_seq,
        };
        Ok(())
    }
}

impl Stored {
    /// The worker's name, and its report within what is possible.
    fn parse(&self) -> Option<(String, Report)> {
        let mut report: Report =
            serde_json::from_slice(&BASE64_STANDARD.decode(&self.data).ok()?).ok()?;
        report.version = one_line(&report.version, MAX_WORD);
        report.vmm = one_line(&report.vmm, MAX_WORD);
        report.size = report.size.within(LARGEST);
        report.free = report.free.within(report.size);
        Some((self.subject.split_once('.')?.1.to_owned(), report))
    }
}
