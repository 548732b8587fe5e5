//! The fleet, as one process of the controller sees it.
//!
//! Each heal has a process of its own, and so places its own jobs. A worker is the judge of its own
//! room: when two processes choose its last slot, it declines one.

use crate::authority::{Authority, CONTROLLER, controller_user};
use crate::broker;
use crate::link::Link;
use crate::message::{Report, VERSION, room_for};
use crate::roster::Roster;
use crate::status::{WorkerState, WorkerStatus};
use healhost_base::{Error, Result};
use healhost_domain::fleet::{Eligible, Enrolment, Workers};
use healhost_ledger::Ledger;
use healhost_sandbox::{Machine, Vmm};
use std::cell::{Ref, RefCell};
use std::path::Path;
use std::time::{Duration, Instant};

/// How soon a running heal learns that a worker was enrolled, drained or revoked.
const ENROLMENT_LIFE: Duration = Duration::from_millis(500);
const MAX_NAMED: usize = 5;

pub struct Fleet {
    authority: Authority,
    ledger: Ledger,
    workers: RefCell<(Instant, Workers)>,
    roster: Roster,
}

/// What a job asks of a worker.
pub struct Need {
    pub machine: Machine,
    pub labels: Vec<String>,
    /// QEMU is no production boundary, so it must have been asked for.
    pub accepts_qemu: bool,
    /// Equal for jobs that can probably share a baseline.
    pub baseline: String,
}

impl Need {
    /// Why the job cannot go to a worker. One that is merely silent may yet take it.
    fn objection(&self, enrolment: &Enrolment, report: Option<&Report>) -> Option<String> {
        if enrolment.is_drained {
            return Some("is drained".to_owned());
        } else if let Some(label) = self
            .labels
            .iter()
            .find(|it| !enrolment.labels.contains(*it))
        {
            return Some(format!("lacks the label {label}"));
        }
        let report = report?;
        if report.version != VERSION {
            Some(format!(
                "has version {}, and the controller {VERSION}",
                report.version
            ))
        } else if report.vmm != Vmm::Firecracker.name() && !self.accepts_qemu {
            Some("runs QEMU, which takes `sandbox.vmm = \"qemu\"` on the controller".to_owned())
        } else if report.size.slots(room_for(self.machine)) == 0 {
            let (has, needs) = (report.size.memory_mib, self.machine.host_memory_mib());
            Some(format!("has {has} MiB for VMs, and this one needs {needs}"))
        } else {
            None
        }
    }
}

impl Fleet {
    /// Joins the fleet of the state directory `root`.
    pub async fn connect(root: &Path) -> Result<Self> {
        let authority = Authority::open(root)?;
        let ledger = Ledger::open(root)?;
        let workers = ledger.workers()?;
        let client = broker::connect(&authority.issue(CONTROLLER)?).await?;
        let roster = Roster::new(client);
        roster.refresh().await?;
        Ok(Self {
            roster,
            workers: RefCell::new((Instant::now(), workers)),
            authority,
            ledger,
        })
    }

    /// Brings up to date what the other calls know of the workers.
    pub async fn refresh(&self) {
        if let Err(why) = self.roster.refresh().await {
            tracing::debug!("{why}");
        }
    }

    pub fn status(&self) -> Result<Vec<WorkerStatus>> {
        let (workers, reports) = (self.workers()?, self.roster.reports());
        let status = |(name, it): (&String, _)| WorkerStatus::new(name, it, reports.get(name));
        Ok(workers.iter().map(status).collect())
    }

    /// The workers that may run the job, now or later.
    pub fn eligible(&self, need: &Need) -> Result<Vec<Eligible>> {
        let (workers, reports) = (self.workers()?, self.roster.reports());
        let room = room_for(need.machine);
        let eligible = workers.iter().filter_map(|(name, enrolment)| {
            let report = reports.get(name);
            need.objection(enrolment, report)
                .is_none()
                .then(|| Eligible {
                    name: name.clone(),
                    is_silent: WorkerState::of(enrolment, report) != WorkerState::Ready,
                    has_room: report.is_some_and(|it| it.free.less(room.on(it.size)).is_some()),
                    free: report.map(|it| it.free).unwrap_or_default(),
                    has_baseline: report.is_some_and(|it| it.baselines.contains(&need.baseline)),
                    ..Eligible::default()
                })
        });
        Ok(eligible.collect())
    }

