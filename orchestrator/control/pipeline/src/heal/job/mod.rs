//! One VM's job and its result, as plain data, and the traits through which the rules get a VM.
//!
//! A result says what happened, never what that means: all verdicts are the rules'.

mod command;

pub use command::{CHECKOUT, Command, EXCHANGE, RESULT, detach, switch};

use super::ci_job::Recorded;
use super::prepare::Layer;
use super::{Input, Request, Step};
use async_trait::async_trait;
use healhost_base::{Error, Result};
use healhost_domain::Check;
use healhost_domain::fleet::Witnesses;
use healhost_domain::verdict::Run;
use healhost_gate::layer::Reads;
use healhost_jobs::ci::{Part, Report};
use healhost_model_proxy::FailureCause;
use healhost_sandbox::{Edition, Lap};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use tempfile::TempDir;

/// Paths in a guest, each with its content.
pub type Files = Vec<(String, Vec<u8>)>;
pub type Variables = BTreeMap<String, String>;
/// Is given all output of a job's main command, as it comes. A [`Run`] holds only an excerpt.
pub type Output<'a> = &'a mut (dyn FnMut(&[u8]) + Send);
pub type JobResult<T> = std::result::Result<T, JobError>;

/// Supplies a heal with images and layers.
#[async_trait(?Send)]
pub trait Backend {
    async fn provide_image(&self, name: &str) -> Result<()>;

    /// Finds or builds a layer, and returns it with a runner for its clones.
    async fn open_layer<'a>(
        &'a self,
        request: &'a Request,
        input: &'a Input,
        wanted: Wanted,
    ) -> Step<(Layer, Box<dyn Runner + 'a>)>;
}

/// Which layer will do.
#[derive(Clone, Default)]
pub struct Wanted {
    /// A cached one that has failed.
    pub unfit: Option<Edition>,
    /// The recording that it must hold, in place of one of the base.
    pub recorded: Option<Recorded>,
    /// The earlier commit whose layer is to be borrowed, if setup may not run on the base.
    pub lender: Option<Rc<Lender>>,
    /// Whether one that was made ahead will do. Its downloads are older than CI's, so the caller must
    /// be ready to ask again.
    pub may_be_warm: bool,
}

pub struct Lender {
    pub input: Input,
    /// It has the input's files.
    pub _scratch: TempDir,
}

/// Carries out each job in a fresh clone of one baseline. Dropping it ends the VMs in its pool.
#[async_trait(?Send)]
pub trait Runner {
    async fn measure(&self, job: &Job<Measure>, output: Output<'_>) -> JobResult<Measurement>;

    /// Returns each command's run, and what it read if the tracer gave a usable report.
    async fn trace(&self, job: &Job<Trace>) -> JobResult<Vec<(Run, Option<Reads>)>>;

    /// `request` and `input` are what the mirror, the model proxy and the context proxy serve.
    async fn fix(
        &self,
        job: &Job<Fix>,
        request: &Request,
        input: &Input,
        output: Output<'_>,
    ) -> JobResult<FixerRun>;

    /// Runs a CI job with the gateway open, in a new VM. Returns its steps, and the digest of the
    /// recording.
    async fn record(
        &self,
        task: &Record,
        request: &Request,
        input: &Input,
    ) -> Step<(Report, String)>;

    /// As [`Runner::fix`], but on the base in a new VM, which reaches only the gateway. That
    /// answers as it did in the recording with the digest `recording`. No model is ever there.
    async fn refresh(
        &self,
        job: &Job<Fix>,
        recording: &str,
        request: &Request,
        input: &Input,
        output: Output<'_>,
    ) -> Step<FixerRun>;

    /// The SHA-256 of each program and disk that its VMs are made of.
    fn digests(&self) -> Result<BTreeMap<String, String>>;

    /// How many jobs there is room for at once. It is at least 1.
    fn jobs_at_once(&self) -> usize;

    /// Adds a VM to the pool, and waits until it is ready.
    async fn fill_pool(&self) {}

    /// Present if its jobs go to a fleet.
    fn on_workers(&self) -> Option<&dyn OnWorkers> {
        None
    }
}

/// What the rules need of a runner whose jobs go to a fleet.
#[async_trait(?Send)]
pub trait OnWorkers {
    fn witnesses(&self) -> Result<Witnesses>;

    /// Adds workers on which an earlier heal's fixer made the patch.
    fn add_fixers(&self, workers: &BTreeSet<String>);

    /// The layer of each worker so far.
    fn layers(&self) -> Vec<Layer>;

    /// What the VMs of each worker so far are made of, as [`Runner::digests`] gives it.
    fn digests_by_worker(&self) -> BTreeMap<String, BTreeMap<String, String>>;

