//! `healhost init`: reads a repository as a dry run does, and proposes its configuration.

mod green;
mod trial;

use crate::flags::Vmm;
use crate::output::write_result;
use crate::program::Program;
use crate::runtime::block_on;
use healhost_base::account::Account;
use healhost_base::interrupt::Interrupt;
use healhost_base::privilege::{self, Reach};
use healhost_base::{Context, Error, Result};
use healhost_config::Config;
use healhost_forge::ForgeConfig;
use healhost_git::mirror::tree::Tree;
use healhost_git::mirror::{Mirror, Source};
use healhost_proposals::{Files, Proposal};
use std::ffi::OsString;
use std::path::Path;

#[derive(clap::Args)]
pub struct InitOptions {
    /// A path, a git URL, or OWNER/NAME on the forge. Only committed history is read
    repo: OsString,
    /// The commit to read [default: the tip of the default branch]
    #[arg(long)]
    rev: Option<String>,
    /// Run one leg of each job, on --rev or else where CI last passed it, and report which work
    #[arg(long = "try")]
    pub tries: bool,
    /// The virtual machine monitor [default: auto]
    #[arg(long, requires = "tries")]
    vmm: Option<Vmm>,
}

impl InitOptions {
    /// The repository, and its forge and name if it is on one.
    fn source<'a>(
        &self,
        config: &'a Config,
    ) -> Result<(Source, Option<(&'a ForgeConfig, String)>)> {
        let by_name = |name: &str| {
            let table = config.repos.iter().find(|repo| repo.name == name);
            let forge = table.and_then(|repo| config.forge_of(repo));
            let forge = forge.or(config.default_forge().map(|(_, forge)| forge))?;
            (forge.can_have(name) && !Path::new(name).exists()).then(|| forge.address(name))
        };
        let source = match self.repo.to_str().and_then(by_name) {
            Some(address) => Source::parse(address.as_ref())?,
            None => Source::parse(&self.repo)?,
        };
        // A name may have any number of parts, so each ending of the address is tried.
        let address = source.bare_name();
        let starts = address.rmatch_indices(['/', ':']);
        let found = starts.map(|(at, _)| &address[at + 1..]).find_map(|name| {
            let mut own = config
                .repos
                .iter()
                .filter(|repo| repo.name.eq_ignore_ascii_case(name));
            let own = own.find_map(|repo| config.forge_of(repo));
            let mut forges = own.into_iter().chain(config.forges.values());
            let forge = forges.find(|it| it.can_have(name) && source.is_at(&it.address(name)))?;
            Some((forge, name.to_owned()))
        });
        Ok((source, found))
    }
}

/// Whom root becomes to fetch the repository on a served host, and what it keeps until the fetch is
/// over.
pub fn reader_of(
    options: &InitOptions,
    config: &Config,
    service: &Account,
) -> Result<(Account, Reach)> {
    let (source, name_on_forge) = options.source(config)?;
    let name = source.name();
    let scheme = name.split_once("://").map(|(scheme, _)| scheme);
    Ok(match scheme {
        // It may need the forge's key, as a heal would.
        _ if name_on_forge.is_some() => (service.clone(), Reach::Read),
        // A checkout may be private to root, or to another user.
        _ if source.is_path() => (Account::nobody(), Reach::Read),
        Some("file") => (Account::nobody(), Reach::Read),
        // SSH needs the keys and the known hosts that a heal would use.
        None | Some("ssh" | "git+ssh" | "ssh+git") => (service.clone(), Reach::None),
        Some(_) => (Account::nobody(), Reach::None),
    })
}

impl Program<'_> {
    /// Returns the exit status.
    pub fn init(&self, options: &InitOptions, left_root: bool) -> Result<u8> {
        let source = block_on(self.readable(options))?;
        let scratch = tempfile::tempdir().context("create a temporary directory")?;
        let mirror = match interruptibly(fetch(scratch.path(), &source, options.rev.as_deref())) {
            Err(Error::InvalidInput(why)) if left_root && !source.is_path() => {
                return Err(Error::InvalidInput(format!(
                    "{why}; on this host init does not run as root, so if the repository needs \
                     root's credentials, clone it and give the path"
                )));
            }
            fetched => fetched?,
        };
        privilege::drop_capabilities()?;
        let mut proposal = interruptibly(propose(&source, &mirror))?;
        // An address alone does not show where a forge's sub-path ends and its groups begin.
        if let (_, Some((_, name))) = options.source(&self.config)? {
            proposal.name = name;
        }
        write_result(&if self.json {
            proposal.to_json().context("encode the result")?
        } else {
            proposal.to_toml()
        })?;
        if proposal.is_empty() {
            tracing::info!("healhost: no job can run here, and no check can be proposed");
        }
        Ok(proposal.is_empty().into())
    }

    /// Lists the jobs that a command with no check could be given, and returns its error.
    pub async fn ask_for_a_job(&self, source: &Source, revision: &str) -> Result<Error> {
        let scratch = tempfile::tempdir().context("create a temporary directory")?;
        let (proposal, _) = read(scratch.path(), source, Some(revision)).await?;
        for job in &proposal.jobs {
            tracing::info!("{}: {}", job.workflow, job.name);
        }
        for skipped in &proposal.skipped {
            tracing::info!("skipped {}: {}", skipped.source, skipped.reason);
        }
        Ok(Error::InvalidInput(match proposal.jobs.first() {
            Some(job) => format!("give --check or --job, as in --job {:?}", job.name),
            None => "give --check with a command: none is configured for this repository, and it \
                     has no job that can run here"
                .to_owned(),
        }))
    }

    async fn readable(&self, options: &InitOptions) -> Result<Source> {
        match options.source(&self.config)? {
            (source, Some((forge, name))) => self.lend_key(source, (forge, &name)).await,
            (source, None) => Ok(source),
        }
    }
}

fn interruptibly<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    block_on(async { Interrupt::listen()?.guard(work).await? })
}

async fn read(
    scratch: &Path,
    source: &Source,
    revision: Option<&str>,
) -> Result<(Proposal, Mirror)> {
    let reading = async {
        let mirror = fetch(scratch, source, revision).await?;
        Ok((propose(source, &mirror).await?, mirror))
    };
    Interrupt::listen()?.guard(reading).await?
}

/// Takes the default branch unless given a revision.
async fn fetch(parent: &Path, source: &Source, revision: Option<&str>) -> Result<Mirror> {
    let mut mirror = Mirror::fetch(parent, source, revision.unwrap_or("HEAD")).await?;
    if revision.is_none()
        && let Some(tip) = mirror.default_tip(source).await?
    {
        mirror.commit = tip;
    }
    Ok(mirror)
}

async fn propose(source: &Source, mirror: &Mirror) -> Result<Proposal> {
    let tree = Tree::of(mirror).await?;
    let size = |path: &str| tree.size(path);
    tree.consult(|base| Proposal::new(&source.name(), &mirror.commit, &Files::new(base, &size)))
}
