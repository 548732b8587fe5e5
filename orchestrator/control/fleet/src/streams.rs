//! What the broker holds. The controller makes each part when it finds it missing, so the broker's
//! data may be lost at any time.
//!
//! | Account | Stream | Subjects | Holds |
//! |---|---|---|---|
//! | Each worker's | `JOBS` | `job.ATTEMPT` | What the controller sends |
//! | | `RESULTS` | `result.ATTEMPT` | What the worker sends |
//! | | `OBJ_blobs` | | An image on its way to the worker |
//! | The controller's | `REPORTS` | `report.WORKER` | Each worker's last report |

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::stream::{Config, DiscardPolicy, RetentionPolicy, StorageType};
use async_nats::jetstream::{self, object_store};
use healhost_base::{Context, Result};
use std::time::Duration;

pub const JOBS: &str = "JOBS";
pub const JOB: &str = "job";
/// The consumer of [`JOBS`].
pub const WORKER: &str = "worker";
const RESULTS: &str = "RESULTS";
pub const RESULT: &str = "result";
pub const BLOBS: &str = "blobs";
pub const REPORTS: &str = "REPORTS";
pub const REPORT: &str = "report";

/// The largest payload of a job's or a result's message.
pub const CHUNK_BYTES: usize = 64 << 10;
pub const REPORT_INTERVAL: Duration = Duration::from_secs(2);
/// A worker whose last report is older is silent.
const REPORT_LIFE: Duration = Duration::from_secs(10);
/// No attempt can outlast a longer wait for a message.
pub const MAX_LEASE: Duration = Duration::from_secs(120);

/// An artefact is stored in pieces of this size. The broker sends an object as fast as it can, which
/// on a slow link would keep every job's messages waiting behind a whole image.
pub const PIECE_BYTES: u64 = 2 << 20;

/// The names of the blobs that an artefact with that digest and size is made of.
pub fn pieces(sha256: &str, bytes: u64) -> impl Iterator<Item = String> + use<'_> {
    (0..bytes.div_ceil(PIECE_BYTES)).map(move |number| format!("{sha256}-{number}"))
}

/// Makes what a worker's account lacks.
pub async fn provide(account: &jetstream::Context) -> Result<()> {
    let action = "make a worker's streams";
    let jobs = account.get_or_create_stream(queue(JOBS, JOB)).await;
    let consumer = pull::Config {
        durable_name: Some(WORKER.to_owned()),
        ..delivered_once()
    };
    (jobs
        .context(action)?
        .get_or_create_consumer(WORKER, consumer)
        .await)
        .context(action)?;
    let results = account.get_or_create_stream(queue(RESULTS, RESULT)).await;
    results.map(drop).context(action)
}

/// The reader of one attempt's results. The broker removes it once nobody reads.
pub async fn results_of(account: &jetstream::Context, attempt: &str) -> Result<PullConsumer> {
    let config = pull::Config {
        filter_subject: format!("{RESULT}.{attempt}"),
        inactive_threshold: MAX_LEASE,
        ..delivered_once()
    };
    (account.create_consumer_on_stream(config, RESULTS).await).context("read a worker's results")
}

pub async fn blobs(account: &jetstream::Context) -> Result<object_store::ObjectStore> {
    let config = object_store::Config {
        bucket: BLOBS.to_owned(),
        // For what a controller that was killed left behind.
        max_age: Duration::from_secs(24 * 3600),
        ..Default::default()
    };
    (account.create_object_store(config).await).context("make a worker's store of blobs")
}

pub async fn keep_reports(account: &jetstream::Context) -> Result<()> {
    let config = Config {
        name: REPORTS.to_owned(),
        subjects: vec![format!("{REPORT}.*")],
        storage: StorageType::Memory,
        max_messages_per_subject: 1,
        max_message_size: 16 << 10,
        max_age: REPORT_LIFE,
        no_ack: true,
        ..Config::default()
    };
    (account.create_stream(config).await)
        .map(drop)
        .context("keep the workers' reports")
}

/// In memory, since code and output should not reach the broker's disk. The limits are far above
/// what flow control lets an honest worker send.
fn queue(name: &str, prefix: &str) -> Config {
    Config {
        name: name.to_owned(),
        subjects: vec![format!("{prefix}.*")],
        retention: RetentionPolicy::WorkQueue,
        storage: StorageType::Memory,
        max_age: MAX_LEASE,
        max_messages: 8192,
        max_messages_per_subject: 2048,
        max_message_size: (CHUNK_BYTES + 1024).try_into().unwrap_or(i32::MAX),
        discard: DiscardPolicy::New,
        discard_new_per_subject: true,
        ..Config::default()
    }
}

/// A message that is lost ends its attempt. It must not come again, out of order.
fn delivered_once() -> pull::Config {
    pull::Config {
        max_deliver: 1,
        ack_wait: MAX_LEASE,
        max_ack_pending: -1,
        ..pull::Config::default()
    }
}
