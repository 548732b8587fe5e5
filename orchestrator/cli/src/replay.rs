//! `healhost replay`: makes a request of an earlier heal's proof.

use crate::flags::Vmm;
use healhost_base::{Context, Error, Result};
use healhost_config::{Config, NamedCheck, load_policy};
use healhost_domain::Outcome;
use healhost_gate::Policy;
use healhost_gateway::Rules;
use healhost_git::patch_file::PatchFile;
use healhost_ledger::{StateDir, proof};
use healhost_pipeline::heal::{Proven, Remedy, Replay, Report, Request, Setting};
use healhost_pipeline::options;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct ReplayOptions {
    /// A heal's id, or the start of it
    pub id: String,
    /// Where the repository is now, if it has moved or needs credentials
    #[arg(long)]
    repo: Option<OsString>,
    /// The policy that judges the patch [default: the heal's own]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// One more host that setup may download from (repeatable)
    #[arg(long = "allow-host", value_name = "HOST")]
    allow_hosts: Vec<String>,
    /// The virtual machine monitor [default: auto]
    #[arg(long)]
    pub vmm: Option<Vmm>,
}

pub fn request(options: &ReplayOptions, state: &StateDir, config: &Config) -> Result<Request> {
    let record = state.ledger.record(&options.id)?;
    let id = record.id.unwrap_or_default();
    let refuse = |why: String| Error::InvalidInput(format!("cannot replay {id}: {why}"));
    let (patch, proof) = (record.patch.zip(record.proof))
        .ok_or_else(|| refuse("it has no verified patch".to_owned()))?;
    let mut statement = proof::open(state, Path::new(&proof))?.statement;
    let mut proven: Proven = serde_json::from_value(statement["predicate"].take())
        .map_err(|why| refuse(format!("its proof is malformed: {why}")))?;
    if proven.heal != id {
        return Err(refuse(format!("its proof is that of {}", proven.heal)));
    }

    // The first proofs do not list their doubts.
    if proven.doubts.is_empty() && record.outcome == Some(Outcome::NeedsHuman) {
        proven.doubts.push(format!("heal {id} needed a person"));
    }

    let location = options.repo.clone().unwrap_or(proven.repo.clone().into());
    let (mut source, repo) = options::source(&location, config)?;
    // Only the configuration can hold the credentials.
    if let Some(repo) = repo.filter(|repo| repo.url.is_some() && options.repo.is_none()) {
        source = options::source(repo.name.as_ref(), config)?.0;
    }
    let named = repo.and_then(|repo| repo.check(proven.check.name.as_deref()?));
    let named = named.cloned().unwrap_or_default();
    let setting = match state.ledger.request(&id)? {
        Some(json) => serde_json::from_str(&json).context("read the heal's request")?,
        None => configured(&named)?,
    };
    let policy = match &options.policy {
        Some(file) => load_policy(file)?,
        None => Policy::parse(&setting.policy).map_err(|why| refuse(why.to_string()))?,
    };
    let allow_hosts = [&options.allow_hosts[..], &setting.allow_hosts].concat();
    let runs = u32::try_from(proven.verify.len()).unwrap_or(u32::MAX);
    Ok(Request {
        source,
        revision: proven.base.clone(),
        worker_labels: repo
            .map(|repo| repo.worker_labels.clone())
            .unwrap_or_default(),
        submodules: repo.map(|repo| repo.submodules.clone()).unwrap_or_default(),
        check: proven.check.clone(),
        directory: setting.directory,
        inputs: setting.inputs,
        image: proven.image.name.clone(),
        machine: proven.machine.unwrap_or(options::machine(&named, config)),
        has_pool: config.sandbox.pool,
        policy,
        gateway: Rules::new(&config.gateway, &allow_hosts)?.into(),
        allow_hosts,
        limits: config.limits,
        runs: runs.max(config.evidence.runs),
        minimise: None,
        ci_run: (proven.job.as_ref().map(|job| job.run.clone())).unwrap_or_default(),
        ci: None,
        others: Vec::new(),
        also_red: Vec::new(),
        start_from: None,
        watched: None,
        report: proven.report.clone().map(Report::bare),
        notes: None,
        queries: None,
        reviewer: None,
        remedy: Remedy::Replay(Box::new(Replay {
            patch: PatchFile::read(Path::new(&patch))?,
            proven,
        })),
    })
}

/// The setting of a heal from before the ledger kept it, as the configuration now has it.
fn configured(named: &NamedCheck) -> Result<Setting> {
    let policy = load_policy(named.policy.as_deref().unwrap_or(Path::new("default")))?;
    Ok(Setting {
        is_for_readers: false,
        directory: named.subdirectory().map(str::to_owned),
        inputs: named.inputs.clone(),
        allow_hosts: named.allow_hosts.clone(),
        policy: policy.source().to_owned(),
    })
}
