//! One run of a job, from its name to its verdict.

use crate::act::{self, RELATIVE_SCRATCH, SCRATCH};
use crate::checkout::Checkout;
use crate::containers::{self, Services};
use crate::log::{Log, Surroundings};
use crate::network::{Network, Notes};
use crate::process::{empty_directory, write};
use crate::{actions, gitlab, toolchain, tools, trouble};
use healhost_base::{Context, Error, Result};
use healhost_jobs::ci::{HOME, REPORT, Report, SETTINGS_VARIABLE, Settings, TOOLS};
use healhost_jobs::recording::DIRECTORY;
use healhost_workflows::container::Container;
use healhost_workflows::plan::{self, Options, PROBE_VARIABLE, Plan};
use healhost_workflows::{ActionsJob, Catalogue, Job, Query, yaml};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, fs, thread};

/// A step that is recorded after a failed one may wait for ever for what that one did not make.
pub const SILENCE: Duration = Duration::from_secs(20 * 60);

pub struct Runner {
    pub settings: Settings,
    pub network: Network,
}

/// Returns the job's exit status.
pub fn run(name: &str, workflow: Option<&str>) -> Result<u8> {
    let runner = Runner::start()?;
    let job = runner.resolve(name, workflow)?;
    if let Some(reason) = job.skip_reason() {
        return Err(Error::Declined(format!(
            "the job cannot run here: {reason}"
        )));
    }
    let (status, report) = match &job {
        Job::GitLab(job) => gitlab::run(&runner, job)?,
        Job::Actions(job) => {
            let plan = runner.plan(|options| plan::plan(job, options))?;
            let _services = Services::start(&job.services(), &runner.network)?;
            runner.carry_out(&plan, job, job.container())?
        }
    };
    let report = serde_json::to_vec(&report).context("encode the report")?;
    write(Path::new(HOME).with_file_name(REPORT), report)?;
    Ok(status)
}

/// Unpacks the recording's toolchains, images and actions, so that no run has to. It runs none of
/// the repository's code.
pub fn install(name: &str, workflow: &str) -> Result<()> {
    let runner = Runner::start()?;
    let recording = &runner.network.source.recording;
    let mut archives = Vec::new();
    // What fails here fails again in the step that needs it, which is the place to say so.
    for toolchain in &recording.toolchains {
        archives.extend(
            toolchain::install(toolchain)
                .ok()
                .map(|()| &toolchain.archive),
        );
    }
    for image in &recording.images {
        archives.extend(containers::install(image).ok().map(|_| &image.archive));
    }
    for archive in archives {
        let _ = fs::remove_file(format!("{DIRECTORY}/{archive}"));
    }
    if let Ok(Job::Actions(job)) = find(name, &runner.query(Some(workflow)))
        && let Ok(plan) = runner.plan(|options| plan::plan(&job, options))
    {
        actions::provide(&plan.uses, SCRATCH.as_ref())?;
    }
    Ok(())
}

fn find(name: &str, query: &Query) -> Result<Job> {
    let catalogue = Catalogue::read(&Checkout, query);
    (catalogue.find(name)).map_err(|why| Error::InvalidInput(why.to_string()))
}

impl Runner {
    fn start() -> Result<Self> {
        let settings =
            env::var(SETTINGS_VARIABLE).context(format_args!("read {SETTINGS_VARIABLE}"))?;
        let settings: Settings = serde_json::from_str(&settings).context("read the settings")?;
        empty_directory(SCRATCH)?;
        trouble::take();
        tools::write_launchers()?;
        let network = Network::start(settings.gateway.as_deref())?;
        Ok(Self { settings, network })
    }

    fn query<'a>(&'a self, workflow: Option<&'a str>) -> Query<'a> {
        Query {
            workflow,
            event: self.settings.event.as_deref(),
            ..Query::default()
        }
    }

    /// Finds the job. If earlier jobs compute its matrix, they are run to learn that.
    fn resolve(&self, name: &str, workflow: Option<&str>) -> Result<Job> {
        let mut query = self.query(workflow);
        loop {
            let job = match find(name, &query)? {
                Job::Actions(job) if !job.is_resolved() => job,
                job => return Ok(job),
            };
            let (plan, key) = self.plan(|options| plan::probe(&job, options))?;
            self.carry_out(&plan, &job, None)?;
            let needs = fs::read_to_string(probe_file()).ok();
            let needs = needs.and_then(|json| yaml::parse(&json).ok());
            let missing = || Error::Declined("the jobs that compute its matrix failed".into());
            query.outputs.insert(key, needs.ok_or_else(missing)?);
            fs::remove_file(probe_file()).context("remove a file")?;
        }
    }

    pub fn plan<T>(&self, plan: impl Fn(&Options) -> std::result::Result<T, String>) -> Result<T> {
        let settings = &self.settings;
        // Later steps must be recorded too, since they will run once the job is mended.
        let goes_on_after = |step: &str| {
            settings.gateway.is_some() || settings.set_aside.iter().any(|it| it.step == step)
        };
        let options = Options {
            repository: &Checkout,
            directory: RELATIVE_SCRATCH,
            goes_on_after: &goes_on_after,
            last_step: settings.part.last_step.as_deref(),
            left_out: &settings.part.left_out,
        };
        plan(&options).context("run the job")
    }

    fn carry_out(
        &self,
        plan: &Plan,
        job: &ActionsJob,
        inside: Option<Container>,
    ) -> Result<(u8, Report)> {
        let actions = actions::provide(&plan.uses, SCRATCH.as_ref())?;
        let event = self.settings.event.as_deref().unwrap_or(job.event());
        let mut command = match inside {
            Some(container) => containers::enter_with_bash(&container, act::PROGRAM)?,
            None => {
                let mut command = Command::new(act::PROGRAM);
                command.env("PATH", tools::search_path());
                command
            }
        };
        command.args(act::arguments(plan, &actions, &self.settings, event)?);
        command.envs(act::variables()).envs(&self.network.variables);
        // In the checkout, act would read the repository's `.actrc`.
        command.env(PROBE_VARIABLE, probe_file()).current_dir(TOOLS);
        self.network.source.take_notes();
        let follow = || -> io::Result<_> {
            let (reader, writer) = io::pipe()?;
            command.stdout(writer.try_clone()?).stderr(writer);
            let mut act = command.stdin(Stdio::null()).spawn()?;
            drop(command);
            let out = &mut io::stdout();
            let mut log = Log::new(plan, &self.settings.set_aside, self, out);
            let (sender, lines) = mpsc::sync_channel(64);
            thread::spawn(move || {
                (BufReader::new(reader).split(b'\n')).try_for_each(|line| sender.send(line))
            });
            loop {
                let is_past_failure = self.settings.gateway.is_some() && log.has_failed();
                match lines.recv_timeout(if is_past_failure {
                    SILENCE
                } else {
                    Duration::MAX
                }) {
                    Ok(line) => log.read(&line?),
                    Err(RecvTimeoutError::Timeout) => break act.kill()?,
                    Err(RecvTimeoutError::Disconnected) => break,
                }
            }
            act.wait()?;
            Ok(log.finish())
        };
        follow().context("run act, which the image must have")
    }
}

impl Surroundings for Runner {
    fn take_notes(&self) -> Notes {
        self.network.source.take_notes()
    }

    fn take_trouble(&self) -> Option<String> {
        trouble::take()
    }
}

fn probe_file() -> String {
    format!("{SCRATCH}/needs.json")
}