    /// Why no worker would take the job even if all were idle, if none would.
    pub fn shortage(&self, need: &Need) -> Result<Option<String>> {
        let (workers, reports) = (self.workers()?, self.roster.reports());
        let mut reasons = Vec::new();
        for (name, enrolment) in workers.iter() {
            let report = reports.get(name);
            let why = match (
                need.objection(enrolment, report),
                WorkerState::of(enrolment, report),
            ) {
                (Some(why), _) => why,
                (None, WorkerState::Ready) => return Ok(None),
                (None, state) => format!("is {}", state.name()),
            };
            reasons.push(format!("{name} {why}"));
        }
        if reasons.len() > MAX_NAMED {
            let more = reasons.drain(MAX_NAMED..).count();
            reasons.push(format!("and {more} more"));
        }
        Ok(Some(match &reasons[..] {
            [] => "the fleet has no worker; run `healhost fleet enrol`".to_owned(),
            reasons => format!("no worker can take the job: {}", reasons.join("; ")),
        }))
    }

    /// Counts the job against the worker at once, so that this process's other jobs see it.
    pub fn expect_job(&self, worker: &str, need: &Need) {
        self.roster.take(worker, room_for(need.machine));
    }

    /// Passes the worker over until it is heard from again.
    pub fn suspect(&self, worker: &str) {
        self.roster.forget(worker);
    }

    /// Begins the attempt with that number, which the ledger has given.
    pub async fn link(&self, worker: &str, attempt: i64, lease: Duration) -> Result<Link> {
        let enrolment = self
            .workers()?
            .get(worker)
            .cloned()
            .ok_or_else(|| revoked(worker))?;
        let credentials = self.authority.issue(&controller_user(worker, &enrolment))?;
        let client = broker::connect(&credentials).await?;
        let identity = (worker.to_owned(), enrolment.serial);
        Link::open(client, identity, attempt, lease, self.authority.seal_key()).await
    }

    /// Fails if the link's worker has been revoked. A broker may be slow to learn of that.
    pub fn require_enrolled(&self, link: &Link) -> Result<()> {
        match self.workers()?.get(link.worker()) {
            Some(enrolment) if enrolment.serial == link.serial() => Ok(()),
            _ => Err(revoked(link.worker())),
        }
    }

    fn workers(&self) -> Result<Ref<'_, Workers>> {
        if self.workers.borrow().0.elapsed() > ENROLMENT_LIFE {
            self.workers
                .replace((Instant::now(), self.ledger.workers()?));
        }
        Ok(Ref::map(self.workers.borrow(), |(_, workers)| workers))
    }
}

fn revoked(worker: &str) -> Error {
    Error::Internal(format!("{worker} has been revoked"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use healhost_domain::fleet::Room;

    #[test]
    fn a_worker_that_cannot_serve_a_job_is_refused_with_the_reason() {
        let objection = |change: fn(&mut Enrolment, &mut Report)| {
            let need = Need {
                machine: Machine {
                    vcpus: 8,
                    memory_mib: 1024,
                    disk_mib: 64,
                },
                labels: vec!["eu".into()],
                accepts_qemu: false,
                baseline: String::new(),
            };
            let mut enrolment = Enrolment {
                serial: String::new(),
                labels: ["eu".into(), "large".into()].into(),
                is_drained: false,
            };
            let mut report = Report {
                version: VERSION.into(),
                vmm: "firecracker".into(),
                size: Room {
                    vcpus: 2,
                    memory_mib: 2048,
                },
                ..Report::default()
            };
            change(&mut enrolment, &mut report);
            need.objection(&enrolment, Some(&report))
                .unwrap_or_default()
        };
        assert_eq!(objection(|_, _| {}), "");
        assert_eq!(objection(|it, _| it.is_drained = true), "is drained");
        assert_eq!(objection(|it, _| it.labels.clear()), "lacks the label eu");
        assert!(
            objection(|_, it| it.version = "9.0.0/1".into()).starts_with("has version 9.0.0/1")
        );
        assert!(objection(|_, it| it.vmm = "qemu".into()).starts_with("runs QEMU"));
        assert!(objection(|_, it| it.size.memory_mib = 1024).starts_with("has 1024 MiB"));
    }
}
