//! Joins the command line and the configuration into a request.

use super::log_file;
use super::{Evidence, Fixers, Target};
use crate::fixer::{Chain, Fixer};
use crate::heal::{Carried, EXCERPT_CHARS, Remedy, Request, Watched, copies, reported_log};
use crate::options::chain;
use crate::options::secrets::refuse_secrets;
use crate::review::Reviewer;
use healhost_base::toml_file::is_slip;
use healhost_base::{Error, Result};
use healhost_ci_logs::digest::{Class, Digester};
use healhost_config::{Config, NamedCheck, Repo, detector, load_policy};
use healhost_context::Queries;
use healhost_domain::{Check, CiJob, Service};
use healhost_gateway::Rules;
use healhost_git::mirror::Source;
use healhost_sandbox::{DEFAULT_IMAGE, Machine};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

pub fn request(
    repo: &OsStr,
    options: (&Target, &Evidence),
    remedy: Remedy,
    config: &Config,
) -> Result<Request> {
    request_from(source(repo, config)?, options, remedy, config)
}

pub fn request_from(
    (source, repo): (Source, Option<&Repo>),
    (target, evidence): (&Target, &Evidence),
    remedy: Remedy,
    config: &Config,
) -> Result<Request> {
    let mut named = choose(target, repo, config)?;
    named.vcpus = target.vcpus.or(named.vcpus);
    named.memory_mib = target.memory_mib.or(named.memory_mib);
    named.disk_mib = target.disk_mib.or(named.disk_mib);
    refuse_mixed_options(target, &named)?;
    if let Some(command) = &target.dispatched {
        named = named.running(command);
    }
    let request = assemble((source, repo, &named), (target, evidence), remedy, config)?;
    refuse_secrets(&request, config)?;
    Ok(request)
}

/// The request for a configured check, with no command line. Without a patch, it is for the
/// repository's fixers.
pub fn unattended(
    (source, repo, named): (Source, &Repo, &NamedCheck),
    revision: &str,
    carried: Option<Carried>,
    watched: &Watched,
    config: &Config,
) -> Result<Request> {
    let remedy = match carried {
        Some(carried) => Remedy::Carried(carried.into()),
        None if watched.hint.is_some() || watched.unwanted_patch.is_some() => {
            Remedy::Fixers(unattended_chain(repo, config)?.for_another_patch())
        }
        None => Remedy::Fixers(unattended_chain(repo, config)?),
    };
    let target = Target {
        rev: revision.to_owned(),
        ..Target::default()
    };
    let options = (&target, &Evidence::default());
    let mut request = assemble((source, Some(repo), named), options, remedy, config)?;
    request.watched = Some(watched.clone());
    (request.others.iter_mut()).for_each(|other| other.watched = Some(watched.clone()));
    refuse_secrets(&request, config)?;
    Ok(request)
}

/// The request that has the layer of a configured check ready, in the image that its heals will use.
pub fn warming(
    target: (Source, &Repo, &NamedCheck),
    commit: &str,
    watched: &Watched,
    config: &Config,
) -> Result<Request> {
    Ok(Request {
        remedy: Remedy::Warm,
        reviewer: None,
        ..unattended(target, commit, None, watched, config)?
    })
}

pub fn unattended_chain(repo: &Repo, config: &Config) -> Result<Chain> {
    let fixers = Fixers {
        names: repo.fixers.clone(),
        unattended: true,
        ..Fixers::default()
    };
    chain::chain(&fixers, None, config)
}

/// The images that unattended heals of `repo` start. If it has written checks, they may stand for
/// all its jobs, so the image for jobs is not among them.
pub fn images_of(repo: &Repo, config: &Config) -> BTreeSet<String> {
    // A chain that cannot be made starts nothing, and has its own error.
    let healing = unattended_chain(repo, config).map_or(Remedy::KeepGreen, Remedy::Fixers);
    let job =
        (repo.runs_jobs() && repo.checks.is_empty()).then(|| config.jobs.check(CiJob::default()));
    let healed = repo
        .checks
        .iter()
        .chain(&job)
        .map(|check| image_for(check, &healing));
    let kept_green = (repo.checks.iter())
        .filter(|check| repo.checks.len() > 1 && check.keep_green != Some(false))
        .map(|check| image_for(check, &Remedy::KeepGreen));
    healed.chain(kept_green).collect()
}

