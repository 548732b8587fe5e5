//! A fleet's workers at one moment. Only the broker knows of them.

use super::cause;
use healhost_base::Error;
use healhost_fleet::{Fleet, WorkerStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::time::Duration;

/// Well within the time that a scrape may take.
const TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct FleetStatus {
    /// The version that a worker must have.
    pub version: String,
    /// Why the workers are unknown.
    pub error: Option<String>,
    pub workers: Vec<WorkerStatus>,
}

impl FleetStatus {
    /// Absent if the state directory `root` has no fleet.
    pub async fn of(root: &Path) -> Option<Self> {
        if !healhost_fleet::is_set_up(root) {
            return None;
        }
        let workers = tokio::time::timeout(TIMEOUT, async { Fleet::connect(root).await?.status() });
        let late = |_| Err(Error::TimedOut("the broker did not answer".into()));
        let workers = workers.await.unwrap_or_else(late);
        Some(Self {
            version: healhost_fleet::VERSION.to_owned(),
            error: workers.as_ref().err().map(cause),
            workers: workers.unwrap_or_default(),
        })
    }
}
