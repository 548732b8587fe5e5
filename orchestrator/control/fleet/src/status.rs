//! A worker, as `status` shows it.

use crate::message::{Report, VERSION, room_for};
use healhost_domain::fleet::{Enrolment, Room};
use healhost_sandbox::Machine;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