fn assemble(
    (source, repo, named): (Source, Option<&Repo>, &NamedCheck),
    (target, evidence): (&Target, &Evidence),
    remedy: Remedy,
    config: &Config,
) -> Result<Request> {
    let of = |named: &NamedCheck, target: &Target, remedy: Remedy| -> Result<Request> {
        let run = named.command().map_err(Error::InvalidInput)?;
        let named = &NamedCheck {
            run,
            ..named.clone()
        };
        let allow_hosts = [&target.allow_hosts[..], &named.allow_hosts].concat();
        let policy = target.policy.as_deref().or(named.policy.as_deref());
        Ok(Request {
            source: source.clone(),
            revision: target.rev.clone(),
            submodules: repo.map(|repo| repo.submodules.clone()).unwrap_or_default(),
            check: check(target, named, config),
            directory: named.subdirectory().map(str::to_owned),
            inputs: named.inputs.clone(),
            image: (target.image.clone()).unwrap_or_else(|| image_for(named, &remedy)),
            machine: machine(named, config),
            worker_labels: repo
                .map(|repo| repo.worker_labels.clone())
                .unwrap_or_default(),
            has_pool: config.sandbox.pool,
            policy: load_policy(policy.unwrap_or(Path::new("default")))?,
            gateway: Rules::new(&config.gateway, &allow_hosts)?.into(),
            allow_hosts,
            limits: config.limits,
            runs: (evidence.runs.or(named.runs)).unwrap_or(config.evidence.runs),
            minimise: evidence.minimise.then_some(config.evidence.minimise_probes),
            ci_run: target.ci_run.clone(),
            ci: None,
            others: Vec::new(),
            also_red: Vec::new(),
            start_from: None,
            watched: None,
            report: target.report.clone(),
            notes: repo.and_then(|repo| repo.notes.clone()),
            queries: match remedy.chain() {
                Some(_) => {
                    Queries::new(&config.context, repo.map(|repo| &*repo.name))?.map(Arc::new)
                }
                None => None,
            },
            reviewer: reviewer(config, repo, &remedy)?,
            remedy,
        })
    };
    let mut request = of(named, target, remedy)?;
    request.ci =
        (target.report.as_ref()).and_then(|it| reported_log(&it.document, &request.secrets()));
    if let Some(log) = evidence.ci_log.as_ref().filter(|_| request.needs_a_test()) {
        let why = format!("the incident is not of the class ci, so --ci-log {log:?} is no use");
        return Err(Error::InvalidInput(why));
    } else if let Some(log) = &evidence.ci_log {
        let digester = Digester::new(EXCERPT_CHARS).hiding(&request.secrets());
        let digest = digester.read_to_end(log_file::open(log)?);
        let digest = digest.map_err(|cause| Error::unreadable(log, &cause))?;
        if digest.text.trim().is_empty() {
            return Err(Error::InvalidInput(format!("the log {log:?} is empty")));
        }
        request.ci_run.timed_out = digest.class == Class::Timeout;
        request.ci_run.toolchains.clone_from(&digest.toolchains);
        request.ci = Some(digest);
    }
    // The command line's commands and image are for its own check, and only its policy judges.
    let as_configured = Target {
        rev: target.rev.clone(),
        policy: Some("default".into()),
        allow_hosts: target.allow_hosts.clone(),
        ..Target::default()
    };
    for other in repo.into_iter().flat_map(|repo| &repo.checks) {
        if (other.name != named.name || named.job.is_some()) && other.keep_green != Some(false) {
            (request.others).push(of(other, &as_configured, Remedy::KeepGreen)?);
        }
    }
    Ok(request)
}

/// Nothing, if this remedy gets no second opinion.
fn reviewer(config: &Config, repo: Option<&Repo>, remedy: &Remedy) -> Result<Option<Reviewer>> {
    match remedy {
        Remedy::Fixers(_) | Remedy::Carried(_) => {
            Reviewer::new(config, repo, remedy.chain().map(|chain| chain.allowance))
        }
        Remedy::Patch(_)
        | Remedy::Record(_)
        | Remedy::Replay(_)
        | Remedy::Try
        | Remedy::Warm
        | Remedy::KeepGreen => Ok(None),
    }
}

pub fn machine(named: &NamedCheck, config: &Config) -> Machine {
    let usual = config.machine();
    Machine {
        vcpus: named.vcpus.unwrap_or(usual.vcpus),
        memory_mib: named.memory_mib.unwrap_or(usual.memory_mib),
        disk_mib: named.disk_mib.unwrap_or(usual.disk_mib),
    }
}

/// The source and its table. A table's name stands for its URL, or else for its place on the forge,
/// unless there is such a path.
pub fn source<'a>(given: &OsStr, config: &'a Config) -> Result<(Source, Option<&'a Repo>)> {
    let is_named = |repo: &&Repo| *given == *repo.name && !Path::new(given).exists();
    let Some(repo) = config.repos.iter().find(is_named) else {
        let source = Source::parse(given)?;
        let closest = config.repo_of(&source);
        return Ok((source, closest));
    };
    let on_forge = config.forge_of(repo).map(|forge| forge.address(&repo.name));
    let url = repo.url.clone().or(on_forge).ok_or_else(|| {
        Error::InvalidInput(format!(
            "the repo {:?} has no `url` in the configuration; give its path or URL",
            repo.name
        ))
    })?;
    Ok((Source::parse(url.as_ref())?, Some(repo)))
}

