//! gitlab-ci-local's command line, and how it hands each job over.

use super::event::BRANCH;
use crate::act::{RELATIVE_SCRATCH, SCRATCH};
use crate::process::{output, write, write_script};
use crate::run::Runner;
use crate::{services, toolchain};
use healhost_base::text::{one_line, plain};
use healhost_base::{Context, Error, Result};
use healhost_jobs::recording::service;
use healhost_protocol::layout::CHECKOUT;
use healhost_workflows::gitlab::plan::{Expansion, Plan};
use healhost_workflows::gitlab::{Job, Pipeline, Variables};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

const PROGRAM: &str = "/opt/gitlab-ci-local/dist/index.js";
/// It needs 22 or later. An exact one is the same at any time, so no fixer takes it for a change.
const NODE_VERSION: &str = "22.22.3";
/// Where it fetches GitLab's own templates from.
const TEMPLATE_HOST: &str = "gitlab.com";
const TEMPLATE_PATH: &str = "gitlab-org/gitlab/-/raw/HEAD/lib/gitlab/ci/templates";
/// A job prints this and its place when it is its turn.
const TURN: &str = "healhost-turn-of-job ";
/// It would read settings and jobs from these files of the checkout, which GitLab does not. A patch
/// could add one, and no option turns them off.
const PRELOAD: &str = r#"const fs = require("node:fs"), exists = fs.existsSync;
fs.existsSync = (path) => !/\/\.gitlab-ci-local(-env|(-inputs|-variables)?\.yml)$/.test(path) && exists(path);
"#;
/// Each costs one more expansion.
const MAX_ABSENT_JOBS: usize = 32;
/// What a shell sets for itself.
const OF_THE_SHELL: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];

pub struct Engine {
    node: String,
    /// Its own environment, which it also passes to jobs.
    environment: Variables,
    /// The files that it takes for templates which cannot be fetched.
    stand_ins: Vec<String>,
    /// These win over a pipeline's own.
    pub variables: Variables,
}

fn own_path(name: &str) -> String {
    format!("{SCRATCH}/gitlab/{name}")
}

/// Returns its path for [`Engine::expand`].
pub fn add_file(name: &str, content: &str) -> Result<String> {
    write(own_path(name), content).map(|()| format!("{RELATIVE_SCRATCH}/gitlab/{name}"))
}

/// The script of the job at that place in a plan. It leaves its variables, and waits while the
/// guest runs the real one.
pub fn handover(place: usize) -> String {
    let [variables, done] = ["variables", "done"].map(own_path);
    format!("/usr/bin/env -0 >{variables}\necho '{TURN}{place}'\nread -r _ <{done}")
}

impl Engine {
    pub fn new(runner: &Runner) -> Result<Self> {
        if !Path::new(PROGRAM).exists() {
            let why = "the image has no gitlab-ci-local; run `healhost image build ci-runner`";
            return Err(Error::Declined(why.to_owned()));
        }
        let node = toolchain::provide("node", NODE_VERSION);
        let node = node.context("start gitlab-ci-local")?.prefix + "/bin/node";
        let settings = &runner.settings;
        let nowhere = || format!("https://gitlab.invalid/{}", settings.repository);
        write(
            own_path("url"),
            settings.url.clone().unwrap_or_else(nowhere),
        )?;
        // It learns the project's name and server from a remote, and the checkout's is the mirror.
        let git = format!(
            "[[ $* == 'remote get-url gcl-origin' ]] && exec cat {}\nexec /usr/bin/git \"$@\"",
            own_path("url")
        );
        write_script(own_path("bin/git"), &git)?;
        write(own_path("preload.cjs"), PRELOAD)?;
        // It would copy the whole checkout, for containers that it will not start.
        write(own_path("ignores"), "*\n")?;
        output(Command::new("mkfifo").arg(own_path("done")))?;
        let mut environment = runner.network.variables.clone();
        let path = format!("{}:/usr/bin:/bin", own_path("bin"));
        environment.insert("PATH".to_owned(), path);
        environment.insert("HOME".to_owned(), env::var("HOME").unwrap_or_default());
        // The second start need not compile it again.
        environment.insert("NODE_COMPILE_CACHE".to_owned(), own_path("compiled"));
        Ok(Self {
            node,
            environment,
            stand_ins: Vec::new(),
            variables: Variables::new(),
        })
    }

    /// Most templates only add scans, so a job need not fail for want of one. Returns what a
    /// reviewer should know of that.
    pub fn stand_in_for_templates(&mut self, job: &Job) -> Result<Option<String>> {
        let pipelines = job.triggers().iter().chain([job]).map(Job::pipeline);
        let pipelines = Vec::from_iter(pipelines.filter(|it| !it.templates.is_empty()));
        if pipelines.is_empty() || services::ask::<bool>(service::HOST, &[TEMPLATE_HOST]).is_ok() {
            return Ok(None);
        }
        let mut names = Vec::new();
        for pipeline in pipelines {
            for name in pipeline.templates.iter().filter(|it| !it.contains("..")) {
                let path = format!("includes/{TEMPLATE_HOST}/{TEMPLATE_PATH}/{name}");
                self.stand_ins.push(own_path(&path));
                names.push(&**name);
            }
        }
        Ok(Some(format!(
            "GitLab's templates were left out, since {TEMPLATE_HOST} is not allowed: {}",
            names.join(", ")
        )))
    }