    /// Has every worker that is ready get the layer. Returns how many VMs each runs at once.
    async fn open_everywhere(&self) -> Result<BTreeMap<String, u64>>;
}

/// How to bring a clone to the commit in question, and the task to do there.
#[derive(Serialize, Deserialize)]
pub struct Job<Task> {
    pub role: Role,
    /// The key of the baseline.
    pub baseline: String,
    pub environment: Environment,
    pub check: Check,
    /// The setup commands to repeat once a borrowed layer has been brought to the base.
    pub catch_up_setup: Vec<Command>,
    /// From the base to another commit.
    pub checkout: Option<Checkout>,
    /// How many VMs the pool should hold for later jobs. They are restored during the task, since any
    /// sooner they would delay it.
    pub pool_depth: usize,
    /// Whether a verdict may rest on it, so that it matters which worker runs it.
    pub is_evidence: bool,
    pub task: Task,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Role {
    Prepare,
    Reproduce,
    Fix,
    Verify,
}

/// The variables and limits of every command in a VM.
#[derive(Clone, Serialize, Deserialize)]
pub struct Environment {
    pub variables: Variables,
    pub output_bytes: u64,
    pub processes: u32,
    pub user: healhost_protocol::User,
}

/// A move to another commit, with no network.
#[derive(Clone, Serialize, Deserialize)]
pub struct Checkout {
    pub commit: String,
    /// The objects that the guest lacks.
    pub files: Files,
    /// It must pass, and print the commit's id.
    pub command: Command,
    /// The setup commands to repeat afterwards.
    pub setup: Vec<Command>,
}

/// Why a job has no result.
#[derive(Serialize, Deserialize)]
pub enum JobError {
    /// No VM got to the base. [`Error::Declined`] means that the guest could not catch up.
    Start(Error),
    /// One of healhost's own commands failed in the checkout.
    Checkout(Run),
    /// A repeated setup command failed.
    Setup(Run),
    Internal(Error),
}

impl From<Error> for JobError {
    fn from(error: Error) -> Self {
        Self::Internal(error)
    }
}

/// Builds, starts the services and runs the check, in a VM that can reach nothing.
#[derive(Default, Serialize, Deserialize)]
pub struct Measure {
    pub variables: Variables,
    /// The names of files to bring back from [`EXCHANGE`], if they are there.
    pub fetch: Vec<String>,
    /// If present, list what the check left behind, also inside these submodules.
    pub list_created: Option<Vec<Vec<u8>>>,
    pub measures_memory: bool,
    /// If any are named, the test runners that have a hook leave out all others.
    pub only_tests: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Measurement {
    pub vm: String,
    pub worker: Option<String>,
    /// The check, or the build or the service that failed before it.
    pub run: Run,
    pub reports: Vec<TestReport>,
    /// Those that the job asked for, by name.
    pub files: Files,
    /// Empty unless the job asked for it.
    pub created: JobResult<Vec<Vec<u8>>>,
    /// The memory that the VM shared with no other process, or 0 unless the job asked for it.
    pub private_bytes: u64,
    /// Where the time went. Only the benchmark reads it.
    #[serde(skip)]
    pub laps: Vec<Lap>,
}

#[derive(Serialize, Deserialize)]
pub enum TestReport {
    Hooks { path: String, content: Vec<u8> },
    Junit { path: String, content: Vec<u8> },
    Unreadable { path: String, cause: String },
}

/// Gives some files a new modification time, and runs commands under the tracer.
#[derive(Serialize, Deserialize)]
pub struct Trace {
    pub touch: Vec<String>,
    pub commands: Vec<Command>,
}

/// One more run of a CI job that may download.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub answers: Answers,
    /// From the base to a commit that is as trusted.
    pub checkout: Option<Checkout>,
    pub part: Part,
}

/// What the registries seem to hold.
#[derive(Serialize, Deserialize)]
pub enum Answers {
    /// What they did in the recording with this digest, which the new one includes.
    AsIn(String),
    /// The releases up to this second since 1970.
    AsOf(i64),
}

/// Runs a fixer, and brings back its changes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Fix {
    pub builds_first: bool,
    /// Whether it may call the model and the operator's queries, where there are any.
    pub opens_proxies: bool,
    pub files: Files,
    pub variables: Variables,
    /// As in [`Measure`].
    pub only_tests: Vec<String>,
    pub command: Command,
    /// Whether [`RESULT`] may be in the checkout, if it is not in [`EXCHANGE`].
    pub result_may_be_in_checkout: bool,
    /// What the check created and printed on the base, to tell its leftovers from changes.
    pub created: Vec<Vec<u8>>,
    pub base_output: String,
    /// A plain command may be a generator, whose fix is the very files that the check creates.
    pub may_generate: bool,
}

#[derive(Serialize, Deserialize)]
pub struct FixerRun {
    pub run: Run,
    /// The content of [`RESULT`].
    pub result: Option<Vec<u8>>,
    /// Why the model stopped answering, if it did.
    pub model_failure: Option<FailureCause>,
    /// [`Error::Declined`] means that the guest could not list them.
    pub changes: Result<Changes>,
}

/// A fixer's changes, or the reason why they were not worth reading. All of it is untrusted.
#[derive(Serialize, Deserialize)]
pub enum Changes {
    None,
    /// The output of `git diff-index --raw`, and of `git cat-file --batch` for its new blobs.
    Listed(Vec<u8>, Vec<u8>),
    NestedRepository(Vec<u8>),
    InsideSubmodule(Vec<u8>),
    UnsafePath(Vec<u8>),
    TooManyFiles(usize),
    TooManyBytes,
}
