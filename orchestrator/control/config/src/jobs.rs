//! The `[jobs]` table: the guests that CI jobs run in.

use super::{MAX_SECS, NamedCheck, check_ranges};
use healhost_domain::CiJob;
use healhost_protocol::layout::JOB;
use healhost_sandbox::{Machine, RUNNER_IMAGE};
use healhost_shell::quote;
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Jobs {
    image: String,
    vcpus: u8,
    memory_mib: u32,
    disk_mib: u32,
    timeout: u64,
}

impl Default for Jobs {
    fn default() -> Self {
        Self {
            image: RUNNER_IMAGE.to_owned(),
            vcpus: 2,
            memory_mib: 4096,
            disk_mib: 32768,
            timeout: 2 * 3600,
        }
    }
}

impl Jobs {
    /// The check that runs `job`.
    pub fn check(&self, job: CiJob) -> NamedCheck {
        let words = [&job.name].into_iter().chain(&job.workflow);
        let words: Vec<_> = words.map(|word| quote(word)).collect();
        NamedCheck {
            name: job.name.clone(),
            run: format!("{JOB} run {}", words.join(" ")),
            image: Some(self.image.clone()),
            vcpus: Some(self.vcpus),
            memory_mib: Some(self.memory_mib),
            disk_mib: Some(self.disk_mib),
            timeout: Some(self.timeout),
            job: Some(job),
            ..NamedCheck::default()
        }
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        check_ranges(&[
            ("jobs.vcpus", Some(self.vcpus.into()), Machine::VCPUS),
            (
                "jobs.memory_mib",
                Some(self.memory_mib.into()),
                Machine::MEMORY_MIB,
            ),
            (
                "jobs.disk_mib",
                Some(self.disk_mib.into()),
                Machine::DISK_MIB,
            ),
            ("jobs.timeout", Some(self.timeout), 1..=MAX_SECS),
        ])
    }
}