    pub fn expand(&self, file: &str) -> Result<Expansion> {
        // Only its complaints show which jobs are a template's, and which another project's.
        let mut absent = Vec::new();
        let ended = loop {
            let stand_in = Pipeline::stand_in_for_templates(&absent);
            (self.stand_ins.iter()).try_for_each(|path| write(path, &stand_in))?;
            let ended = self.command(file).arg("--list-json").output();
            let ended = ended.context("run gitlab-ci-local")?;
            if ended.status.success() {
                break ended;
            }
            let complaint = plain(&String::from_utf8_lossy(&ended.stderr));
            let name = complaint.lines().find_map(absent_job).map(str::to_owned);
            let may_help = !self.stand_ins.is_empty() && absent.len() < MAX_ABSENT_JOBS;
            let name = name.filter(|name| may_help && !absent.contains(name));
            absent.push(name.ok_or_else(|| refusal(&complaint))?);
        };
        // Warnings come before the list.
        let printed = format!("\n{}", String::from_utf8_lossy(&ended.stdout));
        let list = &printed[printed.rfind("\n[").unwrap_or(0)..];
        let reading = "read gitlab-ci-local's expansion";
        let text = fs::read_to_string(own_path("expanded-gitlab-ci.yml")).context(reading)?;
        Ok(Expansion {
            pipeline: Pipeline::expanded(&text).context(reading)?,
            listed: serde_json::from_str(list).context(reading)?,
            event: self.variables.clone(),
        })
    }

    /// `execute` runs the job at a place with its variables. This succeeds only if the last job
    /// had its turn.
    pub fn run(
        &self,
        plan: &Plan,
        mut execute: impl FnMut(usize, Variables) -> Result<()>,
    ) -> Result<()> {
        let running = "run gitlab-ci-local";
        let mut command = self.command(&add_file("plan.yml", &plan.file)?);
        let (reader, writer) = io::pipe().context(running)?;
        command.stdout(writer.try_clone().context(running)?);
        let spawned = command.stderr(writer).arg("--concurrency=1").spawn();
        let mut engine = spawned.context(running)?;
        drop(command);
        let follow = || {
            let mut printed = String::new();
            for line in BufReader::new(reader).split(b'\n') {
                let line = String::from_utf8_lossy(&line.context(running)?).into_owned();
                let place = line.split_once(TURN).and_then(|(_, it)| it.parse().ok());
                let Some(place) = place.filter(|place| *place < plan.jobs.len()) else {
                    printed += &(line + "\n");
                    continue;
                };
                printed.clear();
                let outcome = self.handed_variables().and_then(|it| execute(place, it));
                fs::write(own_path("done"), "\n").context(running)?;
                outcome?;
                if place == plan.jobs.len() - 1 {
                    return Ok(());
                }
            }
            Err(refusal(&printed))
        };
        let outcome = follow();
        let _ = engine.kill().and_then(|()| engine.wait());
        outcome
    }

    /// Those of the job whose turn it is, without what it only inherited.
    fn handed_variables(&self) -> Result<Variables> {
        let dump = fs::read(own_path("variables")).context("read a job's variables")?;
        let dump = String::from_utf8_lossy(&dump);
        let all = dump.split('\0').filter_map(|it| it.split_once('='));
        let own = all.filter(|(name, value)| {
            !OF_THE_SHELL.contains(name) && self.environment.get(*name).is_none_or(|it| it != value)
        });
        Ok((own.map(|(name, value)| (name.to_owned(), value.to_owned()))).collect())
    }

    fn command(&self, file: &str) -> Command {
        let mut command = Command::new(&self.node);
        command.env_clear().envs(&self.environment);
        command.current_dir(CHECKOUT).stdin(Stdio::null());
        command.args(["--require", &own_path("preload.cjs"), PROGRAM]);
        command.args([
            "--no-color",
            // GitLab has accepted the file, and may know newer keywords.
            "--no-json-schema-validation",
            // A job that CI ran is run whatever has changed.
            "--no-evaluate-rule-changes",
        ]);
        command.args([
            format!("--file={file}"),
            format!("--state-dir={RELATIVE_SCRATCH}/gitlab"),
            format!("--home={}", own_path("home")),
            format!("--ignores-file={}", own_path("ignores")),
        ]);
        let variables = self.variables.iter();
        command.args(variables.map(|(name, value)| format!("--variable={name}={value}")));
        if !self.variables.contains_key(BRANCH) {
            command.arg(format!("--unset-variable={BRANCH}"));
        }
        command
    }
}

/// The job that a complaint is about, if it is that no file defines it in full.
fn absent_job(complaint: &str) -> Option<&str> {
    if let Some(leg) = complaint.strip_suffix(" must have script specified") {
        return leg.split(": [").next();
    }
    let needed = complaint.strip_suffix(" be found").and_then(|rest| {
        let (_, rest) = rest.split_once(": [")?;
        rest.split_once("] for ")
    });
    let extended = complaint.split_once(" is unspecified, used by ");
    needed.or(extended).map(|(name, _)| name)
}

/// Its last words, without its notes of progress or a stack's frames.
fn refusal(printed: &str) -> Error {
    let printed = plain(printed);
    let noise = [
        "at ",
        "Using fallback",
        "Unable to retrieve",
        "Command failed",
        "parsing and ",
    ];
    let lines = printed.lines().map(str::trim);
    let lines = lines.filter(|it| !it.is_empty() && !noise.iter().any(|own| it.starts_with(own)));
    let lines = Vec::from_iter(lines.filter(|it| !it.contains("refs/remotes/origin/HEAD")));
    let why = one_line(&lines[lines.len().saturating_sub(6)..].join(" "), 500);
    Error::Declined(format!("gitlab-ci-local cannot run the job: {why}"))
}