/// A configured check, or else one made of the command that was given.
fn choose(target: &Target, repo: Option<&Repo>, config: &Config) -> Result<NamedCheck> {
    let checks = repo.map_or(&[][..], |repo| &repo.checks);
    let names: Vec<_> = checks.iter().map(|check| &*check.name).collect();
    let refuse = |why: &str| match names.join(", ") {
        names if names.is_empty() => {
            Error::InvalidInput(format!("{why}: none is configured for this repository"))
        }
        names => Error::InvalidInput(format!("{why}; the checks are: {names}")),
    };
    match (&target.check, &target.job, checks) {
        (Some(given), ..) => {
            require_command("--check", given)?;
            let named = repo.and_then(|repo| repo.check(given)).cloned();
            // As a command, `test` for `tests` would be red, and a fixer would set to work.
            if let (None, Some(name)) = (&named, names.iter().find(|name| is_slip(given, name))) {
                return Err(Error::InvalidInput(format!(
                    "there is no check {given:?}; did you mean {name:?}, or \"command {given}\"?"
                )));
            }
            Ok(named.unwrap_or_else(|| NamedCheck {
                run: given.clone(),
                ..NamedCheck::default()
            }))
        }
        (None, Some(job), _) => {
            require_command("--job", job)?;
            let written = repo.and_then(|repo| repo.check_for_job(job));
            let written = written.filter(|_| target.workflow.is_none()).cloned();
            Ok(written.unwrap_or_else(|| {
                config.jobs.check(CiJob {
                    name: job.trim().to_owned(),
                    workflow: target.workflow.clone(),
                })
            }))
        }
        (None, None, [only]) => Ok(only.clone()),
        (None, None, _) => Err(refuse(
            "give --check with a command or the name of a check, or --job",
        )),
    }
}

fn refuse_mixed_options(target: &Target, named: &NamedCheck) -> Result<()> {
    let has_commands = !target.setup.is_empty() || !target.build.is_empty();
    let why = match &named.job {
        Some(_) if has_commands => {
            "--setup and --build are for a written check; a job has its steps"
        }
        None if target.ci_run.as_of.is_some() => {
            "--as-of is for a workflow's job, not a written check"
        }
        _ => return Ok(()),
    };
    Err(Error::InvalidInput(why.to_owned()))
}

/// Commands on the command line replace the configured ones of their kind.
pub fn check(target: &Target, named: &NamedCheck, config: &Config) -> Check {
    let commands = |given: &[String], configured: &[String]| -> Vec<String> {
        let chosen = if given.is_empty() { configured } else { given };
        chosen
            .iter()
            .map(|command| named.in_directory(command))
            .collect()
    };
    let service_setup = named.services.iter().flat_map(|service| &service.setup);
    let mut setup = commands(&target.setup, &named.setup);
    setup.extend(service_setup.map(|command| named.in_directory(command)));
    let services = named.services.iter().map(|service| Service {
        name: service.name.clone(),
        run: named.in_directory(&service.run),
        ready: named.in_directory(&service.ready),
        timeout_secs: service.timeout,
    });
    let mut check = Check {
        name: Some(named.name.clone()).filter(|name| !name.is_empty()),
        run: named.in_directory(&named.run),
        setup,
        build: commands(&target.build, &named.build),
        env: named.env.clone(),
        services: services.collect(),
        timeout_secs: (target.timeout.or(named.timeout)).unwrap_or(config.limits.timeout),
        job: named.job.clone(),
    };
    copies::keep_fresh(&mut check);
    check
}

/// The check's image, with the add-on of each preset. The default gains a browser if it needs one.
fn image_for(named: &NamedCheck, remedy: &Remedy) -> String {
    let fixers = remedy.chain().into_iter().flat_map(|chain| &chain.fixers);
    let presets = fixers.filter_map(Fixer::preset);
    let mut add_ons: BTreeSet<_> = presets.map(|preset| &*preset.image).collect();
    if named.image.is_none() && detector::needs_browser(&named.run) {
        add_ons.insert(detector::BROWSER);
    }
    let base = named.image.as_deref().unwrap_or(DEFAULT_IMAGE);
    let parts: Vec<_> = [base].into_iter().chain(add_ons).collect();
    parts.join("+")
}

/// An unset shell variable gives an empty command, which would pass.
pub fn require_command(flag: &str, command: &str) -> Result<()> {
    if command.trim().is_empty() {
        Err(Error::InvalidInput(format!("{flag} is empty")))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_that_is_only_kept_green_gets_no_second_opinion() {
        let table = "[second_opinion]\nname = 'm'\nurl = 'http://127.0.0.1:1'";
        let config: Config = toml::from_str(table).unwrap();
        assert!(Reviewer::new(&config, None, None).unwrap().is_some());
        assert!(
            reviewer(&config, None, &Remedy::KeepGreen)
                .unwrap()
                .is_none()
        );
    }
}
