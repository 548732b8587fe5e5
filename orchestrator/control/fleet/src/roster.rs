//! What the controller has heard from each worker.

use crate::message::{Report, VERSION, room_for};
use crate::streams::{self, REPORT, REPORT_LIFE};
use async_nats::{Client, jetstream};
use futures_util::StreamExt;
use futures_util::future::join_all;
use healhost_base::text::one_line;
use healhost_base::{Context, Result};
use healhost_domain::fleet::{Enrolment, Room, Workers};
use healhost_sandbox::Machine;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tokio_util::task::AbortOnDropHandle;

/// How often a worker reports.
pub const REPORT_INTERVAL: Duration = Duration::from_secs(2);
const MAX_REPORT_BYTES: usize = 16 << 10;
const MAX_WORD: usize = 40;

/// One enrolled worker. The figures are its own word, and zero while it is silent.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkerStatus {
    pub name: String,
    pub state: WorkerState,
    pub labels: Vec<String>,
    pub version: Option<String>,
    pub vmm: Option<String>,
    pub jobs: u32,
    pub vcpus: u32,
    pub free_vcpus: u32,
    pub memory_mib: u64,
    pub free_memory_mib: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WorkerState {
    Ready,
    /// The operator has drained it. It finishes its jobs.
    Drained,
    /// It has been told to stop, and finishes its jobs.
    Stopping,
    Silent,
    /// Its version is not the controller's, so it gets no job.
    OtherVersion,
}

impl WorkerState {
    pub const ALL: [Self; 5] = [
        Self::Ready,
        Self::Drained,
        Self::Stopping,
        Self::Silent,
        Self::OtherVersion,
    ];

    pub fn of(enrolment: &Enrolment, report: Option<&Report>) -> Self {
        match report {
            _ if enrolment.is_drained => Self::Drained,
            None => Self::Silent,
            Some(report) if report.version != VERSION => Self::OtherVersion,
            Some(report) if report.is_stopping => Self::Stopping,
            Some(_) => Self::Ready,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Drained => "drained",
            Self::Stopping => "stopping",
            Self::Silent => "silent",
            Self::OtherVersion => "other-version",
        }
    }
}

impl WorkerStatus {
    pub(crate) fn new(name: &str, enrolment: &Enrolment, report: Option<&Report>) -> Self {
        let (size, free, jobs) =
            report.map_or_else(Default::default, |it| (it.size, it.free, it.jobs));
        Self {
            name: name.to_owned(),
            state: WorkerState::of(enrolment, report),
            labels: enrolment.labels.iter().cloned().collect(),
            version: report.map(|it| it.version.clone()),
            vmm: report.map(|it| it.vmm.clone()),
            jobs,
            vcpus: size.vcpus,
            free_vcpus: free.vcpus,
            memory_mib: size.memory_mib,
            free_memory_mib: free.memory_mib,
        }
    }

    /// How many guests of that size it runs at once.
    pub fn slots(&self, machine: Machine) -> u64 {
        let size = Room {
            vcpus: self.vcpus,
            memory_mib: self.memory_mib,
        };
        size.slots(room_for(machine))
    }
}

/// Each worker's last report, and when it came.
#[derive(Default)]
pub struct Reports(HashMap<String, (Instant, Report)>);

impl Reports {
    /// Absent if the worker is silent.
    pub fn of(&self, name: &str) -> Option<&Report> {
        let (heard_at, report) = self.0.get(name)?;
        (heard_at.elapsed() < REPORT_LIFE).then_some(report)
    }

    /// Counts `room` as taken until the worker's next report.
    pub fn take(&mut self, name: &str, room: Room) {
        if let Some((_, report)) = self.0.get_mut(name) {
            report.free = report.free.less(room.on(report.size)).unwrap_or_default();
        }
    }

    /// Counts the worker as silent until its next report.
    pub fn forget(&mut self, name: &str) {
        self.0.remove(name);
    }

    fn hear(&mut self, subject: &str, json: &[u8]) {
        if let Some((_, name)) = subject.split_once('.')
            && json.len() <= MAX_REPORT_BYTES
            && let Ok(mut report) = serde_json::from_slice::<Report>(json)
        {
            report.version = one_line(&report.version, MAX_WORD);
            report.vmm = one_line(&report.vmm, MAX_WORD);
            self.0.insert(name.to_owned(), (Instant::now(), report));
        }
    }
}

/// Follows the reports until it is dropped.
pub struct Roster {
    reports: Arc<Mutex<Reports>>,
    _listener: AbortOnDropHandle<()>,
}

impl Roster {
    pub async fn follow(client: Client, workers: &Workers) -> Result<Self> {
        let subscription = client.subscribe(format!("{REPORT}.*")).await;
        let mut subscription = subscription.context("listen to the workers")?;
        let (stream, was_there) = streams::reports(&jetstream::new(client.clone())).await?;
        let last = async |name| {
            let subject = format!("{REPORT}.{name}");
            stream.get_last_raw_message_by_subject(&subject).await
        };
        let mut reports = Reports::default();
        for message in join_all(workers.keys().map(last))
            .await
            .into_iter()
            .flatten()
        {
            reports.hear(&message.subject, &message.payload);
        }
        let reports = Arc::new(Mutex::new(reports));
        let shared = reports.clone();
        let listener = tokio::spawn(async move {
            let _connection = client;
            while let Some(message) = subscription.next().await {
                lock(&shared).hear(&message.subject, &message.payload);
            }
        });
        if !was_there && !workers.is_empty() {
            // The broker has just started, and knows of nobody yet.
            tokio::time::sleep(REPORT_INTERVAL * 3 / 2).await;
        }
        Ok(Self {
            reports,
            _listener: AbortOnDropHandle::new(listener),
        })
    }

    pub fn reports(&self) -> MutexGuard<'_, Reports> {
        lock(&self.reports)
    }
}

fn lock(reports: &Mutex<Reports>) -> MutexGuard<'_, Reports> {
    reports.lock().unwrap_or_else(PoisonError::into_inner)
}
